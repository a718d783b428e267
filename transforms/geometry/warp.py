"""Invertible mappings between images: matrices, and non-rigid bends between them."""

from typing import Any, Protocol

import numpy as np

from ..core.arrays import Array, Size
from ..core.plain import Plain, lazy
from .matrices import IDENTITY, Matrix, Points, invert, keeps_axes, pixel_grid, project, project_corners, project_grid
from .points import move_grid, move_points


class Deformation(Protocol):
    """A mapping that is no matrix, such as lens distortion or an elastic warp."""

    def __call__(self, x: Array, y: Array) -> Points: ...

    def inverse(self) -> "Deformation": ...


class Warp(Plain):
    """A matrix, then any number of (deformation, matrix) stages. `c_from_a = c_from_b @ b_from_a`, as for matrices."""

    def __init__(self, first: Matrix = IDENTITY, stages: tuple[tuple[Deformation, Matrix], ...] = ()) -> None:
        self.first, self.stages = first, stages

    @classmethod
    def deformed(cls, deformation: Deformation) -> "Warp":
        return cls(IDENTITY, ((deformation, IDENTITY),))

    @property
    def matrix(self) -> Matrix | None:
        """The whole warp as one matrix, if it is one."""
        return None if self.stages else self.first

    def __call__(self, x: Array, y: Array) -> Points:
        return self._onwards(*project(self.first, x, y))

    def _onwards(self, x: Array, y: Array) -> Points:
        for deformation, matrix in self.stages:
            x, y = deformation(x, y)
            x, y = (x, y) if matrix is IDENTITY else project(matrix, x, y)
        return x, y

    def stacked(self, x: Array, y: Array) -> Array:
        """The moved points as one new float32 array, (2, ...)."""
        if not self.stages:
            return move_points(self.first, x, y)
        *stages, (deformation, last) = self.stages
        return move_points(last, *deformation(*Warp(self.first, tuple(stages))(x, y)))

    def on_grid(self, size: Size) -> Points:
        """Where each pixel of an image of that size goes, as float32 that broadcasts to (H, W). It is shared."""
        if size not in self._grids:
            if self.stages or not keeps_axes(self.first):
                x, y = self._onwards(*move_grid(self.first, size))
            else:
                x, y = project_grid(self.first, *pixel_grid(size, np.float32))
            self._grids[size] = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(y, np.float32)
        return self._grids[size]

    def bounds(self, size: Size) -> tuple[float, float, float, float] | None:
        """Left, top, right and bottom of where those pixels go; None if the corners do not tell."""
        if size not in self._bounds:
            quad = None if self.stages else project_corners(self.first, size)
            self._bounds[size] = quad and (min(quad[0]), min(quad[1]), max(quad[0]), max(quad[1]))
        return self._bounds[size]

    @lazy
    def _bounds(self) -> dict[Size, Any]:
        return {}

    @lazy
    def _grids(self) -> dict[Size, Points]:
        return {}

    def __matmul__(self, earlier: "Warp") -> "Warp":
        if not earlier.stages:
            return Warp(self.first.dot(earlier.first), self.stages)
        *stages, (deformation, matrix) = earlier.stages
        return Warp(earlier.first, (*stages, (deformation, self.first @ matrix), *self.stages))

    def inverse(self) -> "Warp":
        return self._inverse

    @lazy
    def _inverse(self) -> "Warp":
        inverse = Warp(invert(self.first))
        for deformation, matrix in self.stages:
            inverse = inverse @ Warp(invert(matrix), ((deformation.inverse(), IDENTITY),))
        return inverse
