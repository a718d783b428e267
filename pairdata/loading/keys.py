"""The key of a sample, and the shape that all samples of its batch share."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from ..transforms.core.arrays import Size

_SHAPE_STREAM = 0x51CE  # This number keeps the random stream of the shapes apart from the streams of the samples.


class BatchStep(NamedTuple):
    """One step of training. It is the same on all ranks, and so is the shape that is drawn from it."""

    seed: int
    epoch: int
    place: int  # Where the step's first sample is in the epoch's order.


class Shape(NamedTuple):
    """The crop size and the number of views."""

    crop: Size | None
    views: int = 2


@dataclass(frozen=True)
class Shapes:
    """The shapes that a loader's batches may have."""

    crops: tuple[Size | None, ...]
    view_counts: range = range(2, 3)

    @property
    def vary(self) -> bool:
        return len(self.crops) > 1 or len(self.view_counts) > 1

    @property
    def first(self) -> Shape:
        return Shape(self.crops[0], self.view_counts[0])

    def at(self, step: BatchStep) -> Shape:
        if not self.vary:
            return self.first
        for_crop, for_views = _draws(step)
        return Shape(self.crops[for_crop % len(self.crops)], self.view_counts[for_views % len(self.view_counts)])


@lru_cache(maxsize=256)
def _draws(step: BatchStep) -> list[int]:
    sequence = np.random.SeedSequence(step.seed, spawn_key=(step.epoch, _SHAPE_STREAM, step.place, 0))
    return list(sequence.generate_state(2).tolist())


class Key(tuple[int, int]):
    """Says which sample a loader is to build. It is a tuple of the epoch and the index.

    The key of a sampler also has the `step` whose batch it belongs to.
    """

    step: BatchStep | None

    def __new__(cls, epoch: int, index: int, step: BatchStep | None = None) -> Self:
        key = super().__new__(cls, (epoch, index))
        key.step = step
        return key

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.epoch, self.number

    @property
    def epoch(self) -> int:
        return self[0]

    @property
    def number(self) -> int:
        """The index of the sample. A tuple already has a method named `index`."""
        return self[1]


def step_of(key: Any) -> BatchStep | None:
    return key.step if isinstance(key, Key) else None
