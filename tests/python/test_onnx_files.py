"""ONNX files as exporters write them, and invalid ones."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tenon
from graphs import Graph

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
X = np.full((2, 3), 10, np.float32)


@pytest.fixture
def model():
    """-(x0 + WEIGHTS)"""
    g = Graph()
    return g.model(g.Neg(g.Add(g.input(2, 3), WEIGHTS)))


def write(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def assert_works(path):
    (result,) = tenon.build(path, device="cpu").run({"x0": X}).values()
    np.testing.assert_array_equal(result, -(X + WEIGHTS))


def assert_refused(path, *parts):
    with pytest.raises(tenon.BadInputError) as failure:
        tenon.build(path, device="cpu")
    message = str(failure.value)
    assert message.count(str(path)) == 1, message
    assert all(part in message for part in parts), message


def make_external(model, **entries):
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return model


def test_unsorted_nodes_stale_shapes_and_initializers_listed_as_inputs(model, tmp_path):
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [2, 3]))
    model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, [7]))
    model.graph.node[0].domain = "ai.onnx"
    assert_works(write(model, tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    "dtype",
    [
        "float16",
        "float32",
        "float64",
        "bool",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "uint16",
        "uint32",
        "uint64",
    ],
)
def test_tensors_in_typed_fields(dtype, tmp_path):
    values = np.array([-3, 0, 1, 100]).astype(dtype)
    g = Graph()
    tensor = helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(values.dtype), [4], values)
    path = g.save(
        tmp_path / "model.onnx", g.Concat(g.input(4, dtype=dtype), g.Constant(value=tensor), axis=0)
    )
    (result,) = tenon.build(path, device="cpu").run({"x0": values}).values()
    np.testing.assert_array_equal(result, np.tile(values, 2), strict=True)


@pytest.mark.parametrize("unnamed", [None, -1, "?"])
def test_unnamed_dimensions_are_independent(unnamed, tmp_path):
    g = Graph()
    path = g.save(tmp_path / "model.onnx", g.Transpose(g.input(unnamed, unnamed, "x0_dim0")))
    x = g.values(2, 3, 4)
    (result,) = (
        tenon.build(path, device="cpu", dims={"x0_dim0": (1, 4, 4), "x0_dim1": 3}).run({"x0": x}).values()
    )
    np.testing.assert_array_equal(result, x.T)


def test_layers_count_parameters_and_multiply_adds(tmp_path):
    g = Graph()
    y = g.Conv(g.input(1, 4, 5, 5), g.values(6, 2, 3, 3), g.values(6), group=2)
    y = g.Gemm(g.Reshape(y, [1, -1]), g.values(54, 7))
    g.nodes[1].name = ""
    layers = tenon.build(g.save(tmp_path / "model.onnx", y), device="cpu").describe().layers
    assert [(layer.name, layer.op, layer.parameters, layer.multiply_adds) for layer in layers] == [
        ("conv0", "Conv", 114, 54 * 18),
        ("Reshape_1", "Reshape", 0, 0),
        ("gemm2", "Gemm", 378, 378),
    ]


def test_external_data_as_onnx_saves_it(model, tmp_path, monkeypatch):
    folder = tmp_path / "modèle 1"
    folder.mkdir()
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="poids é.bin", size_threshold=0)
    assert_works(folder / "m.onnx")
    monkeypatch.chdir(folder)
    assert_works("m.onnx")


def test_external_data_at_an_odd_offset_in_a_subfolder(model, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"abc" + WEIGHTS.tobytes() + b"more")
    assert_works(write(make_external(model, location="./data/w", offset=3), tmp_path / "model.onnx"))


def test_external_data_in_a_cache_of_links(model, tmp_path):
    write(make_external(model, location="w"), tmp_path / "blobs/1")
    WEIGHTS.tofile(tmp_path / "blobs/2")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/w").symlink_to("../blobs/2")
    assert_works(tmp_path / "snapshot/model.onnx")


@pytest.mark.parametrize("location", ["../w", "below/../../w", "{folder}/w", "link"])
def test_external_data_cannot_lie_outside_the_folder(model, tmp_path, location):
    WEIGHTS.tofile(tmp_path / "w")
    path = write(
        make_external(model, location=location.format(folder=tmp_path)), tmp_path / "inner/model.onnx"
    )
    (tmp_path / "inner/link").symlink_to("../w")
    assert_refused(path, "initializer 'c0'", "must lie in the model's folder")


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({}, "no location"),
        ({"location": "absent"}, "absent: No such file"),
        ({"location": "w", "offset": 4}, "24 bytes from byte 4 of 'w', but that file has only 24"),
        ({"location": "w", "offset": -1}, "must be a number of bytes, but is '-1'"),
        ({"location": "w", "length": 20}, "20 bytes do not make a tensor of fp32[2, 3]"),
    ],
)
def test_bad_external_data(model, tmp_path, entries, cause):
    WEIGHTS.tofile(tmp_path / "w")
    assert_refused(write(make_external(model, **entries), tmp_path / "model.onnx"), "initializer 'c0'", cause)


def test_a_file_cut_anywhere_is_refused(model, tmp_path):
    whole = model.SerializeToString()
    for size in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:size])
        assert_refused(tmp_path / "cut.onnx", "expected")


@pytest.mark.parametrize(
    ("damage", "parts"),
    [
        (
            lambda m: m.graph.node[0].input.__setitem__(0, "neg1_0"),
            ["node 'neg1' (Neg)", "cycle", "'add0_0'"],
        ),
        (lambda m: m.graph.node[1].input.__setitem__(0, "ghost"), ["node 'neg1' (Neg)", "reads 'ghost'"]),
        (
            lambda m: m.graph.node[1].output.append("add0_0"),
            ["node 'neg1'", "'add0_0' is also given by node 'add0'"],
        ),
        (lambda m: m.graph.node[1].output.append("more"), ["node 'neg1'", "only 1 of its outputs"]),
        (lambda m: m.graph.node[1].input.append("x0"), ["node 'neg1'", "no input at position 1", "'x0'"]),
        (lambda m: m.graph.node[0].input.pop(), ["node 'add0'", "needs an input at position 1"]),
        (lambda m: m.graph.output.add(name="ghost"), ["'ghost' is an output"]),
        (lambda m: m.graph.output.pop(), ["no output"]),
        (lambda m: m.graph.initializer[0].dims.append(2), ["initializer 'c0'", "24 bytes", "fp32[2, 3, 2]"]),
        (lambda m: m.graph.input[0].type.tensor_type.ClearField("shape"), ["input 'x0'", "expected a shape"]),
        (lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", 8), ["input 'x0'", "STRING"]),
        (
            lambda m: setattr(m.graph.output[0].type.tensor_type, "elem_type", 7),
            ["int64", "gives fp32[2, 3]"],
        ),
        (lambda m: setattr(m.opset_import[0], "version", 1000), ["opset", "1000"]),
        (lambda m: setattr(m.graph.node[1], "domain", "com.example"), ["com.example.Neg (node 'neg1')"]),
    ],
)
def test_invalid_graphs(model, tmp_path, damage, parts):
    damage(model)
    assert_refused(write(model, tmp_path / "model.onnx"), *parts)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda g, x: g.Relu(x, slope=0.5), "attribute 'slope' is not supported"),
        (lambda g, x: g.Softmax(x, axis=1.0), "attribute 'axis' must be of type INT, but is FLOAT"),
        (lambda g, x: g.Softmax(x, axis=4), "rank 4, but was given 4"),
        (lambda g, x: g.Pad(x, [0] * 8, mode="mirror"), "[constant, reflect, edge, wrap], but is 'mirror'"),
        (lambda g, x: g.Pad(x, [1, 1]), "pads must have 8 values, but it was given 2"),
        (lambda g, x: g.Add(x, g.values(5)), "but 5 is not 6"),
        (lambda g, x: g.Add(x, 1), "operands of one type, but was given (fp32[1, 4, 6, 6], int64"),
        (lambda g, x: g.Conv(x, g.values(2, 3, 1, 1)), "input channels as its weights take"),
        (
            lambda g, x: g.Conv(x, g.values(2, 4, 7, 7)),
            "window that fits its padded input on axis 2, but 7 is more than 6",
        ),
        (lambda g, x: g.Conv(x, g.values(2, 4, 1, 1), strides=[0, 1]), "strides must be at least 1"),
        (
            lambda g, x: g.Conv(x, g.values(2, 4, 1, 1), kernel_shape=[3, 3]),
            "weights of its kernel_shape, but 1 is not 3",
        ),
        (lambda g, x: g.MaxPool(x), "it needs 'kernel_shape'"),
        (lambda g, x: g.MatMul(x, g.values(5, 2)), "as many columns on the left as rows on the right"),
        (lambda g, x: g.Concat(x, g.values(1, 4, 6), axis=0), "one rank"),
        (lambda g, x: g.Reshape(x, [5, -1]), "no size for the -1 in [5, -1] suits fp32[1, 4, 6, 6]"),
        (lambda g, x: g.Reshape(x, [-1, -1]), "valid size on axis 1"),
        (lambda g, x: g.Reshape(x, [7]), "as many elements as [7]"),
        (
            lambda g, x: g.Reshape(x, g.input("k", dtype="int64")),
            "a vector of a fixed length, but was given int64[k]",
        ),
        (lambda g, x: g.Squeeze(x, [1]), "size 1 on axis 1, but 4 is not 1"),
        (lambda g, x: g.ReduceSum(x, [1, -3]), "each axis at most once"),
        (lambda g, x: g.Slice(x, [0], [1], [0], [0]), "steps must not be zero"),
        (lambda g, x: g.Split(x, axis=1, outputs=3)[0], "parts that add up to its input, but 6 is not 4"),
        (lambda g, x: g.DepthToSpace(x, blocksize=3), "divides evenly on axis 1"),
        (lambda g, x: g.Resize(x, None, [1.0, 1.0, 0.0, 1.0]), "needs positive scales"),
        (lambda g, x: g.Gather(g.Shape(x), 4), "index 4 is out of range"),
    ],
)
def test_invalid_nodes(tmp_path, make, cause):
    g = Graph()
    path = g.save(tmp_path / "model.onnx", make(g, g.input(1, 4, 6, 6)))
    assert_refused(path, f"node '{g.nodes[-1].name}' ({g.nodes[-1].op_type}): ", cause)
