"""A process for each contender, so that they compile side by side, and one that fails stops no other."""

import functools
import multiprocessing
import os
import sys
from multiprocessing.connection import Connection
from typing import Any

import torch

from contenders import CONTENDERS, Job
from timer import CapturedInference


def _serve(job: Job, parent: Connection) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Stdout is for the results.

    @functools.cache
    def await_turn() -> None:
        parent.send(None)
        parent.recv()

    with torch.no_grad():
        captured = CapturedInference(CONTENDERS[job.contender](job, await_turn))
        parent.send(captured.output())
        while True:
            parent.recv()
            parent.send(captured.sample_ms())


class Worker:
    """Call the methods in order. If the process has died, they raise EOFError or ConnectionError."""

    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(job, other_end), name=str(job))
        self._process.start()
        other_end.close()

    def await_compiled(self) -> None:
        self._pipe.recv()

    def tune_and_run(self) -> Any:
        return self._ask()

    def sample_ms(self) -> list[float]:
        return list(self._ask())

    def stop(self) -> None:
        self._process.terminate()
        self._process.join()

    def _ask(self) -> Any:
        self._pipe.send(None)
        return self._pipe.recv()
