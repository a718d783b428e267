"""Sampling of dense truth: interpolated inside a surface, and never across an edge or an unknown pixel."""

import numpy as np

from ..transforms.matrices import Array, Points, Size, inside, project, resizing
from ..transforms.pixels import Plane, nearest_index

_SCANS = 8  # Rows, and columns, from which the usual slope is taken.
_STEEPEST = 10  # In tolerances per sample. Two equal steps beyond this are a staircase, not a slope.


class Field:
    """(H, W) numbers or (H, W, 2) vectors, float32 with NaN where unknown, that span an image of `size`.

    Vectors are handled as complex numbers, so that one lookup fetches both components.
    """

    def __init__(
        self, values: Plane, size: Size, tolerance: float, relative: bool = False, valid: Plane | None = None
    ) -> None:
        """A step that departs from the slope around it by over `tolerance` is an edge.

        `sample` also treats as unknown the values at which `valid`, (H, W), is zero.
        """
        self._valid = valid
        self._values, self._tolerance, self._relative = values, tolerance, relative
        self._height, self._width = values.shape[:2]
        self._size = self._width, self._height
        self._field_from_image = None if size == self._size else resizing(size, self._size)

    def nearest(self, x: Array, y: Array) -> Array:
        """The nearest sample to each point of the image; NaN outside it."""
        x, y = self._on_field(x, y)
        rows, column, row, _ = self._locate(x, y)
        return np.where(inside(x, y, self._size), rows.take(row * self._width + column), np.nan)

    def sample(self, x: Array, y: Array) -> Array:
        """The value at each point: its nearest sample, carried to the point along the slope of its surface."""
        x, y = self._on_field(x, y)
        rows, column, row, top = self._locate(x, y)
        if self._valid is not None and not (valid := self._valid[top : top + len(rows)]).all():
            rows = np.where(valid, rows, np.nan)
        index = row * self._width + column
        near = rows.take(index)
        value = np.where(inside(x, y, self._size), near, np.nan)
        known = np.flatnonzero(np.isfinite(value))
        if not known.size:
            return value
        scans = known[:: -(-known.size // _SCANS)]
        tolerance = self._tolerance * np.abs(near) if self._relative else self._tolerance

        for offset, along, across, lines, stride in (
            (x - column, column, row, rows, 1),
            (y - top - row, row, column, rows.T, self._width),
        ):
            usual = median_slope(lines[across.take(scans), along.min() : along.max() + 1])
            usual = rows.dtype.type(0 if np.isnan(usual) else usual)
            after = np.where(along < lines.shape[1] - 1, rows.take(index + stride, mode="clip"), np.nan) - near
            before = near - np.where(along > 0, rows.take(index - stride, mode="clip"), np.nan)
            slope = np.where(offset > 0, after, before)
            unusual = np.abs(slope - usual)
            even = (np.abs(after - before) <= tolerance) & (unusual <= _STEEPEST * tolerance)
            # At an edge or a hole only the slope that the whole region shares is trusted: a zoom, or a rotation.
            value += np.where(even | (unusual <= tolerance), slope, usual) * offset.astype(np.float32)
        return value

    def _on_field(self, x: Array, y: Array) -> Points:
        if self._field_from_image is not None:
            return project(self._field_from_image, x, y)
        x, y = np.broadcast_arrays(x, y)
        return x, y

    def _locate(self, x: Array, y: Array) -> tuple[Array, Array, Array, int]:
        """The rows around the points, each point's column and row in them, and the first row's number."""
        column, row = nearest_index(x, self._width), nearest_index(y, self._height)
        top = max(int(row.min(initial=self._height)) - 1, 0)
        rows = self._values[top : int(row.max(initial=0)) + 2]
        return rows.view(np.complex64)[..., 0] if rows.ndim == 3 else rows, column, row - top, top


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
