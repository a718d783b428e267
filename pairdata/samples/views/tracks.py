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
    occlusion_known: Array  # (S, N): where `visible` is a fact.


def follow_tracks(views: Views, count: int, rng: Rng) -> Tracks:
    """Return `count` tracks that start at distinct pixels. Those that some other view sees are preferred.

    If fewer than `count` pixels have any ground truth, the last tracks are unknown in every view.
    """
    width, height = views.views[0].size
    candidates = rng.choice(width * height, min(width * height, _CANDIDATES_PER_TRACK * count), replace=False)
    found = follow_pixels(views, 0, candidates)
    if found.visible[1:].any(axis=0).sum() < count:  # The truth is sparse or the overlap small, so try every pixel.
        labelled = np.flatnonzero(np.isfinite(views.pair(0, 1).dense(occlusion=False)[0][0]))
        further = rng.permutation(np.setdiff1d(labelled, candidates))[: 4 * _CANDIDATES_PER_TRACK * count]
        found = follow_pixels(views, 0, np.concatenate([candidates, further]))

    is_known = np.isfinite(found.positions[1:, :, 0]).any(axis=0)
    merit = is_known.astype(int) + found.visible[1:].any(axis=0)
    best = np.argsort(-merit, kind="stable")[: min(count, int(is_known.sum()))]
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
    positions, visible, is_fact = [], [], []
    for other in range(len(views.views)):
        if other == origin:
            positions.append(np.stack([x, y], axis=1))
            visible.append(is_real)
            is_fact.append(is_real)
            continue
        pair = views.pair(origin, other)
        landed = pair.truth.map(*on_original)
        occluded = pair.truth.occluded(*on_original, *landed)
        in_view = np.array(pair.view2.view_from_original(*landed))
        is_seen = is_real & pair.lands(*in_view)
        positions.append(np.where(is_real[:, None], in_view.T, np.nan))
        visible.append(is_seen if occluded is None else is_seen & ~occluded)
        knows_occlusion = pair.truth.knows_occlusion(*on_original, *landed)
        is_fact.append(is_real & pair.with_what_is_out_of_view(knows_occlusion, in_view))
    return Tracks(np.array(positions), np.array(visible), np.array(is_fact))
