"""Pairing frames by their overlap, which is measured on thumbnails of their depth, or estimated if they have none."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...transforms.core.arrays import Array
from ...transforms.geometry.camera import Camera, meeting_depths, project_points
from ...transforms.geometry.matrices import inside, invert, project, resizing
from ...truth.depth import AGREEMENT
from ...truth.frame import Frame

_THUMBNAIL = 64, 48
_CANDIDATES = 200  # Each frame is compared with this many: half are its neighbours, and half are spread over the scene.
_WIDEST_TURN = 0.5  # The cosine of 60 degrees. Without depth to show occlusion, views further apart are not paired.
_USUAL_DEPTH = 20  # The assumed depth, as a multiple of the distance from a camera to its nearest neighbour.


def pairs_by_overlap(frames: Iterable[Frame], overlap: tuple[float, float], most: int) -> tuple[Array, Array]:
    """Pair each frame with up to `most` others that see a fraction of it within `overlap`, spread over that range.

    Return the pairs, (M, 2) int32, and those fractions, (M,) float32.
    A frame with no depth is treated as a fronto-parallel plane at an estimated distance.
    """
    columns = zip(*map(_sketch, frames), strict=True)
    cameras, is_guessed, is_sparse, thumbnails, projections, clouds = map(np.array, columns)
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
        measured = thumbnails[others[:, None], row, column]
        agrees = np.abs(z * measured - 1) < 2 * AGREEMENT
        faces = poses[others, :3, 2] @ poses[first, :3, 2] > _WIDEST_TURN
        # Without a depth to compare with, a point counts as seen by a camera that faces the same way.
        is_either_guessed = is_guessed[others] | is_guessed[first]
        is_unmeasured = is_sparse[others, None] & np.isnan(measured)
        cannot_compare = is_either_guessed[:, None] | is_unmeasured
        seen = shown & np.where(cannot_compare, faces[:, None], agrees)
        fractions = seen.sum(axis=1) / max(1, np.isfinite(cloud[0]).sum())
        ranked = [k for k in np.argsort(fractions, kind="stable") if overlap[0] <= fractions[k] <= overlap[1]]
        spread = np.linspace(0, len(ranked) - 1, min(most, len(ranked))).round().astype(int)
        for k in sorted(ranked[place] for place in spread):
            pairs.append((first, others[k]))
            overlaps.append(fractions[k])
    return np.array(pairs, np.int32).reshape(-1, 2), np.array(overlaps, np.float32)


def _guessed_depths(cameras: list[Camera], poses: Array) -> Array:
    """Return each camera's distance to the point where the optical axes meet, or a default if they do not converge."""
    centres = poses[:, :3, 3]
    apart = (np.linalg.norm(centres - centre, axis=1) for centre in centres[:: len(centres) // _CANDIDATES + 1])
    step = np.median([distances.min(initial=np.inf, where=distances > 0) for distances in apart])
    return np.fmin(meeting_depths(cameras), _USUAL_DEPTH * step if step < np.inf else 1)


class _Sketch(NamedTuple):
    """What is kept of a frame while its scene's pairs are found."""

    camera: Camera
    is_guessed: bool  # The frame has no depth map.
    is_sparse: bool  # Its depth is known only at scattered pixels, as from LiDAR or structure from motion.
    thumbnail: Array  # Inverse depth.
    projection: Array  # From world coordinates to the thumbnail's pixels.
    cloud: Array  # Some of its points, (4, n), in camera coordinates.


def _sketch(frame: Frame) -> _Sketch:
    camera, frame = frame.camera, frame.undistorted()
    x, y = ((np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(_THUMBNAIL, frame.size, strict=True))
    x, y = x[None], y[:, None]
    if frame.inverse_depth is None:
        thumbnail = np.ones(_THUMBNAIL[::-1])
    else:
        thumbnail = frame.inverse_depth_at(x, y, interpolated=False)
    u, v = frame.camera.rays(x, y)
    cloud = (np.array([u, v, np.ones_like(u), thumbnail]) / thumbnail)[:, 1::3, 1::3].reshape(4, -1)

    is_sparse = (
        frame.inverse_depth is not None and np.isnan(thumbnail).mean() > 0.5 and _is_sparse(frame.inverse_depth[:])
    )
    if is_sparse:  # A regular grid would miss nearly all of its points.
        x, y, inverse_depth = _known_points(frame)
        column, row = (
            ((axis + 0.5) * count / side).astype(int)
            for axis, count, side in zip((x, y), _THUMBNAIL, frame.size, strict=True)
        )
        thumbnail[row.clip(0, _THUMBNAIL[1] - 1), column.clip(0, _THUMBNAIL[0] - 1)] = inverse_depth
        chosen = np.linspace(0, len(x) - 1, cloud.shape[1]).astype(int)
        u, v = frame.camera.rays(x[chosen], y[chosen])
        cloud = np.array([u, v, np.ones_like(u), inverse_depth[chosen]]) / inverse_depth[chosen]
    projection = resizing(frame.size, _THUMBNAIL) @ frame.camera.intrinsics @ frame.camera.camera_from_world[:3]
    return _Sketch(camera, frame.inverse_depth is None, is_sparse, thumbnail, projection, cloud.astype(np.float64))


def _is_sparse(inverse_depth: Array) -> bool:
    """Whether most known pixels lack a known neighbour to the right or below, unlike those of a map with holes."""
    known = np.isfinite(inverse_depth)
    return bool((known[:-1, :-1] & known[1:, :-1] & known[:-1, 1:]).sum() < known.sum() / 2)


def _known_points(frame: Frame) -> tuple[Array, Array, Array]:
    """Return where an undistorted frame's map has a depth, in pixels of the image, and 1 / depth there."""
    stored: Any = frame.inverse_depth
    values = stored[:]
    rows, columns = np.nonzero(np.isfinite(values))
    image_from_map = resizing(values.shape[::-1], frame.size)
    if frame.depth_from_image is not None:
        image_from_map = invert(frame.depth_from_image)
    x, y = project(image_from_map, columns.astype(float), rows.astype(float))
    if frame.removed_lens is not None:
        x, y = frame.removed_lens.inverse()(x, y)
    return np.nan_to_num(x), np.nan_to_num(y), values[rows, columns] * frame.depth_scale
