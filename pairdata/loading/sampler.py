"""One global order per epoch, split among ranks, with the epoch travelling beside each index."""

from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from torch.utils.data import DistributedSampler

from ..errors import warn
from ..seeding import draw_seed, rank_and_world
from ..transforms.core.arguments import whole_number
from . import frameworks
from .keys import BatchStep, Key

_ORDER_STREAM = 0x5A3B  # This number keeps the random stream of the order apart from the streams of the samples.

# For each of Lightning's training loops, the number of epochs that were cut short but that it has counted as done.
_epochs_ahead: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


class Position(NamedTuple):
    """A place in the stream of all epochs."""

    epoch: int
    consumed: int  # Samples of that epoch, counted over all ranks.


class EpochSampler(DistributedSampler[Any]):
    """Yields this rank's (epoch, index) keys, and moves to the next epoch on each pass.

    It is a `DistributedSampler` so that frameworks leave it in place; none of that class's code is used.

    Args:
        length: The number of samples in an epoch, over all ranks.
        shuffle: Draw a new order for each epoch.
        seed: The seed of the order, or None to draw a seed.
        place: (rank, world size), or None for those of the distributed run.
        keyed: Yield (epoch, index) keys. If false, yield bare indices.
    """

    def __init__(
        self, length: int, shuffle: bool, seed: int | None, place: tuple[int, int] | None = None, keyed: bool = True
    ) -> None:
        self.length = length
        self.shuffle = bool(shuffle)
        self._place = place
        self._keyed = keyed
        self._seed = seed
        self._drawn_seed = draw_seed() if seed is None and shuffle else 0
        self.batch_size = 1
        self.drop_last = False
        # The next pass begins in this epoch, after `start` samples, which are counted over all ranks.
        self.epoch = 0
        self.start = 0
        # The position of the training loop lags behind the keys that have been yielded, because of prefetching.
        self.consumed = Position(0, 0)
        # The position from a saved state is kept until training has gone on from there.
        self.restored: Position | None = None
        # Once a state has been restored, this position says how far Lightning has trained.
        self.trained: Position | None = None
        # This becomes false when Accelerate reads the sampler, since Accelerate does not report its progress.
        self.is_counted = True

    @property
    def rank(self) -> int:  # type: ignore[override]
        return (self._place or rank_and_world())[0]

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return (self._place or rank_and_world())[1]

    @property
    def seed(self) -> int:  # type: ignore[override]
        """The seed of the order. Unseeded ranks use 0: they must agree, and their torch seeds may differ."""
        if self._seed is not None:
            return self._seed
        return self._drawn_seed if self.num_replicas == 1 else 0

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next pass. A position that was restored within the same epoch is kept."""
        epoch = whole_number("epoch", epoch)
        frameworks.load_pending_lightning_state()
        loop = frameworks.lightning_fit_loop()
        if loop is not None and self.trained is not None:
            self._resume_under_lightning(self.trained, epoch, loop.trainer.num_training_batches)
            _epochs_ahead[loop] = max(0, epoch - self.epoch)
        elif loop is not None and _epochs_ahead.get(loop):  # Lightning has asked for new batches since the stop.
            self.seek(Position(max(0, epoch - _epochs_ahead[loop]), 0))
        elif self.restored is not None and epoch == self.restored.epoch:
            self.seek(self.restored)
        else:
            if self.restored is not None and self.restored.consumed:
                warn(
                    f"set_epoch({epoch}) drops the restored position, so the rest of epoch {self.restored.epoch} is "
                    f"skipped. To resume from that position, call set_epoch({self.restored.epoch}), or do not call it."
                )
            self.restored = None
            self.seek(Position(epoch, 0))

    def _resume_under_lightning(self, position: Position, lightning_epoch: int, batches_per_epoch: float) -> None:
        """Go to our own position: Lightning counts an epoch as done even if `max_steps` or a timer cut it short."""
        batches_done = self.batches_before(position.consumed)
        if batches_done >= batches_per_epoch:  # The epoch ended at Lightning's `limit_train_batches`.
            position = Position(position.epoch + 1, 0)
        elif batches_done and lightning_epoch > position.epoch and self.restored is not None:
            warn(
                "Lightning has counted an epoch as done that was stopped early. pairdata resumes after batch "
                f"{batches_done:.0f} of epoch {position.epoch}, so no pair is skipped. But Lightning's count is ahead, "
                "and reaches max_epochs too soon. Stop by max_steps, or raise max_epochs by one for each stop.",
                stacklevel=3,
            )
        self.seek(position)
        if self.restored is not None:
            self.restored = position

    def seek(self, position: Position) -> None:
        """Make the next pass begin at `position`."""
        self.consumed = position
        self.epoch, self.start = position

    def restore(self, position: Position, seed: int) -> None:
        """Go to a saved position, in the order that `seed` gives."""
        self.seek(position)
        self.restored = position
        self.trained = position
        self._seed = seed

    def after_batch(self, position: Position) -> Position:
        """Return where training is once every rank has taken one more batch."""
        consumed = position.consumed + self.batch_size * self.num_replicas
        if consumed >= self.length or self.stop(consumed) == consumed:
            return Position(position.epoch + 1, 0)
        return Position(position.epoch, consumed)

    def stop(self, start: int) -> int:
        """Return where a pass from `start` ends in the global order. Beyond `length`, the order starts over."""
        world_size = self.num_replicas
        remainder = (self.length - start) % (world_size * self.batch_size)
        if self.drop_last:
            return self.length - remainder
        if self.shuffle and 0 < remainder < world_size:
            # In training every rank must take the last step, or the other ranks would wait for ever.
            padding = world_size - remainder
            return self.length + padding
        return self.length

    def __len__(self) -> int:
        return len(self._places_of_rank(0))

    def _places_of_rank(self, start: int) -> range:
        """Return this rank's places in the global order, or all places if Accelerate divides the batches itself."""
        if self._place is None and self.num_replicas > 1 and frameworks.is_divided_by_accelerate():
            return range(start, self.length)
        return range(start + self.rank, self.stop(start), self.num_replicas)

    def __iter__(self) -> Iterator[Any]:
        epoch, start = self.epoch, self.start
        self.epoch = epoch + 1
        self.start = 0
        self.restored = None
        places = self._places_of_rank(start)
        self.is_counted = not frameworks.is_read_by_accelerate()
        if self._seed is None and self.num_replicas > 1 and frameworks.has_one_accelerate_shard():
            warn(
                "Accelerate expects the same batches on all ranks here, but an unseeded loader draws other jitter "
                "on each. Give the loader a seed."
            )
        order = self._global_order(epoch)
        seed, steps = self.seed, self.step_starts(start)
        step, step_end = None, start
        for place in places:
            while place >= step_end:
                step_start, step_end = next(steps)
                step = BatchStep(seed, epoch, step_start)
            index = int(order[place % self.length])
            yield Key(epoch, index, step) if self._keyed else index

    def step_starts(self, start: int) -> Iterator[tuple[int, int]]:
        """Yield the places at which each step of a pass from `start` begins and ends."""
        return pairwise(count(start, self.batch_size * self.num_replicas))

    def batches_before(self, place: int) -> float:
        return place / (self.batch_size * self.num_replicas)

    def _global_order(self, epoch: int) -> range | np.ndarray:
        """Return the indices of an epoch's samples, in the order that all ranks share."""
        if not self.shuffle:
            return range(self.length)
        # This equals `rng.permutation`, but in the narrowest integer type: there may be a hundred million indices.
        order = np.arange(self.length, dtype=np.min_scalar_type(self.length))
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(epoch, _ORDER_STREAM, 0)))
        rng.shuffle(order)
        return order
