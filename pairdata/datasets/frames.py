"""A user's own RGB-D frames, paired by how much they overlap."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import DataError, StrPath, reading
from ..files.listing import existing_folder
from ..files.text import numbered_lines, read_numbers
from ..transforms import arguments as check
from ..transforms.matrices import Array, inside, resizing
from ..transforms.pixels import Levels
from ..truth.camera import pose_from_quaternion
from ..truth.depth import AGREEMENT
from .base import Request
from .listed import Row
from .posed import PosedPairs, Scene, frame_row

_THUMBNAIL = 64, 48
_CANDIDATES = 200  # Frames that each is compared with: half its neighbours in order, half spread over the rest.


class PosedFrames(PosedPairs):
    """Pairs of RGB-D frames of one static scene. Every depth map is read once, here, to measure overlap.

    Args:
        images, depths: N paths each. Depth is z along the optical axis, at any resolution; 0 is unknown.
        poses: (N, 4, 4), (N, 3, 4), or (N, 7) as tx ty tz qx qy qz qw. Cameras have x right, y down and z forward.
        intrinsics: (fx, fy, cx, cy) or K, for all frames or for each; in image pixels, with centres at integers.
        depth_scale: units of the depth maps per unit of the poses: 1000 for millimetres and metres.
        pose: 'camera_to_world' or 'world_to_camera'.
        distortion: OpenCV's k1, k2, p1, p2[, k3[, k4, k5, k6]]. Needs pycolmap.
        overlap: the range for the share of frame 1's depth that frame 2 sees.
        pairs_per_frame: at most this many partners, spread over that range.
    """

    def __init__(
        self,
        images: Sequence[StrPath],
        depths: Sequence[StrPath],
        poses: Any,
        intrinsics: Any,
        *,
        depth_scale: float,
        pose: str = "camera_to_world",
        distortion: Sequence[float] | None = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        exif: bool = False,
        levels: Levels = None,
    ) -> None:
        self._depth_scale = check.number("depth_scale", depth_scale, 1e-9)
        self._overlap, self._most = (
            check.interval("overlap", overlap, 0, 1),
            check.whole_number("pairs_per_frame", pairs_per_frame, 1),
        )
        self._expected = f"frames whose overlap is within {overlap}; check pose={pose!r} and depth_scale={depth_scale}"
        inverted = check.one_of("pose", pose, ("camera_to_world", "world_to_camera")) == "camera_to_world"
        poses, matrices = _as_poses(poses), _as_intrinsics(intrinsics, len(images))
        if not len(images) == len(depths) == len(poses) == len(matrices):
            counts = f"{len(images)}, {len(depths)}, {len(poses)} and {len(matrices)}"
            raise ValueError(f"images, depths, poses and intrinsics must be as many, got {counts}")
        if distortion is not None and len(distortion) not in (4, 5, 8):
            raise ValueError(f"distortion must be 4, 5 or 8 numbers, got {distortion!r}")
        paths = [os.path.abspath(path) for path in (*images, *depths)]
        root = os.path.commonpath([os.path.dirname(path) for path in paths] or [os.getcwd()])
        names = [os.path.relpath(path, root) for path in paths]

        self._given_frames: list[Row] = []
        for image, depth, matrix, stored in zip(names, names[len(images) :], matrices, poses, strict=False):
            row = frame_row(image, depth, matrix, stored, root)
            row["pose"] = np.linalg.inv(stored)[:3].tolist() if inverted else row["pose"]
            if distortion is not None and any(distortion):
                pinhole = matrix[0, 0], matrix[1, 1], matrix[0, 2] + 0.5, matrix[1, 2] + 0.5
                row["lens"] = "FULL_OPENCV", [*map(float, (*pinhole, *distortion)), *[0.0] * (8 - len(distortion))]
            self._given_frames.append(row)
        super().__init__(root, exif=exif, levels=levels)

    @classmethod
    def from_tum(cls, root: StrPath, intrinsics: Any, max_delay: float = 0.02, **options: Any) -> "PosedFrames":
        """Read a TUM RGB-D folder. Images that have no depth map or pose within `max_delay` seconds are left out."""
        root = existing_folder(root, "rgb.txt, depth.txt and groundtruth.txt")
        (times, images), (depth_times, depths) = (_timed_files(root, name) for name in ("rgb.txt", "depth.txt"))
        track = read_numbers(os.path.join(root, "groundtruth.txt"))
        frames = []
        for time, image in zip(times, images, strict=True):
            depth, pose = (int(np.abs(stamps - time).argmin()) for stamps in (depth_times, track[:, 0]))
            if max(abs(depth_times[depth] - time), abs(track[pose, 0] - time)) <= max_delay:
                frames.append((image, depths[depth], track[pose, 1:]))
        if not frames:
            raise DataError(f"{root}: no image has both a depth map and a pose within max_delay={max_delay} s")
        kept, kept_depths, poses = zip(*frames, strict=True)
        return cls(kept, kept_depths, poses, intrinsics, **{"depth_scale": 5000, **options})

    def _scenes(self) -> Iterator[Scene]:
        rows = self.__dict__.pop("_given_frames")
        if not rows:
            return
        thumbnails, projections, clouds = (np.array(part) for part in zip(*map(self._sketch, rows), strict=True))
        pairs = []
        for first, cloud in enumerate(clouds):
            near = np.arange(first - _CANDIDATES // 4, first + _CANDIDATES // 4 + 1).clip(0, len(rows) - 1)
            others = np.setdiff1d([*near, *np.linspace(0, len(rows) - 1, _CANDIDATES // 2).astype(int)], [first])
            x, y, z = (projections[others] @ cloud).transpose(1, 0, 2)
            x, y = (axis / np.where(z > 0, z, np.nan) for axis in (x, y))
            shown = inside(x, y, _THUMBNAIL)
            column, row = (np.where(shown, axis + 0.499, 0).astype(int) for axis in (x, y))
            # A thumbnail is coarse, so its depths agree less closely than the maps do.
            seen = shown & (np.abs(z * thumbnails[others[:, None], row, column] - 1) < 2 * AGREEMENT)
            share = seen.sum(axis=1) / max(1, np.isfinite(cloud[0]).sum())
            ranked = [
                others[k] for k in np.argsort(share, kind="stable") if self._overlap[0] <= share[k] <= self._overlap[1]
            ]
            spread = np.linspace(0, len(ranked) - 1, min(self._most, len(ranked))).round().astype(int)
            pairs += sorted((first, ranked[k]) for k in spread)
        yield rows, pairs

    def _sketch(self, row: Row) -> tuple[Array, Array, Array]:
        """A frame's 1 / depth as a thumbnail, its projection onto that, and some of its points in the world, (4, n)."""
        request = Request(np.random.default_rng(0))
        size = request.store._image(self._path(row["image"]), self._image_options()).size
        frame = self._frame(row, size, request).undistorted()
        x, y = ((np.arange(count) + 0.5) * side / count - 0.5 for count, side in zip(_THUMBNAIL, size, strict=True))
        nearness = frame.nearness(x[None], y[:, None], interpolated=False)
        u, v = frame.camera.rays(x[None], y[:, None])
        cloud = (np.array([u, v, np.ones_like(u), nearness]) / nearness)[:, 1::3, 1::3].reshape(4, -1)
        projection = resizing(size, _THUMBNAIL) @ frame.camera.intrinsics @ frame.camera.camera_from_world[:3]
        return nearness, projection, frame.camera.world_from_camera @ cloud


def _as_poses(poses: Any) -> Array:
    poses = np.asarray(poses, np.float64)
    if poses.shape[1:] == (7,):
        return pose_from_quaternion(poses)
    if poses.shape[1:] == (3, 4):
        return np.concatenate([poses, np.tile([0, 0, 0, 1], (len(poses), 1, 1))], axis=1)
    if poses.shape[1:] != (4, 4):
        raise ValueError(f"poses must have shape (N, 4, 4), (N, 3, 4) or (N, 7), got {poses.shape}")
    return poses


def _as_intrinsics(intrinsics: Any, count: int) -> Array:
    values = np.asarray(intrinsics, np.float64)
    if values.ndim in (1, 2) and values.shape[-1] == 4:
        matrices = np.array([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] for fx, fy, cx, cy in values.reshape(-1, 4)])
    elif values.ndim in (2, 3) and values.shape[-2:] == (3, 3):
        matrices = values.reshape(-1, 3, 3)
    else:
        raise ValueError(f"intrinsics must be (fx, fy, cx, cy) or a 3x3 K, once or per frame; got shape {values.shape}")
    return np.repeat(matrices, count, axis=0) if len(matrices) == 1 else matrices


def _timed_files(root: str, name: str) -> tuple[Array, list[str]]:
    path, times, files = os.path.join(root, name), [], []
    for number, line in numbered_lines(path):
        with reading(f"{path}, line {number} (expected a time and a file name)"):
            time, file = line.split(maxsplit=1)
            times.append(float(time))
        files.append(os.path.join(root, file))
    if not files:
        raise DataError(f"{path}: it lists no file")
    return np.array(times), files
