"""The annotations that a dataset adds to its main ground truth: masks, a homography, or a list of matches."""

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Matrix, Points, invert
from ..transforms.rendering.pixels import Plane, lookup
from ..transforms.rendering.view import View
from .base import Custom, Truth


class Annotated(Truth):
    """Ground truth with the masks, the homography or the matches that a dataset adds to it.

    Args:
        truth: The ground truth to wrap.
        valid: A mask on the grid of image 1. The ground truth is unknown where it is zero.
        occluded: A mask on the grid of image 1, which is set where a pixel is occluded in image 2.
        homography: The pair's homography, if the dataset gives one.
        matches: The pair's sparse matches, (N, 2, 2), if the dataset gives any.
        backward: The ground truth from image 2 to image 1, if it is not the inverse of `truth`.
        occlusion_known: A mask of where `occluded` can be trusted, if that is not everywhere.
    """

    def __init__(
        self,
        truth: Truth,
        valid: Plane | None,
        occluded: Plane | None,
        homography: Matrix | None,
        matches: Array | None,
        backward: Truth | None = None,
        occlusion_known: Plane | None = None,
    ) -> None:
        self._occlusion_known = occlusion_known
        self._truth = truth
        self._valid = valid
        self._occluded = occluded
        self._backward = backward
        self.homography = homography
        self.matches = matches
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
        if self.is_listed:
            # Listed matches were already masked at their own positions, which differ from the pixels they move to.
            return self._truth.map_pixels(view, x, y)
        return self.map(x, y)

    def _masked(self, x: Array, y: Array, x2: Array, y2: Array) -> Points:
        if self._valid is None:
            return x2, y2
        valid = lookup(self._valid, x, y)
        return np.where(valid, x2, np.nan), np.where(valid, y2, np.nan)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        if self._occluded is None:
            return self._truth.occluded(x, y, x2, y2)
        return lookup(self._occluded, x, y)

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        if self._occlusion_known is not None:
            return lookup(self._occlusion_known, x, y)
        is_known = np.isfinite(x2) if self._occluded is not None else self._truth.knows_occlusion(x, y, x2, y2)
        return is_known if self._valid is None else is_known & lookup(self._valid, x, y)

    def inverse(self) -> Truth:
        backward = self._backward or self._truth.inverse()
        is_masked = self._valid is not None or self._occluded is not None
        can_be_inverted = self._truth.is_whole or isinstance(self._truth, Custom)
        if self._backward is None and is_masked and can_be_inverted:
            return Annotated(_Returning(backward, self), None, None, None, None)
        homography = None if self.homography is None else invert(self.homography)
        matches = None if self.matches is None else self.matches[:, ::-1]
        return Annotated(backward, None, None, homography, matches, self)


class _Returning(Truth):
    """The inverse of masked ground truth. A point is unknown if its origin in image 1 is masked or occluded."""

    def __init__(self, backward: Truth, forward: Truth) -> None:
        self._backward = backward
        self._forward = forward

    @property
    def is_known(self) -> bool:
        return self._backward.is_known

    def map(self, x: Array, y: Array) -> Points:
        x1, y1 = self._backward.map(x, y)
        forward_x, _ = self._forward.map(x1, y1)
        unknown = np.isnan(forward_x)
        occluded = self._forward.occluded(x1, y1, x, y)
        if occluded is not None:
            unknown |= occluded
        return np.where(unknown, np.nan, x1), np.where(unknown, np.nan, y1)

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        return np.isfinite(x2) & self._forward.knows_occlusion(x2, y2, x, y)
