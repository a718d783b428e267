"""Invertible mappings between images, which are made of matrices and non-rigid deformations."""

from typing import Any, Protocol

import numpy as np

from ..core.arrays import Array, Size
from ..core.plain import Plain, lazy
from .lens import Lens
from .matrices import (
    IDENTITY,
    Matrix,
    Points,
    invert,
    is_identity,
    keeps_axes,
    pixel_grid,
    project,
    project_corners,
    project_grid,
)
from .points import move_grid, move_points


class Deformation(Protocol):
    """A mapping that no matrix can express, such as lens distortion or an elastic warp."""

    def __call__(self, x: Array, y: Array) -> Points: ...

    def inverse(self) -> "Deformation": ...


class Warp(Plain):
    """A matrix, then any number of (deformation, matrix) stages. `c_from_a = c_from_b @ b_from_a`, as for matrices."""

    def __init__(self, first: Matrix = IDENTITY, stages: tuple[tuple[Deformation, Matrix], ...] = ()) -> None:
        self.first = first
        self.stages = stages

    @classmethod
    def deformed(cls, deformation: Deformation) -> "Warp":
        """Return the warp that consists of a single deformation."""
        return cls(IDENTITY, ((deformation, IDENTITY),))

    @property
    def matrix(self) -> Matrix | None:
        """Return the whole warp as one matrix, or None if it has a deformation."""
        return None if self.stages else self.first

    def __call__(self, x: Array, y: Array) -> Points:
        x, y = project(self.first, x, y)
        return self._apply_stages(x, y)

    def _apply_stages(self, x: Array, y: Array) -> Points:
        """Finish the warp for points that the first matrix has already moved."""
        for deformation, matrix in self.stages:
            x, y = deformation(x, y)
            if not is_identity(matrix):
                x, y = project(matrix, x, y)
        return x, y

    def stacked(self, x: Array, y: Array) -> Array:
        """Return the moved points as one new float32 array, (2, ...)."""
        if not self.stages:
            return move_points(self.first, x, y)
        deformation, last_matrix = self.stages[-1]
        before_last_stage = Warp(self.first, self.stages[:-1])
        x, y = before_last_stage(x, y)
        x, y = deformation(x, y)
        return move_points(last_matrix, x, y)

    def on_grid(self, size: Size) -> Points:
        """Return where each pixel of an image of `size` goes, as float32 x and y that broadcast to (H, W).

        The result is cached and shared among callers, so it must not be written to.
        """
        if size not in self._grids:
            starts_with_lens = bool(self.stages) and isinstance(self.stages[0][0], Lens)  # A lens caches its grids.
            if keeps_axes(self.first) and (starts_with_lens or not self.stages):
                x, y = self._apply_stages(*project_grid(self.first, *pixel_grid(size, np.float32)))
            else:
                x, y = self._apply_stages(*move_grid(self.first, size))
            self._grids[size] = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(y, np.float32)
        return self._grids[size]

    def bounds(self, size: Size) -> tuple[float, float, float, float] | None:
        """Return the left, top, right and bottom of where the pixels of an image of `size` go.

        Return None if the corners do not determine the bounds: under a deformation, or past the horizon.
        """
        if size not in self._bounds:
            corners = None if self.stages else project_corners(self.first, size)
            if corners is None:
                self._bounds[size] = None
            else:
                xs, ys = corners
                self._bounds[size] = min(xs), min(ys), max(xs), max(ys)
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
        # The last matrix of the earlier warp and the first matrix of this warp are merged into one.
        deformation, matrix = earlier.stages[-1]
        merged_stage = deformation, self.first @ matrix
        return Warp(earlier.first, (*earlier.stages[:-1], merged_stage, *self.stages))

    def inverse(self) -> "Warp":
        return self._inverse

    @lazy
    def _inverse(self) -> "Warp":
        inverse = Warp(invert(self.first))
        for deformation, matrix in self.stages:
            inverse_stage = Warp(invert(matrix), ((deformation.inverse(), IDENTITY),))
            inverse = inverse @ inverse_stage
        return inverse
