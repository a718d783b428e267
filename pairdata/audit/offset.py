"""The search for a constant offset."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ..datasets.posed.misread import Mistake
from ..transforms.core.arrays import Array
from .alignment import Evidence

OFFSET = "constant offset"

# A smaller offset, in pixels, is no fault. Real ground truth is itself up to 0.35 px off, as in Middlebury and
# FlyingChairs, but a mistake of half a pixel must still be caught.
LEAST_OFFSET = 0.38

_QUICK = slice(1000)  # These points suffice for a rough score.
_MOST_TILES_PER_SIDE = 4
_LEAST_POINTS_PER_TILE = 40


class Offset(NamedTuple):
    """The shift to add to the ground truth, in pixels of image 2.

    `scatter` is the median distance between that shift and the best shifts of the image's tiles.
    """

    x: float
    y: float
    scatter: float


def off_by(x: float, y: float) -> Mistake:
    """Return the mistake that the ground truth is off by (x, y) pixels in image 2."""
    detail = f"the ground truth is off by ({x:+.2f}, {y:+.2f}) px in image 2"
    return Mistake(OFFSET, detail, ("shift", -float(x), -float(y)))


def best_offset(evidence: Evidence, wide: bool) -> Offset:
    """Return the shift that aligns best. The search covers 40 pixels in each direction if `wide`, and else about 3."""
    shift = np.zeros(2)
    if wide:
        shift = _grid_search(evidence, shift, band=2, step=4, reach=10)
        shift = _grid_search(evidence, shift, band=1, step=1, reach=3)
    else:
        shift = _grid_search(evidence, shift, band=1, step=1, reach=2)
    return offset_near(evidence, shift)


def offset_near(evidence: Evidence, start: Array) -> Offset:
    """Return the shift that aligns best within a pixel or two of `start`."""
    shift = _refine(evidence, start, slice(None))

    # A constant offset is the same in every part of the image, whereas the errors of real measurements are not.
    tile_shifts = np.array([_refine(evidence, shift, tile) for tile in _tiles(evidence)])
    distances = np.hypot(*(tile_shifts - shift).T)
    return Offset(float(shift[0]), float(shift[1]), float(np.median(distances)))


def _score_shifted(evidence: Evidence, shift: Array, band: int, part: slice | Array) -> float:
    return evidence.score(evidence.x2 + shift[0], evidence.y2 + shift[1], (band,), part)


def _grid_search(evidence: Evidence, centre: Array, band: int, step: int, reach: int) -> Array:
    """Return the best shift on a grid that extends `reach` steps of `step` pixels in each direction from `centre`."""
    grid = np.array(list(product(range(-reach, reach + 1), repeat=2)))
    shifts = grid * step * evidence.pixel + centre
    return max(shifts, key=lambda shift: _score_shifted(evidence, shift, band, _QUICK))


def _tiles(evidence: Evidence) -> list[Array]:
    """Divide the points that land in image 2 into tiles with equally many points. Return each tile's indices."""
    landing = np.flatnonzero(evidence.lands())
    per_side = int(np.clip(math.sqrt(len(landing) / _LEAST_POINTS_PER_TILE), 1, _MOST_TILES_PER_SIDE))
    top_to_bottom = landing[np.argsort(evidence.y[landing])]
    tiles = []
    for strip in np.array_split(top_to_bottom, per_side):
        left_to_right = strip[np.argsort(evidence.x[strip])]
        tiles += np.array_split(left_to_right, per_side)
    return tiles


def _refine(evidence: Evidence, shift: Array, part: slice | Array) -> Array:
    """Move a shift to the peak of the score, by fitting parabolas along x and y in turn, three times each."""
    step = 0.5 * evidence.pixel
    for axis in np.tile(np.eye(2), (3, 1)):
        neighbours = shift + np.outer((-step, 0, step), axis)
        before, middle, after = (_score_shifted(evidence, neighbour, 0, part) for neighbour in neighbours)
        curvature = 2 * middle - before - after
        if curvature > 0:
            steps_to_peak = np.clip((after - before) / (2 * curvature), -1, 1)
        else:  # The parabola has no peak, so take one step uphill.
            steps_to_peak = np.sign(after - before)
        shift = shift + axis * step * steps_to_peak
    return shift
