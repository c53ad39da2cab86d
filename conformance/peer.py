"""What it means to match ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

QUANTIZED_LIMIT = 0.35  # Rounding flips steps, and later layers magnify them.


def limit(precision: str, stored_in_fp16: bool = False) -> float:
    if precision != "fp32":
        return 5e-2
    return 1e-2 if stored_in_fp16 else 1e-4


def error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The relative L2 error. The floor keeps an output that is nearly all zero from magnifying rounding."""
    if expected.size == 0:
        return 0.0
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    scale = max(float(np.linalg.norm(expected)), 0.01 * np.sqrt(expected.size))
    return float(np.linalg.norm(actual - expected) / scale)


class Session:
    def __init__(self, model: Path, optimizes: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Old models draw pages of warnings, and errors are raised anyway.
        options.intra_op_num_threads = 2  # Tests run side by side.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimizes:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(self, inputs: Arrays) -> Arrays:
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, inputs), strict=True))


def run(model: Path, inputs: Arrays) -> Arrays:
    return Session(model).run(inputs)


def assert_close(outputs: Arrays, expected: Arrays, most: float) -> float:
    """Returns the largest error of any output."""
    found, wanted = ([(name, x.dtype, x.shape) for name, x in each.items()] for each in (outputs, expected))
    assert found == wanted, f"expected {wanted}, found {found}"
    errors = {name: error(outputs[name], expected[name]) for name in expected}
    assert all(value <= most for value in errors.values()), f"expected at most {most}, found {errors}"
    return max(errors.values())


def assert_matches(outputs: Arrays, model: Path, inputs: Arrays, most: float = 1e-4) -> float:
    return assert_close(outputs, run(model, inputs), most)
