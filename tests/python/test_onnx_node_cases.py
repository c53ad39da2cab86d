"""ONNX's own test cases, at their own tolerances, for every operator that docs/operators.md lists."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import tenon

MANUAL = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
SUPPORTED = set(re.findall(r"`(\w+)`", MANUAL.split("## Supported operators")[1].split("##")[0]))

# Those that NumPy and Tenon share.
TYPES = {
    getattr(TensorProto, name)
    for name in [
        "FLOAT16",
        "FLOAT",
        "DOUBLE",
        "BOOL",
        "INT8",
        "INT16",
        "INT32",
        "INT64",
        "UINT8",
        "UINT16",
        "UINT32",
        "UINT64",
    ]
}

# The cases pass shapes and axes as inputs. From this position on, they are made constants, as exporters do.
FIRST_CONSTANT = {
    **dict.fromkeys(["ConstantOfShape", "Range"], 0),
    **dict.fromkeys(
        [
            "Dropout",
            "Expand",
            "Pad",
            "Reshape",
            "Resize",
            "Slice",
            "Split",
            "Squeeze",
            "Tile",
            "Unsqueeze",
            "Upsample",
        ],
        1,
    ),
    **{name: 1 for name in SUPPORTED if name.startswith("Reduce")},
}

# The documented limits, by a pattern for the case's name.
REFUSALS = {
    r"test_training_dropout(?!_zero_ratio)|test_batchnorm_.*training_mode": "training mode",
    r"test_maxpool_with_argmax": "only 1 of its outputs",
}

# The documented differences. For the first, test_operators.py holds Tenon to ONNX Runtime instead.
DIFFERENCES = {
    r"test_averagepool_3d_dilations_large_.*_is_1_ceil_mode_is_True": "the case counts taps beyond the pads",
    r"test_logsoftmax_small_log_probability_float(32|64)": "a log-probability below rounding error is 0",
}


def look_up(table, case):
    return next((text for names, text in table.items() if re.match(names, case.name)), None)


def as_parameter(case):
    reason = look_up(DIFFERENCES, case)
    marks = [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)] if reason else []
    return pytest.param(case, id=case.name, marks=marks)


def is_supported(case):
    graph = case.model.graph
    return (
        len(graph.node) == 1
        and graph.node[0].op_type in SUPPORTED
        and all(port.type.tensor_type.elem_type in TYPES for port in [*graph.input, *graph.output])
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Making the cases overflows on purpose.
    CASES = [case for case in collect_testcases(None) if is_supported(case)]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def write(case, values, path):
    """Returns the inputs that are left."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    node = model.graph.node[0]
    inputs = {port.name: as_array(value) for port, value in zip(model.graph.input, values, strict=True)}
    for name in filter(None, node.input[FIRST_CONSTANT.get(node.op_type, len(node.input)) :]):
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    onnx.save(model, path)
    return inputs


@pytest.mark.parametrize("case", list(map(as_parameter, CASES)))
def test_node_case(case, tmp_path):
    path = tmp_path / "case.onnx"
    for values, expected in case.data_sets:
        inputs = write(case, values, path)
        if refusal := look_up(REFUSALS, case):
            with pytest.raises(tenon.BadInputError, match=refusal):
                tenon.build(path, device="cpu")
            continue
        outputs = tenon.build(path, device="cpu", precision="fp32", effort=0, strict=True).run(inputs)
        for actual, wanted in zip(outputs.values(), map(as_array, expected), strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            if np.issubdtype(wanted.dtype, np.floating):
                np.testing.assert_allclose(actual, wanted, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(actual, wanted)


def test_the_manual_lists_every_operator_that_imports(tmp_path):
    names = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    nodes = [onnx.helper.make_node(name, [], [name]) for name in sorted(names)]
    graph = onnx.helper.make_graph(nodes, "all", [], [])
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), tmp_path / "all.onnx"
    )
    with pytest.raises(tenon.BadInputError) as failure:
        tenon.build(tmp_path / "all.onnx", device="cpu")
    assert names - set(re.findall(r"(\w+) \(node ", str(failure.value))) == SUPPORTED
