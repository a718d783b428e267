"""Cutting a map of numbers that lies on a view's original image."""

import numpy as np

from ..core.arrays import Array
from ..geometry.matrices import project_grid, resizing
from ..geometry.points import f32, on_image
from .pixels import Plane
from .sprite import topmost
from .view import View

METHODS = "nearest", "linear"


def cut_map(view: View, name: str, method: str) -> Array:
    """The view of an (h, w[, C]) map of any resolution, as (H, W[, C]).

    'nearest' gives int64 for whole numbers, bool for bools and else float32, as 'linear' always does. Where the view
    shows fill or an occluder, whole numbers are -1 and the others 0.
    """
    plane, (x, y) = dict(view.maps)[name], view.on_original()
    shown = on_image(x, y, view.original_size) & view.real_pixels()
    if view.sprites:
        shown &= topmost(view.sprites, x, y) < 0
    size = plane.shape[1], plane.shape[0]
    x, y = project_grid(resizing(view.original_size, size), x, y) if size != view.original_size else (x, y)
    x, y = (np.nan_to_num(axis).clip(0, side - 1) for axis, side in zip((x, y), size, strict=True))
    values = _nearest(plane, x, y) if method == "nearest" else _linear(plane, x, y)
    values[~shown] = -1 if values.dtype == np.int64 else 0
    return values


def _at(plane: Plane, rows: Array, columns: Array) -> Array:
    top = int(rows.min())
    return plane[top : int(rows.max()) + 1][rows - top, columns]


def _nearest(plane: Plane, x: Array, y: Array) -> Array:
    values = _at(plane, (y + f32(0.5)).astype(np.intp), (x + f32(0.5)).astype(np.intp))
    return values.astype({"b": bool, "f": f32}.get(values.dtype.kind, np.int64))


def _linear(plane: Plane, x: Array, y: Array) -> Array:
    # On a whole pixel both neighbours are that pixel, so a NaN beside it stays there.
    (left, right), (upper, lower) = ((np.floor(axis).astype(np.intp), np.ceil(axis).astype(np.intp)) for axis in (x, y))
    across, down = (share.reshape(*share.shape, *[1] * len(plane.shape[2:])) for share in (x % 1, y % 1))
    above, below = (
        _at(plane, rows, left).astype(f32) * (1 - across) + _at(plane, rows, right).astype(f32) * across
        for rows in (upper, lower)
    )
    return above * (1 - down) + below * down
