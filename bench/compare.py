"""Times ResNet-50 in FP16 on Tenon and on PyTorch, all replayed as CUDA graphs, in one run on one card.

The contenders compile side by side. Then they take turns on the GPU: to tune, and for each round of timing.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch

import tenon
import workload
from contenders import PEERS, Job
from worker import Worker

TOLERANCE = 5e-2  # Relative L2 error against PyTorch in FP32.


@dataclass
class Result:
    contender: str
    batch: int
    error: float | None = None
    round_ms: list[float] = field(default_factory=list)  # The median of each round.
    failure: str | None = None

    @property
    def median_ms(self) -> float | None:
        return None if self.failure else statistics.median(self.round_ms)


def measure(jobs: list[Job], rounds: int) -> list[Result]:
    start = time.perf_counter()
    entries = [(Worker(job), Result(job.contender, job.batch)) for job in jobs]

    def in_turn(action: Callable[[Worker, Result], str]) -> None:
        for worker, result in entries:
            if result.failure:
                continue
            try:
                news = action(worker, result)
            except (EOFError, ConnectionError):
                news = result.failure = "its process ended; stderr has the cause"
            seconds = time.perf_counter() - start
            print(f"[{seconds:4.0f} s] {result.contender}, batch {result.batch}: {news}", file=sys.stderr)

    def compile_(worker: Worker, _: Result) -> str:
        worker.await_compiled()
        return "ready to tune"

    def tune(worker: Worker, result: Result) -> str:
        reference = expected[result.batch]
        error = float(np.linalg.norm(worker.tune_and_run() - reference) / np.linalg.norm(reference))
        if error <= TOLERANCE:
            result.error = error
        else:
            result.failure = f"expected an error of at most {TOLERANCE}, found {error:.1e}"
        return result.failure or f"tuned, with an error of {error:.1e}"

    def time_round(worker: Worker, result: Result) -> str:
        result.round_ms.append(statistics.median(worker.sample_ms()))
        return f"{result.round_ms[-1]:.4f} ms"

    try:
        expected = {batch: workload.expected_output(batch).numpy() for batch in {job.batch for job in jobs}}
        for action in (compile_, tune, *[time_round] * rounds):
            in_turn(action)
    finally:
        for worker, _ in entries:
            worker.stop()
    return [result for _, result in entries]


def speed_ups(results: list[Result]) -> dict[int, float]:
    """By batch size: the time of the fastest peer over Tenon's."""
    ratios = {}
    for batch in sorted({result.batch for result in results}):
        times = {
            result.contender: ms for result in results if result.batch == batch and (ms := result.median_ms)
        }
        if (own := times.pop("tenon", None)) and times:
            ratios[batch] = min(times.values()) / own
    return ratios


def print_table(results: list[Result]) -> None:
    print(f"{'Batch':>5}  {'Contender':12}  {'Median ms':>9}  {'Range of rounds':>17}  {'Error':>7}")
    for result in results:
        figures = result.failure or (
            f"{result.median_ms:9.4f}  {min(result.round_ms):7.4f} - {max(result.round_ms):7.4f}"
            f"  {result.error:7.1e}"
        )
        print(f"{result.batch:5}  {result.contender:12}  {figures}")
    for batch, ratio in speed_ups(results).items():
        print(f"At batch {batch}, Tenon is {ratio:.2f} times as fast as the fastest peer.")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, found {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=positive, nargs="+", default=[1, 32], help="default: 1 32")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    parser.add_argument("--effort", type=int, choices=range(4), default=2, help="Tenon's; default: 2")
    parser.add_argument("--rounds", type=positive, default=5, help="of timing; default: 5")
    parser.add_argument("--onnx-dir", type=Path, help="keep the exported models in this folder")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the JSON here instead of on stdout")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        print("The benchmark needs an NVIDIA GPU, and PyTorch finds none.", file=sys.stderr)
        return 3
    with tempfile.TemporaryDirectory() as scratch:
        onnx_dir = arguments.onnx_dir or Path(scratch)
        onnx_dir.mkdir(parents=True, exist_ok=True)
        jobs = [
            Job(contender, batch, onnx_dir, arguments.effort)
            for batch in dict.fromkeys(arguments.batch)
            for contender in dict.fromkeys(["tenon", *arguments.peers])
        ]
        results = measure(jobs, arguments.rounds)

    setting = {
        "model": workload.NAME,
        "precision": "fp16",
        "gpu": torch.cuda.get_device_name(),
        "tenon": tenon.__version__,
        "torch": torch.__version__,
        "cudnn": torch.backends.cudnn.version(),
    }
    rows = [asdict(result) | {"median_ms": result.median_ms} for result in results]
    document = json.dumps(setting | {"results": rows, "speed_up_by_batch": speed_ups(results)})
    if not arguments.json:
        print(document, end="\n\n")
    print(", ".join(f"{key} {value}" for key, value in setting.items()))
    print_table(results)
    if arguments.json:
        arguments.json.write_text(document + "\n")
    return 1 if any(result.failure for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
