"""The passes over `threaded_loader`'s batches: which epoch each pass is, and how far training has come.

Each pass is the next epoch. A *peek*, as in `next(iter(batches))`, is a pass that takes only one batch. A peek must not
make the training loop lose a position that was just restored, nor the position of a pass that is under way.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import warn
from .frameworks import is_read_by_lightning
from .keys import BatchStep, step_of
from .sampler import EpochSampler, Position

# A restored position survives this many peeks. A loop that takes every batch by next(iter(batches)) must move on.
_MAX_PEEKS = 3


class BatchKeys(NamedTuple):
    """The keys of one batch's samples, and the epoch, which loaders need if they are read by a bare index."""

    epoch: int
    keys: Sequence[Any]
    step: BatchStep


@dataclass(eq=False)
class Pass:
    """One iteration over the batches: where it started, and how far it has come."""

    start: Position
    position: Position
    is_restored: bool = False
    is_read_by_lightning: bool = False  # A pass that Lightning reads is never a peek.
    batches: int = 0


class Passes:
    """Keeps track of the passes. Iterating over this object gives the `BatchKeys` of the pass that began last.

    With a user's own sampler, `sampler` is None and only whole passes are counted. `epochs_differ` says that the
    pairs change between epochs, as they can in a `Mix`.
    """

    def __init__(self, batch_sampler: Iterable[Any], sampler: EpochSampler | None, epochs_differ: bool) -> None:
        self._batch_sampler = batch_sampler
        self._sampler = sampler
        self._epochs_differ = epochs_differ
        self.next_epoch = 0  # This is used only with a user's sampler. An `EpochSampler` knows its own epoch.
        self._latest = Pass(Position(0, 0), Position(0, 0))
        self._peeked_epoch: int | None = None
        self._open: list[Pass] = []
        self._peeks_at_restored = 0

    def __iter__(self) -> Iterator[BatchKeys]:
        epoch = self._latest.start.epoch
        return (
            BatchKeys(epoch, keys, self._step(epoch, number, keys)) for number, keys in enumerate(self._batch_sampler)
        )

    def _step(self, epoch: int, number: int, keys: Any) -> BatchStep:
        """Return the step of a pass's batch with that number. Only pairdata's sampler knows its place in the epoch."""
        own = step_of(keys[0]) if isinstance(keys, list) and keys else None
        return own or BatchStep(0, epoch, number)

    @property
    def are_nested(self) -> bool:
        return len(self._open) > 1

    def begin(self) -> Pass:
        """Start a new pass, at the restored position if there is one."""
        sampler = self._sampler
        if sampler is None:
            is_restored = False
            start = Position(self.next_epoch, 0)
            self.next_epoch += 1
        else:
            is_restored = sampler.restored is not None
            start = sampler.restored or Position(sampler.epoch, sampler.start)
            sampler.seek(start)
        last_pass_was_peek = self._latest.batches == 1 and not self._latest.is_read_by_lightning
        if last_pass_was_peek:
            self._peeked_epoch = self._latest.start.epoch
        self._latest = Pass(start, start, is_restored, is_read_by_lightning())
        self._open.append(self._latest)
        return self._latest

    def count_batch(self, current: Pass) -> None:
        """Record that the training loop has taken one more batch from the pass."""
        current.batches += 1
        if current.batches == 2:
            self._warn_of_peeked_epoch(current)
        sampler = self._sampler
        if sampler is None:
            return
        current.position = sampler.consumed = sampler.after_batch(current.position)
        if current.is_read_by_lightning:
            if sampler.trained is not None:
                sampler.trained = current.position
        elif current.is_restored and current.batches == 1 and current.position.epoch == current.start.epoch:
            self._keep_restored_position(sampler, current.start)
        elif current.is_restored and current.batches == 2:
            # The pass is no peek, so the restored position is used up and the next pass is the next epoch.
            sampler.restored = None
            self._peeks_at_restored = 0
            sampler.epoch = current.start.epoch + 1
            sampler.start = 0

    def end(self, current: Pass) -> None:
        """Close a pass. If it was a peek from within another pass, undo its effect on the epoch and the position."""
        self._open.remove(current)
        is_nested_peek = bool(self._open) and current is self._latest and current.batches <= 1
        if not is_nested_peek:
            return
        outer = self._latest = self._open[-1]
        if self._sampler is None:
            self.next_epoch = current.start.epoch
        elif self._sampler.epoch == current.start.epoch + 1:  # Otherwise set_epoch has been called since.
            self._sampler.seek(current.start)
            self._sampler.consumed = outer.position

    def _keep_restored_position(self, sampler: EpochSampler, position: Position) -> None:
        """Keep the restored position after a pass's first batch, since the pass may turn out to be a peek."""
        self._peeks_at_restored += 1
        if self._peeks_at_restored <= _MAX_PEEKS:
            sampler.restored = position
        elif not self.are_nested:
            self._peeks_at_restored = 0
            warn(
                f"{_MAX_PEEKS} passes since load_state_dict have each taken only the first batch, as "
                "next(iter(batches)) does. From now on, each pass starts a new epoch. Keep one iterator.",
                stacklevel=4,
            )

    def _warn_of_peeked_epoch(self, current: Pass) -> None:
        peeked = self._peeked_epoch
        self._peeked_epoch = None
        if self._epochs_differ and peeked == current.start.epoch - 1 and current is self._latest:
            warn(
                f"the last pass took one batch, as next(iter(batches)) does, and used up epoch {peeked}. A Mix has "
                f"other pairs in each epoch, so that epoch's pairs are skipped. "
                f"Call batches.set_epoch({peeked}) after such a peek.",
                stacklevel=4,
            )
