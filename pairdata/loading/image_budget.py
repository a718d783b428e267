"""Batches with a fixed number of images: the more views a step has, the fewer samples."""

from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import Any

from .keys import BatchStep, Shape, step_of
from .sampler import EpochSampler, Position


class ImageBudgetSampler(EpochSampler):
    """An `EpochSampler` whose steps each have as many samples as fit in `images` images on each rank."""

    def __init__(self, like: EpochSampler, images: int, shape_at: Callable[[BatchStep], Shape]) -> None:
        vars(self).update(vars(like))
        self._images = images
        self._shape_at = shape_at

    def batch_size_at(self, place: int) -> int:
        return max(1, self._images // self._shape_at(BatchStep(self.seed, 0, place)).views)

    def _step_ends(self, start: int) -> Iterator[int]:
        """Yield where each step of a pass would end, if the last step were complete."""
        world_size = self.num_replicas
        while start < self.length:
            start += self.batch_size_at(start) * world_size
            yield start

    def stop(self, start: int) -> int:
        if self.drop_last:
            return max((end for end in self._step_ends(start) if end <= self.length), default=start)
        # In training, the last step is filled up until all ranks have equally many samples.
        padding = (start - self.length) % self.num_replicas if self.shuffle else 0
        return self.length + padding

    def after_batch(self, position: Position) -> Position:
        ends = list(islice(self._step_ends(position.consumed), 2))
        is_last = len(ends) < 2 or (self.drop_last and ends[1] > self.length)
        return Position(position.epoch + 1, 0) if is_last else Position(position.epoch, ends[0])

    def batches_before(self, place: int) -> float:
        return sum(end <= place for end in self._step_ends(0))

    def step_starts(self, start: int) -> Iterator[tuple[int, int]]:
        for end in self._step_ends(start):
            yield start, end
            start = end


class StepBatches:
    """The batch sampler that goes with an `ImageBudgetSampler`."""

    batch_size = None

    def __init__(self, sampler: ImageBudgetSampler, batch_size: None = None, drop_last: bool = False) -> None:
        # Lightning rebuilds a batch sampler with `batch_size` and `drop_last`, which are not used.
        if not isinstance(sampler, ImageBudgetSampler):
            raise ValueError(
                "images_per_batch needs pairdata's own sampler, which Lightning's overfit_batches would replace. "
                "Use limit_train_batches instead."
            )
        self.sampler = sampler
        self.drop_last = sampler.drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        for step, group in groupby(self.sampler, step_of):
            keys, size = list(group), self.sampler.batch_size_at(step.place)  # type: ignore[union-attr]
            yield from (keys[start : start + size] for start in range(0, len(keys), size))

    def __len__(self) -> int:
        last_place = self.sampler.stop(0) - self.sampler.rank
        return sum(start < last_place for start, _ in self.sampler.step_starts(0))
