"""Resampling a map of numbers, such as a segmentation, that lies on a view's original image."""

import numpy as np

from ..core.arrays import Array
from ..geometry.matrices import project_grid, resizing
from ..geometry.points import f32, on_image
from .pixels import Plane
from .sprite import topmost
from .view import View


def cut_map(view: View, name: str, method: str) -> Array:
    """Return the view of an (h, w[, C]) map of any resolution, as (H, W[, C]).

    'nearest' gives int64 for whole numbers, bool for bools, and float32 otherwise. 'linear' always gives float32.
    Where the view shows fill or an occluder, an int64 result is -1 and any other result is 0.
    """
    plane = dict(view.maps)[name]
    x, y = view.on_original()
    shown = on_image(x, y, view.original_size) & view.real_pixels()
    if view.sprites:
        shown &= topmost(view.sprites, x, y) < 0
    height, width = plane.shape[:2]
    if (width, height) != view.original_size:
        x, y = project_grid(resizing(view.original_size, (width, height)), x, y)
    x = np.nan_to_num(x).clip(0, width - 1)
    y = np.nan_to_num(y).clip(0, height - 1)
    values = _nearest(plane, x, y) if method == "nearest" else _linear(plane, x, y)
    values[~shown] = -1 if values.dtype == np.int64 else 0
    return values


def _at(plane: Plane, rows: Array, columns: Array) -> Array:
    """Return `plane[rows, columns]`, reading only the band of rows that is needed."""
    top = int(rows.min())
    band = plane[top : int(rows.max()) + 1]
    return band[rows - top, columns]


def _nearest(plane: Plane, x: Array, y: Array) -> Array:
    rows = (y + f32(0.5)).astype(np.intp)
    columns = (x + f32(0.5)).astype(np.intp)
    values = _at(plane, rows, columns)
    if values.dtype.kind == "b":
        return values.astype(bool)
    if values.dtype.kind == "f":
        return values.astype(f32)
    return values.astype(np.int64)


def _linear(plane: Plane, x: Array, y: Array) -> Array:
    # At a whole pixel, both neighbours are that same pixel, so a NaN beside it does not spread.
    left, right = np.floor(x).astype(np.intp), np.ceil(x).astype(np.intp)
    upper, lower = np.floor(y).astype(np.intp), np.ceil(y).astype(np.intp)
    channel_axes = (1,) * len(plane.shape[2:])
    right_weight = (x % 1).reshape(x.shape + channel_axes)
    lower_weight = (y % 1).reshape(y.shape + channel_axes)

    def along_x(rows: Array) -> Array:
        left_values = _at(plane, rows, left).astype(f32)
        right_values = _at(plane, rows, right).astype(f32)
        return left_values * (1 - right_weight) + right_values * right_weight

    return along_x(upper) * (1 - lower_weight) + along_x(lower) * lower_weight
