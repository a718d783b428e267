"""The interface of all ground truth, and the checks around a user's own kind of ground truth."""

from typing import Any

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.plain import Plain
from ..transforms.core.user_code import users_bugs
from ..transforms.geometry.matrices import Matrix, Points
from ..transforms.rendering.view import View


class Truth(Plain):
    """The base class for a kind of ground truth of your own: a function from points of image 1 to points of image 2.

    Use it if the correspondences follow from a formula, such as a thin-plate spline, and are not stored as a flow. A
    subclass implements `map`. It may also implement `occluded`, and `inverse` for backward flow. pairdata evaluates the
    function only at the points that a crop needs.

    To use the subclass, have the `list_pairs` of a `ListedPairs` dataset yield `"truth": (name, reader)` for each pair.
    `reader` gets the path of the named file, and returns an instance.

    All positions are in pixels of the dataset's whole images, with pixel centres at integers.

    Example:
        >>> from pathlib import Path
        >>> from pairdata import PairLoader
        >>> from pairdata.extend import ListedPairs, Truth
        >>> class Shift(Truth):
        ...     def __init__(self, path):
        ...         self.dx = float(Path(path).read_text())
        ...     def map(self, x, y):
        ...         return x + self.dx, y
        >>> class ShiftedPairs(ListedPairs):
        ...     def list_pairs(self, folder):
        ...         yield {"img1": "a.png", "img2": "b.png", "truth": ("shift.txt", Shift)}
        >>> _ = Path("shift.txt").write_text("-8")
        >>> PairLoader(ShiftedPairs("."), what="flow")[0]["flow"][:, 10, 10].tolist()
        [-8.0, 0.0]
    """

    homography: Matrix | None = None  # This is set if a homography describes the pair.
    matches: Array | None = None  # If the pair has sparse matches, they are (N, 2, 2) as [n, image, xy].
    is_listed = False  # If true, the matches are all that is known.
    is_whole = False  # If true, the ground truth has no holes and the scene no self-occlusion, as under a homography.

    @property
    def samples_per_pixel(self) -> int:
        """The number of samples per pixel along each axis, for ground truth that is stored on a grid."""
        return 1

    @property
    def is_known(self) -> bool:
        """Whether the ground truth gives the match of any point at all."""
        return self.is_listed or type(self).map is not Truth.map

    def map(self, x: Array, y: Array) -> Points:
        """Return where points of image 1 land in image 2.

        Args:
            x: The points' x in image 1, in pixels, as an array of any shape.
            y: The points' y in image 1, with the same shape.

        Returns:
            The x and the y in image 2, as two arrays of that shape, with NaN where the ground truth is unknown.
        """
        unknown = np.full(np.broadcast(x, y).shape, np.nan)
        return unknown, unknown

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        """Return which points of image 1 are occluded in image 2. By default, no point is.

        Args:
            x: The points' x in image 1, in pixels, as an array of any shape.
            y: The points' y in image 1, with the same shape.
            x2: The points' x in image 2, as `map` returned it.
            y2: The points' y in image 2, as `map` returned it.

        Returns:
            A bool array of that shape that is true at the occluded points, or None if no point is occluded.
        """
        return None

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        """Return where the points' occlusion is known. Elsewhere, a point that is not marked may still be occluded."""
        return self.is_whole

    def inverse(self) -> "Truth":
        """Return the backward ground truth, from image 2 to image 1.

        Returns:
            Another `Truth`. By default, it is unknown at every point.
        """
        return Truth()

    def probe(self, x: Array, y: Array) -> Points:
        """Return `map` to about a pixel, which is enough to choose windows. Override this if that is cheaper."""
        return self.map(x, y)

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        """Return `map` for all pixels of a view of image 1, whose positions on that image are x and y."""
        return self.map(x, y)


class Custom(Truth):
    """A wrapper around a user's ground truth.

    It passes x and y of one shape, checks the results, and marks any exception as a bug in the user's code.
    """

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
        is_finite = np.isfinite(landed.sum(axis=0) + x + y)  # The sum is finite only if all four coordinates are.
        landed[:, ~is_finite] = np.nan
        return landed[0], landed[1]

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        with users_bugs():
            occluded = self._truth.occluded(*np.broadcast_arrays(x, y, x2, y2))
            if occluded is None:
                return None
            return np.broadcast_to(np.asarray(occluded, bool), x2.shape)

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        return np.isfinite(x2) & (type(self._truth).occluded is not Truth.occluded)

    def inverse(self) -> Truth:
        with users_bugs():
            return Custom(self._truth.inverse())


def checked_truth(truth: Any) -> Custom:
    """Wrap a user's ground truth in `Custom`, or raise a TypeError if it does not define `map`."""
    if isinstance(truth, Truth) and type(truth).map is Truth.map:
        raise TypeError(f"{type(truth).__name__} must define map(x, y)")
    return Custom(truth)
