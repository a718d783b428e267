"""Ground truth across several steps of a clip, made by following each step's flow in turn."""

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.plain import lazy
from ..transforms.geometry.matrices import Points
from .base import Truth

_MOTION_EDGE = 1.0  # Neighbouring pixels whose flows differ by this many pixels are on two surfaces.
_ON_PIXEL = 0.01  # A point this near to a pixel's centre has no other neighbour.
_FOLLOWED = 6  # Arrays that `_follow` keeps: x and y at the start, in between and at the end.


class Chained(Truth):
    """The ground truth that follows `first` to an intermediate image, and `second` from there.

    A point is lost if it is occluded in the image between the two, since the flow there is that of its occluder. It
    is also lost if it lands between the pixels of two surfaces that move apart, since either may be its own.
    """

    def __init__(self, first: Truth, second: Truth) -> None:
        self._first = first
        self._second = second

    @property
    def is_known(self) -> bool:
        return self._first.is_known and self._second.is_known

    @lazy
    def _last(self) -> list[Array]:
        """Return the cache of the last query: its points, and their positions after each step.

        A longer chain that begins with this chain queries the same points.
        """
        return []

    def _follow(self, x: Array, y: Array) -> list[Array]:
        if not self._last or self._last[0] is not x or self._last[1] is not y:
            between_x, between_y = self._first.map(x, y)
            is_lost = _is_on_motion_edge(self._second, between_x, between_y)
            occluded = self._first.occluded(x, y, between_x, between_y)
            if occluded is not None:
                is_lost |= occluded
            between_x, between_y = (np.where(is_lost, np.float32(np.nan), axis) for axis in (between_x, between_y))
            self._last[:] = x, y, between_x, between_y, *self._second.map(between_x, between_y)
        return self._last[2:_FOLLOWED]

    def map(self, x: Array, y: Array) -> Points:
        _, _, x2, y2 = self._follow(x, y)
        return x2.copy(), y2.copy()

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        between_x, between_y, _, _ = self._follow(x, y)
        return self._second.occluded(between_x, between_y, x2, y2)

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        between_x, between_y, end_x, end_y = self._follow(x, y)
        if len(self._last) == _FOLLOWED:
            is_known = np.isfinite(end_x) & self._first.knows_occlusion(x, y, between_x, between_y)
            self._last.append(is_known & self._second.knows_occlusion(between_x, between_y, end_x, end_y))
        return self._last[_FOLLOWED]

    def inverse(self) -> Truth:
        return Chained(self._second.inverse(), self._first.inverse())


def _is_on_motion_edge(truth: Truth, x: Array, y: Array) -> Array:
    """Return where the four pixels around a point differ in their motion. Pixels without ground truth are ignored."""
    if truth.is_whole:
        return np.zeros(np.broadcast(x, y).shape, bool)
    motions = []
    for column in (np.floor(x + _ON_PIXEL), np.ceil(x - _ON_PIXEL)):
        for row in (np.floor(y + _ON_PIXEL), np.ceil(y - _ON_PIXEL)):
            x2, y2 = truth.probe(column, row)
            motions.append([x2 - column, y2 - row])
    spread = np.fmax.reduce(motions) - np.fmin.reduce(motions)
    return (spread > _MOTION_EDGE).any(axis=0)
