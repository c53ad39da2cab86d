"""Times Tenon beside ONNX Runtime on the CPU, for each model of a folder that has a manifest.json.

Both are called from Python, with the same inputs and number of threads. They take turns, so that a busy
moment of the machine meets both.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime

import tenon
from trained_models import TrainedModel, model_names

TURN_SECONDS = 0.25
# Both keep their threads spinning for a while after a run, which would slow the other's turn.
PAUSE_SECONDS = 0.1


def median_seconds(run: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    run()
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end or len(times) < 3:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(model: TrainedModel, threads: int, rounds: int) -> tuple[float, float]:
    """The seconds of Tenon and of ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.path, options, providers=["CPUExecutionProvider"])
    engine = tenon.build(model.path, device="cpu", precision="fp32", shapes=model.shapes, threads=threads)
    inputs = model.photos() if model.takes_photos else model.noise()
    turns = [
        (median_seconds(lambda: engine.run(inputs)), median_seconds(lambda: session.run(None, inputs)))
        for _ in range(rounds)
    ]
    return statistics.median(own for own, _ in turns), statistics.median(peer for _, peer in turns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help="by name; the default is all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    print(f"ONNX Runtime {onnxruntime.__version__}, {arguments.threads} threads\n")
    print("| Model | Tenon, ms | ONNX Runtime, ms | Tenon's speed |\n| --- | ---: | ---: | ---: |")
    speeds = []
    for name in arguments.models or model_names(arguments.folder):
        own, peer = compare(TrainedModel(arguments.folder, name), arguments.threads, arguments.rounds)
        speeds.append(peer / own)
        print(f"| `{name}` | {own * 1e3:.3f} | {peer * 1e3:.3f} | {speeds[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | {statistics.geometric_mean(speeds):.2f} |")


if __name__ == "__main__":
    main()
