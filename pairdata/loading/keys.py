"""The key of a sample, and the shape that all samples of its batch share."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ..transforms.core.arrays import Size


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
        # The numbers of views repeat in each epoch, so that all epochs have the same number of batches.
        count = self.view_counts[_draw("views", step.seed, step.place) % len(self.view_counts)]
        return Shape(self.crops[_draw("crop", *step) % len(self.crops)], count)


def _draw(purpose: str, *numbers: int) -> int:
    """Return a random number that depends on the arguments alone. It is much quicker than seeding a generator."""
    text = " ".join([purpose, *map(str, numbers)])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


class Key(tuple[int, int]):
    """Says which sample a loader is to build. It is a tuple of the epoch and the index.

    A key that comes from a sampler also has the `step` whose batch it belongs to.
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
