"""Where a view falls on its source, and how finely it samples it there."""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arguments import MAX_SIDE, check_pixels
from ..core.arrays import Array
from ..geometry.matrices import Matrix, translation
from ..geometry.points import HORIZON, flat_points, locate_pixels, on_image
from ..geometry.warp import Warp
from .view import View

_LATTICE = np.indices((5, 5))[::-1].reshape(2, -1)


class Footprint(NamedTuple):
    bounds: tuple[float, float, float, float]  # Left, top, right, bottom.
    least: tuple[float, float]  # The stretch, in source pixels per view pixel, along the source's x and y...
    most: tuple[float, float]  # ...where it is least and where it is greatest.
    source_from_view: Matrix  # Under a deformation, the nearest matrix.
    shown: Array | None  # (H, W): which pixels lie on the source; None for all.


def footprint(view: View) -> Footprint | None:
    """None if the view shows nothing of its source."""
    check_pixels("the uncropped or output image", view.size, MAX_SIDE)
    source_from_view, (width, height) = view.view_from_source.inverse(), view.size
    matrix, shown = source_from_view.matrix, None
    if matrix is not None and (bounds := view.bounds_within_source()):
        places = [(0, 0), (width - 1, 0), (0, height - 1), (width - 1, height - 1)]
    else:
        x, y = np.broadcast_arrays(*source_from_view.on_grid(view.size))
        if not (shown := on_image(x, y, view.source.size)).any():
            return None
        left, top, right, bottom = locate_pixels(*flat_points(x, y)[:2], view.source.size)[1]
        bounds, (rows, columns) = (left - 0.5, top - 0.5, right - 0.5, bottom - 0.5), _some_of(shown)
        places = list(zip(columns.tolist(), rows.tolist(), strict=True))
        if matrix is None:
            matrix = _nearest_matrix(source_from_view, np.array(places, np.float32), x[rows, columns], y[rows, columns])
        shown = None if shown.all() else shown
    entries = matrix.ravel().tolist()
    is_affine = entries[6] == entries[7] == 0
    along_x, along_y = zip(*(_stretch_at(entries, *place) for place in places[: 1 if is_affine else None]), strict=True)
    return Footprint(bounds, (min(along_x), min(along_y)), (max(along_x), max(along_y)), matrix, shown)


def _some_of(shown: Array) -> tuple[Array, Array]:
    """The rows and columns of about 25 set pixels, from all over."""
    left, top, width, height = cv2.boundingRect(shown.view(np.uint8))
    rows, columns = _LATTICE * ((height - 1,), (width - 1,)) // 4
    kept = shown[rows + top, columns + left]
    return (rows[kept] + top, columns[kept] + left) if kept.any() else np.divmod([shown.argmax()], shown.shape[1])


def _nearest_matrix(source_from_view: Warp, places: Array, x: Array, y: Array) -> Matrix:
    is_smooth = all(getattr(deformation, "is_smooth", True) for deformation, _ in source_from_view.stages)
    if is_smooth and len(places) >= 8 and all(len(set(axis)) > 2 for axis in places.T.tolist()):
        fitted = _fitted_homography(places, x, y)
        if np.ptp(np.sign(places @ fitted[2, :2] + fitted[2, 2])) == 0 and np.linalg.det(fitted):
            return fitted
    # Too little is shown to fit one, or it jumps. Bends are mild, so leave them out.
    return functools.reduce(lambda earlier, stage: stage[1] @ earlier, source_from_view.stages, source_from_view.first)


def _fitted_homography(places: Array, x: Array, y: Array) -> Matrix:
    """By linear least squares, which for choosing a filter is as good as OpenCV's refined fit, and much faster."""
    centre, equations = places.mean(axis=0, dtype=np.float64), np.zeros((2, len(x), 8))
    offsets, targets = places - centre, np.array([x, y], np.float64)
    equations[0, :, :2] = equations[1, :, 3:5] = offsets
    equations[0, :, 2] = equations[1, :, 5] = 1
    equations[..., 6:] = -targets[..., None] * offsets
    entries = np.linalg.lstsq(equations.reshape(-1, 8), targets.ravel(), None)[0]
    return np.append(entries, 1).reshape(3, 3) @ translation(*-centre)


def _stretch_at(source_from_view: list[float], x: float, y: float) -> tuple[float, float]:
    a, b, c, d, e, f, g, h, i = source_from_view
    w = g * x + h * y + i or HORIZON
    u, v = (a * x + b * y + c) / w, (d * x + e * y + f) / w
    return math.hypot(a - g * u, b - h * u) / abs(w), math.hypot(d - g * v, e - h * v) / abs(w)
