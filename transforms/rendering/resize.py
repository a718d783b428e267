"""The prefilter and the bilinear warp in one loop, for a view that only scales, mirrors and shifts its patch.

Such a view needs only one filtered row for each of its own rows. If the view shrinks by 2, that halves the time.
"""

import functools

import numpy as np

from ..core.arrays import Array, Size
from ..geometry.matrices import Matrix
from .filter_loops import PHASES, REACH, RIM, UNIT, resize_rows
from .prefilter import as_run, step_for, taps


def resized(patch: Array, patch_from_view: Matrix, size: Size) -> Array:
    """Return the view of an (h, w, 3) uint8 patch. Beyond the patch, its edge is repeated."""
    (zoom_x, _, left), (_, zoom_y, top), _ = patch_from_view.tolist()
    across = _weights(step_for(abs(zoom_x)))
    down = _weights(step_for(abs(zoom_y)))
    width, height = size
    length = 3 * max(patch.shape[1], width) + 2 * RIM
    scratch = np.empty((4, length), np.uint8), np.empty(length, np.int16), np.empty(width, np.int64)
    out = np.empty((height, width, 3), np.uint8)
    resize_rows(*as_run(patch), zoom_x, left, zoom_y, top, across, down, *scratch, out.reshape(height, -1))
    return out


@functools.cache
def _weights(step: int) -> Array:
    """Return the weights of the 12 pixels around each phase: the filter's taps, blended as the bilinear warp would."""
    half = taps()[step]
    fraction = np.arange(PHASES) / PHASES
    whole = np.r_[half[:0:-1], half, 0]
    weights = np.rint(np.outer(1 - fraction, whole) + np.outer(fraction, np.roll(whole, 1)))
    # The two nearest pixels make up for rounding, so that rounding changes neither position nor brightness.
    weights[:, REACH + 1] += np.rint(UNIT * fraction) - weights @ (np.arange(len(whole)) - REACH)
    weights[:, REACH] += UNIT - weights.sum(axis=1)
    return weights.astype(np.int16)
