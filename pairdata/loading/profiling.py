"""How much of a training loop is spent waiting for data."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import torch

from ..samples.sealed import SealedBatch

_END = object()


class profile:
    """Wrap the batches of a training loop, and print at the end of each pass the share spent waiting for them.

    Once CUDA is in use, time is read from events on the batch's GPU: a host that waits while the GPU still has work is
    not counted. `waiting` and `total` are seconds, and `share` is their ratio; all add up over passes.
    """

    def __init__(self, batches: Iterable[Any]) -> None:
        self._batches = batches
        self.steps, self.waiting, self.total = 0, 0.0, 0.0

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    @property
    def share(self) -> float:
        """The share of the time spent waiting, from 0 to 1."""
        return self.waiting / self.total if self.total else 0.0

    def __str__(self) -> str:
        amounts = f"{self.waiting:.2f} of {self.total:.2f} s, {self.steps} batches"
        return f"{self.share:.0%} of the time was spent waiting for data ({amounts})"

    def __iter__(self) -> Iterator[Any]:
        marks = deque([_Mark(waited=False, gpu=None)])
        batches = iter(self._batches)
        try:
            while (batch := next(batches, _END)) is not _END:
                gpu = _gpu_for(batch)
                marks.append(_Mark(waited=True, gpu=gpu))
                self.steps += 1
                try:
                    yield batch
                finally:
                    marks.append(_Mark(waited=False, gpu=gpu))
                self._add_up(marks)
        finally:
            if marks[-1].event is not None:
                marks[-1].event.synchronize()
            self._add_up(marks)
            print(self)

    def _add_up(self, marks: deque["_Mark"]) -> None:
        while len(marks) > 1 and (marks[1].event is None or marks[1].event.query()):
            start, end = marks.popleft(), marks[0]
            seconds = end.seconds_since(start)
            self.total += seconds
            self.waiting += seconds * end.waited


class _Mark:
    """The end of a stretch of waiting or of training."""

    def __init__(self, waited: bool, gpu: int | None) -> None:
        self.waited, self.gpu, self.time, self.event = waited, gpu, time.perf_counter(), None
        if gpu is not None:
            self.event = torch.cuda.Event(enable_timing=True)
            self.event.record(torch.cuda.current_stream(gpu))

    def seconds_since(self, start: "_Mark") -> float:
        if start.event and self.event and start.gpu == self.gpu:
            return start.event.elapsed_time(self.event) / 1e3
        return self.time - start.time


def _gpu_for(batch: Any) -> int | None:
    """The batch's GPU, or else one that this process has memory on. An event on any other would claim memory there."""
    if not torch.cuda.is_initialized():
        return None
    gpus = torch.cuda.current_device(), *range(torch.cuda.device_count())
    return next(chain(_gpus_of(batch), filter(torch.cuda.memory_reserved, gpus)), None)


def _gpus_of(batch: Any) -> Iterator[int]:
    if isinstance(batch, torch.Tensor) and batch.is_cuda:
        yield batch.device.index
    elif isinstance(batch, Mapping | SealedBatch):
        yield from _gpus_of(list(batch.values()))
    elif isinstance(batch, list | tuple):
        for item in batch:
            yield from _gpus_of(item)
