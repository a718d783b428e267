"""The question that all ground truth answers, and the checks around a user's own kind of it."""

from typing import Any

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.plain import Plain
from ..transforms.core.user_code import users_bugs
from ..transforms.geometry.matrices import Matrix, Points
from ..transforms.rendering.view import View


class Truth(Plain):
    """Where points of image 1 land in image 2. A subclass implements `map`, and `occluded` and `inverse` if it can.

    Positions are x and y arrays, in pixels of the dataset's whole images, with centres at integers.
    """

    homography: Matrix | None = None  # If one describes the pair.
    matches: Array | None = None  # (N, 2, 2) as [n, image, xy], if the pair has some.
    is_listed = False  # The matches are all that is known.
    is_whole = False  # The scene has no holes in its truth and hides none of itself, as under a homography.

    @property
    def samples_per_pixel(self) -> int:
        """Along each axis, if it is stored on a grid."""
        return 1

    @property
    def is_known(self) -> bool:
        """Whether it can say where any point lands."""
        return self.is_listed or type(self).map is not Truth.map

    def map(self, x: Array, y: Array) -> Points:
        """Return the positions in image 2, NaN where unknown."""
        unknown = np.full(np.broadcast(x, y).shape, np.nan)
        return unknown, unknown

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        """Return which of the points, given with their positions in image 2, are hidden there; None for none."""
        return None

    def inverse(self) -> "Truth":
        """Return the truth from image 2 to image 1. By default nothing of it is known."""
        return Truth()

    def probe(self, x: Array, y: Array) -> Points:
        """`map` to about a pixel, which is enough to choose windows. Override it where that is cheaper."""
        return self.map(x, y)

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        """`map` for all pixels of a view of image 1, whose positions on that image are x and y."""
        return self.map(x, y)


class Custom(Truth):
    """Gives `truth` x and y of one shape, checks what it returns, and lets its errors through as bugs."""

    def __init__(self, truth: Truth) -> None:
        if not isinstance(truth, Truth):
            raise TypeError(f"expected a pairdata.extend.Truth, got {truth!r:.80}")
        self._truth = truth

    @property
    def is_known(self) -> bool:
        return self._truth.is_known

    def map(self, x: Array, y: Array) -> Points:
        x, y = np.broadcast_arrays(x, y)
        with users_bugs():
            landed = np.array(self._truth.map(x, y), np.float64)
            if landed.shape != (2, *x.shape):
                raise ValueError(f"{type(self._truth).__name__}.map must return x and y of shape {x.shape}")
        landed[:, ~np.isfinite(landed.sum(axis=0) + x + y)] = np.nan
        return landed[0], landed[1]

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        with users_bugs():
            hidden = self._truth.occluded(*np.broadcast_arrays(x, y, x2, y2))
            return None if hidden is None else np.broadcast_to(np.asarray(hidden, bool), x2.shape)

    def inverse(self) -> Truth:
        with users_bugs():
            return Custom(self._truth.inverse())


def checked_truth(truth: Any) -> Custom:
    if isinstance(truth, Truth) and type(truth).map is Truth.map:
        raise TypeError(f"{type(truth).__name__} must define map(x, y)")
    return Custom(truth)
