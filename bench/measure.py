"""The order of a run.

First all peers compile, side by side, while the models are exported. Then one case after another has the
machine: its engines are built, and its contenders are checked and timed in turns.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gpu
from engines import Builder, Runner
from peers import Peer
from plan import TRTEXEC, Case, Job, Settings
from reference import Reference, Sample
from results import Result
from trtexec import Trtexec
from worker import Worker, WorkerError, WorkerTimeoutError

TOLERANCE = 5e-2  # Relative L2 error against PyTorch in FP32.
RUN_SECONDS = 60  # A contender that takes longer to run has hung.
WEIGHED = ("tenon", "compile")  # Whose memory is measured. It takes about a second each.


class Measurement:
    """Fills in `results`, and hands each to `record` once it is final."""

    def __init__(self, results: list[Result], settings: Settings, record: Callable[[Result], None]) -> None:
        self._results, self._settings, self._record = results, settings, record
        self._start = time.perf_counter()
        self._workers: list[Worker] = []
        self._contenders: dict[Job, Worker] = {}
        self._samples: dict[Case, Sample] = {}
        self._exports: dict[str, Worker] = {}  # Those under way.
        self._dynamic_engine: tuple[Path, dict[str, Any]] | None = None

    def run(self) -> None:
        try:
            references = self._begin_references()
            self._begin_peers()
            self._await_references(references)
            self._await_peers()
            for case in dict.fromkeys(result.job.case for result in self._results):
                self._measure(case)
        finally:
            for worker in self._workers:
                worker.kill()
            for worker in self._workers:
                worker.stop()

    def _spawn(self, make: Callable[[], object], environment: dict[str, str] | None = None) -> Worker:
        self._workers.append(Worker(make, environment))
        return self._workers[-1]

    def _log(self, subject: object, news: str) -> None:
        print(f"[{time.perf_counter() - self._start:4.0f} s] {subject}: {news}", file=sys.stderr, flush=True)

    def _fail(self, result: Result, failure: str) -> None:
        result.failure = failure
        self._log(result.job, failure)
        self._record(result)

    @contextmanager
    def _attempt(self, *results: Result) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            for result in results:
                self._fail(result, str(error))

    def _standing(self, wanted: Callable[[Job], bool]) -> list[Result]:
        return [result for result in self._results if wanted(result.job) and not result.failure]

    def _of_model(self, model: str) -> list[Result]:
        return self._standing(lambda job: job.case.model == model)

    def _engines_of(self, model: str) -> list[Result]:
        return [result for result in self._of_model(model) if not result.job.is_peer]

    def _begin_references(self) -> dict[str, Worker]:
        references = {}
        for model in dict.fromkeys(result.model for result in self._results):
            references[model] = worker = self._spawn(partial(Reference, model, self._settings))
            worker.begin("samples", list({result.job.case for result in self._of_model(model)}))
            if self._engines_of(model):
                worker.begin("export")
                self._exports[model] = worker
        return references

    def _begin_peers(self) -> None:
        peers = self._standing(lambda job: job.is_peer)
        for result in peers:
            # Enough to keep every core busy. With all the cores each, they would run out of memory.
            cores = len(os.sched_getaffinity(0))
            threads = min(cores, max(3, 3 * cores // len(peers)))
            environment = {"TORCHINDUCTOR_COMPILE_THREADS": str(threads)}
            self._contenders[result.job] = self._spawn(partial(Peer, result.job, self._settings), environment)
            self._contenders[result.job].begin("prepare")

    def _await_references(self, references: dict[str, Worker]) -> None:
        for model, worker in references.items():
            with self._attempt(*self._of_model(model)):
                self._samples |= worker.answer()
            if model not in self._exports:
                worker.stop()

    def _await_peers(self) -> None:
        deadline = self._start + self._settings.deadline_seconds
        for result in self._results:
            if not result.job.is_peer:
                continue
            worker = self._contenders[result.job]
            if result.failure:
                worker.stop()
                continue
            with self._attempt(result):
                try:
                    vars(result).update(worker.answer(max(0, deadline - time.perf_counter())))
                    self._log(result.job, f"compiled in {result.compile_seconds:.0f} s")
                except WorkerTimeoutError:
                    result.late = True
                    self._fail(result, f"not ready after {self._settings.deadline_seconds} s, so left out")

    def _measure(self, case: Case) -> None:
        if export := self._exports.pop(case.model, None):
            with self._attempt(*self._engines_of(case.model)):
                export.answer()
        for step in (self._load_engine, self._check, *[self._time] * self._settings.rounds, self._finish):
            for result in self._standing(lambda job: job.case == case):
                with self._attempt(result):
                    step(result)

    def _build(self, job: Job) -> tuple[Path, dict[str, Any]]:
        folder = Path(tempfile.mkdtemp(dir=self._settings.scratch))
        path, cache = folder / "engine.tenon", self._settings.cache_dir or folder / "cache"
        # NVRTC and the driver have a cache of their own, which must be as cold or warm as Tenon's.
        environment = job.environment | {"CUDA_CACHE_PATH": str(cache / "cuda")}
        builder = partial(Builder, job, self._settings, cache)
        sample = self._samples[job.case]
        with Worker(builder, environment) as worker:
            seconds = worker.call("build", sample.real_ports, sample.takes_text)
            figures = worker.call("save", path)
        self._log(job, f"built in {seconds:.1f} s; its own timer gives {figures['own_timer_ms']:.4f} ms")
        if not self._settings.cache_dir:
            figures["cold_build_seconds"] = seconds
        if self._settings.warm_builds and job.contender == "tenon" and not job.case.tokens:
            with Worker(builder, environment) as worker:
                figures["warm_build_seconds"] = worker.call("build", sample.real_ports, sample.takes_text)
        return path, figures

    def _load_engine(self, result: Result) -> None:
        job = result.job
        if job.is_peer:
            return
        if job.contender == TRTEXEC:
            model, sample = self._settings.onnx_path(job.case.model), self._samples[job.case]
            self._contenders[job] = worker = self._spawn(partial(Trtexec, model, self._settings.scratch))
            vars(result).update(worker.call("build", sample.inputs, sample.expected))
            return
        if job.contender == "tenon-dynamic":
            path, figures = self._dynamic_engine = self._dynamic_engine or self._build(job)
        else:
            path, figures = self._build(job)
        self._contenders[job] = runner = self._spawn(partial(Runner, self._settings.device), job.environment)
        vars(result).update(figures | runner.call("load", path, self._samples[job.case], seconds=RUN_SECONDS))

    def _check(self, result: Result) -> None:
        outputs = self._contenders[result.job].call("outputs", seconds=RUN_SECONDS)
        error = self._samples[result.job.case].error(outputs)
        if error <= TOLERANCE:
            result.error = error
        else:
            self._fail(result, f"expected an error of at most {TOLERANCE}, found {error:.1e}")

    def _time(self, result: Result) -> None:
        samples = self._contenders[result.job].call("sample_ms", seconds=RUN_SECONDS)
        result.round_ms.append(statistics.median(samples))

    def _finish(self, result: Result) -> None:
        """The other workers stay, idle, until the end: one that was still exiting would spoil a weighing."""
        worker = self._contenders[result.job]
        if self._settings.device == "cuda" and result.contender in WEIGHED and not result.tokens:
            if result.job.is_peer:
                result.allocator_bytes = worker.call("allocator_bytes")
            result.device_bytes = gpu.bytes_freed_by_stopping(worker) - gpu.bare_context_bytes()
        self._log(result.job, f"{result.median_ms:.4f} ms, with an error of {result.error:.1e}")
        self._record(result)
