"""Balanced scenes: each scene gives a set number of pairs in an epoch, and different pairs in the next epoch."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ..transforms.core.arguments import number, whole_number
from ..transforms.core.printing import call_text, literal
from .base import checked_index
from .pairs import PairDataset, Routed, has_fixed_pairs
from .specified import made_by

_ROUNDS = 4
_WORD = (1 << 64) - 1


class Balanced(Routed):
    """The result of `dataset.balanced(...)`."""

    has_fixed_pairs = False

    def __init__(self, dataset: PairDataset, per_scene: int | None, power: float | None, seed: int) -> None:
        if per_scene is None and power is None:
            raise TypeError("balanced needs per_scene or power, as in balanced(per_scene=200) or balanced(power=0.25)")
        if not has_fixed_pairs(dataset):
            raise TypeError(
                f"{dataset} has other pairs in each epoch already, so it cannot be balanced. Balance the members, and "
                "then mix them."
            )
        if not dataset.npairs:
            raise ValueError(f"{dataset} has no pairs, so it cannot be balanced")
        self.dataset = dataset
        self._per_scene = None if per_scene is None else whole_number("per_scene", per_scene, 1)
        self._power = None if power is None else number("power", power, 0, 1)
        self._seed = whole_number("seed", seed)

        index_type = np.int32 if dataset.npairs < 2**31 else np.int64
        scene_of, _ = dataset.scene_numbers(np.arange(dataset.npairs, dtype=index_type))
        sizes = np.bincount(scene_of)
        self._sizes = sizes[sizes > 0]
        self._first_pairs = np.cumsum(self._sizes) - self._sizes
        is_grouped = (scene_of[:-1] <= scene_of[1:]).all()  # If pairs are sorted by scene, no order is stored.
        self._order = None if is_grouped else np.argsort(scene_of, kind="stable").astype(index_type)
        self._counts = self._counts_in_epoch()
        self._ends = np.cumsum(self._counts)
        self.npairs = int(self._ends[-1])

    def _counts_in_epoch(self) -> np.ndarray:
        total = self.dataset.npairs if self._per_scene is None else self._per_scene * len(self._sizes)
        weights = self._sizes ** float(self._power or 0)
        ends = np.rint(np.cumsum(weights) * (total / weights.sum())).astype(np.int64)
        return np.maximum(np.diff(ends, prepend=0), 1)

    @property
    def differs_by_epoch(self) -> bool:
        return bool((self._counts < self._sizes).any())

    def _summary(self) -> str:
        return f"{self.dataset}, balanced to {self.npairs} pairs"

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        i = checked_index(i, self.npairs)
        scene = int(np.searchsorted(self._ends, i, side="right"))
        count, size = int(self._counts[scene]), int(self._sizes[scene])
        slot = i - (int(self._ends[scene]) - count)
        # Each lap through a scene's pairs has its own shuffle, and an epoch goes on where the last one stopped.
        lap, position = divmod(epoch * count + slot, size)
        place = int(self._first_pairs[scene]) + _shuffled(position, size, _round_keys(self._seed, scene, lap))
        index = place if self._order is None else int(self._order[place])
        return self.dataset, index, epoch

    def with_members(self, members: list[Any]) -> "Balanced":
        return Balanced(members[0], self._per_scene, self._power, self._seed)

    def split(self, fraction: float, seed: int = 0) -> tuple[Any, Any]:
        """Split the scenes, and balance each part separately."""
        text = call_text(f"{literal(self)}.split", fraction, seed)
        first, rest = (self.with_members([part]) for part in self.dataset.split(fraction, seed))
        return made_by(f"{text}[0]", first), made_by(f"{text}[1]", rest)


@lru_cache(maxsize=4096)
def _round_keys(seed: int, scene: int, lap: int) -> list[int]:
    return list(np.random.SeedSequence(seed, spawn_key=(scene, lap)).generate_state(_ROUNDS).tolist())


def _shuffled(place: int, size: int, keys: list[int]) -> int:
    """Return the element at `place` in a random permutation of `range(size)`, without building the permutation.

    A Feistel network permutes all numbers with an even count of bits. It is applied until the result is in range.
    """
    half = max(1, math.ceil((size - 1).bit_length() / 2))
    mask = (1 << half) - 1
    while True:
        left, right = place >> half, place & mask
        for key in keys:
            mixed = ((right + key) * 0x9E3779B97F4A7C15) & _WORD
            mixed = ((mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93) & _WORD
            left, right = right, left ^ (mixed >> 32 & mask)
        place = left << half | right
        if place < size:
            return place
