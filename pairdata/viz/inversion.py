"""Inverting a scene's flow: finding the point of image 1 that lands on a given point of image 2.

Points are (N, 2) arrays, in pixels of the dataset's whole images.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import inside
from ..truth.base import Truth

_MOST_SAMPLES = 1_000_000  # The flow of an image with more pixels is sampled more coarsely.
_MOST_FITTED = 5000  # The zoom and rotation of a pair are fitted to at most this many matches.
_NEWTON_STEPS = 3

# These lengths are in pixels.
_TOLERANCE = 0.1  # A point is a solution if it lands this near to its target.
_CONVERGED = 0.02  # A point that lands this near to its target is not refined further.
_DIFFERENCE_STEP = 0.125  # The flow's derivatives are measured over this distance.
_SAME_POINT = 2  # Points of image 1 that are further apart are different solutions.
_RIVAL_CELL = 3  # Other solutions are looked for among the samples that land in a cell of this side.


class Inverse(NamedTuple):
    """For each target in image 2, what is known of its place in image 1.

    Attributes:
        points: The visible point that lands on the target, or NaN if there is none or there are several.
        estimates: Where the target would be if it moved like the nearest visible match. This is given only for a
            target on which no point lands, although image 1 has ground truth all around the estimate.
    """

    points: Array
    estimates: Array


def inverted(scene: Truth, size1: Size, size2: Size, targets: Array) -> Inverse:
    """Search the whole of image 1 for the points that `scene` takes to the `targets`."""
    stride = math.ceil(math.sqrt(size1[0] * size1[1] / _MOST_SAMPLES))
    starts, ends = _visible_matches(scene, size1, size2, stride)
    points = np.full(targets.shape, np.nan)
    if not len(starts):
        return Inverse(points, points)
    linear = _linear_fit(ends, starts)

    def nearby_matches(order: slice, cell: int) -> tuple[Array, Array]:
        """Return the start of a match that ends near each target, and the target's place if it moved with that match.

        Of the matches that end in one cell, the last in `order` is used.
        """
        nearest = _nearest_points(ends[order], targets, size2, cell)
        nearby_starts = starts[order][nearest]
        return nearby_starts, nearby_starts + (targets - ends[order][nearest]) @ linear

    forwards, backwards = slice(None), slice(None, None, -1)
    guesses, estimates = nearby_matches(forwards, stride)
    points = _solutions(scene, guesses, targets)

    # Two surfaces may land in one cell. Then one surface's samples come first, and the other's last.
    is_ambiguous = np.zeros(len(targets), bool)
    for order in (forwards, backwards):
        guesses, extrapolated = nearby_matches(order, _RIVAL_CELL * stride)
        is_new = ~(_lengths(extrapolated - points) <= _SAME_POINT)
        rivals = np.full(targets.shape, np.nan)
        rivals[is_new] = _solutions(scene, guesses[is_new], targets[is_new])
        is_ambiguous |= _lengths(rivals - points) > _SAME_POINT
        points = np.where(np.isnan(points), rivals, points)

    is_unmatched = np.isnan(points[:, 0])
    estimates[~(is_unmatched & _has_truth_around(scene, estimates, size1))] = np.nan
    points[is_ambiguous] = np.nan
    return Inverse(points, estimates)


def _visible_matches(scene: Truth, size1: Size, size2: Size, stride: int) -> tuple[Array, Array]:
    """Return where the visible matches start and end, for every `stride`-th row and column of image 1."""
    x, y = np.meshgrid(np.arange(0.0, size1[0], stride), np.arange(0.0, size1[1], stride))
    x2, y2 = scene.map(x, y)
    is_visible = inside(x2, y2, size2)
    occluded = scene.occluded(x, y, x2, y2)
    if occluded is not None:
        is_visible &= ~occluded
    starts = np.column_stack([x[is_visible], y[is_visible]])
    ends = np.column_stack([x2[is_visible], y2[is_visible]])
    return starts, ends


def _solutions(scene: Truth, guesses: Array, targets: Array) -> Array:
    """Refine guesses by Newton's method. Return NaN for a point that misses its target, or is occluded there."""
    if not len(guesses):
        return guesses
    points = guesses.copy()
    misses = targets - _mapped(scene, points)
    for _ in range(_NEWTON_STEPS):
        unsettled = np.flatnonzero(_lengths(misses) > _CONVERGED)
        if not len(unsettled):
            break
        moved = points[unsettled] + _newton_step(scene, points[unsettled], misses[unsettled])
        new_misses = targets[unsettled] - _mapped(scene, moved)
        is_better = _lengths(new_misses) < _lengths(misses[unsettled])
        points[unsettled[is_better]] = moved[is_better]
        misses[unsettled[is_better]] = new_misses[is_better]

    is_solution = _lengths(misses) <= _TOLERANCE
    occluded = scene.occluded(*points.T, *targets.T)
    if occluded is not None:
        is_solution &= ~occluded
    points[~is_solution] = np.nan
    return points


def _newton_step(scene: Truth, points: Array, misses: Array) -> Array:
    """Return the moves in image 1 that make up for the `misses` in image 2, or zero where the flow has no slope."""
    ends = _mapped(scene, points)
    du_dx, dv_dx = (_mapped(scene, np.add(points, (_DIFFERENCE_STEP, 0))) - ends).T / _DIFFERENCE_STEP
    du_dy, dv_dy = (_mapped(scene, np.add(points, (0, _DIFFERENCE_STEP))) - ends).T / _DIFFERENCE_STEP
    determinant = du_dx * dv_dy - du_dy * dv_dx
    determinant[np.abs(determinant) < 1e-6] = np.nan
    du, dv = misses.T
    step = np.column_stack([dv_dy * du - du_dy * dv, du_dx * dv - dv_dx * du])
    return np.nan_to_num(step / determinant[:, None])


def _has_truth_around(scene: Truth, points: Array, size: Size) -> Array:
    """Return whether the ground truth is known at and around each point, or at the nearest place within image 1."""
    has_truth = np.ones(len(points), bool)
    for offset in ((0, 0), (-2, -2), (2, -2), (-2, 2), (2, 2)):
        neighbours = np.add(points, offset).clip(0, np.subtract(size, 1))
        has_truth &= np.isfinite(scene.probe(*neighbours.T)[0])
    return has_truth


def _mapped(scene: Truth, points: Array) -> Array:
    return np.column_stack(scene.map(*points.T)).astype(np.float64)


def _lengths(vectors: Array) -> Array:
    return np.hypot(*vectors.T)


def _nearest_points(points: Array, targets: Array, size: Size, cell: int) -> Array:
    """Return the index of the nearest point to each target, on an image of `size` that is divided into square cells."""
    width, height = (math.ceil(side / cell) for side in size)

    def cells_of(positions: Array) -> tuple[Array, Array]:
        columns, rows = ((positions + 0.5) / cell).clip(0, (width - 1, height - 1)).astype(int).T
        return rows, columns

    point_in_cell = np.full((height, width), -1)
    point_in_cell[cells_of(points)] = np.arange(len(points))
    is_empty = point_in_cell < 0
    # OpenCV numbers the cells that hold a point in row order, from 1, and gives every cell the nearest one's number.
    _, numbers = cv2.distanceTransformWithLabels(
        is_empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    points_in_row_order = point_in_cell[~is_empty]
    return points_in_row_order[numbers.astype(np.intp)[cells_of(targets)] - 1]


def _linear_fit(sources: Array, targets: Array) -> Array:
    """Return the zoom and rotation that all matches share, as the (2, 2) matrix that multiplies row vectors."""
    stride = len(sources) // _MOST_FITTED + 1
    sources, targets = sources[::stride], targets[::stride]
    return np.linalg.lstsq(sources - sources.mean(0), targets - targets.mean(0), None)[0]
