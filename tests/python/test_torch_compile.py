"""torch.compile(backend="tenon") does what eager PyTorch does. With strict, a fallback is an error."""

import copy
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenon
from torch_support import assert_same, compiled, convnet, torch, warnings_in

pytestmark = pytest.mark.usefixtures("engines")
nn, F = torch.nn, torch.nn.functional


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_module_becomes_one_engine(device, engines, layout):
    model = convnet(device).to(memory_format=layout)
    fast = compiled(model)
    for _ in range(3):
        x = torch.randn(2, 3, 9, 9, device=device).to(memory_format=layout)
        assert_same(fast(x), model(x))
    (engine,) = engines
    assert (engine.device, len(engine.describe().inputs)) == (device, 1)


@pytest.mark.parametrize("dynamic", [None, True])
def test_one_engine_serves_all_sizes(device, engines, dynamic):
    model = convnet(device)
    fast = compiled(model, dynamic)
    for batch, height, width in [(2, 9, 10), (4, 12, 11), (15, 8, 30), (7, 40, 5)]:
        x = torch.randn(batch, 3, height, width, device=device)
        assert_same(fast(x), model(x))
    assert len(engines) == (1 if dynamic else 2)  # PyTorch first takes all sizes as fixed.


def test_python_numbers(device, engines):
    def function(x, count, shift):
        return (
            (x[:count] + shift // 4) * -(-x.shape[0] // 4),
            torch.arange(count, device=x.device) % 3,
            count * 2,
        )

    fast = compiled(function, dynamic=True)
    for rows, count, shift in [(9, 3, 5), (10, 4, -7), (13, 7, -2)]:
        x = torch.randn(rows, 2, device=device)
        assert_same(fast(x, count, shift), function(x, count, shift))
    assert len(engines) == 1


def test_floats_and_scalar_tensors_are_not_baked_in(device):
    def function(x, factor, offset):
        return x.sin() * factor + offset

    fast = compiled(function)
    for factor in (0.5, 2.5, -3.0, 7.0):
        arguments = torch.randn(3, device=device), factor, torch.tensor(factor + 1)
        assert_same(fast(*arguments), function(*arguments))


def test_tensors_that_the_function_spells_out(device, engines):
    def function(x):
        scaled = (x - torch.tensor([0.5, 0.25, 2.0], device=x.device)) * torch.tensor(3.0)
        return scaled[:, [2, 0]], torch.tensor([1, 2], device=x.device).add_(1)

    fast = compiled(function)
    for x in torch.randn(2, 4, 3, device=device):
        assert_same(fast(x), function(x))
    assert len(engines) == 1


def masks(device):
    padding = torch.arange(5, device=device) >= torch.tensor([[5], [3]], device=device)
    return padding, torch.ones(5, 5, dtype=torch.bool, device=device).triu(1)


@pytest.mark.parametrize(
    ("norm_first", "activation", "padded", "causal"),
    [(False, "relu", False, False), (True, "gelu", True, False), (False, "gelu", True, True)],
)
def test_pytorchs_own_encoder_layer(device, engines, norm_first, activation, padded, causal):
    layer = nn.TransformerEncoderLayer(16, 2, 32, 0, activation, batch_first=True, norm_first=norm_first)
    for parameter in layer.eval().to(device).parameters():
        parameter.normal_(0, 0.5)
    padding, future = masks(device)
    arguments = torch.randn(2, 5, 16, device=device), future if causal else None, padding if padded else None
    found = compiled(layer)(*arguments)
    # On a GPU, eager PyTorch's fused layer has the tanh approximation in place of GELU.
    expected = layer.cpu()(*(x if x is None else x.cpu() for x in arguments))
    assert_same(found, expected.to(device))
    assert len(engines) == 1


@pytest.mark.parametrize("options", [{}, {"average_attn_weights": False}, {"need_weights": False}])
def test_pytorchs_own_attention(device, engines, options):
    layer = nn.MultiheadAttention(16, 2, batch_first=True).eval().to(device)
    layer.in_proj_bias.normal_()
    x, future = torch.randn(2, 5, 16, device=device), masks(device)[1]
    assert_same(*(each(x, x, x, attn_mask=future, **options) for each in (compiled(layer), layer)))
    assert len(engines) == 1


def test_nested_results_alias_and_stride_as_in_pytorch(device, engines):
    def function(inputs):
        x = inputs["x"]
        y = x.permute(2, 0, 1).exp()
        return {
            "all": (y, y, None),
            "views": [y[1], y.transpose(0, 2), x[0]],
            "sum": y.transpose(0, 1).sum(0),
        }

    x = torch.randn(2, 3, 8, device=device)[..., ::2]
    found, expected = compiled(function)({"x": x}), function({"x": x})
    assert_same(found, expected)
    assert [view.stride() for view in found["views"]] == [view.stride() for view in expected["views"]]
    for results in (found, expected):
        results["all"][0].add_(1)
    x.zero_()
    assert_same(found, expected)
    assert len(engines) == 1


def test_writes_to_inputs_and_buffers(device, engines):
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.total = nn.Linear(4, 4), nn.Buffer(torch.zeros(4))

        def forward(self, x):
            x[0].mul_(2)
            self.total += self.linear(x).sum(0)
            return self.total * 3

    model = Stateful().to(device)
    twin = copy.deepcopy(model)
    fast = compiled(model)
    for _ in range(3):
        x = torch.randn(3, 4, device=device)
        same = x.clone()
        assert_same((fast(x), x, model.total), (twin(same), same, twin.total))
    assert len(engines) == 1


def through_data(model):
    model[0].weight.data += 1


def transposed(model):
    model[0].weight.data = model[0].weight.data.transpose(1, 2)


def exchanged(model):
    norm = model[1]
    norm.weight.data, norm.bias.data = norm.bias.data, norm.weight.data


CHANGES = {
    "in place": lambda model: model[0].weight.mul_(2),
    "through data": through_data,
    "new data": lambda model: setattr(model[6].bias, "data", model[6].bias + 1),
    "new parameter": lambda model: setattr(model[6], "bias", nn.Parameter(model[6].bias + 1)),
    "new strides": transposed,
    "exchanged": exchanged,
    "through the storage": lambda model: model[6].bias.untyped_storage().fill_(0),
    "a buffer": lambda model: model[1].running_mean.sub_(1),
    "state dict": lambda model: model.load_state_dict(convnet("cpu").state_dict()),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("guard_filter", [None, torch.compiler.skip_guard_on_all_nn_modules_unsafe])
def test_a_change_of_weights_is_seen(device, engines, change, guard_filter):
    model, x = convnet(device), torch.randn(2, 3, 9, 9, device=device)
    fast = compiled(model, guard_filter_fn=guard_filter)
    before = fast(x)
    CHANGES[change](model)
    assert not torch.equal(before, model(x))
    for _ in range(2):
        assert_same(fast(x), model(x))
    assert len(engines) == 2


def test_a_new_shape_that_pytorch_misses_is_reported(device, caplog):
    model, x = nn.Sequential(nn.Linear(4, 4, bias=False)).to(device), torch.randn(2, 4, device=device)
    fast = compiled(model, strict=False, guard_filter_fn=torch.compiler.skip_guard_on_all_nn_modules_unsafe)
    fast(x)
    model[0].weight.data = model[0].weight.data[:2]
    assert_same(fast(x), model(x))
    assert "torch.compiler.reset()" in warnings_in(caplog)[0]


def test_modules_that_share_memory_take_turns_at_full_speed(device, engines, monkeypatch):
    from tenon import _torch_segment

    models, x = [convnet(device) for _ in range(3)], torch.randn(2, 3, 9, 9, device=device)
    models[1].load_state_dict(models[0].state_dict(), assign=True)
    pairs = [(compiled(model), model(x)) for model in models]
    for fast, _ in pairs:
        fast(x)
    monkeypatch.setattr(_torch_segment, "places_of", lambda _: pytest.fail("the slow check ran"))
    for fast, expected in pairs * 2:
        assert_same(fast(x), expected)
    assert len(engines) == 2


def test_an_old_engine_is_freed_before_the_next_is_built(device, engines, monkeypatch):
    layer, x = nn.Linear(4, 4).to(device), torch.randn(2, 4, device=device)
    fast = compiled(layer)
    fast(x)
    old, build, alive = weakref.ref(engines.pop()), tenon.engine.build, []

    def spy(*arguments, **options):
        alive.append(old() is not None)
        return build(*arguments, **options)

    monkeypatch.setattr(tenon.engine, "build", spy)
    layer.bias.add_(1)
    fast(x)
    assert alive == [False]


def test_an_input_can_still_be_resized(device):
    x, fast = torch.randn(2, device=device), compiled(lambda x: x.sin())
    fast(x)
    assert_same(fast(x.resize_(9).normal_()), x.sin())


def test_weights_that_were_only_looked_at_need_no_build(device, engines):
    model, x = convnet(device), torch.randn(2, 3, 9, 9, device=device)
    fast = compiled(model)
    fast(x)
    model[0].weight.data_ptr()
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    assert_same(fast(x), model(x))
    assert len(engines) == 1


def test_two_engines_see_one_change(device):
    layer, x = nn.Linear(4, 4).to(device), torch.randn(2, 4, device=device)
    functions = [lambda x: layer(x).relu(), lambda x: layer(x).sin()]
    pairs = [(compiled(function), function) for function in functions]
    for _ in range(2):
        for fast, function in pairs:
            assert_same(fast(x), function(x))
        layer.weight.data += 1


@pytest.mark.parametrize("kind", ["borrowed", "inference"])
def test_unusual_weights_are_watched_too(kind):
    with torch.inference_mode(kind == "inference"), torch.no_grad():
        layer, x = nn.Linear(4, 4), torch.randn(2, 4)
        if kind == "borrowed":
            layer.weight = nn.Parameter(torch.from_numpy(layer.weight.detach().numpy().copy()))
        fast = compiled(layer)
        fast(x)
        layer.weight.add_(1)
        assert_same(fast(x), layer(x))


def test_a_weight_that_keeps_changing_becomes_an_input(device, engines, caplog):
    layer, x = nn.Linear(4, 4).to(device), torch.randn(2, 4, device=device)
    fast = compiled(layer)
    for _ in range(9):
        assert_same(fast(x), layer(x))
        layer.bias.add_(1)
    assert [len(engine.describe().inputs) for engine in engines] == [1, 1, 1, 1, 2]
    assert "1 weights keep changing" in warnings_in(caplog)[-1]


def test_modules_of_one_class_keep_their_own_weights(device, engines):
    models, x = [convnet(device) for _ in range(6)], torch.randn(2, 3, 9, 9, device=device)
    pairs = [(compiled(model), model) for model in models]
    for fast, model in pairs * 2:
        assert_same(fast(x), model(x))
    assert [len(engine.describe().inputs) for engine in engines] == [1] * 6


def test_gradients_stay_in_pytorch(device, engines, caplog):
    model, x = convnet(device), torch.randn(2, 3, 9, 9, device=device)
    fast = compiled(model, strict=False)
    with torch.enable_grad():
        found, expected = (torch.autograd.grad(each(x).sum(), model.parameters()) for each in (fast, model))
    assert_same(found, expected)
    assert (len(engines), "torch.no_grad()" in warnings_in(caplog)[0]) == (0, True)
    assert_same(fast(x), model(x))
    with torch.enable_grad():
        assert_same(compiled(model.requires_grad_(False))(x), model(x))
    assert len(engines) == 2


@torch.library.custom_op("tenon_tests::flipped", mutates_args=())
def flipped(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


flipped.register_fake(torch.empty_like)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (flipped, "tenon_tests.flipped.default stays in PyTorch: it has no translation"),
        (lambda x: F.dropout(x, 0.5) + torch.rand_like(x), "draws from PyTorch's generator"),
        (lambda x: torch.fft.fft(x).imag, "complex64"),
        (lambda x: x.t().cos().as_strided((2, 3), (1, 2), 1), "how memory is laid out"),
        (lambda x: x[x[:, 0] > 0], "depends on data"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), "cond stays in PyTorch"),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_what_cannot_be_converted_stays_in_pytorch(device, engines, caplog, middle, message, dynamic):
    def function(x):
        return middle(x.sin() * 2).tanh().reshape(-1) + x.mean()

    fast = compiled(function, dynamic, fullgraph=True, strict=False)
    for seed, rows in enumerate([7, 9 if dynamic else 7]):
        x = torch.randn(rows, 4, device=device)
        assert_same(*[(torch.manual_seed(seed), each(x))[1] for each in (fast, function)])
    assert len(engines) == 2
    assert message in warnings_in(caplog)[0]


def test_a_wrong_translation_is_caught(device, caplog, monkeypatch):
    from tenon import _torch_onnx

    (entry,) = _torch_onnx._registry().get_decomps(torch.ops.aten.sin.default)
    monkeypatch.setattr(entry, "onnx_function", lambda x: _torch_onnx.opset18.Cos(x))
    x = torch.randn(5, device=device)
    assert_same(compiled(lambda x: x.sin() + 1, strict=False)(x), x.sin() + 1)
    assert "differs from PyTorch's" in warnings_in(caplog)[0]


def test_a_translation_that_fails_costs_only_its_operator(device, engines, caplog, monkeypatch):
    from tenon import _torch_onnx

    (entry,) = _torch_onnx._registry().get_decomps(torch.ops.aten.sin.default)
    monkeypatch.setattr(entry, "onnx_function", lambda x: 1 / 0)
    x = torch.randn(5, device=device)
    assert_same(compiled(lambda x: x.exp().sin() + 1, strict=False)(x), x.exp().sin() + 1)
    assert (len(engines), warnings_in(caplog)) == (2, ["aten.sin.default stays in PyTorch: division by zero"])


def test_a_bad_index_raises_as_in_pytorch():
    table = nn.Embedding(5, 4)
    fast = compiled(table)
    fast(torch.tensor([1, 2]))
    with pytest.raises(IndexError):
        fast(torch.tensor([1, 5]))
    assert_same(fast(torch.tensor([4, 0])), table(torch.tensor([4, 0])))


@pytest.mark.parametrize("how", ["fp16", "bf16", "autocast"])
def test_half_precision_follows_the_model(device, engines, how):
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(how, torch.float32)
    model, x = convnet(device).to(dtype), torch.randn(2, 3, 9, 9, device=device, dtype=dtype)
    with torch.autocast(x.device.type, torch.bfloat16, enabled=how == "autocast"):
        assert_same(torch.compile(model, backend="tenon", options={"strict": True})(x), model(x), 5e-2)
    assert [engine.describe().precision for engine in engines] == ["fp16" if how == "fp16" else "bf16"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp4"}, "precision: expected one of"),
        ({"shapes": {}}, "options: expected any of precision, .* found 'shapes'"),
        ({"strict": True}, "flipped.default would stay in PyTorch"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        torch.compile(lambda x: flipped(x + 1), backend="tenon", options=options)(torch.ones(2))


def test_threads_share_a_compiled_module(device, engines):
    model = convnet(device).requires_grad_(False)
    fast, images = torch.no_grad(compiled(model)), torch.randn(32, 2, 3, 9, 9, device=device).unbind()
    fast(images[0])
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(fast, images)), list(map(model, images)))


def test_it_joins_a_side_stream_and_a_capture(gpu):
    model, x = convnet(gpu), torch.randn(2, 3, 9, 9, device=gpu)
    fast, graph = compiled(model), torch.cuda.CUDAGraph()
    fast(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert_same(fast(x.neg_()), model(x))
    fast(x)
    with torch.cuda.graph(graph):
        y = fast(x)
    x.neg_()
    graph.replay()
    assert_same(y, model(x))
