"""The network and inputs that every contender gets. Seeded, so that each process can make its own copy."""

from pathlib import Path
from typing import Any, TypeAlias

import torch
import torchvision

Tensor: TypeAlias = Any
Module: TypeAlias = Any

NAME = "resnet50"
INPUT = "image"
OUTPUT = "logits"


def network() -> Module:
    """ResNet-50 in FP32 on the CPU, with random weights.

    As torchvision initialises them, the batch norms do nothing and activations double in every block. These
    keep activations at about one size, as trained ones do.
    """
    torch.manual_seed(0)
    model = torchvision.models.resnet50().eval().requires_grad_(False)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            ends_a_branch = name.endswith("bn3")
            layer.weight.uniform_(*((0.1, 0.3) if ends_a_branch else (0.7, 1.3)))
            layer.bias.normal_(0, 0.1)
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.7, 1.3)
        elif isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    return model


def images(batch: int) -> Tensor:
    """FP16 noise. Each image has its own colour and contrast, or all would give much the same logits."""
    random = torch.Generator().manual_seed(1)
    noise = torch.randn(batch, 3, 224, 224, generator=random)
    contrast = 0.2 + torch.rand(batch, 3, 1, 1, generator=random)
    colour = torch.randn(batch, 3, 1, 1, generator=random)
    return (noise * contrast + colour).half()


def expected_output(batch: int) -> Tensor:
    return network()(images(batch).float())


def export_onnx(batch: int, folder: Path) -> Path:
    path = folder / f"{NAME}_batch{batch}.onnx"
    example = (images(batch).float(),)
    torch.onnx.export(network(), example, path, input_names=[INPUT], output_names=[OUTPUT], dynamo=False)
    return path
