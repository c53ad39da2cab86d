"""Runs a folder of ONNX's node tests through tenon.backend, in fp32 and at the tests' own tolerances.

Exits with status 1 if a test fails or is wrong, other than by a known difference.
"""

import argparse
import json
import multiprocessing
import os
import queue
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

import tenon
import tenon.backend

TIME_LIMIT_SECONDS = 120

# Tests whose expected values no other implementation can give, by a pattern for the name.
KNOWN_DIFFERENCES = {
    r"test_bernoulli|test_training_dropout(?!_zero_ratio)": "expects NumPy's random numbers",
    r"test_dft_inverse": "expects NumPy's rounding error of 2e-7 where the result is 0",
    r"test_maxunpool_export_with_output_shape": "has indices for another shape; onnx 1.24 corrects them",
    r"test_qlinearmatmul_.D_int8": "expects a result to wrap, where the specification has it saturate",
}


class Outcome(StrEnum):
    PASSED = "passed"
    REFUSED = "refused"  # As bad input.
    DIFFERS = "differs"  # For a known reason.
    FAILED = "FAILED"  # With another error, a crash or a time-out.
    WRONG = "WRONG"  # With no error.


@dataclass(frozen=True)
class Result:
    test: str
    outcome: Outcome
    reason: str = ""


def read_values(folder: Path, prefix: str, ports: Sequence[onnx.ValueInfoProto]) -> Iterator[Any]:
    for position, port in enumerate(ports[: len(list(folder.glob(f"{prefix}_*.pb")))]):
        data = (folder / f"{prefix}_{position}.pb").read_bytes()
        if port.type.HasField("sequence_type"):
            yield numpy_helper.to_list(onnx.SequenceProto.FromString(data))
        elif port.type.HasField("optional_type"):
            yield numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
        else:
            yield numpy_helper.to_array(onnx.TensorProto.FromString(data))


def kind_of(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"{len(value)} values"
    return "nothing" if value is None else f"{value.dtype}{list(value.shape)}"


def difference(actual: Any, expected: Any, rtol: float, atol: float) -> str | None:
    if kind_of(actual) != kind_of(expected):
        return f"expected {kind_of(expected)}, found {kind_of(actual)}"
    if expected is None:
        return None
    if isinstance(expected, list):
        found = (difference(*pair, rtol, atol) for pair in zip(actual, expected, strict=True))
        return next(filter(None, found), None)
    if "float" in expected.dtype.name:
        agrees = np.isclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)
    else:
        agrees = np.asarray(actual == expected)
    if agrees.all():
        return None
    first = np.argmin(agrees)
    return (
        f"{np.sum(~agrees)} of {kind_of(expected)} differ: "
        f"element {first} should be {expected.flat[first]}, but is {actual.flat[first]}"
    )


def run_test(folder: Path, device: str) -> Result:
    model = onnx.load(folder / "model.onnx")
    settings = json.loads((folder / "data.json").read_bytes()) if (folder / "data.json").exists() else {}
    try:
        prepared = tenon.backend.prepare(model, device, effort=0, strict=True, threads=1)
        for data_set in sorted(folder.glob("test_data_set_*")):
            outputs = prepared.run(list(read_values(data_set, "input", model.graph.input)))
            expected = list(read_values(data_set, "output", model.graph.output))
            if found := difference(outputs, expected, settings.get("rtol", 1e-3), settings.get("atol", 1e-7)):
                for names, reason in KNOWN_DIFFERENCES.items():
                    if re.match(names, folder.name):
                        return Result(folder.name, Outcome.DIFFERS, reason)
                return Result(folder.name, Outcome.WRONG, found)
    except tenon.BadInputError as error:
        return Result(folder.name, Outcome.REFUSED, str(error))
    except Exception as error:
        return Result(folder.name, Outcome.FAILED, f"{type(error).__name__}: {error}")
    return Result(folder.name, Outcome.PASSED)


def serve(connection: Connection, device: str) -> None:
    while True:
        connection.send(run_test(connection.recv(), device))


class Worker:
    """Runs tests in a process of its own. A failure can leave the GPU unusable, so it ends the process."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tenon.backend"])
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, self._device), daemon=True)
        self._process.start()
        theirs.close()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def run(self, folder: Path) -> Result:
        self._connection.send(folder)
        result = Result(folder.name, Outcome.FAILED, f"no result in {TIME_LIMIT_SECONDS} s")
        try:
            if self._connection.poll(TIME_LIMIT_SECONDS):
                result = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            result = Result(folder.name, Outcome.FAILED, f"crashed with status {self._process.exitcode}")
        if result.outcome == Outcome.FAILED:
            self.stop()
            self._start()
        return result


def run_tests(folders: Sequence[Path], device: str, processes: int) -> Iterator[Result]:
    """In the order of `folders`."""
    workers = [Worker(device) for _ in range(min(processes, len(folders)))]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(folder: Path) -> Result:
        worker = idle.get()
        try:
            return worker.run(folder)
        finally:
            idle.put(worker)

    with ThreadPoolExecutor(processes) as threads:
        yield from threads.map(run, folders)
    for worker in workers:
        worker.stop()


def find_tests(folder: Path, pattern: str = "") -> list[Path]:
    return sorted(path.parent for path in folder.glob("*/model.onnx") if re.search(pattern, path.parent.name))


def operator_of(test: Path) -> str:
    """A test that spells an operator out in others counts for that operator."""
    whole = test.with_name(re.sub(r"_expanded(_ver\d+)?$", "", test.name))
    node = onnx.load((whole if whole.exists() else test) / "model.onnx").graph.node[-1]
    return f"{node.domain}.{node.op_type}".removeprefix(".")


def summary(results: Sequence[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    return f"{len(results)} tests: " + ", ".join(f"{counts[kind]} {kind}" for kind in Outcome if counts[kind])


def table(folders: Sequence[Path], results: Sequence[Result], device: str) -> str:
    by_operator = defaultdict(list)
    for folder, result in zip(folders, results, strict=True):
        by_operator[operator_of(folder)].append(result.outcome == Outcome.PASSED)
    lines = [
        "# Operator table",
        "",
        "`make operator-table` writes this page from the node tests of onnx 1.21, through `tenon.backend`.",
        "",
        f"On the device {device}, {summary(results)}.",
        "",
        "| Operator | Passed | Tests |",
        "| --- | --- | --- |",
        *(f"| `{name}` | {sum(passed)} | {len(passed)} |" for name, passed in sorted(by_operator.items())),
        "",
        "## Tests that do not pass",
        "",
        "| Test | Outcome | Reason |",
        "| --- | --- | --- |",
    ]
    for result in results:
        if result.outcome != Outcome.PASSED:
            reason = " ".join(re.sub(r" \(node '[^)]*\)", "", result.reason).replace("|", r"\|").split())
            lines.append(f"| `{result.test}` | {result.outcome} | {reason} |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder for each test")
    parser.add_argument("--device", default="CPU", type=str.upper, help="CPU, CUDA or CUDA:N")
    parser.add_argument("--match", default="", type=re.compile, help="a regular expression for tests' names")
    parser.add_argument("--workers", default=os.cpu_count(), type=int, help="how many processes")
    parser.add_argument("--table", type=Path, help="write the operator table to this file")
    parser.add_argument("--quiet", action="store_true", help="do not print refusals")
    arguments = parser.parse_args()
    if not (folders := find_tests(arguments.folder, arguments.match)):
        parser.error(f"found no such tests in {arguments.folder}")
    if arguments.workers < 1:
        parser.error(f"expected at least 1 worker, found {arguments.workers}")
    if not tenon.backend.supports_device(arguments.device):
        parser.error(f"cannot build for the device {arguments.device} on this machine")

    results = []
    for result in run_tests(folders, arguments.device, arguments.workers):
        results.append(result)
        if result.outcome != Outcome.PASSED and not (arguments.quiet and result.outcome == Outcome.REFUSED):
            print(f"{result.outcome} {result.test}: {result.reason}", flush=True)
    print(summary(results))
    if arguments.table:
        arguments.table.write_text(table(folders, results, arguments.device), encoding="utf-8")
    return int(any(result.outcome in (Outcome.FAILED, Outcome.WRONG) for result in results))


if __name__ == "__main__":
    sys.exit(main())
