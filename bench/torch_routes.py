"""Compares the routes from a PyTorch module to an engine: an ONNX file, tenon.build, and torch.compile.

For each it prints the engines and steps, the error against eager PyTorch in FP32, and two times: that of
calls from Python, back to back, and on a GPU that of a captured call's replay, which leaves out the host.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import models
import tenon
from timer import CapturedInference, Inference

MODELS = ("resnet50", "bert-base", "transformers:vit")


@dataclass
class Route:
    name: str
    engines: list[tenon.Engine]
    infer: Inference
    seconds: float  # To convert and build.

    @property
    def steps(self) -> Counter[tuple[int, int]]:
        """Each by its multiply-adds and bytes, since the routes name layers differently."""
        steps = (step for engine in self.engines for step in engine.describe().steps)
        return Counter((step.multiply_adds, step.bytes) for step in steps)


def routes(
    model: models.Model, network: Any, inputs: models.Tensors, guard_filter: Any, **options: Any
) -> Iterator[Route]:
    device = str(next(iter(inputs.values())).device)

    def of_engine(name: str, build: Callable[[], tenon.Engine]) -> Route:
        start = time.perf_counter()
        engine = build()
        named = dict(zip((port.name for port in engine.describe().inputs), inputs.values(), strict=True))
        return Route(name, [engine], lambda: [*engine.run(named).values()], time.perf_counter() - start)

    def from_file() -> tenon.Engine:
        with tempfile.TemporaryDirectory() as folder:
            model.export(network.cpu(), path := Path(folder) / "model.onnx")
            shapes = {name: tuple(x.shape) for name, x in inputs.items()}
            return tenon.build(path, device=device, shapes=shapes, **options)

    yield of_engine("ONNX file", from_file)
    network.to(device)
    arguments = tuple(inputs.values())
    yield of_engine(
        "tenon.build", lambda: tenon.build(network, example_inputs=arguments, device=device, **options)
    )

    engines, build = [], tenon.engine.build

    def record(path: Path, **given: Any) -> tenon.Engine:
        engine = build(path, **given)
        if given.get("data"):  # Not the trivial build that checks the options.
            engines.append(engine)
        return engine

    torch.compiler.reset()
    start = time.perf_counter()
    compiled = torch.compile(network, backend="tenon", options={**options, "guard_filter_fn": guard_filter})
    with mock.patch.object(tenon.engine, "build", record):
        compiled(*arguments)
    yield Route(
        "torch.compile", engines, lambda: models.as_tuple(compiled(*arguments)), time.perf_counter() - start
    )


def call_ms(infer: Inference, device: str) -> float:
    calls = 200 if device == "cuda" else 2
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    infer()
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        infer()
    wait()
    return 1e3 * (time.perf_counter() - start) / calls


def compare(name: str, batch: int, arguments: argparse.Namespace) -> None:
    model, device = models.find(name, Path()), arguments.device
    network, drawn = model.network(), model.inputs(batch)
    expected = models.as_tuple(network(*models.in_fp32(drawn)))
    inputs = {port: x.to(device) for port, x in zip(drawn, models.in_fp32(drawn), strict=True)}
    guard_filter = torch.compiler.skip_guard_on_all_nn_modules_unsafe if arguments.no_module_guards else None
    options = {"precision": arguments.precision, "effort": arguments.effort}
    found = list(routes(model, network, inputs, guard_filter, **options))
    graphs = [CapturedInference(route.infer) for route in found] if device == "cuda" else []
    # They take turns, so that a busy moment of the machine meets all.
    calls = [[call_ms(route.infer, device) for route in found] for _ in range(arguments.rounds)]
    replays = [[statistics.median(each.sample_ms()) for each in graphs] for _ in range(arguments.rounds)]
    for number, route in enumerate(found):
        pairs = zip(route.infer(), expected, strict=True)
        cells = [
            *(name, batch, route.name, len(route.engines), route.steps.total()),
            (route.steps - found[0].steps).total(),
            f"{max(float((ours.cpu() - theirs).norm() / theirs.norm()) for ours, theirs in pairs):.1e}",
            f"{route.seconds:.0f}",
            f"{statistics.median(turn[number] for turn in calls):.3f}",
            f"{statistics.median(turn[number] for turn in replays):.3f}" if graphs else "-",
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, help="as for compare.py")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--effort", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-module-guards", action="store_true", help="for torch.compile")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    if arguments.device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    print(
        "| Model | Batch | Route | Engines | Steps | Unlike the file's "
        "| Error | Build, s | Call, ms | Replay, ms |"
    )
    print("| --- | ---: | --- |" + " ---: |" * 7)
    for name in arguments.models:
        for batch in arguments.batch:
            compare(name, batch, arguments)


if __name__ == "__main__":
    main()
