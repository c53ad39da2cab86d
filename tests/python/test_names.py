"""A model's names are text, wherever they go. test_check_page.py does the same for the page."""

import json
import shutil

import numpy as np
import onnx
import onnx.parser
import pytest

from small_models import AWKWARD_NAME

LAYERS = ["gather", "conv", "relu", "linear", "softmax", "scan"]


def write_model(path, prefix):
    """It has a step of each kind, and `prefix` before the name of each node, value and dimension."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[4, 32, 8, 64] x, int64[batch] picks, float[64, 64] w) => (float[batch, 32, 8, 64] y)
            <int64 axis = {3}> {
            [gather] a = Gather(x, picks)
            [conv] b = Conv<pads = [1, 1, 1, 1]>(a, kernel)
            [relu] c = Relu(b)
            [linear] d = MatMul(c, w)
            [softmax] e = Softmax(d)
            [scan] y = CumSum(e, axis)
        }""")
    graph = model.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.full((32, 32, 3, 3), 0.01, "f"), "kernel"))
    for named in [graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info]:
        named.name = prefix + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [prefix + name for name in names]
    for value in [*graph.input, *graph.output]:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = prefix + dim.dim_param
    onnx.save(model, path)
    return path


@pytest.fixture
def renamed(tmp_path):
    return write_model(tmp_path / "renamed.onnx", AWKWARD_NAME)


@pytest.mark.parametrize("tier", ["plain", "portable", "hopper"])
def test_no_name_reaches_a_kernel(healthy, renamed, tier):
    def sources_of(model):
        """The fake NVRTC leaves them in the cache."""
        shutil.rmtree(healthy.root / "cache", ignore_errors=True)
        healthy.build_on_gpu(model, "--tier", tier, "--precision", "fp16")
        return sorted(path.read_bytes() for path in healthy.root.glob("cache/kernels/*"))

    sources = sources_of(renamed)
    assert sources == sources_of(write_model(healthy.root / "usual.onnx", ""))
    assert len(sources) >= 5
    assert all(b"__global__" in source for source in sources)
    assert any(b"hopper" in source for source in sources) == (tier == "hopper")


def test_names_come_back_from_an_engine_and_its_trace(cli, renamed, device, tmp_path):
    cli("build", renamed, "--device", device, "--effort", 0)
    options = ["renamed.tenon", "--device", device]
    names = [AWKWARD_NAME + name for name in LAYERS]
    assert [
        layer["name"] for layer in json.loads(cli("inspect", *options, "--json").stdout)["layers"]
    ] == names
    assert "\x1b" not in cli("bench", *options, "--seconds", 0.01, "--trace", "trace.json").stdout
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {name for event in events if event["ph"] == "X" for name in event["name"].split(" + ")} >= set(
        names
    )
