"""Which member of a mix, and which of its pairs, comes at each place of each epoch."""

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from ..datasets.base import locate
from ..transforms.core.arguments import number, whole_number


class Schedule:
    def __init__(
        self, members: Sequence[Any], sizes: list[int], weights: Sequence[float] | None, length: int | None
    ) -> None:
        self._sizes = sizes
        shares = np.array(sizes if weights is None else [number("weights", w) for w in weights], np.float64)
        if len(shares) != len(members) or not shares.sum():
            raise ValueError(f"weights must be {len(members)} numbers that are not all zero, got {shares.tolist()}")
        for member, size, share in zip(members, sizes, shares, strict=True):
            if share and not size:
                raise ValueError(f"{member} has a weight but no pairs")
        length = sum(sizes) if length is None else whole_number("length", length, 1)
        # The first epoch's items of each member. Saved states are recognised by these.
        self.counts = np.diff(np.rint(np.cumsum([0, *shares]) * (length / shares.sum()))).astype(int).tolist()
        exact = [Fraction(share) for share in shares.tolist()]
        unit = math.lcm(*(share.denominator for share in exact))
        self.weights = tuple(int(share * unit) for share in exact)  # Whole numbers, to stay exact in late epochs.

    @property
    def differs_by_epoch(self) -> bool:
        """False if every epoch has all the pairs of each member that has a weight."""
        return any(
            weight and count < size for weight, count, size in zip(self.weights, self.counts, self._sizes, strict=True)
        )

    def place(self, epoch: int, index: int) -> tuple[int, int, int]:
        """The member's number, how often it has been gone through, and its pair."""
        before, after = (_taken(self.weights, tuple(self.counts), epochs) for epochs in (epoch, epoch + 1))
        member, slot = locate(index, map(operator.sub, after, before))
        size, count = self._sizes[member], self.counts[member]
        lap, step = divmod(before[member] + slot, size)
        # Part of a lap should be spread over the member, not be one stretch of it: stride by the golden ratio.
        stride = 1 if count and count % size == 0 else round(0.618 * size)
        while math.gcd(stride, size) != 1:
            stride += 1
        return member, lap, step * stride % size


@lru_cache
def _taken(weights: tuple[int, ...], firsts: tuple[int, ...], epochs: int) -> tuple[int, ...]:
    """How many items each member gives in the first `epochs` epochs together, given `firsts` in the very first.

    Each in turn takes its rounded share of what the earlier ones left. Rounding every share on its own could make
    a total fall from one epoch to the next.
    """
    if not epochs:
        return (0,) * len(firsts)
    taken, items, weight_left, kept = [], epochs * sum(firsts), sum(weights), sum(firsts)
    for weight, first in zip(weights, firsts, strict=True):
        share = (2 * items * weight + weight_left) // (2 * weight_left) if weight else 0
        kept -= first  # No member gives back what it had in the first epoch: not this one, nor those after it.
        taken.append(min(max(share, first), items - kept))
        items, weight_left = items - taken[-1], weight_left - weight
    return tuple(taken)
