"""tenon.build of a PyTorch module."""

import numpy as np
import pytest

import tenon
from torch_support import assert_same, convnet, torch, warnings_in

pytestmark = pytest.mark.usefixtures("engines")
nn = torch.nn


def build(module, example, **options):
    return tenon.build(module, example_inputs=example, precision="fp32", effort=0, strict=True, **options)


@pytest.mark.parametrize("example_batch", [1, 2])
def test_ranges_of_shapes_are_dynamic(device, tmp_path, caplog, example_batch):
    model = convnet(device)
    shapes = {"input": ((1, 3, 5, 9), (2, 3, 9, 9), (8, 3, 20, 9))}
    example = torch.randn(example_batch, 3, 9, 9, device=device)
    build(model, example, device=device, shapes=shapes).save(tmp_path / "m.tenon")
    engine = tenon.load(tmp_path / "m.tenon", device=device)
    for shape in shapes["input"]:
        x = torch.randn(shape, device=device)
        assert_same(engine.run({"input": x}), {"output": model(x)})
    with pytest.raises(tenon.BadInputError, match="'input'"):
        engine.run({"input": torch.randn(9, 3, 9, 9, device=device)})
    assert not warnings_in(caplog)


class Nested(nn.Module):
    def forward(self, x, pair, *, scale=1.0, unused=None):
        y = (x + pair[0] - pair[1]) * scale
        return {"add": y, "more": [y, None, -y], "x": x}


def test_names_follow_arguments_and_results():
    x = torch.ones(2)
    engine = build(Nested(), {"pair": (x, x), "scale": 3.0, "x": x})
    a, b, c = np.random.default_rng(0).standard_normal((3, 2), np.float32)
    y = (a + b - c) * 3
    outputs = engine.run({"x": a, "pair.0": b, "pair.1": c})
    np.testing.assert_equal(outputs, {"add": y, "more.0": y, "more.2": -y, "output.x": a})
    assert [port.name for port in build(Nested(), (x, [x, x])).describe().inputs] == ["x", "pair.0", "pair.1"]


def test_sizes_round_down():
    class Groups(nn.Module):
        def forward(self, x):
            return x.new_ones(-(-x.shape[0] // 4))

    engine = build(Groups(), torch.ones(8), shapes={"x": ((5,), (8,), (20,))})
    assert [len(engine.run({"x": torch.ones(size)})["output"]) for size in (5, 8, 9)] == [2, 2, 3]


class BySize(nn.Module):
    def __init__(self, condition):
        super().__init__()
        self.condition = condition

    def forward(self, x):
        return x + 1 if self.condition(x.shape[0]) else -x


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (lambda size: size < 10, r"sizes 1 to 40, but .* only those from . to 9 as"),
        (lambda size: size % 2 == 0, r"does not treat {'x': \[1\]} as it does the example"),
        (lambda size: size % 4 != 3, r"does not treat {'x': \[3\]}"),
        (lambda size: size != 1, r"does not treat {'x': \[1\]}"),
        (lambda size: size != 25, r"does not treat {'x': \[25\]}"),
    ],
)
def test_a_branch_on_a_size_is_not_hidden(condition, message):
    with pytest.raises(tenon.BadInputError, match=message):
        build(BySize(condition).eval(), torch.ones(4), shapes={"x": ((1,), (4,), (40,))})


def test_sizes_that_the_module_refuses_too_are_no_fault(caplog):
    shapes = {"input": ((2,), (4,), (20,))}
    engine = build(nn.Unflatten(0, (-1, 2)).eval(), torch.ones(4), shapes=shapes)
    assert engine.run({"input": torch.arange(6.0)})["output"].tolist() == [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(tenon.BadInputError):
        engine.run({"input": torch.ones(5)})
    assert not warnings_in(caplog)


LOOKUPS = {
    "index": lambda table, rows: table[rows, 0],
    "embedding": lambda table, rows: nn.functional.embedding(rows, table)[:, 0],
    "gather": lambda table, rows: table[:, 0].gather(0, rows),
    "compiled": torch.compile(lambda table, rows: table[rows, 0], backend="eager", fullgraph=True),
}


class Lookup(nn.Module):
    """The trace does not say that the table must be as long as x."""

    def __init__(self, lookup, sign=lambda size: 1):
        super().__init__()
        self.lookup, self.sign = LOOKUPS[lookup], sign

    def forward(self, x, table):
        return self.sign(x.shape[0]) * x + self.lookup(table, torch.arange(x.shape[0], device=x.device))


def build_lookup(module, device):
    example = torch.randn(4, device=device), torch.randn(5, 2, device=device)
    shapes = {"x": ((1,), (4,), (9,)), "table": ((1, 2), (5, 2), (9, 2))}
    return build(module.eval(), example, device=device, shapes=shapes)


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_shapes_at_which_the_module_indexes_too_far_do_no_harm(lookup, device, caplog):
    engine = build_lookup(module := Lookup(lookup), device)
    inputs = {"x": torch.randn(7, device=device), "table": torch.randn(8, 2, device=device)}
    assert_same(engine.run(inputs), {"output": module(**inputs)})
    assert not warnings_in(caplog)


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_indices_do_not_hide_a_branch(lookup, device):
    with pytest.raises(tenon.BadInputError, match=r"does not treat {'x': \[3\]"):
        build_lookup(Lookup(lookup, lambda size: 1 if size != 3 else -1), device)


def test_a_refit_takes_the_names_of_the_state_dict():
    model, other, x = convnet("cpu"), convnet("cpu"), torch.randn(2, 3, 9, 9)
    engine = build(model, x)
    weights = {name: value.numpy() for name, value in other.state_dict().items() if value.is_floating_point()}
    assert_same(engine.refit(weights).run({"input": x}), {"output": other(x)})


class Branch(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("module", "example", "options", "message"),
    [
        (nn.ReLU(), None, {}, "needs example_inputs"),
        (nn.ReLU(), {"x": torch.ones(2)}, {}, "example_inputs: ReLU.forward: .*'input'"),
        (nn.ReLU(), np.ones(2), {}, "expected at least one tensor, found ndarray"),
        (nn.ReLU(), torch.ones(2), {"shapes": {"x": (2,)}}, "'input'.*'x'|'x'.*'input'"),
        (nn.ReLU(), torch.ones(9), {"shapes": {"input": ((1,), (2,), (4,))}}, "example_inputs: .*9"),
        (nn.ReLU(True), torch.ones(2), {}, "writes to an input"),
        (nn.BatchNorm1d(2), torch.randn(3, 2), {}, r"writes to running_mean.*eval\(\)"),
        (Branch(), torch.ones(2), {}, "cannot export the whole module: .*data-dependent.*torch.compile"),
        ("model.onnx", torch.ones(2), {}, "expected a PyTorch module as the model, found str"),
    ],
)
@pytest.mark.filterwarnings("ignore:Exporting a model while it is in training mode")
def test_bad_input(module, example, options, message):
    with pytest.raises(tenon.BadInputError, match=message):
        build(module, example, **options)
