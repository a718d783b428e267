"""What a dataset adds to its main truth: masks, and other forms of the same truth."""

from collections.abc import Callable

import numpy as np

from ..transforms.matrices import Array, Matrix, Points, invert
from ..transforms.pixels import Plane, lookup
from .base import Truth


class Annotated(Truth):
    """`truth`, unknown where `valid` is zero and hidden where `occluded` is not; both are on the grid of image 1."""

    def __init__(
        self,
        truth: Truth,
        valid: Plane | None,
        occluded: Callable[[], Plane] | None,
        homography: Matrix | None,
        matches: Array | None,
    ) -> None:
        self._truth, self._valid, self._occluded = truth, valid, occluded
        self.homography, self.matches = homography, matches
        self.is_listed = truth.is_listed
        self.is_closed = truth.is_closed and valid is None and occluded is None

    def map(self, x: Array, y: Array) -> Points:
        return self._masked(x, y, *self._truth.map(x, y))

    def probe(self, x: Array, y: Array) -> Points:
        return self._masked(x, y, *self._truth.probe(x, y))

    def _masked(self, x: Array, y: Array, x2: Array, y2: Array) -> Points:
        if self._valid is None:
            return x2, y2
        valid = lookup(self._valid, x, y)
        return np.where(valid, x2, np.nan), np.where(valid, y2, np.nan)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        return self._truth.occluded(x, y, x2, y2) if self._occluded is None else lookup(self._occluded(), x, y)

    def inverse(self) -> Truth:
        backward = self._truth.inverse()
        if self._truth.is_closed and not self.is_closed:
            return _Returning(backward, self)
        homography = None if self.homography is None else invert(self.homography)
        return Annotated(backward, None, None, homography, None if self.matches is None else self.matches[:, ::-1])


class _Returning(Truth):
    """The way back along a masked homography. What is masked or hidden going forward has no known origin."""

    def __init__(self, backward: Truth, forward: Truth) -> None:
        self._backward, self._forward = backward, forward

    def map(self, x: Array, y: Array) -> Points:
        x1, y1 = self._backward.map(x, y)
        unknown = np.isnan(self._forward.map(x1, y1)[0])
        if (hidden := self._forward.occluded(x1, y1, x, y)) is not None:
            unknown |= hidden
        return np.where(unknown, np.nan, x1), np.where(unknown, np.nan, y1)
