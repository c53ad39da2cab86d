"""cuBLASLt and cuDNN as tactics."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import peer
import tenon
from graphs import Graph

CHANNELS = 64


@pytest.fixture(scope="module")
def torch(gpu):
    """It brings both libraries."""
    return pytest.importorskip("torch")


class TypedGraph(Graph):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype

    def weights(self, *shape):
        return self.values(*shape, dtype=self.dtype)


def product(g, x):
    return g.MatMul(x, g.weights(CHANNELS, CHANNELS) / 8)


def convolution(g, x, groups=1):
    return g.Conv(x, g.weights(CHANNELS, CHANNELS // groups, 3, 3) / 24, pads=[1] * 4, group=groups)


def write_products(g):
    x = g.input("n", CHANNELS, dtype=g.dtype)
    hidden = g.Relu(g.Add(product(g, x), g.weights(CHANNELS)))
    return product(g, g.Add(g.Add(product(g, hidden), g.weights(CHANNELS)), x))


def write_convolutions(g):
    # Channels-last at both ends, so that the library's steps touch the caller's arrays.
    x = g.Transpose(g.input("n", 10, 12, CHANNELS, dtype=g.dtype), perm=[0, 3, 1, 2])
    hidden = g.Relu(g.Add(convolution(g, x), g.weights(CHANNELS, 1, 1)))
    block = g.Relu(g.Add(g.Add(convolution(g, hidden), g.weights(CHANNELS, 1, 1)), x))
    return g.Transpose(convolution(g, block, groups=4), perm=[0, 2, 3, 1])


class Model:
    def __init__(self, library, path, dtype="float32"):
        self.library = library
        self.graph = TypedGraph(dtype)
        write = write_products if library == "cublaslt" else write_convolutions
        self.path = self.graph.save(path, write(self.graph))

    def build(self, precision="tf32", **options):
        options = {"tier": "library", "effort": 0} | options
        dims = {"n": (1, 8, 300)}
        return tenon.build(self.path, device="cuda", precision=precision, dims=dims, strict=True, **options)

    def check(self, outputs, inputs):
        def on_host(arrays):
            return {name: np.asarray(x.cpu() if hasattr(x, "cpu") else x) for name, x in arrays.items()}

        peer.assert_matches(on_host(outputs), self.path, on_host(inputs), 3e-3)


def tactics(engine):
    return [step.tactic for step in engine.describe().steps if step.tier == "library"]


@pytest.fixture(scope="module", params=["cublaslt", "cudnn"])
def model(request, torch, tmp_path_factory):
    return Model(request.param, tmp_path_factory.mktemp(request.param) / "model.onnx")


@pytest.fixture(scope="module")
def engine(model):
    engine = model.build()
    assert any(tactic.startswith(model.library) for tactic in tactics(engine))
    return engine


def on_gpu(torch, arrays):
    return {name: torch.tensor(array, device="cuda") for name, array in arrays.items()}


@pytest.mark.parametrize("precision", ["tf32", "fp16"])
def test_any_shape_in_the_range(model, precision):
    engine = model.build(precision)
    assert tactics(engine)
    for size in (8, 1, 300, 37):
        inputs = model.graph.sample(n=size)
        model.check(engine.run(inputs), inputs)


def test_a_model_stored_in_fp16_has_biases_that_the_libraries_take(model, tmp_path):
    narrow = Model(model.library, tmp_path / "m.onnx", "float16")
    engine = narrow.build("fp16")
    assert len(tactics(engine)) == 3
    inputs = narrow.graph.sample(n=5)
    narrow.check(engine.run(inputs), inputs)


def test_a_nan_stays_one(model, engine):
    inputs = model.graph.sample(n=4)
    inputs["x0"][1] = np.nan
    (output,) = engine.run(inputs).values()
    assert np.isnan(output[1]).all()
    assert not np.isnan(output[[0, 2, 3]]).any()


def test_arrays_may_move(torch, model, engine):
    inputs = [on_gpu(torch, model.graph.sample(n=8)) for _ in range(4)]
    for given, outputs in [(given, engine.run(given)) for given in inputs]:
        model.check(outputs, given)


def test_under_the_callers_capture(torch, model, engine):
    engine.run(on_gpu(torch, model.graph.sample(n=8)))
    inputs = on_gpu(torch, model.graph.sample(n=8))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = engine.run(inputs)
    for _ in range(2):
        inputs["x0"].normal_()
        graph.replay()
        model.check(outputs, inputs)
    model.check(engine.run(inputs), inputs)


def test_contexts_side_by_side_give_the_same_bits(model, engine):
    samples = [model.graph.sample(n=size) for size in (8, 8, 100, 100)]
    expected = [engine.run(inputs) for inputs in samples]

    def repeat(inputs, outputs):
        for _ in range(50):
            np.testing.assert_equal(engine.run(inputs), outputs)

    with ThreadPoolExecutor(len(samples)) as pool:
        list(pool.map(repeat, samples, expected))


def test_a_trace_has_the_librarys_steps(engine):
    timing = engine.bench(seconds=0.01, warmup_seconds=0, trace=True)
    assert timing.is_timeline_measured
    assert all(step.start_ms < step.end_ms for step in timing.timeline)


def test_they_can_be_left_out(model):
    assert tactics(model.build(libraries=False)) == []


def test_an_engine_is_rebuilt_without_a_missing_library(cli, model, engine, tmp_path, monkeypatch):
    engine.save(tmp_path / "m.tenon")
    for variable in ("TENON_CUBLASLT", "TENON_CUDNN"):
        monkeypatch.setenv(variable, str(tmp_path / "absent.so"))
    # Its winners would keep later builds from the libraries.
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    result = cli("inspect", "m.tenon", "--device", "cuda", "--json")
    assert "rebuilding" in result.stderr
    assert "absent.so" in result.stderr
    assert all(step["tier"] != "library" for step in json.loads(result.stdout)["steps"])
