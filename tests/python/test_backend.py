"""ONNX's back-end interface, and ONNX's node tests through it."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import node_tests
import tenon.backend
from graphs import Graph
from node_tests import Outcome

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def node_data():
    folder = Path(os.environ.get("TENON_NODE_TESTS", ROOT / "build/onnx-1.21/onnx/backend/test/data/node"))
    if not folder.is_dir():
        pytest.skip(f"needs the node tests in {folder} (make test installs them, or set TENON_NODE_TESTS)")
    return folder


def test_node_tests_pass_unless_the_operator_table_says_why_not(node_data, device):
    page = (ROOT / "docs/operator-table.md").read_text(encoding="utf-8")
    excused = dict(re.findall(r"^\| `(test_\w+)` \| (refused|differs) \|", page, re.MULTILINE))
    results = list(node_tests.run_tests(node_tests.find_tests(node_data), device.upper(), os.cpu_count()))
    print(node_tests.summary(results))
    assert len(results) == 1678
    allowed = (Outcome.PASSED, Outcome.DIFFERS)
    assert [each for each in results if each.outcome not in (*allowed, excused.get(each.test))] == []


def test_a_wrong_value_is_told_from_a_refusal_and_a_crash(node_data, tmp_path):
    tests = [shutil.copytree(node_data / "test_relu", tmp_path / name) for name in "abcd"]
    shutil.copy(tests[0] / "test_data_set_0/input_0.pb", tests[0] / "test_data_set_0/output_0.pb")
    model = onnx.load(tests[1] / "model.onnx")
    model.graph.node[0].op_type = "Unheard"
    onnx.save(model, tests[1] / "model.onnx")
    (tests[2] / "model.onnx").write_bytes(b"\xff")  # The worker dies of this.
    outcomes = [result.outcome for result in node_tests.run_tests(tests, "CPU", 1)]
    assert outcomes == [Outcome.WRONG, Outcome.REFUSED, Outcome.FAILED, Outcome.PASSED]


def test_a_prepared_model_takes_a_list_a_dict_or_one_array(device):
    g = Graph()
    x = g.input("n")
    prepared = tenon.backend.prepare(g.model(g.Neg(x), g.Add(x, 1.0)), device.upper(), effort=0)
    values = np.array([1, 2], np.float32)
    for inputs in ([values], {"x0": values}, values):
        outputs = prepared.run(inputs)
        assert (outputs[0].tolist(), outputs["add1_0"].tolist()) == ([-1, -2], [2, 3])
    with pytest.raises(tenon.BadInputError, match=r"an array for each of \['x0'\], found 2"):
        prepared.run([values, values])


def test_run_node_skips_inputs_that_are_left_out():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    (y,) = tenon.backend.run_node(node, [np.array([-5, 5], np.int32), np.int32(2)], opset_version=13)
    assert y.tolist() == [-5, 2]


def test_devices():
    assert tenon.backend.supports_device("CPU")
    assert not tenon.backend.supports_device("CUDA:99")
    assert not tenon.backend.supports_device("TPU")


def test_an_old_clip_has_finite_default_bounds():
    node = onnx.helper.make_node("Clip", ["x"], ["y"], min=0.0)
    (y,) = tenon.backend.run_node(node, [np.array([-1, np.inf], np.float32)], opset_version=9)
    assert y.tolist() == [0, np.finfo(np.float32).max]


def test_a_tensor_that_is_named_like_part_of_an_optional_stays_a_tensor():
    node = onnx.helper.make_node("Split", ["x"], ["y", "y:present"])
    outputs = tenon.backend.run_node(node, [np.arange(4.0)], opset_version=13)
    assert [y.tolist() for y in outputs] == [[0, 1], [2, 3]]
