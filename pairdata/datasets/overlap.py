"""Pairing frames by how much of one the other sees, measured on thumbnails of their depth."""

from collections.abc import Iterable

import numpy as np

from ..transforms.basics.types import Array
from ..transforms.geometry.camera import project_points
from ..transforms.geometry.matrices import inside, resizing
from ..truth.depth import AGREEMENT
from ..truth.frame import Frame

_THUMBNAIL = 64, 48
_CANDIDATES = 200  # Frames that each is compared with: half its neighbours in order, half spread over the rest.


def pairs_by_overlap(frames: Iterable[Frame], overlap: tuple[float, float], most: int) -> list[tuple[int, int]]:
    """For each frame, up to `most` others that see a share of its depth within `overlap`, spread over that range."""
    thumbnails, projections, clouds = (np.array(part) for part in zip(*map(_sketch, frames), strict=True))
    pairs, last = [], len(clouds) - 1
    for first, cloud in enumerate(clouds):
        near = np.arange(first - _CANDIDATES // 4, first + _CANDIDATES // 4 + 1).clip(0, last)
        others = np.setdiff1d([*near, *np.linspace(0, last, _CANDIDATES // 2).astype(int)], [first])
        x, y, z = project_points(projections[others], *cloud)
        shown = inside(x, y, _THUMBNAIL)
        column, row = (np.where(shown, axis + 0.499, 0).astype(int) for axis in (x, y))
        # A thumbnail is coarse, so its depths agree less closely than the maps do.
        seen = shown & (np.abs(z * thumbnails[others[:, None], row, column] - 1) < 2 * AGREEMENT)
        share = seen.sum(axis=1) / max(1, np.isfinite(cloud[0]).sum())
        ranked = [others[k] for k in np.argsort(share, kind="stable") if overlap[0] <= share[k] <= overlap[1]]
        spread = np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round().astype(int)
        pairs += sorted((first, ranked[k]) for k in spread)
    return pairs


def _sketch(frame: Frame) -> tuple[Array, Array, Array]:
    """A frame's 1 / depth as a thumbnail, its projection onto that, and some of its points in the world, (4, n)."""
    frame, size = frame.undistorted(), frame.size
    x, y = ((np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(_THUMBNAIL, size, strict=True))
    nearness = frame.nearness(x[None], y[:, None], interpolated=False)
    u, v = frame.camera.rays(x[None], y[:, None])
    cloud = (np.array([u, v, np.ones_like(u), nearness]) / nearness)[:, 1::3, 1::3].reshape(4, -1)
    projection = resizing(size, _THUMBNAIL) @ frame.camera.intrinsics @ frame.camera.camera_from_world[:3]
    return nearness, projection, frame.camera.world_from_camera @ cloud
