"""One global order per epoch, split among ranks, with the epoch travelling beside each index."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from torch.utils.data import DistributedSampler

from ..errors import warn
from ..seeding import draw_seed, rank_and_world
from ..transforms.core.arguments import whole_number
from . import frameworks
from .keys import Key

_ORDER = 0x5A3B  # Keeps the order's stream apart from the samples'.

# For each of Lightning's training loops, how many epochs it has counted as done that were cut short.
_epochs_ahead: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


class Position(NamedTuple):
    """A place in the stream of all epochs."""

    epoch: int
    consumed: int  # Samples of that epoch, counted over all ranks.


class EpochSampler(DistributedSampler[Any]):
    """Yields this rank's (epoch, index) keys, and moves to the next epoch on each pass.

    It is a `DistributedSampler` so that frameworks leave it in place; none of that class's code is used.
    """

    def __init__(
        self, length: int, shuffle: bool, seed: int | None, place: tuple[int, int] | None = None, keyed: bool = True
    ) -> None:
        self.length, self.shuffle, self._place, self._keyed = length, bool(shuffle), place, keyed
        self._seed, self._drawn_seed = seed, draw_seed() if seed is None and shuffle else 0
        self.batch_size, self.drop_last = 1, False
        self.epoch = self.start = 0  # Where the next pass begins; `start` counts the samples of all ranks.
        self.consumed = Position(0, 0)  # Where the training loop is, which lags behind prefetching.
        self.restored: Position | None = None  # From a saved state, until training has gone on from there.
        self.trained: Position | None = None  # Since a state was restored: how far Lightning has trained.
        self.is_counted = True  # False once Accelerate has read it, which does not say how far it has come.

    @property
    def rank(self) -> int:  # type: ignore[override]
        return (self._place or rank_and_world())[0]

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return (self._place or rank_and_world())[1]

    @property
    def seed(self) -> int:  # type: ignore[override]
        """The seed of the order. Unseeded ranks must share one, and cannot count on equal torch seeds."""
        if self._seed is not None:
            return self._seed
        return self._drawn_seed if self.num_replicas == 1 else 0

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A position restored within the same epoch is kept."""
        epoch = whole_number("epoch", epoch)
        frameworks.load_pending_lightning_state()
        loop = frameworks.lightning_fit_loop()
        if loop is not None and self.trained is not None:
            self._go_on_under_lightning(self.trained, epoch, loop.trainer.num_training_batches)
            _epochs_ahead[loop] = max(0, epoch - self.epoch)
        elif loop is not None and _epochs_ahead.get(loop):  # Lightning has asked for new batches since the stop.
            self.seek(Position(max(0, epoch - _epochs_ahead[loop]), 0))
        elif self.restored is not None and epoch == self.restored.epoch:
            self.seek(self.restored)
        else:
            if self.restored is not None and self.restored.consumed:
                warn(
                    f"set_epoch({epoch}) drops the restored position, so the rest of epoch {self.restored.epoch} is "
                    f"skipped. To go on from there, call set_epoch({self.restored.epoch}), or do not call it."
                )
            self.restored = None
            self.seek(Position(epoch, 0))

    def _go_on_under_lightning(self, position: Position, lightning_epoch: int, batches_per_epoch: float) -> None:
        """Follow our own position. Lightning counts an epoch as done even if `max_steps` or a timer cut it short."""
        batches_done = position.consumed / (self.batch_size * self.num_replicas)
        if batches_done >= batches_per_epoch:  # It ended at limit_train_batches.
            position = Position(position.epoch + 1, 0)
        elif batches_done and lightning_epoch > position.epoch and self.restored is not None:
            warn(
                "Lightning has counted an epoch as done that was stopped early. pairdata goes on after batch "
                f"{batches_done:.0f} of epoch {position.epoch}, so no pair is skipped. But Lightning's count is ahead, "
                "and reaches max_epochs too soon. Go by max_steps, or raise max_epochs by one for each stop.",
                stacklevel=3,
            )
        self.seek(position)
        self.restored = position if self.restored is not None else None

    def seek(self, position: Position) -> None:
        self.consumed = position
        self.epoch, self.start = position

    def restore(self, position: Position, seed: int) -> None:
        """Go to a saved position of the order that has that seed."""
        self.seek(position)
        self.restored, self.trained, self._seed = position, position, seed

    def after_batch(self, position: Position) -> Position:
        """Return where training is once every rank has taken one more batch."""
        consumed = position.consumed + self.batch_size * self.num_replicas
        if consumed >= self.length or self.stop(consumed) == consumed:
            return Position(position.epoch + 1, 0)
        return Position(position.epoch, consumed)

    def stop(self, start: int) -> int:
        """Where a pass from `start` ends in the global order. Beyond `length`, the order starts over."""
        world = self.num_replicas
        tail = (self.length - start) % (world * self.batch_size)
        if self.drop_last:
            return self.length - tail
        # In training every rank must take the last step, or the others would wait for it for ever.
        return self.length + (world - tail if self.shuffle and 0 < tail < world else 0)

    def __len__(self) -> int:
        return len(self._share(0))

    def _share(self, start: int) -> range:
        """This rank's places in the global order. A caller that divides the batches itself gets them all."""
        if self._place is None and self.num_replicas > 1 and frameworks.is_divided_by_accelerate():
            return range(start, self.length)
        return range(start + self.rank, self.stop(start), self.num_replicas)

    def __iter__(self) -> Iterator[Any]:
        epoch, start = self.epoch, self.start
        self.epoch, self.start, self.restored = epoch + 1, 0, None
        self.is_counted, share = not frameworks.is_read_by_accelerate(), self._share(start)
        if self._seed is None and self.num_replicas > 1 and frameworks.has_one_accelerate_shard():
            warn(
                "Accelerate expects the same batches on all ranks here, but an unseeded loader draws other jitter "
                "on each. Give the loader a seed."
            )
        order: Any = range(self.length)
        if self.shuffle:  # This is `permutation`, in the narrowest type: there may be a hundred million.
            order = np.arange(self.length, dtype=np.min_scalar_type(self.length))
            np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(epoch, _ORDER, 0))).shuffle(order)
        for place in share:
            index = int(order[place % self.length])
            yield Key(epoch, index) if self._keyed else index
