"""Some edges of a dataset's scenes as a graph, from which the frames of a sample with several views are chosen."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...transforms.core.arrays import Array
from ...transforms.core.randomness import Rng
from .scene import SceneTable


class OverlapGraph:
    """Walks along edges, in either direction, so that a sample's frames are connected and distinct."""

    def __init__(self, table: SceneTable, pairs: Array) -> None:
        self._edges = table.edges
        edges, frame_count = table.edges[pairs], len(table.frames)
        # All neighbours of frame k are `_neighbours[_starts[k] : _starts[k + 1]]`.
        self._neighbours = edges[:, ::-1].ravel()[np.argsort(edges.ravel(), kind="stable")]
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(edges.ravel(), minlength=frame_count))])
        components = _components(edges, frame_count)
        self._reach = np.bincount(components)[components]  # For each frame, the size of its connected component.

    def can_start(self, pairs: Array, count: int) -> Array:
        """Return which pairs can begin a sample of `count` frames."""
        return self._reach[self._edges[pairs, 0]] >= count

    is_used = can_start

    def frames(self, pair: int, count: int, rng: Rng) -> list[int]:
        """Return the pair's two frames, followed by those of a random walk that backs up at a dead end."""
        chosen = list(dict.fromkeys(self._edges[pair].tolist()))
        path = list(chosen)
        while len(chosen) < count:
            neighbours = self._neighbours[self._starts[path[-1]] : self._starts[path[-1] + 1]]
            unvisited = sorted(set(neighbours.tolist()).difference(chosen))
            if unvisited:
                chosen.append(unvisited[rng.integers(len(unvisited))])
                path.append(chosen[-1])
            else:
                path.pop()
        return chosen


def _components(edges: Array, frame_count: int) -> Array:
    """Return for each frame the lowest number among the frames that are connected to it."""
    lowest = np.arange(frame_count, dtype=np.int32)
    while len(edges):
        ends = np.sort(lowest[edges], axis=1)
        np.minimum.at(lowest, ends[:, 1], ends[:, 0])  # Each group joins the lowest group that it touches.
        while not np.array_equal(lowest[lowest], lowest):
            lowest = lowest[lowest]
        edges = edges[lowest[edges[:, 0]] != lowest[edges[:, 1]]]
    return lowest


class FrameOrder:
    """Takes the frames of a posed scene in their order, `gap` apart. A frame that is in no pair ends a sequence."""

    def __init__(self, table: SceneTable, pairs: Array, gap: int) -> None:
        self._edges = table.edges
        frames = np.unique(table.edges[pairs])
        moments = (table.scene_numbers(frames).astype(np.int64) << 32) + table.times()[frames]
        order = np.argsort(moments)
        frames, moments = frames[order], moments[order]
        later = np.searchsorted(moments, moments + gap).clip(max=len(frames) - 1)
        self._next = np.full(len(table.frames) + 1, -1)  # The last entry, which -1 indexes, stays -1.
        self._next[frames] = np.where(moments[later] == moments + gap, frames[later], -1)
        # Pairs with one first frame would all begin the same sequence, so only one of them does.
        self._beginnings = pairs[np.unique(table.edges[pairs, 0], return_index=True)[1]]

    def can_start(self, pairs: Array, count: int) -> Array:
        *_, last = _followed(self._next, self._edges[pairs, 0], count)
        return (last >= 0) & np.isin(pairs, self._beginnings)

    def is_used(self, pairs: Array, count: int) -> Array:
        """Return which pairs have their first frame in some sample."""
        starts = self._edges[pairs[self.can_start(pairs, count)], 0]
        return _is_reached(self._next, starts, count)[self._edges[pairs, 0]]

    def frames(self, pair: int, count: int, rng: Rng) -> list[int]:
        return list(map(int, _followed(self._next, self._edges[pair, 0], count)))


def _followed(successors: Array, start: Any, count: int) -> Iterator[Any]:
    """Yield `start`, which is a number or an array of them, and its successors: `count` in all."""
    for _ in range(count):
        yield start
        start = successors[start]


def _is_reached(successors: Array, starts: Array, count: int) -> Array:
    is_reached = np.zeros(len(successors), bool)
    for numbers in _followed(successors, starts, count):
        is_reached[numbers] = True
    return is_reached


class ClipOrder:
    """Follows listed pairs from each to the one that begins where it ends, and goes on in the same direction."""

    def __init__(self, table: SceneTable, pairs: Array, gap: int) -> None:
        self._gap = gap
        first, second = table.edges[pairs].T.astype(np.int64)
        # The frames of an ordered scene are numbered along its chain, so a step goes to the next or the previous one.
        is_step = table.is_ordered[table.scene_numbers(first)] & (np.abs(second - first) == 1)
        goes_forward = (second > first).astype(np.int64)
        leaving = np.full((len(table.frames), 2), -1)  # For each frame and direction, the pair that leaves it.
        leaving[first[is_step], goes_forward[is_step]] = pairs[is_step]
        self._next = np.full(table.npairs + 1, -1)  # The last entry, which -1 indexes, stays -1.
        self._next[pairs[is_step]] = leaving[second[is_step], goes_forward[is_step]]
        self.opposite = np.full(table.npairs, -1)  # For each pair, the pair that leads back, if there is one.
        self.opposite[pairs[is_step]] = leaving[second[is_step], 1 - goes_forward[is_step]]

    def can_start(self, pairs: Array, count: int) -> Array:
        *_, last = _followed(self._next, pairs, (count - 1) * self._gap)
        return last >= 0

    def is_used(self, pairs: Array, count: int) -> Array:
        return _is_reached(self._next, pairs[self.can_start(pairs, count)], (count - 1) * self._gap)[pairs]

    def steps(self, pair: int, count: int) -> list[int]:
        """Return the pairs that lead from the first of `count` frames to the last."""
        return list(map(int, _followed(self._next, pair, (count - 1) * self._gap)))
