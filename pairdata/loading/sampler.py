"""One global order per epoch, split among ranks, with the epoch travelling beside each index."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import DistributedSampler

from ..transforms.basics.arguments import whole_number
from ..transforms.basics.seeding import draw_seed, rank_and_world
from .frameworks import is_divided_by_caller, is_read_by_accelerate

_ORDER = 0x5A3B  # Keeps the order's stream apart from the samples'.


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
        self.consumed = 0, 0  # The same for the training loop, which lags behind prefetching.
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
        self.seek(epoch, self.start if epoch == self.epoch else 0)

    def seek(self, epoch: int, start: int, seed: int | None = None) -> None:
        self.consumed = self.epoch, self.start = epoch, start
        self._seed = self._seed if seed is None else seed

    def consume_batch(self) -> None:
        """Note that every rank has taken one more batch."""
        epoch, start = self.consumed
        start += self.batch_size * self.num_replicas
        is_over = start >= self.length or self.stop(start) == start
        self.consumed = (epoch + 1, 0) if is_over else (epoch, start)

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
        if self._place is None and is_divided_by_caller():
            return range(start, self.length)
        return range(start + self.rank, self.stop(start), self.num_replicas)

    def __iter__(self) -> Iterator[Any]:
        epoch, start = self.epoch, self.start
        self.epoch, self.start = epoch + 1, 0
        self.is_counted, share = not is_read_by_accelerate(), self._share(start)
        order: Any = range(self.length)
        if self.shuffle:  # This is `permutation`, in the narrowest type: there may be a hundred million.
            order = np.arange(self.length, dtype=np.min_scalar_type(self.length))
            np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(epoch, _ORDER, 0))).shuffle(order)
        for place in share:
            index = int(order[place % self.length])
            yield (epoch, index) if self._keyed else index
