"""Runs under Wine: wheel_user.py tenon|tensorrt MODEL INPUT.npy OUTPUT.npy"""

import sys
from pathlib import Path

import numpy as np

import tenon
import tenon.tensorrt as trt


def through_tenon(model, array):
    tenon.build(model, precision="fp32", strict=True).save(saved := model.with_suffix(".tenon"))
    engine = tenon.load(saved)
    (output,) = engine.run({engine.describe().inputs[0].name: array}).values()
    try:
        tenon.load(model.with_name("abîmé.tenon"))
    except tenon.BadInputError as error:
        if "abîmé.tenon" in str(error):
            return output
    raise AssertionError("no error has named the absent file")


def through_tensorrt(model, array):
    logger = trt.Logger()
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    assert trt.OnnxParser(network, logger).parse_from_file(str(model))
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    engine = trt.Runtime(logger).deserialize_cuda_engine(plan)
    output = np.zeros(engine.get_tensor_shape(engine.get_tensor_name(1)), np.float32)
    assert engine.create_execution_context().execute_v2([array.ctypes.data, output.ctypes.data])
    return output


if __name__ == "__main__":
    interface, model, given, result = sys.argv[1:]
    run = through_tenon if interface == "tenon" else through_tensorrt
    np.save(result, run(Path(model), np.load(given)))
