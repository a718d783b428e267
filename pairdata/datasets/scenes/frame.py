"""How an adapter describes one image with its camera."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from ...errors import reading
from ...transforms.core.arguments import number, one_of
from ...transforms.geometry.lens import check_lens
from .checks import checked_intrinsics, checked_pose, has_pose, uniform_scale

Axes = Literal["opencv", "opengl"]

_HALF_PIXEL = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
# For each convention, the matrix from its camera coordinates to OpenCV's, which pairdata uses.
AXES = {"opencv": np.eye(4), "opengl": np.diag([1.0, -1, -1, 1])}


@dataclass(frozen=True)
class PosedFrame:
    """One image with its camera and depth, for a `PosedPairs` adapter. **The pose is world-to-camera by default.**

    **This is the opposite of the dataset `pairdata.PosedFrames`, whose default is camera-to-world.** For a
    camera-to-world pose, as SLAM systems and NeRF tools give it, pass `to_world=True`.

    Files are given by their names within the dataset's folder. A depth map or mask may also be given as
    `(name, reader)`, where `reader` is a function from a path to an (H, W) array.

    Args:
        image: The name of the image.
        depth: The depth map, or None if there is none. It may have any resolution, and holds 0 where depth is unknown.
        intrinsics: K, (3, 3), in pixels of the image.
        pose: A (4, 4) or (3, 4) matrix, **world-to-camera unless `to_world` is set**. If it is None or holds NaN, the
            frame is left out.
        scene: A name for the frames that `split` must keep together. If it is empty, the frames of one `Scene` get the
            name of its first image.
        to_world: Whether `pose` is camera-to-world. **The default is the opposite of `PosedFrames`'s.**
        corner_origin: Whether the intrinsics put the centre of the first pixel at (0.5, 0.5), as COLMAP does. By
            default it is at (0, 0), as in OpenCV.
        depth_scale: The number of units of the depth map in one unit of the pose, such as 1000 for depth in
            millimetres and a pose in metres.
        depth_intrinsics: The depth map's own K, (3, 3). With None, the map covers the same field of view as the image.
        lens: The name of a COLMAP camera model, and its parameters after the focal lengths and the principal point,
            such as `("OPENCV", [k1, k2, p1, p2])`. With None, the camera is a pinhole.
        size: The (width, height) that the image must have, if the camera's file states it.
        is_depth_resized: Whether the depth map may have another resolution than the image.
        axes: The axes of the camera: 'opencv' for x right, y down and z forward, or 'opengl' for y up and z backward.
        intrinsics_size: The (width, height) for which `intrinsics` were calibrated. They are then scaled to the image.
            Pass (1, 1) if they are normalised by width and height, in which case `corner_origin` does not apply to
            them. With None, they are used as they are.
        mask: A mask at any resolution, which is set where the image is to be used. With None, all pixels are used.
        is_distance: Whether the depth map holds the distance along each ray, and not z along the optical axis.
        max_depth: The largest valid depth, in the unit of the pose. Anything farther is unknown. With None, there is no
            limit.

    Example:
        >>> import numpy as np
        >>> from pairdata.extend import PosedFrame
        >>> K = np.array([[500, 0, 319.5], [0, 500, 239.5], [0, 0, 1]])
        >>> camera_to_world = np.eye(4)
        >>> PosedFrame("rgb/0.png", "depth/0.png", K, camera_to_world, to_world=True, depth_scale=1000).has_pose
        True
        >>> PosedFrame("rgb/1.png", "depth/1.png", K, np.full((4, 4), np.nan)).has_pose  # Tracking was lost.
        False
    """

    image: str
    depth: Any
    intrinsics: Any
    pose: Any
    scene: str = ""
    _: KW_ONLY
    to_world: bool = False
    corner_origin: bool = False
    depth_scale: float = 1
    depth_intrinsics: Any = None
    lens: tuple[str, Sequence[float]] | None = None
    size: tuple[int, int] | None = None
    is_depth_resized: bool = True
    axes: Axes = "opencv"
    intrinsics_size: tuple[int, int] | None = None
    mask: Any = None
    is_distance: bool = False
    max_depth: float | None = None

    def __post_init__(self) -> None:
        for name in ("intrinsics", "pose", "depth_intrinsics"):  # An adapter may reuse one array for all its frames.
            matrix = getattr(self, name)
            if isinstance(matrix, np.ndarray):
                object.__setattr__(self, name, matrix.copy())

    @property
    def has_pose(self) -> bool:
        """Whether the pose is usable. A lost tracker writes NaN, inf, a no-data marker or a constant rotation block."""
        return self.pose is not None and has_pose(np.asarray(self.pose, np.float64))


def file_of(cell: Any) -> str:
    """Return the name in a frame's `depth` or `mask`, which may come with a reader."""
    return os.fspath(cell[0] if isinstance(cell, tuple) else cell)


def files_of(frame: PosedFrame) -> list[str]:
    return [file_of(cell) for cell in (frame.image, frame.depth, frame.mask) if cell is not None]


def _check_files(frame: PosedFrame) -> None:
    if not isinstance(frame.image, str | os.PathLike):
        raise TypeError(f"a frame's image must be a name, got {frame.image!r:.80}")
    for field, cell in (("depth", frame.depth), ("mask", frame.mask)):
        has_reader = isinstance(cell, tuple) and len(cell) == 2 and callable(cell[1])
        if cell is not None and not isinstance(cell[0] if has_reader else cell, str | os.PathLike):
            raise TypeError(f"the {field} of {frame.image} must be a name, (name, reader) or None, got {cell!r:.80}")


def standardised(frame: PosedFrame) -> PosedFrame:
    """Check a frame, and return it in pairdata's conventions: camera from world, OpenCV's axes, centres at integers."""
    if not isinstance(frame, PosedFrame):
        raise TypeError(f"a scene's frames must be PosedFrames, got {frame!r:.80}")
    _check_files(frame)
    if not frame.has_pose:
        return PosedFrame(frame.image, None, None, None)
    pose = np.array(frame.pose, np.float64)
    scale = uniform_scale(pose)
    if scale != 1:  # Remove the scale, and keep the camera's position in the world.
        scaled_columns = 3 if frame.to_world else 4
        pose[:3, :scaled_columns] /= scale
    pose = checked_pose(pose, frame.image)
    camera_from_world = np.linalg.inv(pose) if frame.to_world else pose
    pose = AXES[one_of("axes", frame.axes, get_args(Axes))] @ camera_from_world

    intrinsics, depth_intrinsics = checked_intrinsics(frame.intrinsics, frame.image), None
    is_normalised = frame.intrinsics_size is not None and tuple(frame.intrinsics_size) == (1, 1)
    if frame.corner_origin and not is_normalised:
        intrinsics = intrinsics - _HALF_PIXEL
    if frame.depth_intrinsics is not None and frame.depth is not None:
        depth_intrinsics = checked_intrinsics(frame.depth_intrinsics, file_of(frame.depth))
        if frame.corner_origin:
            depth_intrinsics = depth_intrinsics - _HALF_PIXEL

    if frame.lens is not None:
        if isinstance(frame.lens, str) or len(frame.lens) != 2 or not isinstance(frame.lens[0], str):
            raise TypeError(f"the lens of {frame.image} must be like ('OPENCV', [k1, k2, p1, p2]), got {frame.lens!r}")
        with reading(frame.image):
            check_lens(*frame.lens)
    number(f"the depth_scale of {frame.image}", frame.depth_scale, 1e-9)
    if frame.max_depth is not None:
        number("max_depth", frame.max_depth, 1e-9)
    return replace(
        frame,
        pose=pose,
        intrinsics=intrinsics,
        depth_intrinsics=depth_intrinsics,
        to_world=False,
        corner_origin=False,
        axes="opencv",
    )
