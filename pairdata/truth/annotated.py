"""What a dataset adds to its main truth: masks, and other forms of the same truth."""

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Matrix, Points, invert
from ..transforms.rendering.pixels import Plane, lookup
from ..transforms.rendering.view import View
from .base import Custom, Truth


class Annotated(Truth):
    """`truth`, unknown where `valid` is zero and hidden where `occluded` is not; both are on the grid of image 1."""

    def __init__(
        self,
        truth: Truth,
        valid: Plane | None,
        occluded: Plane | None,
        homography: Matrix | None,
        matches: Array | None,
        backward: Truth | None = None,
    ) -> None:
        """`backward` is the ground truth from image 2 to image 1, if it is not the inverse of `truth`."""
        self._truth, self._valid, self._occluded, self._backward = truth, valid, occluded, backward
        self.homography, self.matches = homography, matches
        self.is_listed = truth.is_listed
        self.is_whole = truth.is_whole and valid is None and occluded is None

    @property
    def samples_per_pixel(self) -> int:
        return self._truth.samples_per_pixel

    @property
    def is_known(self) -> bool:
        return self._truth.is_known

    def map(self, x: Array, y: Array) -> Points:
        return self._masked(x, y, *self._truth.map(x, y))

    def probe(self, x: Array, y: Array) -> Points:
        return self._masked(x, y, *self._truth.probe(x, y))

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        # Listed matches were masked at their own positions, which are not those of the pixels that they move to.
        return self._truth.map_pixels(view, x, y) if self.is_listed else self.map(x, y)

    def _masked(self, x: Array, y: Array, x2: Array, y2: Array) -> Points:
        if self._valid is None:
            return x2, y2
        valid = lookup(self._valid, x, y)
        return np.where(valid, x2, np.nan), np.where(valid, y2, np.nan)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        return self._truth.occluded(x, y, x2, y2) if self._occluded is None else lookup(self._occluded, x, y)

    def inverse(self) -> Truth:
        backward = self._backward or self._truth.inverse()
        is_masked = self._valid is not None or self._occluded is not None
        if self._backward is None and is_masked and (self._truth.is_whole or isinstance(self._truth, Custom)):
            return Annotated(_Returning(backward, self), None, None, None, None)
        homography = None if self.homography is None else invert(self.homography)
        matches = None if self.matches is None else self.matches[:, ::-1]
        return Annotated(backward, None, None, homography, matches, self)


class _Returning(Truth):
    """The inverse of masked ground truth. What is masked or hidden going forward has no known origin."""

    def __init__(self, backward: Truth, forward: Truth) -> None:
        self._backward, self._forward = backward, forward

    @property
    def is_known(self) -> bool:
        return self._backward.is_known

    def map(self, x: Array, y: Array) -> Points:
        x1, y1 = self._backward.map(x, y)
        unknown = np.isnan(self._forward.map(x1, y1)[0])
        if (hidden := self._forward.occluded(x1, y1, x, y)) is not None:
            unknown |= hidden
        return np.where(unknown, np.nan, x1), np.where(unknown, np.nan, y1)
