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
    """Base for a transform that moves pixels. A subclass implements `draw`; pixels and labels follow its result."""

    def draw(self, size: tuple[int, int], rng: np.random.Generator) -> tuple[Any, tuple[int, int]]:
        """Return a mapping from the points of an image of (width, height) to the result, and the result's size.

        The mapping is a (3, 3) matrix, or an object that is called on x and y arrays, returns the new x and y, and
        has an exact `inverse()`. Pixel centres are at integers.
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
            warp = Warp.deformed(_Broadcasting(mapping))
            if _has_wrong_inverse(warp, view.size):
                raise ValueError(f"the inverse() of the mapping that {self!r} drew does not undo it")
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
