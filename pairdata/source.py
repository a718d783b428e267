"""What every dataset of samples shares: addressing by epoch and index, a sampler, and the compact route."""

import copy
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

import cv2
import torch

from . import compact
from .datasets.base import checked_index
from .recovery import Ledger, Notices
from .sample import Output, Plan, Sample
from .sampler import EpochSampler
from .transforms.arguments import whole_number

T = TypeVar("T")

_prepared_worker = 0


class SampleSource(torch.utils.data.Dataset[Sample]):
    dataset: Any
    seed: int | None = None
    _output: Output
    _is_compact = False
    _follows_epoch = False  # Samples are fixed by the epoch, so a bare index repeats them.

    def __len__(self) -> int:
        raise NotImplementedError

    def _deliver(self, epoch: int | None, index: int, build: Callable[[Output, Plan], T]) -> T:
        """Plan a sample, and return what `build` makes of the plan."""
        raise NotImplementedError

    def _with_seed(self, seed: int) -> Self:
        raise NotImplementedError

    def _notices(self) -> list[Notices]:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Sample:
        """Return the sample at `index`, or at `(epoch, index)`."""
        epoch = None
        if isinstance(key, tuple):
            epoch, key = key
            epoch = whole_number("epoch", epoch)
        index = checked_index(key, len(self))
        if (worker := torch.utils.data.get_worker_info()) is not None:
            prepare_worker()
            if epoch is None and self._follows_epoch and worker.id == 0:
                self._follows_epoch = False  # This is the worker's own copy.
                warnings.warn(
                    "a seeded loader is being read by bare index, so every epoch repeats the same jitter. "
                    "Pass sampler=loader.sampler() to the DataLoader, or use threaded_loader.",
                    stacklevel=2,
                )
        return self._deliver(epoch, index, self._build)

    def __iter__(self) -> Iterator[Sample]:
        # Python's fallback would take an IndexError inside a user's dataset for the end of the data.
        return (self[i] for i in range(len(self)))

    def sampler(self, shuffle: bool = True, *, rank: int | None = None, world_size: int | None = None) -> EpochSampler:
        """Return a sampler of (epoch, index) keys. It has `set_epoch`, and otherwise advances on each pass.

        In a distributed run it yields this rank's share, unless `rank` and `world_size` say otherwise.
        """
        if rank is None and world_size is None:
            return EpochSampler(len(self), shuffle, self.seed)
        world = whole_number("world_size", world_size, 1)
        return EpochSampler(len(self), shuffle, self.seed, (whole_number("rank", rank, 0, world - 1), world))

    def compact(self) -> Self:
        """Return the same dataset with samples of uint8 crops and a few numbers. `finish` completes their batches."""
        twin = copy.copy(self)
        twin._is_compact = True
        return twin

    def finish(self, batch: Mapping[str, Any]) -> Sample:
        """Turn a collated batch of `compact()` samples into the ordinary batch, on the device that it is on."""
        return compact.finish(self._output, batch)

    def _build(self, output: Output, plan: Plan) -> Sample:
        return compact.pack(output, plan) if self._is_compact else output.finished(plan)

    @property
    def skipped(self) -> list[str]:
        """One line for each pair that has been replaced so far, with its file and the cause."""
        ledgers = (notices for notices in self._notices() if isinstance(notices, Ledger))
        return [cause for ledger in ledgers for _, cause in sorted(ledger.causes.items())]


def prepare_worker() -> None:
    """In a DataLoader's worker, and only there, keep OpenCV to the worker's own thread."""
    global _prepared_worker
    if torch.utils.data.get_worker_info() is not None and _prepared_worker != os.getpid():
        _prepared_worker = os.getpid()
        cv2.setNumThreads(0)  # Not 1, which deadlocks in a forked child once the parent has used OpenCV's pool.
