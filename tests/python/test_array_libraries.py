"""An array of PyTorch, CuPy or JAX gives the same kind back, on the same device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import peer
import small_models
import tenon
from small_models import image


@dataclass
class Library:
    device: str
    put: Any  # From NumPy.
    get: Any  # To NumPy.


@pytest.fixture(scope="module", params=["torch-cpu", "jax-cpu", "torch-cuda", "cupy-cuda", "jax-cuda"])
def library(request):
    name, kind = request.param.split("-")
    device = "cpu" if kind == "cpu" else request.getfixturevalue("gpu")
    module = pytest.importorskip(name)
    if name == "torch":
        return Library(
            device, lambda array: module.tensor(array, device=device), lambda array: array.cpu().numpy()
        )
    if name == "cupy":
        return Library(device, module.asarray, module.asnumpy)
    return Library(device, lambda array: module.device_put(array, module.devices(kind)[0]), np.asarray)


@pytest.fixture(scope="module")
def engine(library, convnet):
    return tenon.build(convnet, device=library.device, precision="fp32", strict=True)


def test_the_same_kind_comes_back_and_stays_valid(library, engine, convnet):
    images = [image(seed=seed) for seed in range(4)]
    arrays = [library.put(values) for values in images]
    results = [engine.run({"image": array}) for array in arrays]
    for values, array, outputs in zip(images, arrays, results, strict=True):
        assert all(
            type(output) is type(array) and output.device == array.device for output in outputs.values()
        )
        fetched = {name: library.get(output) for name, output in outputs.items()}
        peer.assert_matches(fetched, convnet, {"image": values})


def test_views(library, engine, convnet):
    values = image(batch=3, height=8)
    for view in (lambda array: array.swapaxes(2, 3), lambda array: array[1:], lambda array: array[:, :, ::2]):
        outputs = engine.run({"image": view(library.put(values))})
        fetched = {name: library.get(output) for name, output in outputs.items()}
        peer.assert_matches(fetched, convnet, {"image": view(values).copy()})


def test_numpy_inputs_join_the_others(library, tmp_path):
    engine = tenon.build(small_models.difference(tmp_path / "m.onnx"), device=library.device)
    a, b = np.random.default_rng(0).standard_normal((2, 4, 3), np.float32)
    (result,) = engine.run({"a": a, "b": library.put(b)}).values()
    assert type(result) is type(library.put(b))
    np.testing.assert_array_equal(library.get(result), a - b)


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


def test_gpu_tensors_are_not_copied(torch, convnet):
    engine = tenon.build(convnet, device="cuda")
    inputs = {"image": torch.tensor(image(), device="cuda")}
    engine.run(inputs)
    assert engine.allocations == 2  # The arena and the fault word. A copy would need its own memory.
    engine.run({"image": image()})
    assert engine.allocations == 5


def test_work_joins_the_current_stream(torch, convnet):
    engine = tenon.build(convnet, device="cuda", precision="fp32")
    values = torch.tensor(image(), device="cuda")
    late = torch.zeros_like(values)
    engine.run({"image": late})
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # Clock cycles. Work on any other stream would read the zeros.
        outputs = engine.run({"image": late.copy_(values)})
        fetched = {name: output.cpu().numpy() for name, output in outputs.items()}
    peer.assert_matches(fetched, convnet, {"image": image()})


def test_a_run_can_be_captured_in_the_callers_graph(torch, convnet):
    engine = tenon.build(convnet, device="cuda", precision="fp32")
    inputs = {"image": torch.tensor(image(), device="cuda")}
    engine.run(inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = engine.run(inputs)
    for seed in (1, 2):
        inputs["image"].copy_(torch.tensor(image(seed=seed)))
        graph.replay()
        fetched = {name: output.cpu().numpy() for name, output in outputs.items()}
        peer.assert_matches(fetched, convnet, {"image": image(seed=seed)})


def test_a_cpu_engine_refuses_gpu_tensors(torch, convnet_engine):
    with pytest.raises(
        tenon.BadInputError, match="the engine runs on cpu, but this is a torch array on cuda:0"
    ):
        tenon.load(convnet_engine).run({"image": torch.tensor(image(), device="cuda")})
