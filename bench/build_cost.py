"""Measures how a build's time grows with a graph's nodes, and its memory with a model's weights.

Each model is written to a temporary folder, and built by the command line in a process of its own.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 32
MIB = 2**20


def residual_blocks(count: int) -> Iterator[onnx.NodeProto]:
    """Ten nodes each, with weights of their own, a branch, a reduction and a shape chain."""
    random = np.random.default_rng(0)
    for block in range(count):
        x = f"x{block}"
        weights = numpy_helper.from_array(random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH)
        steps: list[tuple[str, list[int | str], dict[str, Any]]] = [
            ("Constant", [], {"value": weights}),
            ("MatMul", [x, 0], {}),
            ("Tanh", [1], {}),
            ("Softmax", [x], {}),
            ("Mul", [2, 3], {}),
            ("Shape", [x], {}),
            ("Flatten", [4], {"axis": 0}),
            ("Reshape", [6, 5], {}),
            ("Neg", [7], {}),
            ("Add", [x, 8], {}),
        ]
        for step, (op, reads, attributes) in enumerate(steps):
            inputs = [each if isinstance(each, str) else f"{x}_{each}" for each in reads]
            output = f"x{block + 1}" if step == len(steps) - 1 else f"{x}_{step}"
            yield helper.make_node(op, inputs, [output], **attributes)


def save(path: Path, nodes: list[onnx.NodeProto], width: int, kind: int, weights: list[TensorProto]) -> None:
    first = helper.make_tensor_value_info("x0", kind, ["batch", width])
    graph = helper.make_graph(
        nodes, "g", [first], [helper.make_empty_tensor_value_info(nodes[-1].output[0])], weights
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_long_model(path: Path, nodes: int) -> None:
    save(path, list(residual_blocks(nodes // 10)), WIDTH, TensorProto.FLOAT, [])


def write_heavy_model(path: Path, layers: int, width: int, dtype: str) -> int:
    """Returns the bytes of its weights, which are external data."""
    random = np.random.default_rng(0)
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, weights = [], []
    with path.with_suffix(".data").open("wb") as data:
        for layer in range(layers):
            tensor = TensorProto(name=f"w{layer}", data_type=kind, dims=[width, width])
            tensor.data_location = TensorProto.EXTERNAL
            place = {
                "location": path.with_suffix(".data").name,
                "offset": data.tell(),
                "length": np.dtype(dtype).itemsize * width**2,
            }
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            data.write(
                (random.standard_normal((width, width), np.float32) / width**0.5).astype(dtype).tobytes()
            )
            weights.append(tensor)
            nodes.append(helper.make_node("Gemm", [f"x{layer}", tensor.name], [f"x{layer + 1}"], transB=1))
        save(path, nodes, width, kind, weights)
        return data.tell()


def build(binary: Path, model: Path, device: str) -> tuple[float, int]:
    """The seconds, and the most bytes that were resident."""
    cache = tempfile.mkdtemp(dir=model.parent)
    start = time.perf_counter()
    command = [str(binary), "build", str(model), "--device", device, "--cache-dir", cache]
    process = subprocess.Popen([*command, "-o", f"{cache}/engine.tenon"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path("build/release/bin/tenon"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--nodes", type=int, nargs="*", default=[5000, 50000])
    parser.add_argument(
        "--weights",
        nargs="*",
        default=["36x4096xfloat32", "72x4096xfloat16", "1x16384xfloat32"],
        metavar="LAYERSxWIDTHxTYPE",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.onnx"
        for nodes in arguments.nodes:
            write_long_model(model, nodes)
            seconds, resident = build(arguments.binary, model, arguments.device)
            size = model.stat().st_size
            print(f"{nodes} nodes, {size // MIB} MiB: {seconds:.2f} s, {resident // MIB} MiB resident")
        for sizes in arguments.weights:
            layers, width, dtype = sizes.split("x")
            size = write_heavy_model(model, int(layers), int(width), dtype)
            seconds, resident = build(arguments.binary, model, arguments.device)
            print(f"{sizes} weights, {size // MIB} MiB: {seconds:.2f} s, {resident // MIB} MiB resident")


if __name__ == "__main__":
    main()
