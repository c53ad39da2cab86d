"""Writes ResNet-50 as an ONNX file from its weights alone, with no training framework.

Weights go by the names that they have in Hugging Face's microsoft/resnet-50.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

INPUT = "image"
OUTPUT = "logits"
STAGES = ((3, 256), (4, 512), (6, 1024), (3, 2048))  # Blocks, and their output channels.
CLASSES = 1000

# Gives the weight of this name, which has this shape.
Weights: TypeAlias = Callable[[str, tuple[int, ...]], NDArray[np.float32]]


def random_weights(seed: int = 0) -> Weights:
    """Scaled so that activations keep about the same size through the whole network, as trained ones do."""
    random = np.random.default_rng(seed)

    def weight(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if len(shape) > 1:
            values = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        elif name.endswith("layer.2.normalization.weight"):
            values = random.uniform(0.1, 0.3, shape)  # Ends a residual branch, and sixteen of those add up.
        elif name.endswith(("weight", "running_var")):
            values = random.uniform(0.7, 1.3, shape)
        else:
            values = random.normal(0, 0.1, shape)
        return values.astype(np.float32)

    return weight


class _GraphWriter:
    """Each method adds nodes and returns the name of their result."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def constant(self, name: str, *shape: int) -> str:
        self.initializers.append(numpy_helper.from_array(self.weights(name, shape), name))
        return name

    def node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        name = name.removeprefix("resnet.").removeprefix("encoder.")
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv_norm(self, name: str, x: str, channels: tuple[int, int], size: int, stride: int = 1) -> str:
        ins, outs = channels
        kernel = self.constant(f"{name}.convolution.weight", outs, ins, size, size)
        x = self.node("Conv", f"{name}.convolution", x, kernel, strides=[stride] * 2, pads=[size // 2] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        statistics = [self.constant(f"{name}.normalization.{part}", outs) for part in parts]
        return self.node("BatchNormalization", f"{name}.normalization", x, *statistics)

    def conv_norm_relu(self, name: str, x: str, channels: tuple[int, int], size: int, stride: int = 1) -> str:
        return self.node("Relu", f"{name}.relu", self.conv_norm(name, x, channels, size, stride))

    def bottleneck(self, name: str, x: str, ins: int, outs: int, stride: int) -> str:
        narrow = outs // 4
        y = self.conv_norm_relu(f"{name}.layer.0", x, (ins, narrow), 1)
        y = self.conv_norm_relu(f"{name}.layer.1", y, (narrow, narrow), 3, stride)
        y = self.conv_norm(f"{name}.layer.2", y, (narrow, outs), 1)
        if ins != outs:
            x = self.conv_norm(f"{name}.shortcut", x, (ins, outs), 1, stride)
        return self.node("Relu", f"{name}.relu", self.node("Add", f"{name}.add", y, x))

    def network(self) -> str:
        channels = 64
        x = self.conv_norm_relu("resnet.embedder.embedder", INPUT, (3, channels), 7, stride=2)
        x = self.node("MaxPool", "embedder.pooler", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, (blocks, outs) in enumerate(STAGES):
            for block in range(blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                x = self.bottleneck(
                    f"resnet.encoder.stages.{stage}.layers.{block}", x, channels, outs, stride
                )
                channels = outs
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pooler", x))
        weight = self.constant("classifier.1.weight", CLASSES, channels)
        return self.node("Gemm", OUTPUT, x, weight, self.constant("classifier.1.bias", CLASSES), transB=1)


def write_onnx(path: Path, weights: Weights, batch: int = 1) -> None:
    writer = _GraphWriter(weights)
    output = writer.network()
    graph = helper.make_graph(
        writer.nodes,
        "resnet50",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [batch, 3, 224, 224])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, [batch, CLASSES])],
        writer.initializers,
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
