"""The one way in which every contender is timed."""

import math
import time
from itertools import pairwise
from typing import Any

import torch

from contenders import Inference

WARM_UP_SECONDS = 0.1
SAMPLES = 15
REPLAYS_PER_SAMPLE = 20


class CapturedInference:
    def __init__(self, infer: Inference) -> None:
        self._infer = infer  # The graph uses memory that this holds.
        self._graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):  # The first runs compile, tune and allocate.
                infer()
        with torch.cuda.graph(self._graph, stream=stream):
            self._output = infer()

    def output(self) -> Any:
        """Of one replay, as a NumPy array. What the replay does not write is NaN."""
        self._output.fill_(math.nan)
        self._graph.replay()
        return self._output.float().cpu().numpy()

    def sample_ms(self) -> list[float]:
        """Each sample is the mean of back-to-back replays, between two CUDA events."""
        warm = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < warm:
            self._replay()
            torch.cuda.synchronize()

        events = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
        for event in events:
            self._replay()
            event.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / REPLAYS_PER_SAMPLE for start, end in pairwise(events)]

    def _replay(self) -> None:
        for _ in range(REPLAYS_PER_SAMPLE):
            self._graph.replay()
