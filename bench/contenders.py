"""Each contender, at its best FP16 settings."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import torch
import torch._inductor as inductor
import torch._inductor.config
from torch.fx.experimental.optimization import fuse as fold_batch_norms

import tenon
import workload
from workload import Module, Tensor

Inference: TypeAlias = Callable[[], Tensor]


@dataclass(frozen=True)
class Job:
    contender: str
    batch: int
    onnx_dir: Path
    effort: int


# Blocks until no other contender is using the GPU. Each calls it before it picks kernels by timing them.
AwaitTurn: TypeAlias = Callable[[], None]


def _tenon(job: Job, await_turn: AwaitTurn) -> Inference:
    model = workload.export_onnx(job.batch, job.onnx_dir)
    inputs = {workload.INPUT: workload.images(job.batch).cuda()}
    await_turn()
    start = time.perf_counter()
    io_types = {workload.INPUT: "fp16", workload.OUTPUT: "fp16"}
    engine = tenon.build(model, device="cuda", precision="fp16", io_types=io_types, effort=job.effort)
    seconds = time.perf_counter() - start
    own_ms = engine.bench(seconds=0.3).median_ms
    print(
        f"tenon, batch {job.batch}: built in {seconds:.1f} s; its own timer gives {own_ms:.4f} ms",
        file=sys.stderr,
    )
    return lambda: engine.run(inputs)[workload.OUTPUT]


def _channels_last_on_gpu(batch: int) -> tuple[Module, Tensor]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.benchmark_limit = 0  # Try every algorithm, and not only the first ten.
    settings = {"device": "cuda", "dtype": torch.float16, "memory_format": torch.channels_last}
    return fold_batch_norms(workload.network()).to(**settings), workload.images(batch).to(**settings)


def _eager(job: Job, await_turn: AwaitTurn) -> Inference:
    model, images = _channels_last_on_gpu(job.batch)
    await_turn()
    return lambda: model(images)


def _compiled(job: Job, await_turn: AwaitTurn, mode: str = "default") -> Inference:
    inductor.config.freezing = True  # Weights are constants.

    # The default back end, with a pause before the first run, in which cuDNN and Triton time their kernels.
    def backend(graph: Module, example_inputs: list[Tensor]) -> Any:
        compiled = inductor.compile(graph, example_inputs, inductor.list_mode_options(mode))
        await_turn()
        return compiled

    model, images = _channels_last_on_gpu(job.batch)
    compiled_model = torch.compile(model, backend=backend, fullgraph=True, dynamic=False)
    return lambda: compiled_model(images)


def _max_autotune(job: Job, await_turn: AwaitTurn) -> Inference:
    return _compiled(job, await_turn, "max-autotune-no-cudagraphs")  # The timer captures the graph.


PEERS = {"eager": _eager, "compile": _compiled, "max-autotune": _max_autotune}
CONTENDERS: dict[str, Callable[[Job, AwaitTurn], Inference]] = {"tenon": _tenon, **PEERS}
