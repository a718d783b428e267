"""3x3 matrices on (x, y), with the centre of the top-left pixel at (0, 0).

A matrix's sign matters: points with a homogeneous w <= 0 are past the horizon.
"""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Array, Size
from .points import HORIZON, is_grid, move_points

Matrix = NDArray[np.float64]
Points = tuple[Array, Array]  # x and y, which broadcast against each other.

IDENTITY: Matrix = np.eye(3)
IDENTITY.flags.writeable = False


def translation(dx: float, dy: float) -> Matrix:
    return np.array([[1.0, 0, dx], [0, 1, dy], [0, 0, 1]])


def scaling(sx: float, sy: float, left: float = 0, top: float = 0) -> Matrix:
    """Return the matrix that cuts `left` and `top` pixels off, and then resizes.

    The image's corner stays put, not the first pixel's centre.

    >>> from pairdata.transforms.geometry.matrices import scaling
    >>> scaling(2, 2) @ [0, 0, 1]
    array([0.5, 0.5, 1. ])
    """
    dx = sx * (0.5 - left) - 0.5
    dy = sy * (0.5 - top) - 0.5
    return np.array((sx, 0.0, dx, 0.0, sy, dy, 0.0, 0.0, 1.0)).reshape(3, 3)


def resizing(old: Size, new: Size) -> Matrix:
    """Return `new_from_old` for resizing an image from the size `old` to the size `new`."""
    return scaling(new[0] / old[0], new[1] / old[1])


def at_most(size: Size, longest: int) -> Size:
    """Return `size`, shrunk if necessary so that its longer side is at most `longest`."""
    factor = min(1, longest / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def rotation(degrees: float) -> Matrix:
    """Return the rotation about the origin, anticlockwise as seen on a screen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


def about_centre(matrix: Matrix, size: Size) -> Matrix:
    """Return `matrix` as applied about the centre of an image of `size`, and not about the origin."""
    x, y = (size[0] - 1) / 2, (size[1] - 1) / 2
    return translation(x, y) @ matrix @ translation(-x, -y)


def to_corner_origin(matrix: Matrix) -> Matrix:
    """Return the same mapping for coordinates that put pixel corners at integers."""
    return translation(0.5, 0.5) @ matrix @ translation(-0.5, -0.5)


def from_corner_origin(matrix: Matrix) -> Matrix:
    """Return the same mapping for coordinates that put pixel centres at integers. This undoes `to_corner_origin`."""
    return translation(-0.5, -0.5) @ matrix @ translation(0.5, 0.5)


def corners(size: Size) -> Array:
    """Return the outer corners of an image, (4, 2), clockwise from the top left."""
    right, bottom = size[0] - 0.5, size[1] - 0.5
    return np.array([[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom]])


def between_quads(a: Array, b: Array) -> Matrix:
    """Return `b_from_a` for two convex quadrilaterals, (4, 2) each."""
    matrix = cv2.getPerspectiveTransform(a.astype(np.float32), b.astype(np.float32))
    b_from_a = np.asarray(matrix, np.float64)
    # Choose the sign that keeps the quadrilateral in front of the horizon.
    w = b_from_a[2] @ (*a[0], 1)
    return b_from_a if w > 0 else -b_from_a


def invert(matrix: Matrix) -> Matrix:
    """Return the inverse of a 3x3 matrix. At this size, scalar arithmetic is faster than LAPACK."""
    a, b, c, d, e, f, g, h, i = matrix.ravel().tolist()
    determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
    if not determinant:
        raise ValueError(f"the matrix {matrix.tolist()} is singular")
    inverse = (
        (e * i - f * h) / determinant, (c * h - b * i) / determinant, (b * f - c * e) / determinant,
        (f * g - d * i) / determinant, (a * i - c * g) / determinant, (c * d - a * f) / determinant,
        (d * h - e * g) / determinant, (b * g - a * h) / determinant, (a * e - b * d) / determinant,
    )  # fmt: skip
    return np.array(inverse).reshape(3, 3)


def checked_matrix(value: Any, name: str) -> Matrix:
    """Return a user's 3x3 matrix as float64, or raise an error that says what is wrong with it."""
    matrix = np.array(value, dtype=np.float64)
    if matrix.shape != (3, 3):
        raise ValueError(f"{name} must have shape (3, 3), got {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite, got {matrix.tolist()}")
    if not np.linalg.cond(matrix) < 1e14:
        raise ValueError(f"{name} is singular: {matrix.tolist()} flattens the image onto a line or a point")
    return matrix


def from_coefficients(coefficients: Sequence[float], name: str) -> Matrix:
    """Return the matrix of eight perspective coefficients. The pixel convention is not converted."""
    if np.shape(coefficients) != (8,):
        raise ValueError(f"{name} must be eight numbers, got {coefficients!r}")
    return checked_matrix(np.append(coefficients, 1).reshape(3, 3), name)


def is_identity(matrix: Matrix) -> bool:
    """Return whether the matrix is exactly the identity, so that a pass over many points can be left out."""
    return matrix is IDENTITY or matrix.ravel().tolist() == [1, 0, 0, 0, 1, 0, 0, 0, 1]


def keeps_axes(matrix: Matrix) -> bool:
    """Return whether the matrix only scales, mirrors and shifts."""
    return not (matrix[0, 1] or matrix[1, 0] or matrix[2, 0] or matrix[2, 1])


def project_grid(b_from_a: Matrix, x: Array, y: Array) -> Points:
    """Map points from a to b in single precision.

    If the matrix `keeps_axes`, a row of x and a column of y come back as a row and a column.
    """
    if not is_grid(x, y) or not keeps_axes(b_from_a):
        x, y = move_points(b_from_a, x, y)
        return x, y
    moved_x = move_points(b_from_a, x, np.zeros_like(x))[0]
    moved_y = move_points(b_from_a, np.zeros_like(y), y)[1]
    return moved_x, moved_y


def project(b_from_a: Matrix, x: Array, y: Array) -> Points:
    """Map points from a to b, with NaN past the horizon. Points in double precision keep their precision."""
    if getattr(x, "dtype", None) == np.float32:
        x, y = move_points(b_from_a, x, y)
        return x, y
    a, b, c, d, e, f, g, h, i = b_from_a.ravel().tolist()
    u = a * x + (b * y + c)
    v = d * x + (e * y + f)
    if g == 0 and h == 0 and i == 1:
        return u, v
    w = g * x + (h * y + i)
    w = np.where(w > HORIZON, w, np.nan)
    return u / w, v / w


def project_corners(b_from_a: Matrix, size: Size) -> tuple[list[float], list[float]] | None:
    """Return the x and y in b of the centres of image a's corner pixels, or None if a corner is past the horizon."""
    a, b, c, d, e, f, g, h, i = b_from_a.ravel().tolist()
    xs, ys = [], []
    for x, y in ((0, 0), (size[0] - 1, 0), (0, size[1] - 1), (size[0] - 1, size[1] - 1)):
        w = g * x + h * y + i
        if not w > HORIZON:
            return None
        xs.append((a * x + b * y + c) / w)
        ys.append((d * x + e * y + f) / w)
    return xs, ys


def pixel_grid(size: Size, dtype: type = np.float64) -> Points:
    """Return every pixel's x as (1, W) and y as (H, 1)."""
    columns: Array = np.arange(size[0], dtype=dtype)
    rows: Array = np.arange(size[1], dtype=dtype)
    return columns[None], rows[:, None]


def inside(x: Any, y: Any, size: Size) -> Any:
    """Return whether points lie on an image, which spans -0.5 to W-0.5. A NaN point does not.

    The coordinates may be arrays, tensors or numbers.
    """
    return (x >= -0.5) & (x <= size[0] - 0.5) & (y >= -0.5) & (y <= size[1] - 0.5)
