"""Sampling of dense ground truth, which interpolates within a surface and never across an edge or an unknown pixel."""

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

_SCANS = 8  # The usual slope of a region is measured on this many rows and this many columns.


class Field:
    """A dense map of ground truth that can be sampled at any points of its image.

    Sampled values come back as (1, ...) or (2, ...), with NaN outside the image.

    Args:
        values: (H, W) numbers or (H, W, 2) vectors, float32 with NaN where unknown.
        size: The (width, height) of the image that the map lies on.
        tolerance: A step between neighbours is an edge if it departs from the slope around it by more than this.
        relative: Whether `tolerance` is a fraction of the value.
        field_from_image: The matrix from the image's pixels to the map's pixels. By default the map is stretched over
            the whole image.
    """

    def __init__(
        self,
        values: Plane,
        size: Size,
        tolerance: float,
        relative: bool = False,
        field_from_image: Matrix | None = None,
    ) -> None:
        self._values = values
        self._size = values.shape[1], values.shape[0]
        self._channels = math.prod(values.shape[2:])
        # The kernels take an absolute and a relative tolerance, in this order.
        self._tolerances = (f32(0), f32(tolerance)) if relative else (f32(tolerance), f32(0))
        if field_from_image is None and size != self._size:
            field_from_image = resizing(size, self._size)
        self._field_from_image = field_from_image

    def nearest(self, x: Array, y: Array) -> Array:
        """Return the nearest sample to each point."""
        x, y, shape = flat_points(*self._on_field(x, y))
        index, (_, top, _, bottom) = locate_pixels(x, y, self._size)
        near = self._gathered(self._rows(top, bottom), top, index)
        return near.reshape(self._channels, *shape)

    def sample(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the value at each point, which is its nearest sample extrapolated along the slope of its surface.

        For a field of numbers, the second result holds the nearest samples. A grid of points is fastest as x of (1, W)
        and y of (H, 1).
        """
        x, y = self._on_field(x, y)
        if is_grid(x, y):
            found = self._on_grid(np.asarray(x[0], f32), np.asarray(y[:, 0], f32))
            if found is not None:
                return found
        x, y, shape = flat_points(x, y)
        index, (left, top, right, bottom) = locate_pixels(x, y, self._size)
        # One more row on either side is read, for the neighbours.
        top = max(top - 1, 0)
        rows = self._rows(top, bottom + 1)
        near = self._gathered(rows, top, index)
        scanned_pixels = index[_scans(near[0])]
        scan_rows, scan_columns = np.divmod(scanned_pixels, self._size[0])
        usual = self._usual(rows, left, right, scan_rows - top, scan_columns)
        value = self._at_points(rows, top, x, y, index, near, usual)
        return value.reshape(self._channels, *shape), near[0].reshape(shape)

    def _at_points(self, rows: Array, top: int, x: Array, y: Array, index: Array, near: Array, usual: Array) -> Array:
        """Return the values at scattered points, given their pixels' indices, nearest samples and usual slopes."""
        width = self._size[0]
        value = np.empty_like(near)
        deviations = np.empty_like(x)
        scratch = np.empty(2 * RUN, f32), np.empty(2 * RUN, np.int32)
        interpolate(rows.ravel(), width, top, x, y, index, near, usual, *scratch, value, deviations)
        mend_edges(rows.ravel(), width, top, x, y, near, usual, deviations, *self._tolerances, value)
        return value

    def _on_grid(self, x: Array, y: Array) -> tuple[Array, Array] | None:
        """Return `sample` for each x with each y, or None if that would be no faster than for scattered points."""
        width, height = self._size
        channels = self._channels
        # `columns` and `lines` hold the field's column for each x and its row for each y. They are negative outside.
        columns, (left, _, right, _) = locate_pixels(x, np.zeros_like(x), (width, 1))
        lines, (_, top, _, bottom) = locate_pixels(np.zeros_like(y), y, (1, height))
        # The `count` columns from `first` have a neighbour on both sides.
        first = max(left, 1)
        count = min(right, width - 1) - first
        top = max(top - 1, 0)
        rows = self._rows(top, bottom + 1)
        if not 0 < count <= min(SPAN, 3 * len(x)) or len(rows) < 3:
            return None

        value = np.empty((channels, len(y), len(x)), f32)
        # Vectors need their nearest samples only until `value` is filled. Sharing that memory saves time.
        near = value[0] if channels == 2 else np.empty_like(value[0])
        row_starts = np.maximum(lines - top, 0) * (width * channels)
        column_starts = np.maximum(columns, 0) * channels
        gather_grid(rows.ravel(), row_starts.astype(np.int32), column_starts.astype(np.int32), near)
        near[lines < 0] = np.nan
        near[:, columns < 0] = np.nan
        scan_rows, scan_columns = np.divmod(_scans(near.ravel()), len(x))
        usual = self._usual(rows, left, right, lines[scan_rows] - top, columns[scan_columns])

        inner_lines = lines.clip(top + 1, top + len(rows) - 2)
        inner_columns = columns.clip(first, first + count - 1)
        dx, dy = x - inner_columns.astype(f32), y - inner_lines.astype(f32)
        places = (inner_columns - first + SPAN * (dx >= 0)).astype(np.int32)
        scratch = np.empty(8 * SPAN, f32)
        inner_rows = inner_lines - top
        interpolate_grid(rows, first, count, inner_rows, dy, places, dx, usual, *self._tolerances, scratch, value)

        # The points that lie on the border, or beyond it, are sampled again as scattered points.
        everything = slice(None)
        for outer_y, outer_x in ((inner_lines != lines, everything), (everything, inner_columns != columns)):
            u, v, shape = flat_points(x[None, outer_x], y[outer_y, None])
            if len(u) == 0:
                continue
            index, _ = locate_pixels(u, v, self._size)
            outer_values = self._at_points(rows, top, u, v, index, self._gathered(rows, top, index), usual)
            value[:, outer_y, outer_x] = outer_values.reshape(channels, *shape)
        return value, near

    def _usual(self, rows: Array, left: int, right: int, scan_rows: Array, scan_columns: Array) -> Array:
        """Return a region's usual slopes along x and y, (2, 2). They are medians over some of its rows and columns."""
        numbers = rows.view(np.complex64 if self._channels == 2 else f32)  # A vector then takes one lookup.
        along_x = median_slope(numbers[scan_rows, max(left - 1, 0) : right + 1])
        along_y = median_slope(numbers.T[scan_columns])
        return np.array([_as_vector(along_x), _as_vector(along_y)], f32)

    def _on_field(self, x: Array, y: Array) -> Points:
        """Convert points from the image's pixels to the field's pixels."""
        if self._field_from_image is None:
            return x, y
        return project_grid(self._field_from_image, x, y)

    def _rows(self, top: int, bottom: int) -> Array:
        """Return a range of the field's rows as float32, with the channels of each pixel side by side."""
        rows = np.ascontiguousarray(self._values[top:bottom], f32)
        return rows.reshape(-1, self._size[0] * self._channels)

    def _gathered(self, rows: Array, top: int, index: Array) -> Array:
        """Return the samples at the flat pixel indices `index`, as (channels, N). `rows` starts at the row `top`."""
        near = np.empty((self._channels, len(index)), f32)
        gather_nearest(rows.ravel(), top * self._size[0], index, near)
        return near


def _as_vector(slope: complex) -> tuple[float, float]:
    """Return the two components of a slope. An unknown slope counts as zero."""
    if cmath.isnan(slope):
        return 0, 0
    return slope.real, slope.imag


def _scans(near: Array) -> Array:
    """Return the indices of up to `_SCANS` known samples, evenly spread among all known samples."""
    scans = np.empty(_SCANS, np.int32)
    count = spread_known(near, scans)
    return scans[:count]


def median_slope(lines: Array, positions: Array | None = None) -> complex:
    """Return the median change per unit of position between successive known values of (L, N) lines.

    The real and imaginary parts have separate medians. The result is NaN if no line has two known values.
    """
    if positions is None:
        positions = np.arange(lines.shape[1], dtype=np.float64)
    parts = (lines.real, lines.imag) if lines.dtype.kind == "c" else (lines,)
    slopes = np.empty(lines.size)
    medians = []
    for part in parts:
        count = known_slopes(np.ascontiguousarray(part, np.float64), positions, slopes)
        if count == 0:
            return np.nan
        slopes[:count].partition(count // 2)
        medians.append(slopes[count // 2])
    return complex(*medians)
