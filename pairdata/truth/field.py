"""Sampling of dense truth: interpolated inside a surface, and never across an edge or an unknown pixel."""

import cmath

import numpy as np

from ..transforms.basics.types import Array, Size
from ..transforms.geometry.matrices import Matrix, Points, inside, project, resizing
from ..transforms.rendering.pixels import Plane, nearest_index, nearest_samples

_SCANS = 8  # Rows, and columns, from which the usual slope is taken.
_STEEPEST = 5  # In tolerances per sample. Two equal steps beyond this are a staircase, not a slope.


class Field:
    """(H, W) numbers or (H, W, 2) vectors, float32 with NaN where unknown, over an image of `size`.

    Vectors come back as complex numbers.
    """

    def __init__(
        self,
        values: Plane,
        size: Size,
        tolerance: float,
        relative: bool = False,
        valid: Plane | None = None,
        field_from_image: Matrix | None = None,
    ) -> None:
        """A step that departs from the slope around it by over `tolerance` is an edge.

        Values are also unknown where `valid`, (H, W), is zero.
        """
        self._valid = valid
        self._values, self._tolerance, self._relative = values, tolerance, relative
        self._height, self._width = values.shape[:2]
        self._size = self._width, self._height
        resized = field_from_image is None and size != self._size
        self._field_from_image = resizing(size, self._size) if resized else field_from_image

    def nearest(self, x: Array, y: Array) -> Array:
        """The nearest sample to each point of the image; NaN outside it."""
        x, y = self._on_field(x, y)
        rows, index = nearest_samples(self._values.shape, x, y)
        known = inside(x, y, self._size)
        if self._valid is not None:
            known &= self._valid[rows].take(index) != 0
        return np.where(known, _as_numbers(self._values[rows]).take(index), np.nan)

    def sample(self, x: Array, y: Array) -> Array:
        """The value at each point: its nearest sample, carried to the point along the slope of its surface."""
        x, y = np.broadcast_arrays(*self._on_field(x, y))
        shape, x, y = x.shape, x.ravel(), y.ravel()
        column, row = nearest_index(x, self._width), nearest_index(y, self._height)
        left, top = int(column.min()), int(row.min())
        patch = self._patch(left - 1, top - 1, int(column.max()) + 2, int(row.max()) + 2)
        index = row * patch.shape[1] + column - ((top - 1) * patch.shape[1] + left - 1)
        near = patch.take(index)
        near[~inside(x, y, self._size)] = np.nan
        known = np.isfinite(near)
        scan_rows, scan_columns = np.divmod(index[known][:: int(known.sum()) // _SCANS + 1], patch.shape[1])
        tolerance = (
            self._tolerance * near if self._relative else np.broadcast_to(np.float32(self._tolerance), near.shape)
        )

        # Along each axis, the slope is the step from the nearest sample to its neighbour on the point's side. `value`
        # follows those slopes, `plain` the region's usual ones, and `broken` lists points whose own cannot be trusted.
        value, plain, broken = near.copy(), near.copy(), []
        for offset, lines, stride in (
            (x - column.astype(x.dtype), patch[scan_rows], 1),
            (y - row.astype(y.dtype), patch.T[scan_columns], patch.shape[1]),
        ):
            usual = patch.dtype.type(0 if cmath.isnan(median := median_slope(lines)) else median)
            offset = offset.astype(np.float32, copy=False)
            sign = np.copysign(np.float32(1), offset)
            step = sign.astype(np.int32) * stride
            slope = (patch.take(index + step) - near) * sign
            unusual = np.abs(slope - usual)
            # An unusual slope is real if it goes on behind the sample.
            odd = np.flatnonzero(known & ~(unusual <= tolerance))
            behind = (near[odd] - patch.take(index[odd] - step[odd])) * sign[odd]
            even = (np.abs(behind - slope[odd]) <= tolerance[odd]) & (unusual[odd] <= _STEEPEST * tolerance[odd])
            broken.append(odd[~even])
            value += slope * offset
            plain += usual * offset
        # At an edge or a hole, only the slope that the whole region shares is trusted: a zoom, or a rotation.
        for points in broken:
            value[points] = plain[points]
        return value.reshape(shape)

    def _on_field(self, x: Array, y: Array) -> Points:
        return (x, y) if self._field_from_image is None else project(self._field_from_image, x, y)

    def _patch(self, left: int, top: int, right: int, bottom: int) -> Array:
        """A copy of a box, with NaN where it is masked or lies outside the field."""
        rows, columns = slice(max(top, 0), bottom), slice(max(left, 0), right)
        values = _as_numbers(self._values[rows])[:, columns]
        patch = np.full((bottom - top, right - left), np.nan, values.dtype)
        inner = patch[rows.start - top :, columns.start - left :][: values.shape[0], : values.shape[1]]
        inner[:] = values
        if self._valid is not None:
            inner[self._valid[rows][:, columns] == 0] = np.nan
        return patch


def _as_numbers(rows: Array) -> Array:
    """Vectors as complex numbers, so that one lookup fetches both parts."""
    return rows.view(np.complex64)[..., 0] if rows.ndim == 3 else rows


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
