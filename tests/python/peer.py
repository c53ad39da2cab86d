"""What it means to match ONNX Runtime."""

import numpy as np
import onnxruntime

QUANTIZED_LIMIT = 0.35  # Rounding flips steps, and later layers magnify them.


def limit(precision, stored_in_fp16=False):
    if precision != "fp32":
        return 5e-2
    return 1e-2 if stored_in_fp16 else 1e-4


def error(actual, expected):
    """The relative L2 error. The floor keeps an output that is nearly all zero from magnifying rounding."""
    if expected.size == 0:
        return 0.0
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 0.01 * np.sqrt(expected.size))


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # Old models draw pages of warnings.
    options.intra_op_num_threads = 2  # Tests run side by side.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_matches(outputs, model, inputs, most=1e-4):
    """Returns the largest error of any output."""
    expected = run(model, inputs)
    assert [(name, array.dtype, array.shape) for name, array in outputs.items()] == [
        (name, array.dtype, array.shape) for name, array in expected.items()
    ]
    errors = {name: error(outputs[name], expected[name]) for name in expected}
    assert all(value <= most for value in errors.values()), f"expected at most {most}, found {errors}"
    return max(errors.values())
