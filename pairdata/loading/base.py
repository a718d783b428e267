"""What every loader shares: a key gives a plan, and a plan gives a sample."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeGuard

import cv2
import torch

from ..datasets.base import checked_index
from ..datasets.specified import Specified, made_by
from ..errors import Notices, warn
from ..planning.plan import Plan, SampleSpec
from ..samples.compact import finish_batch, render_compact
from ..samples.deferred import Effects
from ..samples.sample import Sample, render_sample
from ..transforms.core.arguments import whole_number
from ..transforms.core.torch_modes import on_cpu
from .epochs import building_sample, current_epoch
from .frameworks import is_read_by_dataloader
from .recovery import Attempt, SkippedPairs, with_retries
from .sampler import EpochSampler

_prepared_worker = 0


class Loader(Specified, torch.utils.data.Dataset[Sample]):
    spec_methods: tuple[str, ...] = ("compact",)
    dataset: Any
    seed: int | None = None
    output_spec: SampleSpec
    effects: Effects
    is_loader = True
    is_compact = False
    follows_epoch = False  # Samples are fixed by the epoch, so a bare index repeats them.
    _has_warned_of_epochs = False

    def __len__(self) -> int:
        raise NotImplementedError

    def first_attempt(self, epoch: int | None, index: int) -> Attempt:
        """Return the key of a sample's own pair, with the generator that its seed, epoch and index give."""
        raise NotImplementedError

    def with_seed(self, seed: int) -> Self:
        raise NotImplementedError

    def all_notices(self) -> list[Notices]:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Sample:
        """Return the sample at `index`, or at `(epoch, index)`. It is `render(plan(key))`."""
        first = self._first_attempt_for(key)
        with on_cpu(), building_sample(first.epoch):
            return with_retries(first, self._build)

    def _build(self, attempt: Attempt) -> Sample:
        return stage(self, "render")(self, stage(self, "plan")(self, attempt))

    def plan(self, key: Any) -> Plan:
        """Return the plan of the sample at `index` or `(epoch, index)`: its files, warps, effects and truth."""
        if isinstance(key, Attempt):  # It comes from `loader[key]`, which does the retries.
            return key.plan()
        first = self._first_attempt_for(key)
        with on_cpu(), building_sample(first.epoch):
            return with_retries(first, Attempt.plan)

    def render(self, plan: Plan) -> Sample:
        """Return the sample that a plan describes, with the keys and `norm` of the loader that made the plan.

        Here, a file that cannot be decoded is always an error.
        """
        if not isinstance(plan, Plan):
            raise TypeError(f"render takes what loader.plan(key) returns, got {plan!r:.80}")
        with on_cpu():
            return render_compact(plan, self.effects) if self.is_compact else render_sample(plan)

    def _first_attempt_for(self, key: Any) -> Attempt:
        if isinstance(key, tuple):
            epoch, index = key
            epoch = whole_number("epoch", epoch)
        else:
            epoch, index = current_epoch(), key
        index = checked_index(index, len(self))
        prepare_worker()
        if epoch is None and self.follows_epoch:
            self._warn_if_read_in_epochs()
        return self.first_attempt(epoch, index)

    def _warn_if_read_in_epochs(self) -> None:
        worker = torch.utils.data.get_worker_info()
        is_first_reader = is_read_by_dataloader() if worker is None else worker.id == 0
        if is_first_reader and not self._has_warned_of_epochs:
            self._has_warned_of_epochs = True
            warn(
                "a seeded loader is being read by bare index, so every epoch repeats the same jitter. "
                "Pass sampler=loader.sampler() to the DataLoader, or use threaded_loader. If the same samples are "
                "wanted, as for validation, give the loader idx_as_rng_seed=True.",
                stacklevel=4,
            )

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
        compact = copy.copy(self)
        compact.is_compact = True
        return made_by(f"{self!r}.compact()", compact)

    def finish(self, batch: Mapping[str, Any]) -> Sample:
        """Turn a collated batch of `compact()` samples into the ordinary batch, on the device that it is on."""
        with on_cpu():  # What is made on the host is uploaded from there.
            return finish_batch(batch, self.output_spec, self.effects)

    @property
    def skipped(self) -> list[str]:
        """One line for each pair that has been replaced so far, with its file and the cause."""
        records = (notices for notices in self.all_notices() if isinstance(notices, SkippedPairs))
        return [cause for record in records for _, cause in sorted(record.causes.items())]


def stage(loader: Loader, name: str) -> Callable[[Loader, Any], Any]:
    """Return the loader's `plan` or `render`, as a function of the loader and one argument."""
    return _stage_of_class(type(loader), name)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _stage_of_class(kind: type, name: str) -> Callable[[Loader, Any], Any]:
    # Release 0.1.0 had neither method, so a subclass from then may use the name for something else. An override takes
    # the argument under its name, or passes it on.
    method = getattr(kind, name)
    if callable(method):
        arguments = list(inspect.signature(method).parameters.values())[1:2]
        code = getattr(inspect.unwrap(method), "__code__", None)
        calls_base = code is not None and name in code.co_names
        if any(calls_base or each.name in ("key", "plan") or each.kind is each.VAR_POSITIONAL for each in arguments):
            return method
    return getattr(Loader, name)


def is_loader(given: Any) -> TypeGuard[Loader]:
    """Whether something delivers samples, and not whole pairs or images."""
    return isinstance(given, Loader)


def prepare_worker() -> None:
    """In a DataLoader's worker, and only there, keep OpenCV to the worker's own thread."""
    global _prepared_worker
    if torch.utils.data.get_worker_info() is not None and _prepared_worker != os.getpid():
        _prepared_worker = os.getpid()
        cv2.setNumThreads(0)  # Not 1, which deadlocks in a forked child once the parent has used OpenCV's pool.
