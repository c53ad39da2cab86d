"""Compares Tenon with ONNX Runtime on seeded random graphs, each at three shapes from one build.

Where the two differ, ONNX's reference evaluator decides. Exits with status 1 if any graph fails.
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

import peer
import tenon
from graph_grower import Grower, UnsuitableError
from graph_recipes import RECIPES

FEWEST_NODES, MOST_NODES = 5, 50


@dataclass(frozen=True)
class Result:
    seed: int
    operators: set[str]
    settled: bool = False  # For Tenon, against ONNX Runtime.
    failure: str = ""


def grow(seed: int) -> Grower:
    g = Grower(seed)
    g.add_input(["n", g.choose([1, 3, 4, 8]), "h", "w"], np.float32)
    sizes: list[str | int] = ["n", "h", "w", 1, 2, 4, 5]
    for _ in range(g.between(0, 3)):
        shape = [g.choose(sizes) for _ in range(g.between(0, 4))]
        g.add_input(shape, g.choose([np.float32] * 4 + [np.int64, np.int32, np.uint8, np.bool_]))
    wanted = g.between(FEWEST_NODES, MOST_NODES)
    while len(g.nodes) < wanted:
        nodes, tensors = len(g.nodes), len(g.tensors)
        with contextlib.suppress(UnsuitableError):
            g.choose(RECIPES)(g)
            if len(g.nodes) <= wanted:
                continue
        del g.nodes[nodes:], g.tensors[tensors:]
    return g


def differing(outputs: peer.Arrays, expected: peer.Arrays) -> set[str]:
    def agrees(found: np.ndarray, wanted: np.ndarray) -> bool:
        most = peer.limit("fp32") if wanted.dtype.kind == "f" else 0
        return (found.dtype, found.shape) == (wanted.dtype, wanted.shape) and peer.error(
            found, wanted
        ) <= most

    return {name for name in expected if not agrees(outputs[name], np.asarray(expected[name]))}


def compare(g: Grower, path: Path, device: str) -> bool:
    """Returns whether the reference evaluator had to decide."""
    model = g.model()
    onnx.save(model, path)
    used = {size.dim_param for port in model.graph.input for size in port.type.tensor_type.shape.dim}
    dims = {name: (min(sizes), sizes[0], max(sizes)) for name, sizes in g.sizes.items() if name in used}
    engine = tenon.build(path, device=device, precision="fp32", dims=dims, effort=0, strict=True, threads=1)
    names = [port.name for port in model.graph.output]
    values = {x.name: x.values for x in g.tensors}
    settled = False
    for case, inputs in enumerate(g.feeds()):
        outputs = engine.run(inputs)
        if disputed := differing(outputs, {name: values[name][case] for name in names}):
            reference = dict(zip(names, ReferenceEvaluator(model).run(None, inputs), strict=True))
            wrong = disputed & differing(outputs, reference)
            assert not wrong, f"{sorted(wrong)} differ at the shapes {[x.shape for x in inputs.values()]}"
            settled = True
    return settled


def check(seed: int, device: str, keep: Path | None) -> Result:
    logging.getLogger("tenon").setLevel(logging.ERROR)
    g = grow(seed)
    operators = {node.op_type for node in g.nodes}
    with tempfile.TemporaryDirectory() as folder:
        try:
            return Result(seed, operators, compare(g, (keep or Path(folder)) / f"{seed}.onnx", device))
        except Exception as error:
            return Result(seed, operators, failure=f"{type(error).__name__}: {error}")


def check_all(seeds: Iterable[int], device: str, workers: int, keep: Path | None = None) -> Iterator[Result]:
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(partial(check, device=device, keep=keep), seeds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the models")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    operators: set[str] = set()
    outcomes: Counter[str] = Counter()
    for result in check_all(seeds, arguments.device, arguments.workers, arguments.keep):
        operators |= result.operators
        outcomes["failed" if result.failure else "settled" if result.settled else "agreed"] += 1
        if result.failure or result.settled:
            print(f"seed {result.seed}: {result.failure or 'the reference sides with Tenon'}", flush=True)
    print(f"{len(seeds)} graphs with {len(operators)} operators: {dict(outcomes)}")
    return int(outcomes["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
