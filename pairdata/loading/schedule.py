"""Which member of a mix, and which of its pairs, comes at each place of each epoch."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from ..datasets.base import locate
from ..transforms.core.arguments import number, whole_number

_GOLDEN_FRACTION = 0.618


class Schedule:
    """Divides each epoch among the members of a mix, in proportion to their weights.

    Args:
        members: The datasets or loaders, which error messages name.
        sizes: The number of pairs of each member.
        weights: Each member's weight, or None to use the sizes.
        length: The number of items in an epoch, or None for the sum of the sizes.

    Attributes:
        counts: The number of items of each member in the first epoch. Saved states are recognised by these counts.
        weights: The weights scaled to integers, so that the arithmetic stays exact in late epochs.
    """

    def __init__(
        self, members: Sequence[Any], sizes: list[int], weights: Sequence[float] | None, length: int | None
    ) -> None:
        self._sizes = sizes
        checked = _checked_weights(members, sizes, weights)
        length = sum(sizes) if length is None else whole_number("length", length, 1)
        boundaries = np.rint(np.cumsum([0, *checked]) * (length / checked.sum()))
        self.counts = np.diff(boundaries).astype(int).tolist()
        self.weights = _as_integers(checked.tolist())

    @property
    def differs_by_epoch(self) -> bool:
        """False if every epoch has all the pairs of each member that has a weight."""
        members = zip(self.weights, self.counts, self._sizes, strict=True)
        return any(weight and count < size for weight, count, size in members)

    def place(self, epoch: int, index: int) -> tuple[int, int, int]:
        """Return the member that supplies an item, how often that member has been gone through, and its pair."""
        first_counts = tuple(self.counts)
        before = _cumulative_counts(self.weights, first_counts, epoch)
        after = _cumulative_counts(self.weights, first_counts, epoch + 1)
        counts_in_epoch = [end - start for start, end in zip(before, after, strict=True)]
        member, slot = locate(index, counts_in_epoch)
        size = self._sizes[member]
        lap, step = divmod(before[member] + slot, size)
        return member, lap, step * _stride(size, self.counts[member]) % size


def _checked_weights(members: Sequence[Any], sizes: list[int], weights: Sequence[float] | None) -> np.ndarray:
    """Return one weight for each member. By default the weights are the members' sizes."""
    if weights is None:
        checked = np.array(sizes, np.float64)
    else:
        checked = np.array([number("weights", weight) for weight in weights], np.float64)
    if len(checked) != len(members) or not checked.sum():
        raise ValueError(f"weights must be {len(members)} numbers that are not all zero, got {checked.tolist()}")
    for member, size, weight in zip(members, sizes, checked, strict=True):
        if weight and not size:
            raise ValueError(f"{member} has a weight but no pairs. Leave it out of the Mix, or give it the weight 0.")
    return checked


def _as_integers(weights: list[float]) -> tuple[int, ...]:
    """Return integers that have exactly the same ratios as the weights."""
    fractions = [Fraction(weight) for weight in weights]
    common_denominator = math.lcm(*(fraction.denominator for fraction in fractions))
    return tuple(int(fraction * common_denominator) for fraction in fractions)


def _stride(size: int, count: int) -> int:
    """Return the step by which a member's `size` pairs are gone through, if an epoch takes `count` of them."""
    takes_whole_laps = count > 0 and count % size == 0
    if takes_whole_laps:
        return 1
    # Part of a lap should be spread over the member, and not be one stretch of it. The golden ratio spreads it evenly.
    stride = round(_GOLDEN_FRACTION * size)
    while math.gcd(stride, size) != 1:  # Only a stride that is coprime with the size visits every pair.
        stride += 1
    return stride


@lru_cache
def _cumulative_counts(weights: tuple[int, ...], first_counts: tuple[int, ...], epochs: int) -> tuple[int, ...]:
    """Return how many items each member gives in the first `epochs` epochs together.

    `first_counts` are the members' items in the very first epoch. Each member in turn takes its rounded fraction of the
    items that the earlier members left. Rounding each member's fraction on its own could make a total fall from one
    epoch to the next.
    """
    if not epochs:
        return (0,) * len(first_counts)
    counts = []
    items_left = epochs * sum(first_counts)
    weight_left = sum(weights)
    reserved_for_later = sum(first_counts)
    for weight, first_count in zip(weights, first_counts, strict=True):
        count = 0
        if weight:  # Round items_left * weight / weight_left to the nearest integer, without floating point.
            count = (2 * items_left * weight + weight_left) // (2 * weight_left)
        # No member's total may fall below its count in the first epoch: neither this member's, nor a later member's.
        reserved_for_later -= first_count
        count = min(max(count, first_count), items_left - reserved_for_later)
        counts.append(count)
        items_left -= count
        weight_left -= weight
    return tuple(counts)
