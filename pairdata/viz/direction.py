"""One direction of a pair as the viewer has it: where each pixel goes, or why it has no match."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..transforms.basics.types import Array

COLOURS = np.array([(232, 236, 242), (240, 130, 60), (70, 120, 200), (40, 40, 46), (0, 0, 0)], np.uint8)  # By status.


class Status(IntEnum):
    """Why a pixel has or lacks a match. page_labels.js has the same order."""

    VISIBLE = 0
    OCCLUDED = 1
    OUT_OF_VIEW = 2
    UNKNOWN = 3
    FILL = 4  # Or masked out.


class Direction(NamedTuple):
    aflow: Array  # (2, H, W).
    status: Array  # (H, W) uint8.


def direction_of(aflow: Array, landed: Array, visible: Array, real: Array | bool = True) -> Direction:
    reasons = [~np.broadcast_to(real, visible.shape), np.isnan(aflow).any(axis=0), ~landed, ~visible]
    statuses = [Status.FILL, Status.UNKNOWN, Status.OUT_OF_VIEW, Status.OCCLUDED]
    return Direction(aflow, np.select(reasons, statuses).astype(np.uint8))
