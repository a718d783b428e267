"""Sampling of dense truth: interpolated inside a surface, and never across an edge or an unknown pixel."""

import cmath
import math

import numpy as np

from ..transforms.basics.types import Array, Size
from ..transforms.geometry.matrices import Matrix, resizing
from ..transforms.geometry.points import f32, flat_points, locate_pixels, move_points
from ..transforms.rendering.pixels import Plane
from .field_loops import RUN, gather_nearest, interpolate, mend_edges, spread_known

_SCANS = 8  # Rows, and columns, from which the usual slope is taken.


class Field:
    """(H, W) numbers or (H, W, 2) vectors, float32 with NaN where unknown, over an image of `size`.

    Values come back as (1, ...) or (2, ...), with NaN outside the image.
    """

    def __init__(
        self,
        values: Plane,
        size: Size,
        tolerance: float,
        relative: bool = False,
        field_from_image: Matrix | None = None,
    ) -> None:
        """A step that departs from the slope around it by over `tolerance` (of the value, if `relative`) is an edge."""
        self._values, self._size = values, (values.shape[1], values.shape[0])
        self._channels, self._tolerances = math.prod(values.shape[2:]), (0, tolerance) if relative else (tolerance, 0)
        resized = field_from_image is None and size != self._size
        self._field_from_image = resizing(size, self._size) if resized else field_from_image

    def nearest(self, x: Array, y: Array) -> Array:
        """The nearest sample to each point."""
        x, y, shape = self._on_field(x, y)
        index, (_, top, _, bottom) = locate_pixels(x, y, self._size)
        return self._gathered(self._rows(top, bottom), top, index).reshape(self._channels, *shape)

    def sample(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The value at each point: its nearest sample, carried along the slope of its surface; and that sample."""
        (x, y, shape), width = self._on_field(x, y), self._size[0]
        index, (left, top, right, bottom) = locate_pixels(x, y, self._size)
        top, left = max(top - 1, 0), max(left - 1, 0)  # With the neighbours.
        rows = self._rows(top, bottom + 1)
        near = self._gathered(rows, top, index)
        scans = np.empty(_SCANS, np.int32)
        scan_rows, scan_columns = np.divmod(scans[: spread_known(near[0], index, scans)], width)
        # As complex numbers, vectors take one lookup and one median.
        numbers = rows.view(np.complex64 if self._channels == 2 else f32)[:, left : right + 1]
        slopes = median_slope(numbers[scan_rows - top]), median_slope(numbers.T[scan_columns - left])
        usual = np.array([(0, 0) if cmath.isnan(slope) else (slope.real, slope.imag) for slope in slopes], f32)
        value, odd, room = np.empty_like(near), np.empty_like(x), (np.empty(2 * RUN, f32), np.empty(2 * RUN, np.int32))
        interpolate(rows.ravel(), width, top, x, y, index, near, usual, *room, value, odd)
        absolute, relative = map(f32, self._tolerances)
        mend_edges(rows.ravel(), width, top, x, y, near, usual, odd, absolute, relative, value)
        return value.reshape(self._channels, *shape), near.reshape(self._channels, *shape)

    def _on_field(self, x: Array, y: Array) -> tuple[Array, Array, tuple[int, ...]]:
        return flat_points(*((x, y) if self._field_from_image is None else move_points(self._field_from_image, x, y)))

    def _rows(self, top: int, bottom: int) -> Array:
        return np.ascontiguousarray(self._values[top:bottom], f32).reshape(-1, self._size[0] * self._channels)

    def _gathered(self, rows: Array, top: int, index: Array) -> Array:
        gather_nearest(rows.ravel(), top * self._size[0], index, near := np.empty((self._channels, len(index)), f32))
        return near


def median_slope(lines: Array, positions: Array | None = None) -> complex:
    """The median change per unit of position between successive known values of (L, N) lines; NaN if there is none."""
    line, place = np.nonzero(np.isfinite(lines))
    successive = np.flatnonzero(line[1:] == line[:-1])
    if not successive.size:
        return np.nan
    values, at = lines[line, place], place if positions is None else positions[place]
    slopes = (values[successive + 1] - values[successive]) / (at[successive + 1] - at[successive])
    middle = slopes.size // 2
    real = np.partition(slopes.real, middle)[middle]
    return complex(real, np.partition(slopes.imag, middle)[middle]) if slopes.dtype.kind == "c" else real
