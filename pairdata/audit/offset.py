"""The search for a constant offset."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ..datasets.posed.misread import Mistake
from ..transforms.core.arrays import Array
from .alignment import Evidence

OFFSET = "constant offset"
# Real truth is itself up to 0.35 px off (Middlebury's and FlyingChairs' are), and half a pixel must still be caught.
LEAST_OFFSET = 0.38
_TILES, _PER_TILE = 4, 40


class Offset(NamedTuple):
    """What must be added to the truth, in pixels of image 2, and how far the image's parts differ about it."""

    x: float
    y: float
    scatter: float


def off_by(x: float, y: float) -> Mistake:
    return Mistake(OFFSET, f"the truth is off by ({x:+.2f}, {y:+.2f}) px in image 2", ("shift", -float(x), -float(y)))


def best_offset(seen: Evidence, wide: bool) -> Offset:
    """The shift that aligns best, from a search of 40 pixels each way if `wide`, and otherwise of about 3."""
    shift = np.zeros(2)
    for band, step, reach in ((2, 4, 10), (1, 1, 3)) if wide else ((1, 1, 2),):
        steps = np.array(list(product(range(-reach, reach + 1), repeat=2))) * step * seen.pixel + shift
        shift = max(steps, key=lambda s: seen.score(seen.x2 + s[0], seen.y2 + s[1], (band,), slice(1000)))
    shift = _climb(seen, shift, slice(None))

    # A constant offset is the same in every part of the image. The errors of real measurements are not.
    order = np.flatnonzero(seen.lands())
    count = int(np.clip(math.sqrt(len(order) / _PER_TILE), 1, _TILES))
    strips = np.array_split(order[np.argsort(seen.y[order])], count)
    tiles = [tile for strip in strips for tile in np.array_split(strip[np.argsort(seen.x[strip])], count)]
    local = np.array([_climb(seen, shift, tile) for tile in tiles])
    return Offset(float(shift[0]), float(shift[1]), float(np.median(np.hypot(*(local - shift).T))))


def _climb(seen: Evidence, shift: Array, part: slice | Array) -> Array:
    """Move to the top of the score by fitting parabolas."""
    step = 0.5 * seen.pixel
    for axis in np.tile(np.eye(2), (3, 1)):
        low, middle, high = (
            seen.score(seen.x2 + dx, seen.y2 + dy, (0,), part) for dx, dy in shift + np.outer((-step, 0, step), axis)
        )
        bend = 2 * middle - low - high
        shift = shift + axis * step * (np.clip((high - low) / (2 * bend), -1, 1) if bend > 0 else np.sign(high - low))
    return shift
