"""One direction of a pair as the viewer has it: where each pixel goes, or why it has no match."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import inside

COLOURS = np.array([(232, 236, 242), (240, 130, 60), (70, 120, 200), (40, 40, 46), (0, 0, 0)], np.uint8)  # By status.


class Status(IntEnum):
    """Why a pixel has or lacks a match. page_labels.js has the same order."""

    VISIBLE = 0
    OCCLUDED = 1
    OUT_OF_VIEW = 2
    UNKNOWN = 3
    FILL = 4  # Or masked out.


class DirectionMap(NamedTuple):
    aflow: Array  # (2, H, W).
    status: Array  # (H, W) uint8.


def direction_of(aflow: Array, landed: Array, visible: Array, real: Array | bool = True) -> DirectionMap:
    reasons = [~np.broadcast_to(real, visible.shape), np.isnan(aflow).any(axis=0), ~landed, ~visible]
    statuses = [Status.FILL, Status.UNKNOWN, Status.OUT_OF_VIEW, Status.OCCLUDED]
    return DirectionMap(aflow, np.select(reasons, statuses).astype(np.uint8))


_REACH = 1.0  # Pixels of image 1, or of image 2 if those are larger: how far a pixel speaks for its surroundings.


def completed(backward: DirectionMap, forward: DirectionMap) -> DirectionMap:
    """`backward`, with its unknown pixels filled in where `forward` tells: with a match, or with why there is none."""
    unknown, visible = backward.status == Status.UNKNOWN, forward.status == Status.VISIBLE
    if not unknown.any() or not visible.any():
        return backward
    starts, ends = np.argwhere(visible)[:, ::-1], forward.aflow[:, visible].T
    height, width = unknown.shape
    columns, rows = np.rint(ends).clip(0, (width - 1, height - 1)).astype(int).T
    landed = np.full(unknown.shape, -1)
    landed[rows, columns] = np.arange(len(starts))
    labels = cv2.distanceTransformWithLabels(
        (landed < 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    nearest = landed[landed >= 0][labels.astype(np.intp)[unknown] - 1]

    # From the nearest landing, go on by the zoom and turn that the whole pair shares.
    some = slice(None, None, len(starts) // 5000 + 1)
    slope = np.linalg.lstsq(ends[some] - ends[some].mean(0), starts[some] - starts[some].mean(0), None)[0]
    missed = np.argwhere(unknown)[:, ::-1] - ends[nearest]
    onwards = missed @ slope
    x, y = (starts[nearest] + onwards).T
    is_match = np.minimum(np.abs(onwards).max(axis=1), np.abs(missed).max(axis=1)) <= _REACH
    size = visible.shape[1], visible.shape[0]
    is_dense = cv2.erode((forward.status < Status.UNKNOWN).view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    is_known = is_dense[np.rint(y).clip(0, size[1] - 1).astype(int), np.rint(x).clip(0, size[0] - 1).astype(int)]
    # Where all of image 1 has truth and nothing of it lands, image 2 shows what is hidden there, or beyond its rim.
    reasons = [is_match, ~is_known, inside(x, y, size)], [Status.VISIBLE, Status.UNKNOWN, Status.OCCLUDED]
    aflow, status = backward.aflow.copy(), backward.status.copy()
    status[unknown] = np.select(*reasons, Status.OUT_OF_VIEW)
    aflow[:, unknown] = np.where(is_match | is_known, (x, y), np.nan)
    return DirectionMap(aflow, status)
