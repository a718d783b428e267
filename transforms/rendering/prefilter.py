"""The filter that takes out of a patch what its view is too coarse to show, before a bilinear warp.

Its width follows the local stretch (patch pixels per view pixel) along each axis, so it changes across a tilted view.
"""

import functools
import math

import numpy as np

from ..core.arrays import Array
from ..geometry.matrices import Matrix
from .filter_loops import BLOCK, REACH, RIM, STEPS, UNIT, filter_rows

MOST_STRETCH = 6
LEAST_STRETCH = 1.05  # Below this, the bilinear warp alone is filter enough.


def prefiltered(patch: Array, view_from_patch: Matrix, variation: float) -> Array:
    """Filter (h, w, 3) uint8 for a view whose greatest stretch is `variation` times its least."""
    height, width = patch.shape[:2]
    columns = max(1, min(int(math.log(variation) / math.log(1.15)), 8, width // BLOCK))
    out, line = np.empty((height, width, 3), np.uint8), np.empty(3 * width + 2 * RIM, np.int16)
    filter_rows(*as_run(patch), view_from_patch, taps(), np.empty((columns, 2), np.int32), line, out.reshape(-1))
    return out


def as_run(patch: Array) -> tuple[Array, int, int, int]:
    """A patch as one run of bytes, so that part of a wider image needs no copy; and its pitch, width and height."""
    (height, width, _), pitch = patch.shape, patch.strides[0]
    if patch.strides[1:] != (3, 1) or pitch <= 3 * width:
        return patch.ravel(), 3 * width, width, height
    return np.lib.stride_tricks.as_strided(patch, ((height - 1) * pitch + 3 * width,), (1,)), pitch, width, height


def step_for(stretch: float) -> int:
    """The row of `taps`."""
    return round(math.log2(min(max(stretch, 1), MOST_STRETCH)) * STEPS)


def reach(stretch: float) -> int:
    """How many pixels to either side the filter takes in. Most views need only the short one, which is faster."""
    return 2 if stretch < 2.48 else REACH


@functools.cache
def taps() -> Array:
    """For each step of stretch, the weight of the centre and of each pair of pixels around it.

    They are fitted so that filter and bilinear warp together pass 89% of a wave four view pixels long, a third at the
    view's limit of two, and next to nothing from 1.4 on. That is as clean as Pillow's bilinear resize, and sharper.
    """
    table = np.zeros((step_for(MOST_STRETCH) + 1, REACH + 1), np.int16)
    frequency = np.linspace(0, 0.5, 101)  # In waves per patch pixel.
    for step, row in enumerate(table[1:], 1):
        stretch = 2 ** (step / STEPS)
        wanted = np.cos(np.pi / 2 * np.minimum(frequency * stretch / 0.72, 1) ** 1.45) ** 2
        distances = np.arange(1, reach(stretch) + 1)
        # A pair at distance n with weight w, taken from the centre's, adds 2w(cos(2 pi f n) - 1) to the response.
        effects, bilinear = 2 * (np.cos(2 * np.pi * np.outer(frequency, distances)) - 1), np.sinc(frequency) ** 2
        row[distances] = np.rint(UNIT * np.linalg.lstsq(effects * bilinear[:, None], wanted - bilinear, None)[0])
    table[:, 0] = UNIT - 2 * table.sum(axis=1)
    return table
