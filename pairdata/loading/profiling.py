"""How much of a training loop is spent waiting for data."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Generic, TypeVar

import torch

from ..samples.sealed import SealedBatch

_END: Any = object()
_BatchT = TypeVar("_BatchT")


class profile(Generic[_BatchT]):
    """Measure how much of a training loop is spent waiting for data.

    Iterate over `profile(batches)` in place of `batches`. After each pass, it prints the percentage of the time that
    was spent waiting. Once CUDA is in use, time is measured on the batch's GPU, so the host's wait does not count while
    the GPU still has work.

    Args:
        batches: Any iterable of batches, such as the result of `threaded_loader`.

    Attributes:
        waiting: The seconds spent waiting for batches, over all passes.
        total: The seconds spent waiting and training, over all passes.
        steps: The number of batches, over all passes.

    Example:
        >>> from pairdata import DemoImages, PairLoader, auto_pairs, profile, threaded_loader
        >>> batches = threaded_loader(PairLoader(auto_pairs(DemoImages(2)), crop=32))
        >>> for batch in profile(batches):
        ...     print(batch["img1"].shape)  # The training step goes here.
        torch.Size([1, 3, 32, 32])
        torch.Size([1, 3, 32, 32])
        ...% of the time was spent waiting for data (... s, 2 batches)
    """

    def __init__(self, batches: Iterable[_BatchT]) -> None:
        self._batches = batches
        self.steps = 0
        self.waiting = 0.0
        self.total = 0.0

    def __len__(self) -> int:
        return len(self._batches)  # type: ignore[arg-type]

    @property
    def share(self) -> float:
        """The fraction of the time spent waiting, from 0 to 1."""
        return self.waiting / self.total if self.total else 0.0

    def __str__(self) -> str:
        amounts = f"{self.waiting:.2f} of {self.total:.2f} s, {self.steps} batches"
        return f"{self.share:.0%} of the time was spent waiting for data ({amounts})"

    def __iter__(self) -> Iterator[_BatchT]:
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
        """Add the intervals between the marks to the totals, as far as the GPU has come. This never waits."""
        while len(marks) > 1 and marks[1].is_reached():
            start = marks.popleft()
            end = marks[0]
            seconds = end.seconds_since(start)
            self.total += seconds
            if end.waited:
                self.waiting += seconds


class _Mark:
    """The end of an interval of waiting or of training."""

    def __init__(self, waited: bool, gpu: int | None) -> None:
        self.waited = waited
        self.gpu = gpu
        self.time = time.perf_counter()
        self.event = None
        if gpu is not None:
            self.event = torch.cuda.Event(enable_timing=True)
            self.event.record(torch.cuda.current_stream(gpu))

    def is_reached(self) -> bool:
        """Return whether the GPU, if there is one, has done all the work before this mark."""
        return self.event is None or self.event.query()

    def seconds_since(self, start: "_Mark") -> float:
        if start.event and self.event and start.gpu == self.gpu:
            return start.event.elapsed_time(self.event) / 1e3
        return self.time - start.time


def _gpu_for(batch: Any) -> int | None:
    """Return the batch's GPU, or else a GPU on which this process has memory, or else None.

    An event on any other GPU would claim memory there.
    """
    if not torch.cuda.is_initialized():
        return None
    all_gpus = [torch.cuda.current_device(), *range(torch.cuda.device_count())]
    gpus_in_use = (gpu for gpu in all_gpus if torch.cuda.memory_reserved(gpu))
    return next(chain(_gpus_of(batch), gpus_in_use), None)


def _gpus_of(batch: Any) -> Iterator[int]:
    if isinstance(batch, torch.Tensor) and batch.is_cuda:
        yield batch.device.index
    elif isinstance(batch, Mapping | SealedBatch):
        yield from _gpus_of(list(batch.values()))
    elif isinstance(batch, list | tuple):
        for item in batch:
            yield from _gpus_of(item)
