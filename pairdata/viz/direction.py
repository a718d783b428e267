"""One direction of a pair as the viewer shows it: where each pixel lands, or why it has no match."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array

# These are the RGB colours of the statuses, in the order of `Status`.
COLOURS = np.array(
    [(232, 236, 242), (240, 130, 60), (70, 120, 200), (40, 40, 46), (0, 0, 0), (150, 85, 45), (50, 75, 125)], np.uint8
)


class Status(IntEnum):
    """Why a pixel has or lacks a match. viewer_labels.js has the same order.

    Only the statuses before `UNKNOWN` come with a position in the other image.
    """

    VISIBLE = 0
    OCCLUDED = 1
    OUT_OF_VIEW = 2
    UNKNOWN = 3
    FILL = 4  # The pixel is fill, or it is masked out.
    # These two are estimates, for pixels of image 2 on which no label of image 1 lands.
    PROBABLY_OCCLUDED = 5
    PROBABLY_OUT_OF_VIEW = 6


class DirectionMap(NamedTuple):
    """Each pixel's position in the other image, (2, H, W), and its `Status`, (H, W) uint8."""

    aflow: Array
    status: Array


def direction_of(aflow: Array, landed: Array, visible: Array, real: Array | bool = True) -> DirectionMap:
    """Combine (H, W) masks into statuses. The first reason that applies to a pixel gives its status."""
    reasons = {
        Status.FILL: ~np.broadcast_to(real, visible.shape),
        Status.UNKNOWN: np.isnan(aflow).any(axis=0),
        Status.OUT_OF_VIEW: ~landed,
        Status.OCCLUDED: ~visible,
    }
    status = np.select(list(reasons.values()), list(reasons), default=Status.VISIBLE)
    return DirectionMap(aflow, status.astype(np.uint8))
