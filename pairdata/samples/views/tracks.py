"""Points of view 0, followed through all views."""

import numpy as np

from ...transforms.core.arrays import Array
from ...transforms.core.randomness import Rng
from ...truth.views import Views

_CANDIDATES_PER_TRACK = 3


def follow_tracks(views: Views, count: int, rng: Rng) -> tuple[Array, Array]:
    """Return positions, (S, count, 2) float32 with NaN where unknown, and where they are visible, (S, count).

    Tracks start at distinct pixels, and those that some other view sees are preferred. If fewer than `count` pixels
    have any ground truth, the last tracks are unknown in every view.
    """
    width, height = views.views[0].size
    candidates = rng.choice(width * height, min(width * height, _CANDIDATES_PER_TRACK * count), replace=False)
    positions, visible = _follow(views, candidates)
    if visible[1:].any(axis=0).sum() < count:  # The truth is sparse or the overlap is small, so look at every pixel.
        labelled = np.flatnonzero(np.isfinite(views.pair(0, 1).dense(occlusion=False)[0][0]))
        further = rng.permutation(np.setdiff1d(labelled, candidates))[: 4 * _CANDIDATES_PER_TRACK * count]
        positions, visible = _follow(views, np.concatenate([candidates, further]))

    is_known = np.isfinite(positions[1:, :, 0]).any(axis=0)
    merit = is_known.astype(int) + visible[1:].any(axis=0)
    best = np.argsort(-merit, kind="stable")[: min(count, int(is_known.sum()))]
    tracks = np.full((len(views.views), count, 2), np.nan, np.float32)
    track_visible = np.zeros((len(views.views), count), bool)
    tracks[:, : len(best)] = positions[:, best]
    track_visible[:, : len(best)] = visible[:, best]
    return tracks, track_visible


def _follow(views: Views, pixels: Array) -> tuple[Array, Array]:
    """Return where the pixels of view 0 with those flat indices are in each view, and whether they are visible."""
    first = views.views[0]
    y, x = (axis.astype(np.float32) for axis in np.divmod(pixels, first.size[0]))
    is_real = first.real(x, y)
    on_original = first.view_from_original.inverse()(x, y)
    positions, visible = [np.stack([x, y], axis=1)], [is_real]
    for other in range(1, len(views.views)):
        pair = views.pair(0, other)
        landed = pair.truth.map(*on_original)
        occluded = pair.truth.occluded(*on_original, *landed)
        x2, y2 = pair.view2.view_from_original(*landed)
        is_seen = is_real & pair.lands(x2, y2)
        positions.append(np.where(is_real[:, None], np.stack([x2, y2], axis=1), np.nan))
        visible.append(is_seen if occluded is None else is_seen & ~occluded)
    return np.array(positions), np.array(visible)
