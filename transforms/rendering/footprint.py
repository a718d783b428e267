"""Where a view falls on its source, and how finely the view samples the source there."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arguments import MAX_SIDE, check_pixels
from ..core.arrays import Array, Size
from ..geometry.lens import Lens
from ..geometry.matrices import IDENTITY, Matrix, Points, is_identity, keeps_axes, translation
from ..geometry.points import HORIZON, flat_points, locate_pixels, on_image
from ..geometry.warp import Warp
from .view import View

_LATTICE = np.indices((5, 5))[::-1].reshape(2, -1)
_MOST_KEPT_PIXELS = 2_000_000

Bounds = tuple[float, float, float, float]  # Left, top, right, bottom.


class Footprint(NamedTuple):
    """The part of a source that a view shows. A stretch is a number of source pixels per view pixel."""

    bounds: Bounds
    least: tuple[float, float]  # The least stretch along the source's x and y.
    most: tuple[float, float]  # The greatest stretch along the source's x and y.
    source_from_view: Matrix  # Under a deformation, this is the nearest matrix.
    shown: Array | None  # (H, W): which pixels lie on the source, or None if all do.
    positions: Points | None  # Under a deformation: x and y on the source of each pixel, with 0 where it is not shown.


def footprint(view: View) -> Footprint | None:
    """Return the view's footprint on its source, or None if the view shows nothing of the source."""
    check_pixels("the uncropped or output image", view.size, MAX_SIDE)
    source_from_view = view.view_from_source.inverse()
    if len(source_from_view.stages) == 1 and keeps_axes(source_from_view.first):
        ((deformation, last_matrix),) = source_from_view.stages
        is_small = view.size[0] * view.size[1] <= _MOST_KEPT_PIXELS
        if isinstance(deformation, Lens) and is_identity(last_matrix) and is_small:
            first_matrix = tuple(source_from_view.first.ravel().tolist())
            return _undistorting_footprint(first_matrix, deformation, view.size, view.source.size)
    return _measured(source_from_view, view.size, view.source.size, view.bounds_within_source())


@lru_cache(maxsize=4)
def _undistorting_footprint(
    first_matrix: tuple[float, ...], lens: Lens, size: Size, source_size: Size
) -> Footprint | None:
    """Return the footprint of an undistorted view. Its arrays must not be written to.

    The result is cached, because all the views of one camera have the same footprint unless they are jittered.
    """
    source_from_view = Warp(np.reshape(first_matrix, (3, 3)), ((lens, IDENTITY),))
    return _measured(source_from_view, size, source_size, None)


def _measured(source_from_view: Warp, size: Size, source_size: Size, bounds: Bounds | None) -> Footprint | None:
    """Work out the footprint of a view of `size`. `bounds` are given if the view is sure to lie within its source."""
    matrix = source_from_view.matrix
    positions = None
    # `places` will hold the view's pixels at which the stretch is measured.
    if matrix is not None and bounds is not None:
        shown = None
        width, height = size
        places = [(0, 0), (width - 1, 0), (0, height - 1), (width - 1, height - 1)]
    else:
        x, y = np.broadcast_arrays(*source_from_view.on_grid(size))
        shown = on_image(x, y, source_size)
        if not shown.any():
            return None
        bounds = _bounds_on_image(x, y, source_size)
        rows, columns = _some_of(shown)
        places = list(zip(columns.tolist(), rows.tolist(), strict=True))
        if matrix is None:
            matrix = _nearest_matrix(source_from_view, np.array(places, np.float32), x[rows, columns], y[rows, columns])
            positions = x, y
            if not shown.all():  # OpenCV must not be given NaN or far-off positions.
                positions = cv2.copyTo(x, shown.view(np.uint8)), cv2.copyTo(y, shown.view(np.uint8))
        if shown.all():
            shown = None

    entries = matrix.ravel().tolist()
    if entries[6] == entries[7] == 0:  # An affine matrix has the same stretch everywhere.
        places = places[:1]
    stretches = [_stretch_at(entries, column, row) for column, row in places]
    along_x, along_y = zip(*stretches, strict=True)
    return Footprint(bounds, (min(along_x), min(along_y)), (max(along_x), max(along_y)), matrix, shown, positions)


def _bounds_on_image(x: Array, y: Array, size: Size) -> Bounds:
    """Return the left, top, right and bottom edges of the pixels that are nearest to the points."""
    x, y, _ = flat_points(x, y)
    _, (left, top, right, bottom) = locate_pixels(x, y, size)
    return left - 0.5, top - 0.5, right - 0.5, bottom - 0.5


def _some_of(shown: Array) -> tuple[Array, Array]:
    """Return the rows and columns of up to 25 set pixels, spread over the whole mask."""
    left, top, width, height = cv2.boundingRect(shown.view(np.uint8))
    rows, columns = _LATTICE * ((height - 1,), (width - 1,)) // 4
    kept = shown[rows + top, columns + left]
    if kept.any():
        return rows[kept] + top, columns[kept] + left
    return np.divmod([shown.argmax()], shown.shape[1])  # The lattice missed all set pixels, so take the first one.


def _nearest_matrix(source_from_view: Warp, places: Array, x: Array, y: Array) -> Matrix:
    """Return a matrix that approximates a deformed warp, which takes the (N, 2) `places` to x and y."""
    is_smooth = all(getattr(deformation, "is_smooth", True) for deformation, _ in source_from_view.stages)
    if is_smooth and _can_fit_homography(places):
        fitted = _fitted_homography(places, x, y)
        w = places @ fitted[2, :2] + fitted[2, 2]
        is_on_one_side_of_horizon = np.ptp(np.sign(w)) == 0
        if is_on_one_side_of_horizon and np.linalg.det(fitted) != 0:
            return fitted
    # Too little is shown to fit a homography, or the deformation has jumps. Deformations are mild, so leave them out.
    matrix = source_from_view.first
    for _, stage_matrix in source_from_view.stages:
        matrix = stage_matrix @ matrix
    return matrix


def _can_fit_homography(places: Array) -> bool:
    """Return whether there are enough places, in at least three columns and three rows."""
    columns, rows = places.T.tolist()
    return len(places) >= 8 and len(set(columns)) > 2 and len(set(rows)) > 2


def _fitted_homography(places: Array, x: Array, y: Array) -> Matrix:
    """Fit a homography from `places` to x and y by linear least squares.

    For choosing a filter, this is as good as OpenCV's refined fit, and much faster.
    """
    centre = places.mean(axis=0, dtype=np.float64)
    offsets = places - centre
    targets = np.array([x, y], np.float64)
    equations = np.zeros((2, len(x), 8))
    equations[0, :, :2] = equations[1, :, 3:5] = offsets
    equations[0, :, 2] = equations[1, :, 5] = 1
    equations[..., 6:] = -targets[..., None] * offsets
    entries = np.linalg.lstsq(equations.reshape(-1, 8), targets.ravel(), None)[0]
    return np.append(entries, 1).reshape(3, 3) @ translation(*-centre)


def _stretch_at(source_from_view: list[float], x: float, y: float) -> tuple[float, float]:
    """Return the stretch along the source's x and y at one point of the view, given the matrix's nine entries."""
    a, b, c, d, e, f, g, h, i = source_from_view
    w = g * x + h * y + i
    if w == 0:
        w = HORIZON
    u, v = (a * x + b * y + c) / w, (d * x + e * y + f) / w
    return math.hypot(a - g * u, b - h * u) / abs(w), math.hypot(d - g * v, e - h * v) / abs(w)
