"""The passes over `threaded_loader`'s batches: which epoch each one is, and how far training has come.

Each pass is the next epoch. A *peek*, as in `next(iter(batches))`, is a pass that takes one batch. It must cost the
training loop nothing: neither a position that was just restored, nor the place of a pass that is under way.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import warn
from .frameworks import is_read_by_lightning
from .sampler import EpochSampler, Position

_MOST_PEEKS = 3  # At a restored position. A loop that takes every batch by next(iter(batches)) must move on.


class BatchKeys(NamedTuple):
    """What makes one batch. The epoch is for loaders that are read by a bare index."""

    epoch: int
    keys: Sequence[Any]


@dataclass(eq=False)
class Pass:
    start: Position
    position: Position
    is_restored: bool = False
    is_lightnings: bool = False  # Lightning's training loop reads it, so it is no peek.
    batches: int = 0


class Passes:
    """Iterating over it gives the `BatchKeys` of the pass that began last.

    With a sampler of the user's own, `sampler` is None and only whole passes are counted.
    """

    def __init__(self, batch_sampler: Iterable[Any], sampler: EpochSampler | None, epochs_differ: bool) -> None:
        """`epochs_differ` says that an epoch has other pairs than the next, as a `Mix` can."""
        self._batch_sampler, self._sampler, self._epochs_differ = batch_sampler, sampler, epochs_differ
        self.next_epoch = 0  # For a user's sampler. Ours knows its own.
        self._latest = Pass(Position(0, 0), Position(0, 0))
        self._peeked_epoch: int | None = None
        self._open: list[Pass] = []
        self._peeks_at_restored = 0

    def __iter__(self) -> Iterator[BatchKeys]:
        epoch = self._latest.start.epoch
        return (BatchKeys(epoch, keys) for keys in self._batch_sampler)

    @property
    def are_nested(self) -> bool:
        return len(self._open) > 1

    def begin(self) -> Pass:
        sampler = self._sampler
        if sampler is None:
            start, is_restored = Position(self.next_epoch, 0), False
            self.next_epoch += 1
        else:
            is_restored = sampler.restored is not None
            start = sampler.restored or Position(sampler.epoch, sampler.start)
            sampler.seek(start)
        if self._latest.batches == 1 and not self._latest.is_lightnings:
            self._peeked_epoch = self._latest.start.epoch
        self._latest = Pass(start, start, is_restored, is_read_by_lightning())
        self._open.append(self._latest)
        return self._latest

    def count_batch(self, current: Pass) -> None:
        current.batches += 1
        if current.batches == 2:
            self._warn_of_peeked_epoch(current)
        sampler = self._sampler
        if sampler is None:
            return
        current.position = sampler.consumed = sampler.after_batch(current.position)
        if current.is_lightnings:
            if sampler.trained is not None:
                sampler.trained = current.position
        elif current.is_restored and current.batches == 1 and current.position.epoch == current.start.epoch:
            self._keep_restored_position(sampler, current.start)
        elif current.is_restored and current.batches == 2:
            sampler.restored, self._peeks_at_restored = None, 0
            sampler.epoch, sampler.start = current.start.epoch + 1, 0

    def end(self, current: Pass) -> None:
        """If the pass was a peek from within another, leave no trace of it."""
        self._open.remove(current)
        if not self._open or current is not self._latest or current.batches > 1:
            return
        outer = self._latest = self._open[-1]
        if self._sampler is None:
            self.next_epoch = current.start.epoch
        elif self._sampler.epoch == current.start.epoch + 1:  # Otherwise set_epoch has been called since.
            self._sampler.seek(current.start)
            self._sampler.consumed = outer.position

    def _keep_restored_position(self, sampler: EpochSampler, position: Position) -> None:
        """Until a second batch is taken, this pass may be a peek."""
        self._peeks_at_restored += 1
        if self._peeks_at_restored <= _MOST_PEEKS:
            sampler.restored = position
        elif not self.are_nested:
            self._peeks_at_restored = 0
            warn(
                f"{_MOST_PEEKS} passes since load_state_dict have each taken only the first batch, as "
                "next(iter(batches)) does. After this one, each pass starts a new epoch. Keep one iterator.",
                stacklevel=4,
            )

    def _warn_of_peeked_epoch(self, current: Pass) -> None:
        peeked, self._peeked_epoch = self._peeked_epoch, None
        if self._epochs_differ and peeked == current.start.epoch - 1 and current is self._latest:
            warn(
                f"the last pass took one batch, as next(iter(batches)) does, and used up epoch {peeked}. A Mix has "
                f"other pairs in each epoch, so those are skipped. Call batches.set_epoch({peeked}) after such a peek.",
                stacklevel=4,
            )
