"""The prefilter and the bilinear warp in one loop, for a view that only scales, mirrors and shifts its patch.

Such a view needs only one filtered row for each of its own. Where it shrinks by 2, that halves the time.
"""

import functools

import numpy as np

from ..core.arrays import Array, Size
from ..geometry.matrices import Matrix
from .filter_loops import PHASES, REACH, RIM, UNIT, resize_rows
from .prefilter import as_run, step_for, taps


def resized(patch: Array, patch_from_view: Matrix, size: Size) -> Array:
    """The view of an (h, w, 3) uint8 patch, whose edge is repeated beyond it."""
    (zoom_x, _, left), (_, zoom_y, top), _ = patch_from_view.tolist()
    out, length = np.empty((size[1], size[0], 3), np.uint8), 3 * max(patch.shape[1], size[0]) + 2 * RIM
    room = np.empty((4, length), np.uint8), np.empty(length, np.int16), np.empty(size[0], np.int64)
    across, down = _weights(step_for(abs(zoom_x))), _weights(step_for(abs(zoom_y)))
    resize_rows(*as_run(patch), zoom_x, left, zoom_y, top, across, down, *room, out.reshape(len(out), -1))
    return out


@functools.cache
def _weights(step: int) -> Array:
    """For each phase, the weights of the 12 pixels around it: the filter's, mixed as the warp would mix them."""
    half, share = taps()[step], np.arange(PHASES) / PHASES
    whole = np.r_[half[:0:-1], half, 0]
    weights = np.rint(np.outer(1 - share, whole) + np.outer(share, np.roll(whole, 1)))
    # The two nearest make up for rounding, so that it changes neither position nor brightness.
    weights[:, REACH + 1] += np.rint(UNIT * share) - weights @ (np.arange(len(whole)) - REACH)
    weights[:, REACH] += UNIT - weights.sum(axis=1)
    return weights.astype(np.int16)
