"""A user's own RGB-D frames, paired by how much they overlap."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError, StrPath, reading
from ..files.listing import existing_folder
from ..files.maps import read_nearness
from ..files.numbers import read_numbers
from ..files.store import Reader
from ..files.text import numbered_lines
from ..transforms import arguments as check
from ..transforms.matrices import Array, Size, inside, resizing, scaling
from ..transforms.pixels import Levels
from ..truth.camera import Lens, pose_from_quaternion
from ..truth.depth import AGREEMENT, Frame
from .base import Request
from .fit import check_not_turned
from .listed import Row
from .posed import PosedPairs, Scene, frame_row, has_pose, inverse_pose

_THUMBNAIL = 64, 48
_MOST_TANGENTIAL = 0.02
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
        intrinsics_size: the (width, height) of the images for which `intrinsics` were made, or (1, 1) if they are in
            shares of the sides. They are scaled to each image. Without it, intrinsics that seem not to fit are refused.
        lens: 'opencv', or 'fisheye' if `distortion` is the k1 to k4 of OpenCV's fisheye model.
        no_data: a stored value, or several, that means unknown in the depth maps besides the usual ones.

    Frames whose pose is NaN, infinite, all zero or None are left out, with one warning.
    """

    _misfit_remedy = (
        "Pass intrinsics_size=(width, height) for the size that they were made for, or (1, 1) if they are in shares "
        "of the sides. If they are right as they are, pass the images' own size."
    )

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
        intrinsics_size: tuple[int, int] | None = None,
        lens: str | None = None,
        no_data: float | Sequence[float] = (),
    ) -> None:
        self._intrinsics_size = None if intrinsics_size is None else check.sides("intrinsics_size", intrinsics_size)
        self._markers, self._lens = check.numbers("no_data", no_data), _as_lens(lens, distortion)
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
        paths = [os.path.abspath(path) for path in (*images, *depths)]
        root = os.path.commonpath([os.path.dirname(path) for path in paths] or [os.getcwd()])
        names = [os.path.relpath(path, root) for path in paths]

        self._given_frames: list[Row] = []
        for image, depth, matrix, stored in zip(names, names[len(images) :], matrices, poses, strict=False):
            frame_row(image, depth, matrix, stored, root)  # A pose is judged as it was given, before it is inverted.
            given = inverse_pose(stored, image) if inverted else stored
            self._given_frames.append(frame_row(image, depth, matrix, given, root))
        super().__init__(root, exif=exif, levels=levels)

    @classmethod
    def from_tum(cls, root: StrPath, intrinsics: Any, max_delay: float = 0.02, **options: Any) -> "PosedFrames":
        """Read a TUM RGB-D folder. Images that have no depth map or pose within `max_delay` seconds are left out."""
        root = existing_folder(root, "rgb.txt, depth.txt and groundtruth.txt")
        (times, images), (depth_times, depths) = (_timed_files(root, name) for name in ("rgb.txt", "depth.txt"))
        track = read_numbers(path := os.path.join(root, "groundtruth.txt"))
        if track.shape[1:] != (8,):
            raise DataError(f"{path}: expected rows of a time and tx ty tz qx qy qz qw, got {track.shape[-1]} numbers")
        is_posed = np.array([has_pose(pose) for pose in _as_poses(track[:, 1:])])
        depth_times, track_times = _real_times(depth_times), _real_times(track[:, 0])
        frames = []
        for time, image in zip(_real_times(times), images, strict=True):
            if np.isinf(time):
                frames.append((image, depths[0], np.full(7, np.nan)))
                continue
            depth_delays, delays = np.abs(depth_times - time), np.abs(track_times - time)
            # The nearest row that has a pose, if one is near enough. Otherwise the frame is reported as having none.
            pose = int((delays + 2 * max_delay * ~is_posed).argmin())
            if max(depth_delays.min(), delays[pose]) <= max_delay:
                frames.append((image, depths[int(depth_delays.argmin())], track[pose, 1:]))
        if not frames:
            raise DataError(f"{root}: no image has both a depth map and a pose within max_delay={max_delay} s")
        kept, kept_depths, poses = zip(*frames, strict=True)
        return cls(kept, kept_depths, poses, intrinsics, **{"depth_scale": 5000, **options})

    def _scenes(self) -> Iterator[Scene]:
        given = self.__dict__.pop("_given_frames")
        yield [row for row in given if row["pose"] is None], []
        if not (rows := [row for row in given if row["pose"] is not None]):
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

    def _depth_reader(self, path: str) -> Reader:
        return partial(read_nearness, markers=self._markers)

    def _intrinsics_for(self, row: Row, size: Size) -> Array:
        if self._intrinsics_size is None:
            return super()._intrinsics_for(row, size)
        if self._intrinsics_size == (1, 1):  # Shares count from the image's corner, not from its first pixel's centre.
            return scaling(*size, 0.5, 0.5) @ row["K"]
        check_not_turned(self._path(row["image"]), size, self._intrinsics_size, "Try the other `exif`.")
        return resizing(self._intrinsics_size, size) @ row["K"]

    def _frame(self, row: Row, size: Size, request: Request) -> Frame:
        frame = super()._frame(row, size, request)
        if self._lens is None:
            return frame
        (fx, _, cx), (_, fy, cy), _ = frame.camera.intrinsics.tolist()
        lens = Lens(self._lens[0], (fx, fy, cx + 0.5, cy + 0.5, *self._lens[1]))
        return replace(frame, camera=replace(frame.camera, lens=lens))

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


def _as_lens(lens: str | None, distortion: Sequence[float] | None) -> tuple[str, tuple[float, ...]] | None:
    """COLMAP's name for the model, and its coefficients."""
    values = () if distortion is None else tuple(np.asarray(distortion, np.float64).ravel().tolist())
    if not np.isfinite(values).all() or (distortion is not None and len(values) not in (4, 5, 8)):
        raise ValueError(f"distortion must be 4, 5 or 8 finite numbers, got {distortion!r}")
    if lens is not None and check.one_of("lens", lens, ("opencv", "fisheye")) == "fisheye":
        if len(values) > 4:
            raise ValueError(f"lens='fisheye' takes a distortion of four numbers, k1 to k4, got {distortion!r}")
        return "OPENCV_FISHEYE", values or (0.0,) * 4
    if lens is None and len(values) == 4 and max(map(abs, values[2:])) > _MOST_TANGENTIAL:
        raise ValueError(
            f"the last two of distortion={distortion!r} are too large for p1 and p2, and may be a fisheye's k3 and k4. "
            "Pass lens='fisheye' or lens='opencv'."
        )
    return ("FULL_OPENCV", values + (0.0,) * (8 - len(values))) if any(values) else None


def _real_times(times: Array) -> Array:
    """With inf for what stands for no time: NaN, a repeated 0 or -1, or another marker."""
    repeated = [marker for marker in (0, -1) if (times == marker).sum() > 1]
    return np.where(np.isfinite(times) & ~np.isin(times, [-9999, *repeated]), times, np.inf)


def _as_poses(poses: Any) -> Array:
    if not isinstance(poses, np.ndarray) or poses.dtype == object:
        blank = np.full(next((np.shape(pose) for pose in poses if pose is not None), (7,)), np.nan)
        poses = [blank if pose is None else np.asarray(pose) for pose in poses]
    poses = np.asarray(poses, np.float64)
    if poses.shape[1:] == (7,):
        first, last = (np.abs(np.linalg.norm(part, axis=1) - 1) < 0.01 for part in (poses[:, :4], poses[:, 3:]))
        if first.sum() > 2 * last.sum() and first.mean() > 0.5:
            raise ValueError("poses of seven numbers are tx ty tz qx qy qz qw, but these begin with their quaternion")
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
