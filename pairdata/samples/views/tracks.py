"""Points of view 0, followed through all views."""

from typing import NamedTuple

import numpy as np

from ...transforms.core.arrays import Array
from ...transforms.core.randomness import Rng
from ...truth.views import Views

_CANDIDATES_PER_TRACK = 3


class Tracks(NamedTuple):
    positions: Array  # (S, N, 2) float32, with NaN where unknown.
    visible: Array  # (S, N).
    occlusion_known: Array  # (S, N): where the ground truth settles `visible`.


def follow_tracks(views: Views, count: int, rng: Rng) -> Tracks:
    """Return `count` tracks that start at distinct pixels. Pixels that another view sees are preferred.

    If fewer than `count` pixels have any ground truth, the last tracks are unknown in every view.
    """
    width, height = views.views[0].size
    candidates = rng.choice(width * height, min(width * height, _CANDIDATES_PER_TRACK * count), replace=False)
    found = follow_pixels(views, 0, candidates)
    if found.visible[1:].any(axis=0).sum() < count:  # Labels are sparse or the overlap is small: try more.
        aflow = views.pair(0, 1).dense(occlusion=False)[0]
        labelled = np.flatnonzero(np.isfinite(aflow[0]))
        untried = np.setdiff1d(labelled, candidates)
        further = rng.permutation(untried)[: 4 * _CANDIDATES_PER_TRACK * count]
        found = follow_pixels(views, 0, np.concatenate([candidates, further]))

    is_known = np.isfinite(found.positions[1:, :, 0]).any(axis=0)
    priority = is_known.astype(int) + found.visible[1:].any(axis=0)
    best = np.argsort(-priority, kind="stable")[: min(count, int(is_known.sum()))]
    shape = len(views.views), count
    tracks = Tracks(np.full((*shape, 2), np.nan, np.float32), np.zeros(shape, bool), np.zeros(shape, bool))
    for chosen, values in zip(tracks, found, strict=True):
        chosen[:, : len(best)] = values[:, best]
    return tracks


def follow_pixels(views: Views, origin: int, pixels: Array) -> Tracks:
    """Return the tracks of the pixels of view `origin` that have those flat indices."""
    start = views.views[origin]
    y, x = (axis.astype(np.float32) for axis in np.divmod(pixels, start.size[0]))
    is_real = start.real(x, y)
    on_original = start.view_from_original.inverse()(x, y)
    positions, visible, occlusion_known = [], [], []
    for other in range(len(views.views)):
        if other == origin:
            positions.append(np.stack([x, y], axis=1))
            visible.append(is_real)
            occlusion_known.append(is_real)
            continue
        pair = views.pair(origin, other)
        landed = pair.truth.map(*on_original)
        occluded = pair.truth.occluded(*on_original, *landed)
        in_view = np.array(pair.view2.view_from_original(*landed))
        is_seen = is_real & pair.lands(*in_view)
        positions.append(np.where(is_real[:, None], in_view.T, np.nan))
        visible.append(is_seen if occluded is None else is_seen & ~occluded)
        knows_occlusion = pair.truth.knows_occlusion(*on_original, *landed)
        occlusion_known.append(is_real & pair.with_what_is_out_of_view(knows_occlusion, in_view))
    return Tracks(np.array(positions), np.array(visible), np.array(occlusion_known))
