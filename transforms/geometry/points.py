"""Compiled loops over many points, such as all the pixels of a view.

The loops work in single precision, which is twice as fast as double precision and rounds by 0.0002 px at 4000 px.
"""

import numpy as np

from ..core.arrays import Array, Size
from ..core.compiled import Bools1, Doubles2, Floats1, Floats2, Floats3, Ints1, kernel

HORIZON = 1e-9  # A point whose homogeneous w is below this value has no position.
NOWHERE = -(2**31)  # This value replaces the pixel index of a point that is NaN.

f32 = np.float32


def flat_points(x: Array, y: Array) -> tuple[Array, Array, tuple[int, ...]]:
    """Return x and y as kernels take them, float32 (N,) each, and the shape that they broadcast to."""
    if np.shape(x) != np.shape(y):
        both = np.empty((2, *np.broadcast(x, y).shape), f32)
        both[0], both[1] = x, y
        x, y = both
    if getattr(x, "dtype", None) == getattr(y, "dtype", None) == f32:
        return x.ravel(), y.ravel(), x.shape
    with np.errstate(over="ignore"):
        return np.asarray(x, f32).ravel(), np.asarray(y, f32).ravel(), np.shape(x)


def is_grid(x: Array, y: Array) -> bool:
    """Return whether points are given as one row of x and one column of y."""
    return np.ndim(x) == np.ndim(y) == 2 and len(x) == y.shape[1] == 1


def move_points(b_from_a: Array, x: Array, y: Array) -> Array:
    """Map points from a to b, and return them as (2, ...) float32. Points past the horizon become NaN."""
    x, y, shape = flat_points(x, y)
    matrix = np.ascontiguousarray(b_from_a, np.float64).reshape(3, 3)
    out = np.empty((2, len(x)), f32)
    _move(matrix, x, y, out)
    return out.reshape(2, *shape)


@kernel
def _move(matrix: Doubles2, x: Floats1, y: Floats1, out: Floats2) -> None:
    a, b, c = f32(matrix[0, 0]), f32(matrix[0, 1]), f32(matrix[0, 2])
    d, e, f = f32(matrix[1, 0]), f32(matrix[1, 1]), f32(matrix[1, 2])
    g, h, i = f32(matrix[2, 0]), f32(matrix[2, 1]), f32(matrix[2, 2])
    out_x, out_y = out[0], out[1]
    for k in range(len(x)):
        u, v = x[k], y[k]
        w = g * u + (h * v + i)
        w = w if w > f32(HORIZON) else f32(np.nan)
        out_x[k], out_y[k] = (a * u + (b * v + c)) / w, (d * u + (e * v + f)) / w


def move_grid(b_from_a: Array, size: Size) -> Array:
    """Map every pixel of an image a of `size` to b, as `move_points` does. Return (2, H, W) float32."""
    matrix = np.ascontiguousarray(b_from_a, np.float64).reshape(3, 3)
    out = np.empty((2, size[1], size[0]), f32)
    _move_grid(matrix, out)
    return out


@kernel
def _move_grid(matrix: Doubles2, out: Floats3) -> None:
    a, d, g = f32(matrix[0, 0]), f32(matrix[1, 0]), f32(matrix[2, 0])
    for row in range(out.shape[1]):
        c = f32(matrix[0, 1]) * f32(row) + f32(matrix[0, 2])
        f = f32(matrix[1, 1]) * f32(row) + f32(matrix[1, 2])
        i = f32(matrix[2, 1]) * f32(row) + f32(matrix[2, 2])
        out_x, out_y = out[0, row], out[1, row]
        for k in range(len(out_x)):
            u = f32(np.int32(k))
            w = g * u + i
            w = w if w > f32(HORIZON) else f32(np.nan)
            out_x[k], out_y[k] = (a * u + c) / w, (d * u + f) / w


def on_image(x: Array, y: Array, size: Size) -> Array:
    """Return whether points lie on an image, which spans -0.5 to W-0.5. A NaN point does not."""
    x, y, shape = flat_points(x, y)
    out = np.empty(len(x), bool)
    _on_image(x, y, f32(size[0] - 0.5), f32(size[1] - 0.5), out)
    return out.reshape(shape)


@kernel
def _on_image(x: Floats1, y: Floats1, right: np.float32, bottom: np.float32, out: Bools1) -> None:
    for k in range(len(x)):
        out[k] = (x[k] >= f32(-0.5)) & (x[k] <= right) & (y[k] >= f32(-0.5)) & (y[k] <= bottom)


def locate_pixels(x: Array, y: Array, size: Size) -> tuple[Array, tuple[int, int, int, int]]:
    """Return the flat index of the pixel nearest to each of (N,) points, and the bounding box of those pixels.

    For a point outside the image the index is stored inverted (~index), and for a NaN point it is `NOWHERE`.
    """
    index = np.empty(len(x), np.int32)
    left, top, right, bottom = _locate(x, y, *size, index)
    return index, (min(left, right), min(top, bottom), right + 1, bottom + 1)


@kernel
def _locate(x: Floats1, y: Floats1, width: int, height: int, out: Ints1) -> tuple[int, int, int, int]:
    left, top, right, bottom = np.int32(width), np.int32(height), np.int32(0), np.int32(0)
    last_x, last_y = f32(width - 1), f32(height - 1)
    for k in range(len(x)):
        u, v = x[k] + f32(0.5), y[k] + f32(0.5)
        is_inside = (u >= 0) & (u <= f32(width)) & (v >= 0) & (v <= f32(height))
        is_number = (u == u) & (v == v)
        u, v = u if u > 0 else f32(0), v if v > 0 else f32(0)  # NaN fails the comparison, and becomes 0 too.
        # The second limit is for sides so long that single precision rounds them up.
        column = min(np.int32(u if u < last_x else last_x), np.int32(width - 1))
        row = min(np.int32(v if v < last_y else last_y), np.int32(height - 1))
        left, right, top, bottom = min(left, column), max(right, column), min(top, row), max(bottom, row)
        index = np.int32(row * width + column)
        out[k] = index if is_inside else np.int32(~index) if is_number else np.int32(NOWHERE)
    return int(left), int(top), int(right), int(bottom)
