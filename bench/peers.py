"""PyTorch, at its best FP16 settings."""

import os
import time
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

import gpu
import models
from models import Module, Tensor
from plan import Job, Settings
from timer import Contender, Inference

MODES = {"compile": "default", "max-autotune": "max-autotune-no-cudagraphs"}  # The timer captures the graph.
# The other peers need far less of the cores, and a case whose `compile` is late has no speed-up.
SEARCH_NICENESS = 5


def fold_batch_norms(network: Module, example: Sequence[Tensor]) -> None:
    """Each into the convolution beside it whose result it reads. Unlike torch.fx, this takes any network."""
    names = {layer: name for name, layer in network.named_modules()}
    producers: dict[Tensor, Module] = {}
    pairs: dict[Module, Module] = {}

    def watch(layer: Module, inputs: Sequence[Tensor], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            producers[output] = layer
        elif convolution := producers.get(inputs[0]):
            pairs[convolution] = layer

    if not any(isinstance(layer, nn.BatchNorm2d) for layer in names):
        return
    watched = [layer for layer in names if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [layer.register_forward_hook(watch) for layer in watched]
    network(*example)
    for hook in hooks:
        hook.remove()
    for convolution, norm in pairs.items():
        if names[convolution].rpartition(".")[0] == names[norm].rpartition(".")[0]:
            network.set_submodule(names[convolution], fuse_conv_bn_eval(convolution, norm))
            network.set_submodule(names[norm], getattr(norm, "act", nn.Identity()))  # timm's may have one.


class Peer(Contender):
    def __init__(self, job: Job, settings: Settings) -> None:
        super().__init__(settings.device)
        self._job, self._settings = job, settings
        self._lock = gpu.Lock(settings.scratch)

    def prepare(self) -> dict[str, Any]:
        start = time.perf_counter()
        if self._job.contender == "max-autotune":
            os.nice(SEARCH_NICENESS)
        network, inputs = self._on_device()
        if mode := MODES.get(self._job.contender):
            network = torch.compile(network, mode=mode, dynamic=False)

        def infer() -> Sequence[Tensor]:
            return models.as_tuple(network(*inputs))

        if mode:
            self._compile(infer)
        else:
            self._lock.around(infer)()
        self._lock.around(self.capture)(infer)
        return {"compile_seconds": time.perf_counter() - start}

    def allocator_bytes(self) -> int:
        return int(torch.cuda.memory_reserved())

    def _on_device(self) -> tuple[Module, list[Tensor]]:
        torch.set_num_threads(1)
        torch.backends.cudnn.benchmark = True
        if not self._settings.quick_peers:
            torch.backends.cudnn.benchmark_limit = 0  # Try every algorithm, and not only the first ten.
        case = self._job.case
        model = models.find(case.model, self._settings.darknet_dir)
        network = model.network()
        fold_batch_norms(network, models.in_fp32(model.inputs(1)))
        network.half().to(memory_format=torch.channels_last).to(self.device)
        inputs = model.inputs(case.batch, case.tokens).values()
        laid_out = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
        return network, [x.to(self.device) for x in laid_out]

    def _compile(self, infer: Inference) -> None:
        """Side by side with other processes, but for the moments when Inductor or cuDNN times kernels."""
        from torch._inductor import config
        from torch._inductor.runtime.benchmarking import benchmarker
        from torch._inductor.select_algorithm import extern_kernels

        config.freezing = True  # Weights are constants.
        config.freezing_discard_parameters = True  # Or each would be in memory twice.
        if self._settings.quick_peers:
            infer()
            return
        with (
            mock.patch.object(benchmarker, "benchmark_gpu", self._lock.around(benchmarker.benchmark_gpu)),
            mock.patch.object(extern_kernels, "convolution", self._lock.around(extern_kernels.convolution)),
        ):
            infer()
