"""The antialiasing filter, which removes the detail that a view is too coarse to show before a bilinear warp.

Its width follows the local stretch (patch pixels per view pixel) along each axis, so it changes across a tilted view.
"""

import functools
import math

import numpy as np

from ..core.arrays import Array
from ..geometry.matrices import Matrix
from .filter_loops import BLOCK, REACH, RIM, STEPS, UNIT, filter_rows

MOST_STRETCH = 6
LEAST_STRETCH = 1.05  # Below this stretch, the bilinear warp alone filters enough.


def prefiltered(patch: Array, view_from_patch: Matrix, variation: float) -> Array:
    """Filter (h, w, 3) uint8 for a view whose greatest stretch is `variation` times its least."""
    height, width = patch.shape[:2]
    # The patch is divided into vertical strips, each with its own filter: one for each 15% of change in the stretch.
    wanted_strips = int(math.log(variation) / math.log(1.15))
    strips = max(1, min(wanted_strips, 8, width // BLOCK))
    steps = np.empty((strips, 2), np.int32)
    line = np.empty(3 * width + 2 * RIM, np.int16)
    out = np.empty((height, width, 3), np.uint8)
    filter_rows(*as_run(patch), view_from_patch, taps(), steps, line, out.reshape(-1))
    return out


def as_run(patch: Array) -> tuple[Array, int, int, int]:
    """Return a patch as one flat run of bytes, with its pitch (bytes from row to row), width and height.

    A patch that is part of a wider image is not copied.
    """
    height, width, _ = patch.shape
    pitch = patch.strides[0]
    if patch.strides[1:] != (3, 1) or pitch <= 3 * width:
        return patch.ravel(), 3 * width, width, height
    length = (height - 1) * pitch + 3 * width
    run = np.lib.stride_tricks.as_strided(patch, (length,), (1,))
    return run, pitch, width, height


def step_for(stretch: float) -> int:
    """Return the row of `taps()` that suits a stretch."""
    clipped = min(max(stretch, 1), MOST_STRETCH)
    return round(math.log2(clipped) * STEPS)


def reach(stretch: float) -> int:
    """Return how many pixels the filter reaches to either side. Most views need only the short, faster filter."""
    return 2 if stretch < 2.48 else REACH


@functools.cache
def taps() -> Array:
    """Return, for each step of stretch, the weight of the centre pixel and of each pair of pixels around it.

    The weights are fitted so that the filter and the bilinear warp together pass 89% of a wave four view pixels long,
    a third at the view's limit of two pixels, and almost nothing from 1.4 pixels down. The result is as clean as
    Pillow's bilinear resize, and sharper.
    """
    table = np.zeros((step_for(MOST_STRETCH) + 1, REACH + 1), np.int16)
    frequency = np.linspace(0, 0.5, 101)  # The unit is cycles per patch pixel.
    bilinear_response = np.sinc(frequency) ** 2
    for step, row in enumerate(table[1:], 1):
        stretch = 2 ** (step / STEPS)
        wanted = np.cos(np.pi / 2 * np.minimum(frequency * stretch / 0.72, 1) ** 1.45) ** 2
        distances = np.arange(1, reach(stretch) + 1)
        # A pair at distance n with weight w, taken from the centre's, adds 2w(cos(2 pi f n) - 1) to the response.
        pair_responses = 2 * (np.cos(2 * np.pi * np.outer(frequency, distances)) - 1)
        weights = np.linalg.lstsq(pair_responses * bilinear_response[:, None], wanted - bilinear_response, None)[0]
        row[distances] = np.rint(UNIT * weights)
    table[:, 0] = UNIT - 2 * table.sum(axis=1)
    return table
