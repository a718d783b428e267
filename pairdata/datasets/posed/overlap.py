"""Pairing frames by how much of one the other sees, measured on thumbnails of their depth, or else guessed."""

from collections.abc import Iterable

import numpy as np

from ...transforms.core.arrays import Array
from ...transforms.geometry.camera import Camera, meeting_depths, project_points
from ...transforms.geometry.matrices import inside, resizing
from ...truth.depth import AGREEMENT
from ...truth.frame import Frame

_THUMBNAIL = 64, 48
_CANDIDATES = 200  # Frames that each is compared with: half its neighbours in order, half spread over the rest.


_WIDEST_TURN = 0.5  # The cosine of 60 degrees. With no depth to say what is hidden, views further apart are no pair.
_USUAL_DEPTH = 20  # In steps from one camera to the nearest.


def pairs_by_overlap(frames: Iterable[Frame], overlap: tuple[float, float], most: int) -> tuple[Array, Array]:
    """Pair each frame with up to `most` others that see a fraction of it within `overlap`, spread over that range.

    Return the pairs, (M, 2) int32, and those fractions, (M,) float32.
    A frame with no depth is taken to show a wall, at a guessed distance.
    """
    sketches = [(frame.camera, frame.inverse_depth is None, *_sketch(frame)) for frame in frames]
    cameras, is_guessed, thumbnails, projections, clouds = (np.array(part) for part in zip(*sketches, strict=True))
    poses = np.array([camera.world_from_camera for camera in cameras])
    if is_guessed.any():
        depths = _guessed_depths(list(cameras), poses)[is_guessed, None, None]
        clouds[is_guessed, :3] *= depths
    clouds = poses @ clouds
    pairs, overlaps, last = [], [], len(clouds) - 1
    for first, cloud in enumerate(clouds):
        near = np.arange(first - _CANDIDATES // 4, first + _CANDIDATES // 4 + 1).clip(0, last)
        others = np.setdiff1d([*near, *np.linspace(0, last, _CANDIDATES // 2).astype(int)], [first])
        x, y, z = project_points(projections[others], *cloud)
        shown = inside(x, y, _THUMBNAIL)
        column, row = (np.where(shown, axis + 0.499, 0).astype(int) for axis in (x, y))
        # A thumbnail is coarse, so its depths agree less closely than the maps do.
        agrees = np.abs(z * thumbnails[others[:, None], row, column] - 1) < 2 * AGREEMENT
        faces = poses[others, :3, 2] @ poses[first, :3, 2] > _WIDEST_TURN
        seen = shown & np.where((is_guessed[others] | is_guessed[first])[:, None], faces[:, None], agrees)
        share = seen.sum(axis=1) / max(1, np.isfinite(cloud[0]).sum())
        ranked = [k for k in np.argsort(share, kind="stable") if overlap[0] <= share[k] <= overlap[1]]
        spread = np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round().astype(int)
        for k in sorted(ranked[place] for place in spread):
            pairs.append((first, others[k]))
            overlaps.append(share[k])
    return np.array(pairs, np.int32).reshape(-1, 2), np.array(overlaps, np.float32)


def _guessed_depths(cameras: list[Camera], poses: Array) -> Array:
    """How far each camera is from where all look, if they do converge; otherwise a usual distance."""
    centres = poses[:, :3, 3]
    apart = (np.linalg.norm(centres - centre, axis=1) for centre in centres[:: len(centres) // _CANDIDATES + 1])
    step = np.median([distances.min(initial=np.inf, where=distances > 0) for distances in apart])
    return np.fmin(meeting_depths(cameras), _USUAL_DEPTH * step if step < np.inf else 1)


def _sketch(frame: Frame) -> tuple[Array, Array, Array]:
    """A frame's 1 / depth as a thumbnail, its projection onto that, and some of its points in its own axes, (4, n)."""
    frame, size = frame.undistorted(), frame.size
    x, y = ((np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(_THUMBNAIL, size, strict=True))
    inverse_depth = frame.inverse_depth_at(x[None], y[:, None], interpolated=False)
    inverse_depth = np.ones_like(inverse_depth) if frame.inverse_depth is None else inverse_depth
    u, v = frame.camera.rays(x[None], y[:, None])
    cloud = (np.array([u, v, np.ones_like(u), inverse_depth]) / inverse_depth)[:, 1::3, 1::3].reshape(4, -1)
    projection = resizing(size, _THUMBNAIL) @ frame.camera.intrinsics @ frame.camera.camera_from_world[:3]
    return inverse_depth, projection, cloud.astype(np.float64)
