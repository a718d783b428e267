"""One direction of a pair as the viewer shows it: where each pixel lands, or why it has no match."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import inside

# These are the RGB colours of the statuses, in the order of `Status`.
COLOURS = np.array([(232, 236, 242), (240, 130, 60), (70, 120, 200), (40, 40, 46), (0, 0, 0)], np.uint8)

# A match is extrapolated up to this many pixels, measured in whichever image has the larger pixels.
_REACH = 1.0
_MOST_FITTED = 5000  # The zoom and rotation of a pair are fitted to at most this many matches.


class Status(IntEnum):
    """Why a pixel has or lacks a match. page_labels.js has the same order."""

    VISIBLE = 0
    OCCLUDED = 1
    OUT_OF_VIEW = 2
    UNKNOWN = 3
    FILL = 4  # The pixel is fill, or it is masked out.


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


def completed(backward: DirectionMap, forward: DirectionMap) -> DirectionMap:
    """Return the backward flow with its unknown pixels filled in, as far as the forward flow allows.

    A pixel that is filled in gets either a match, or the reason why it has none.
    """
    is_unknown = backward.status == Status.UNKNOWN
    is_visible = forward.status == Status.VISIBLE
    if not is_unknown.any() or not is_visible.any():
        return backward
    # The forward matches lead from `starts` in image 1 to `ends` in image 2. Both are (N, 2).
    starts = np.argwhere(is_visible)[:, ::-1]
    ends = forward.aflow[:, is_visible].T

    # Each unknown pixel of image 2 is extrapolated from the match that ends nearest to it.
    nearest = _nearest_points(ends, is_unknown)
    offsets2 = np.argwhere(is_unknown)[:, ::-1] - ends[nearest]
    offsets1 = offsets2 @ _linear_fit(ends, starts)
    x, y = (starts[nearest] + offsets1).T
    has_match = np.minimum(np.abs(offsets1).max(axis=1), np.abs(offsets2).max(axis=1)) <= _REACH

    # If image 1 has dense ground truth around (x, y) and yet none of it lands on the pixel, then the pixel shows
    # something that is occluded in image 1, or out of its view.
    height, width = is_visible.shape
    has_truth = forward.status < Status.UNKNOWN
    has_dense_truth = cv2.erode(has_truth.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)
    rows = np.rint(y).clip(0, height - 1).astype(int)
    columns = np.rint(x).clip(0, width - 1).astype(int)
    is_explained = has_dense_truth[rows, columns]

    status = backward.status.copy()
    status[is_unknown] = np.select(
        [has_match, ~is_explained, inside(x, y, (width, height))],
        [Status.VISIBLE, Status.UNKNOWN, Status.OCCLUDED],
        default=Status.OUT_OF_VIEW,
    )
    aflow = backward.aflow.copy()
    aflow[:, is_unknown] = np.where(has_match | is_explained, (x, y), np.nan)
    return DirectionMap(aflow, status)


def _nearest_points(points: Array, mask: Array) -> Array:
    """Return, for each true pixel of an (H, W) mask in row order, the index of the nearest of the (N, 2) points."""
    height, width = mask.shape
    columns, rows = np.rint(points).clip(0, (width - 1, height - 1)).astype(int).T
    point_at_pixel = np.full(mask.shape, -1)
    point_at_pixel[rows, columns] = np.arange(len(points))
    is_empty = point_at_pixel < 0
    # OpenCV numbers the pixels that hold a point in row order, from 1, and gives every pixel the nearest one's number.
    _, numbers = cv2.distanceTransformWithLabels(
        is_empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    points_in_row_order = point_at_pixel[~is_empty]
    return points_in_row_order[numbers.astype(np.intp)[mask] - 1]


def _linear_fit(sources: Array, targets: Array) -> Array:
    """Return the zoom and rotation that all matches share, as the (2, 2) matrix that multiplies row vectors."""
    stride = len(sources) // _MOST_FITTED + 1
    sources, targets = sources[::stride], targets[::stride]
    return np.linalg.lstsq(sources - sources.mean(0), targets - targets.mean(0), None)[0]
