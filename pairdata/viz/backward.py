"""The backward flow for display, where the ground truth goes only from image 1 to image 2.

Each layer has its own motion. That of an occluder is known in both directions, so only the scene's flow is inverted.
That is done on the whole images and without the occluders, so neither the crop nor an occluder leaves a hole in it.
"""

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.rendering.sprite import topmost
from ..truth.occluders import scene_of
from ..truth.pair import Pair
from .direction import DirectionMap, Status
from .inversion import inverted

_NARROWEST_GAP = 3  # A gap between matches that is narrower than this many pixels may be due to sampling alone.


def completed(backward: DirectionMap, pair: Pair) -> DirectionMap:
    """Return a pair's backward labels with their unknown pixels filled in, as far as the forward flow allows.

    A pixel on which a point of image 1 lands gets that point. A pixel on which none lands gets no position, and only
    an estimate of the reason.
    """
    scene = scene_of(pair.truth)
    is_unknown = backward.status == Status.UNKNOWN
    if scene.is_listed or not scene.is_known or not is_unknown.any():
        return backward
    view1, view2 = pair.views
    x2, y2 = np.broadcast_arrays(*view2.on_original())
    targets = np.column_stack([x2[is_unknown], y2[is_unknown]]).astype(np.float64)
    points, estimates = inverted(scene, view1.original_size, view2.original_size, targets)

    status = backward.status.copy()
    status[is_unknown] = _statuses(pair, points, estimates)
    _forget_narrow_gaps(status)
    aflow = backward.aflow.copy()
    aflow[:, is_unknown] = view1.view_from_original(*points.T)
    return DirectionMap(aflow, status)


def _statuses(pair: Pair, points: Array, estimates: Array) -> Array:
    """Return the statuses of pixels of image 2, given what `inverted` says of their places on the whole image 1."""
    view1 = pair.view1

    def is_in_view(places: Array) -> Array:
        return pair.reversed().lands(*view1.view_from_original(*places.T))

    has_point = np.isfinite(points[:, 0])
    has_estimate = np.isfinite(estimates[:, 0])
    is_behind_occluder = np.zeros(len(points), bool)
    if view1.sprites:
        is_behind_occluder = topmost(view1.sprites, *points.T) >= 0
    # The first condition that holds gives the status.
    conditions = {
        Status.OUT_OF_VIEW: has_point & ~is_in_view(points),
        Status.OCCLUDED: has_point & is_behind_occluder,
        Status.VISIBLE: has_point,
        Status.PROBABLY_OUT_OF_VIEW: has_estimate & ~is_in_view(estimates),
        Status.PROBABLY_OCCLUDED: has_estimate,
    }
    return np.select(list(conditions.values()), list(conditions), default=Status.UNKNOWN)


def _forget_narrow_gaps(status: Array) -> None:
    """Call pixels unknown, in place, if they are probably occluded but form only a speck or a thin line."""
    is_gap = status == Status.PROBABLY_OCCLUDED
    square = np.ones((_NARROWEST_GAP, _NARROWEST_GAP), np.uint8)
    is_wide_gap = cv2.morphologyEx(is_gap.view(np.uint8), cv2.MORPH_OPEN, square).view(bool)
    status[is_gap & ~is_wide_gap] = Status.UNKNOWN
