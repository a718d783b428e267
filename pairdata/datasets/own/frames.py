"""A user's own RGB-D frames, paired by how much they overlap."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import torch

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
from ..scenes.frame import Axes, PosedFrame
from ..scenes.scene import Scene
from ..specified import made_by
from ..summary import warn_of
from .tum import read_tum

Numbers = np.ndarray | torch.Tensor | Sequence[Any]  # NumPy's `ArrayLike` would fill a screen of `help()`.
PoseDirection = Literal["camera_to_world", "world_to_camera"]
LensModel = Literal["opencv", "fisheye"]
DepthKind = Literal["z", "distance"]

_MOST_TANGENTIAL = 0.02
_SAMPLED = 5  # If no two frames overlap, the common mistakes are tried on this many frames.


class PosedFrames(PosedPairs):
    """Pairs from your own RGB-D or posed frames of one static scene. **Poses are camera-to-world by default.**

    **This is the opposite of `pairdata.extend.PosedFrame`, whose default is world-to-camera.** For world-to-camera
    poses (extrinsics, as COLMAP and OpenCV give them), pass `pose="world_to_camera"`.

    Frames are paired by how much they overlap, and the ground truth follows from depth and cameras. To measure the
    overlap, every depth map is read when the dataset is created, unless you pass `pairs`. A frame whose pose is NaN,
    infinite, all zero or None is left out, with one warning. You pass the paths, so any directory tree will do:

    ```text
    rgbd/
        rgb/0.png       the images
        depth/0.png     the depth maps, such as 16-bit PNGs in millimetres
        poses.txt       one row for each frame: tx ty tz qx qy qz qw
    ```

    Args:
        images: The paths of the N images.
        depths: The paths of the N depth maps. A map may have any resolution, and holds 0 where depth is unknown. With
            None, the cameras are the only ground truth, and the overlap is estimated from them.
        poses: The N poses, **camera-to-world unless `pose` says otherwise**. The shape is (N, 4, 4), (N, 3, 4), or
            (N, 7) for rows of tx ty tz qx qy qz qw.
        intrinsics: `(fx, fy, cx, cy)` or a (3, 3) K, once for all frames or once for each. The unit is pixels of the
            image, and the centre of the first pixel is at (0, 0).
        depth_scale: What a stored depth is divided by to get it in the unit of the poses. Pass 1000 for depth in
            millimetres and poses in metres. It is required if there are `depths`.
        pose: The direction of `poses`: 'camera_to_world' or 'world_to_camera'. **The default is the opposite of
            `PosedFrame`'s.**
        distortion: OpenCV's 4, 5 or 8 distortion coefficients: k1, k2, p1, p2, then k3, then k4, k5, k6. With None, the
            camera is a pinhole, unless `lens` is 'fisheye'.
        overlap: As in `PosedPairs`.
        pairs_per_frame: As in `PosedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        intrinsics_size: The (width, height) of the images for which `intrinsics` were calibrated, or (1, 1) if they are
            normalised by width and height. They are then scaled to each image. With None, they are used as they are,
            and refused if they do not seem to fit the images.
        lens: The model that `distortion` belongs to: 'opencv', or 'fisheye' for the k1 to k4 of OpenCV's fisheye model.
            None means 'opencv', but refuses four coefficients that look like a fisheye's.
        no_data: One or more stored values that mean unknown depth. They are added to the usual ones: 0, negative
            values, NaN, infinity, and the largest value of an integer type.
        masks: The paths of N masks at any resolution, which are set where the image is to be used. With None, all
            pixels are used.
        max_depth: The largest valid depth, in the unit of the poses. Anything farther, such as sky, is unknown. With
            None, there is no limit.
        depth: What the depth maps hold: 'z' along the optical axis, or the 'distance' along each ray.
        axes: The axes of the cameras: 'opencv' for x right, y down and z forward, or 'opengl' for y up and z backward.
        depth_intrinsics: The intrinsics of the depth maps, in the form of `intrinsics` and in the maps' own pixels.
            With None, a depth map covers the same field of view as its image.
        pairs: The pairs, as (M, 2) indices of frames. With None, they are found by their overlap.
        cache: As in `PosedPairs`.
        bands: As in `ListedPairs`.

    Example:
        >>> import numpy as np
        >>> from pairdata import PosedFrames
        >>> pairs = PosedFrames(
        ...     images=[f"rgbd/rgb/{k}.png" for k in range(3)],
        ...     depths=[f"rgbd/depth/{k}.png" for k in range(3)],
        ...     poses=np.loadtxt("rgbd/poses.txt"),
        ...     intrinsics=(300, 290, 161.5, 117),
        ...     depth_scale=1000,
        ...     pose="camera_to_world",
        ... )
        >>> len(pairs)  # Each of the three frames is paired with both others.
        6
    """

    spec_methods = (*PosedPairs.spec_methods, "from_tum")
    harmless_folders = None
    _misfit_remedy = (
        "Pass intrinsics_size=(width, height) for the size that they were made for, or (1, 1) if they are normalised "
        "by width and height. If they are right as they are, pass the images' own size."
    )

    def __init__(
        self,
        images: Sequence[StrPath],
        depths: Sequence[StrPath | None] | None,
        poses: Numbers,
        intrinsics: Numbers,
        *,
        depth_scale: float | None = None,
        pose: PoseDirection = "camera_to_world",
        distortion: Sequence[float] | None = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        exif: bool = False,
        levels: PairLevels = None,
        intrinsics_size: tuple[int, int] | None = None,
        lens: LensModel | None = None,
        no_data: float | Sequence[float] = (),
        masks: Sequence[StrPath | None] | None = None,
        max_depth: float | None = None,
        depth: DepthKind = "z",
        axes: Axes = "opencv",
        depth_intrinsics: Numbers | None = None,
        pairs: Numbers | None = None,
        cache: Cache | StrPath | None = None,
        bands: PairBands = None,
    ) -> None:
        reader = partial(read_depth, markers=check.numbers("no_data", no_data))
        shared: dict[str, Any] = {
            "to_world": check.one_of("pose", pose, get_args(PoseDirection)) == "camera_to_world",
            "depth_scale": 1 if depth_scale is None else check.number("depth_scale", depth_scale, 1e-9),
            "lens": _as_lens(lens, distortion),
            "axes": check.one_of("axes", axes, get_args(Axes)),
            "intrinsics_size": None if intrinsics_size is None else check.sides("intrinsics_size", intrinsics_size),
            "is_distance": check.one_of("depth", depth, get_args(DepthKind)) == "distance",
            "max_depth": None if max_depth is None else check.number("max_depth", max_depth, 1e-9),
        }
        if depths is not None and depth_scale is None:
            raise TypeError(
                "depth_scale is needed: it is the number of units of the depth maps in one unit of the poses. Pass "
                "1000 for depth in millimetres and poses in metres, or 1 if both have the same unit."
            )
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
        matrices = _as_poses(poses)
        image_intrinsics = _as_intrinsics("intrinsics", intrinsics, count)
        map_intrinsics: Any = [None] * count
        if depth_intrinsics is not None:
            map_intrinsics = _as_intrinsics("depth_intrinsics", depth_intrinsics, count)
        per_frame = {**columns, "poses": matrices, "intrinsics": image_intrinsics, "depth_intrinsics": map_intrinsics}
        for name, values in per_frame.items():
            if len(values) != count:
                raise ValueError(f"images and {name} must be as many, got {count} and {len(values)}")

        root, names = under_one_root(path for paths in columns.values() for path in paths if path is not None)
        in_turn = iter(names)
        named = [[None if path is None else next(in_turn) for path in paths] for paths in columns.values()]
        self._given_frames = []
        for image, depth_name, mask, matrix, image_k, map_k in zip(
            *named, matrices, image_intrinsics, map_intrinsics, strict=True
        ):
            depth_file = None if depth_name is None else (depth_name, reader)
            self._given_frames.append(
                PosedFrame(str(image), depth_file, image_k, matrix, root, mask=mask, depth_intrinsics=map_k, **shared)
            )
        options: dict[str, Any] = {"overlap": overlap, "pairs_per_frame": pairs_per_frame, "cache": cache}
        super().__init__(root or ".", exif=exif, levels=levels, bands=bands, **options)

    @classmethod
    def from_tum(cls, root: StrPath, intrinsics: Numbers, max_delay: float = 0.02, **options: Any) -> "PosedFrames":
        """Read one sequence in the TUM RGB-D format. Each image gets the depth map and the pose nearest in time.

        ```text
        root/
            rgb.txt            rows of: time, path of an image
            depth.txt          rows of: time, path of a depth map
            groundtruth.txt    rows of: time tx ty tz qx qy qz qw, camera-to-world
        ```

        Args:
            root: The sequence's folder, a zip file, or a URL.
            intrinsics: `(fx, fy, cx, cy)` or a (3, 3) K, in pixels. TUM's files do not include the intrinsics.
            max_delay: The largest difference in time, in seconds. An image is left out if it has no depth map or no
                pose within that time.
            **options: Further arguments of `PosedFrames`. Here, `depth_scale` defaults to TUM's 5000.

        Returns:
            The pairs of the sequence.
        """
        notes = Notes()
        images, depths, poses = zip(*read_tum(root, max_delay, notes), strict=True)
        frames = cls(images, depths, poses, intrinsics, **{"depth_scale": 5000, **options})
        if "depth_scale" not in options:  # The summary must not say that the user passed it.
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
        raise TypeError(f"{name} must be a list with a path for each frame, but is the one path {paths!r}")
    return [None] * count if paths is None else list(paths)


def _as_lens(lens: str | None, distortion: Sequence[float] | None) -> tuple[str, tuple[float, ...]] | None:
    """Return COLMAP's name for the lens model with its coefficients, or None for a pinhole camera."""
    values = () if distortion is None else tuple(np.asarray(distortion, np.float64).ravel().tolist())
    if not np.isfinite(values).all() or (distortion is not None and len(values) not in (4, 5, 8)):
        raise ValueError(f"distortion must be 4, 5 or 8 finite numbers, got {distortion!r}")
    if lens is not None and check.one_of("lens", lens, get_args(LensModel)) == "fisheye":
        if len(values) > 4:
            raise ValueError(f"lens='fisheye' takes a distortion of four numbers, k1 to k4, got {distortion!r}")
        return "OPENCV_FISHEYE", values or (0.0,) * 4
    if lens is None and len(values) == 4 and max(map(abs, values[2:])) > _MOST_TANGENTIAL:
        raise ValueError(
            f"the last two of distortion={distortion!r} are too large for p1 and p2, and may be a fisheye's k3 and k4. "
            "Pass lens='fisheye' or lens='opencv'."
        )
    if not any(values):
        return None
    return "FULL_OPENCV", values + (0.0,) * (8 - len(values))


def _as_poses(poses: Any) -> Array:
    if not isinstance(poses, np.ndarray) or poses.dtype == object:
        shape = next((np.shape(pose) for pose in poses if pose is not None), (7,))
        blank = np.full(shape, np.nan)
        poses = [blank if pose is None else np.asarray(pose) for pose in poses]
    poses = np.asarray(poses, np.float64)
    if poses.shape[1:] == (7,):
        # A quaternion has length 1, which shows whether it is the first or the last four numbers.
        first, last = (np.abs(np.linalg.norm(part, axis=1) - 1) < 0.01 for part in (poses[:, :4], poses[:, 3:]))
        if first.sum() > 2 * last.sum() and first.mean() > 0.5:
            raise ValueError(
                "poses of seven numbers are tx ty tz qx qy qz qw, but these begin with their quaternion. Reorder the "
                "columns."
            )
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
