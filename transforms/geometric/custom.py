"""The base for a user's own geometric transform."""

from typing import Any

import numpy as np

from ..base import Transform
from ..core.arguments import sides
from ..core.arrays import Array, Size
from ..core.plain import Plain
from ..core.randomness import Rng
from ..core.user_code import users_bugs
from ..geometry.matrices import Matrix, Points, checked_matrix, corners
from ..geometry.warp import Deformation, Warp
from ..rendering.view import View


class GeometricTransform(Transform):
    """The base class for a transform of your own that moves pixels.

    A subclass implements `draw`, which says where points go. pairdata then resamples the image, and moves the flow, the
    masks and the other labels to match.

    Example:
        >>> import numpy as np
        >>> from pairdata import DemoImages, PairLoader, SyntheticPairDataset
        >>> from pairdata.extend import GeometricTransform
        >>> class ShiftRight(GeometricTransform):
        ...     def draw(self, size, rng):
        ...         return np.array([[1, 0, 5], [0, 1, 0], [0, 0, 1]]), size
        >>> pairs = SyntheticPairDataset(DemoImages(1), distort=ShiftRight())
        >>> PairLoader(pairs, what="flow")[0]["flow"][:, 10, 10].tolist()
        [5.0, 0.0]
    """

    def draw(self, size: tuple[int, int], rng: np.random.Generator) -> tuple[Any, tuple[int, int]]:
        """Draw the transform's random parameters, and return the mapping that they define.

        Args:
            size: The (width, height) of the input image, in pixels.
            rng: The sample's generator. Draw every random number from it, so that a seed reproduces the sample.

        Returns:
            The mapping from the input's points to the output's points, and the output's (width, height). Points are
            (x, y) with pixel centres at integers. The mapping is either a (3, 3) matrix, or an object that is called on
            arrays x and y and returns the new x and y. That object must have a method `inverse()`, which returns its
            exact inverse.
        """
        raise NotImplementedError(f"{type(self).__name__} must define draw(size, rng)")

    def apply(self, view: View, rng: Rng) -> View:
        with users_bugs():
            drawn = self.draw(view.size, rng)
            if not isinstance(drawn, tuple) or len(drawn) != 2:
                raise TypeError(f"{self!r}.draw must return a mapping and a size, got {drawn!r:.80}")
            mapping = drawn[0]
            size = sides(f"the size that {self!r} drew", drawn[1])
            if not callable(mapping):
                matrix = checked_matrix(mapping, f"the matrix that {self!r} drew")
                return view.warped(_with_visible_sign(matrix, view.size), size)
            if not hasattr(mapping, "inverse"):
                raise TypeError(
                    f"the mapping that {self!r} drew has no method inverse(), which pairdata needs to resample the "
                    "image. Return an object that has that method, or a (3, 3) matrix."
                )
            warp = Warp.deformed(_Broadcasting(mapping))
            if _has_wrong_inverse(warp, view.size):
                raise ValueError(
                    f"the inverse() of the mapping that {self!r} drew does not undo it. A point that is mapped and "
                    "mapped back must return to within 0.01 px of its start."
                )
        return view.warped(warp, size)


def _with_visible_sign(matrix: Matrix, size: Size) -> Matrix:
    """Return the matrix, negated if it puts all corners of an image of `size` past the horizon.

    A matrix is only defined up to a factor, but a negative factor would put every point past the horizon.
    """
    is_in_front = corners(size) @ matrix[2, :2] > -matrix[2, 2]
    return matrix if is_in_front.any() else -matrix


def _has_wrong_inverse(warp: Warp, size: Size) -> bool:
    """Return whether the inverse fails to bring three test points of an image of `size` back to their places."""
    x, y = np.array([[0.5, 0.3, 0.6], [0.5, 0.6, 0.2]]) * np.array(size)[:, None]
    inverse = warp.inverse()
    round_trip = inverse(*warp(x, y))
    errors = np.abs(np.subtract(round_trip, (x, y)))
    return bool((errors > 0.01).any())


class _Broadcasting(Plain):
    """A wrapper that gives a user's mapping x and y of one shape. A grid is otherwise passed as a row and a column."""

    def __init__(self, deformation: Deformation) -> None:
        self._deformation = deformation

    def __call__(self, x: Array, y: Array) -> Points:
        with users_bugs():
            x, y = np.broadcast_arrays(x, y)
            moved = [np.asarray(axis) for axis in self._deformation(x, y)]
            if [axis.shape for axis in moved] != [x.shape] * 2:
                raise ValueError(f"{type(self._deformation).__name__} must return x and y, each of shape {x.shape}")
        return moved[0], moved[1]

    def inverse(self) -> "_Broadcasting":
        return _Broadcasting(self._deformation.inverse())
