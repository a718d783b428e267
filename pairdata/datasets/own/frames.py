"""A user's own RGB-D frames, paired by how much they overlap."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import StrPath
from ...io.cache.disk import Cache
from ...io.maps.depth import read_depth
from ...io.notes import Notes
from ...io.storage.folder import Folder
from ...io.storage.paths import under_one_root
from ...transforms.core import arguments as check
from ...transforms.core.arrays import Array
from ...transforms.core.printing import call_text
from ...transforms.geometry.camera import pose_from_quaternion
from ..image_options import PairBands, PairLevels
from ..pairs import Provenance
from ..posed.base import PosedPairs
from ..posed.misread import Passed, likeliest_misreading
from ..scenes.frame import AXES, PosedFrame
from ..scenes.scene import Scene
from ..specified import made_by
from ..summary import warn_of
from .tum import read_tum

_MOST_TANGENTIAL = 0.02
_SAMPLED = 5  # Frames on which the usual mistakes are tried, when no two overlap.


class PosedFrames(PosedPairs):
    """Pairs of posed frames of one static scene. Unless `pairs` are given, every depth map is read here, for overlap.

    Args:
        images, depths: N paths each. Depth has any resolution, and 0 is unknown. With None, the cameras are all the
            truth that there is.
        poses: (N, 4, 4), (N, 3, 4), or (N, 7) as tx ty tz qx qy qz qw.
        intrinsics: (fx, fy, cx, cy) or K, for all frames or for each; in image pixels, with centres at integers.
        depth_scale: units of the depth maps per unit of the poses: 1000 for millimetres and metres.
        pose: 'camera_to_world' or 'world_to_camera'.
        distortion: OpenCV's k1, k2, p1, p2[, k3[, k4, k5, k6]].
        overlap: the range for the share of frame 1's depth that frame 2 sees.
        pairs_per_frame: at most this many partners, spread over that range.
        intrinsics_size: the (width, height) of the images for which `intrinsics` were made, or (1, 1) if they are in
            shares of the sides. They are scaled to each image. Without it, intrinsics that seem not to fit are refused.
        lens: 'opencv', or 'fisheye' if `distortion` is the k1 to k4 of OpenCV's fisheye model.
        no_data: a stored value, or several, that means unknown in the depth maps besides the usual ones.
        masks: N paths of masks at any resolution, set where the image is to be used.
        max_depth: in the poses' units. What a map has beyond that, such as sky, is unknown.
        depth: 'z' along the optical axis, or 'distance' along each ray.
        axes: 'opencv' for cameras with x right, y down and z forward, or 'opengl' for y up and z backward.
        depth_intrinsics: as `intrinsics`, in the depth maps' pixels, if those are no resize of the images.
        pairs: (M, 2) indices of frames, in place of those found by overlap.
        cache: a folder or `Cache` that keeps the pairs found, so that a second start opens no depth map.
        bands: the one or three bands of a TIFF that are read, counted from 0.

    Frames whose pose is NaN, infinite, all zero or None are left out, with one warning.
    """

    spec_methods = (*PosedPairs.spec_methods, "from_tum")
    harmless_folders = None
    _misfit_remedy = (
        "Pass intrinsics_size=(width, height) for the size that they were made for, or (1, 1) if they are in shares "
        "of the sides. If they are right as they are, pass the images' own size."
    )

    def __init__(
        self,
        images: Sequence[StrPath],
        depths: Sequence[StrPath | None] | None,
        poses: Any,
        intrinsics: Any,
        *,
        depth_scale: float | None = None,
        pose: str = "camera_to_world",
        distortion: Sequence[float] | None = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        exif: bool = False,
        levels: PairLevels = None,
        intrinsics_size: tuple[int, int] | None = None,
        lens: str | None = None,
        no_data: float | Sequence[float] = (),
        masks: Sequence[StrPath | None] | None = None,
        max_depth: float | None = None,
        depth: str = "z",
        axes: str = "opencv",
        depth_intrinsics: Any = None,
        pairs: Any = None,
        cache: Cache | StrPath | None = None,
        bands: PairBands = None,
    ) -> None:
        reader = partial(read_depth, markers=check.numbers("no_data", no_data))
        shared: dict[str, Any] = {
            "to_world": check.one_of("pose", pose, ("camera_to_world", "world_to_camera")) == "camera_to_world",
            "depth_scale": 1 if depth_scale is None else check.number("depth_scale", depth_scale, 1e-9),
            "lens": _as_lens(lens, distortion),
            "axes": check.one_of("axes", axes, AXES),
            "intrinsics_size": None if intrinsics_size is None else check.sides("intrinsics_size", intrinsics_size),
            "is_distance": check.one_of("depth", depth, ("z", "distance")) == "distance",
            "max_depth": None if max_depth is None else check.number("max_depth", max_depth, 1e-9),
        }
        if depths is not None and depth_scale is None:
            raise TypeError("depth_scale is needed: the depth maps' units per unit of the poses, as 1000 for mm and m")
        if depths is None and (max_depth is not None or depth != "z" or depth_intrinsics is not None):
            raise ValueError("max_depth, depth and depth_intrinsics would have no effect, since there are no depths")
        suspects = f"pose={pose!r}, axes={axes!r}"
        if depths is not None:
            suspects += f" and depth_scale={depth_scale}"
        if max_depth is not None:
            suspects += f", and that max_depth={max_depth} is in the poses' units"
        self.layout = f"frames whose overlap is within {overlap}; check {suspects}"
        self._passed = Passed(pose, axes, depth, shared["intrinsics_size"])
        count, self._given_pairs = len(images), pairs
        files = {"images": images, "depths": depths, "masks": masks}
        columns = {name: _as_paths(name, paths, count) for name, paths in files.items()}
        poses, matrices = _as_poses(poses), _as_intrinsics("intrinsics", intrinsics, count)
        own = (
            [None] * count if depth_intrinsics is None else _as_intrinsics("depth_intrinsics", depth_intrinsics, count)
        )
        lengths = {name: len(each) for name, each in {**columns, "poses": poses, "intrinsics": matrices}.items()}
        for name, length in (lengths | {"depth_intrinsics": len(own)}).items():
            if length != count:
                raise ValueError(f"images and {name} must be as many, got {count} and {length}")
        root, names = under_one_root(path for paths in columns.values() for path in paths if path is not None)
        in_turn = iter(names)
        named = [[None if path is None else next(in_turn) for path in paths] for paths in columns.values()]
        self._given_frames = [
            PosedFrame(str(image), z and (z, reader), matrix, stored, root, mask=mask, depth_intrinsics=of_z, **shared)
            for image, z, mask, matrix, stored, of_z in zip(*named, matrices, poses, own, strict=True)
        ]
        options: dict[str, Any] = {"overlap": overlap, "pairs_per_frame": pairs_per_frame, "cache": cache}
        super().__init__(root or ".", exif=exif, levels=levels, bands=bands, **options)

    @classmethod
    def from_tum(cls, root: StrPath, intrinsics: Any, max_delay: float = 0.02, **options: Any) -> "PosedFrames":
        """Read a TUM RGB-D folder. Images that have no depth map or pose within `max_delay` seconds are left out."""
        notes = Notes()
        images, depths, poses = zip(*read_tum(root, max_delay, notes), strict=True)
        frames = cls(images, depths, poses, intrinsics, **{"depth_scale": 5000, **options})
        if "depth_scale" not in options:  # It is TUM's, and not the user's.
            stated = frames._notes.tallies
            frames._notes.tallies = {
                note._replace(source="assumed") if note.subject == "depth unit" else note: stated[note]
                for note in stated
            }
        frames._notes.add_rows(notes.rows())
        warn_of(notes, f"{cls.__name__} in {root}")
        return made_by(call_text(f"{cls.__name__}.from_tum", root, intrinsics, max_delay, **options), frames)

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        frames, pairs = self.__dict__.pop("_given_frames"), self.__dict__.pop("_given_pairs")  # Workers need neither.
        yield Scene(frames, pairs, is_ordered=True)

    def provenance(self, i: int) -> Provenance:
        return super().provenance(i)._replace(options={"exif": self.exif, **self._passed._asdict()})

    def _why_no_pairs(self, frames: list[PosedFrame]) -> str:
        reason = f"have no two frames whose overlap is within {self._pairing[0]}"
        with_depth = [frame for frame in frames if frame.depth is not None]
        if len(with_depth) < 2:
            return reason
        # In a long video, frames next to each other are too close to tell the mistakes apart.
        sampled = with_depth[:: len(with_depth) // 100 + 1][:_SAMPLED]
        mistake = likeliest_misreading(list(map(self.open_frame, sampled)), self._passed)
        if mistake is None:
            return reason
        remedy = f". Pass {mistake.fix}" if mistake.fix else ""
        return f"{reason} (Likely cause: {mistake.cause}: {mistake.detail}{remedy})"


def _as_paths(name: str, paths: Any, count: int) -> list[Any]:
    if isinstance(paths, str | os.PathLike):
        raise TypeError(f"{name} must be a list with a path for each frame, got the one path {paths!r}")
    return [None] * count if paths is None else list(paths)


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
    if poses.shape[1:] not in ((3, 4), (4, 4)):
        raise ValueError(f"poses must have shape (N, 4, 4), (N, 3, 4) or (N, 7), got {poses.shape}")
    return poses


def _as_intrinsics(name: str, intrinsics: Any, count: int) -> Array:
    values = np.asarray(intrinsics, np.float64)
    if values.ndim in (1, 2) and values.shape[-1] == 4:
        matrices = np.array([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] for fx, fy, cx, cy in values.reshape(-1, 4)])
    elif values.ndim in (2, 3) and values.shape[-2:] == (3, 3):
        matrices = values.reshape(-1, 3, 3)
    else:
        raise ValueError(f"{name} must be (fx, fy, cx, cy) or a 3x3 K, once or per frame; got shape {values.shape}")
    return np.repeat(matrices, count, axis=0) if len(matrices) == 1 else matrices
