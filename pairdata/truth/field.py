"""Sampling of dense truth: interpolated inside a surface, and never across an edge or an unknown pixel."""

import cmath
import math

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import Matrix, Points, project_grid, resizing
from ..transforms.geometry.points import f32, flat_points, is_grid, locate_pixels
from ..transforms.rendering.pixels import Plane
from .field_loops import (
    RUN,
    SPAN,
    gather_grid,
    gather_nearest,
    interpolate,
    interpolate_grid,
    known_slopes,
    mend_edges,
    spread_known,
)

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
        self._channels = math.prod(values.shape[2:])
        self._tolerances = (f32(0), f32(tolerance)) if relative else (f32(tolerance), f32(0))
        resized = field_from_image is None and size != self._size
        self._field_from_image = resizing(size, self._size) if resized else field_from_image

    def nearest(self, x: Array, y: Array) -> Array:
        """The nearest sample to each point."""
        x, y, shape = flat_points(*self._on_field(x, y))
        index, (_, top, _, bottom) = locate_pixels(x, y, self._size)
        return self._gathered(self._rows(top, bottom), top, index).reshape(self._channels, *shape)

    def sample(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The value at each point: its nearest sample, carried along the slope of its surface.

        For numbers, the second result is that sample. A grid is fastest as x of (1, W) and y of (H, 1).
        """
        x, y = self._on_field(x, y)
        if is_grid(x, y) and (found := self._on_grid(np.asarray(x[0], f32), np.asarray(y[:, 0], f32))):
            return found
        x, y, shape = flat_points(x, y)
        index, (left, top, right, bottom) = locate_pixels(x, y, self._size)
        top = max(top - 1, 0)  # With the neighbours.
        rows = self._rows(top, bottom + 1)
        near = self._gathered(rows, top, index)
        scan_rows, scan_columns = np.divmod(index[_scans(near[0])], self._size[0])
        usual = self._usual(rows, left, right, scan_rows - top, scan_columns)
        value = self._at_points(rows, top, x, y, index, near, usual)
        return value.reshape(self._channels, *shape), near[0].reshape(shape)

    def _at_points(self, rows: Array, top: int, x: Array, y: Array, index: Array, near: Array, usual: Array) -> Array:
        value, odd, room = np.empty_like(near), np.empty_like(x), (np.empty(2 * RUN, f32), np.empty(2 * RUN, np.int32))
        interpolate(rows.ravel(), self._size[0], top, x, y, index, near, usual, *room, value, odd)
        mend_edges(rows.ravel(), self._size[0], top, x, y, near, usual, odd, *self._tolerances, value)
        return value

    def _on_grid(self, x: Array, y: Array) -> tuple[Array, Array] | None:
        """`sample` for each x with each y. None if that would be no faster."""
        (width, height), channels = self._size, self._channels
        columns, (left, _, right, _) = locate_pixels(x, np.zeros_like(x), (width, 1))
        lines, (_, top, _, bottom) = locate_pixels(np.zeros_like(y), y, (1, height))
        first, count = max(left, 1), min(right, width - 1) - max(left, 1)  # The columns that have both neighbours.
        rows = self._rows(top := max(top - 1, 0), bottom + 1)
        if not 0 < count <= min(SPAN, 3 * len(x)) or len(rows) < 3:
            return None
        value, room = np.empty((channels, len(y), len(x)), f32), np.empty(8 * SPAN, f32)
        near = value[0] if channels == 2 else np.empty_like(value[0])  # Less memory to pass through is less time.
        starts = np.maximum(lines - top, 0) * (width * channels), np.maximum(columns, 0) * channels
        gather_grid(rows.ravel(), starts[0].astype(np.int32), starts[1].astype(np.int32), near)
        near[lines < 0] = near[:, columns < 0] = np.nan
        scan_rows, scan_columns = np.divmod(_scans(near.ravel()), len(x))
        usual = self._usual(rows, left, right, lines[scan_rows] - top, columns[scan_columns])

        inner_lines, inner_columns = lines.clip(top + 1, top + len(rows) - 2), columns.clip(first, first + count - 1)
        dx, dy = x - inner_columns.astype(f32), y - inner_lines.astype(f32)
        places = (inner_columns - first + SPAN * (dx >= 0)).astype(np.int32)
        interpolate_grid(rows, first, count, inner_lines - top, dy, places, dx, usual, *self._tolerances, room, value)
        # What lies on the border, or beyond it, is done again as single points.
        for outer in (np.s_[inner_lines != lines, :], np.s_[:, inner_columns != columns]):
            u, v, shape = flat_points(x[None, outer[1]], y[outer[0], None])
            if len(u):
                index = locate_pixels(u, v, self._size)[0]
                some = self._at_points(rows, top, u, v, index, self._gathered(rows, top, index), usual)
                value[:, outer[0], outer[1]] = some.reshape(channels, *shape)
        return value, near

    def _usual(self, rows: Array, left: int, right: int, scan_rows: Array, scan_columns: Array) -> Array:
        """The slopes along x and y, (2, 2), that most of a region has: medians over some of its rows and columns."""
        numbers = rows.view(np.complex64 if self._channels == 2 else f32)  # A vector is then one lookup.
        slopes = median_slope(numbers[scan_rows, max(left - 1, 0) : right + 1]), median_slope(numbers.T[scan_columns])
        return np.array([(0, 0) if cmath.isnan(slope) else (slope.real, slope.imag) for slope in slopes], f32)

    def _on_field(self, x: Array, y: Array) -> Points:
        return (x, y) if self._field_from_image is None else project_grid(self._field_from_image, x, y)

    def _rows(self, top: int, bottom: int) -> Array:
        return np.ascontiguousarray(self._values[top:bottom], f32).reshape(-1, self._size[0] * self._channels)

    def _gathered(self, rows: Array, top: int, index: Array) -> Array:
        gather_nearest(rows.ravel(), top * self._size[0], index, near := np.empty((self._channels, len(index)), f32))
        return near


def _scans(near: Array) -> Array:
    scans = np.empty(_SCANS, np.int32)
    return scans[: spread_known(near, scans)]


def median_slope(lines: Array, positions: Array | None = None) -> complex:
    """The median change per unit of position between successive known values of (L, N) lines; NaN if there is none."""
    positions = np.arange(lines.shape[1], dtype=np.float64) if positions is None else positions
    medians, slopes = [], np.empty(lines.size)
    for part in (lines.real, lines.imag) if lines.dtype.kind == "c" else (lines,):
        if not (count := known_slopes(np.ascontiguousarray(part, np.float64), positions, slopes)):
            return np.nan
        slopes[:count].partition(count // 2)
        medians.append(slopes[count // 2])
    return complex(*medians)
