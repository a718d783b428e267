"""How an adapter describes one image with its camera."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ...errors import reading
from ...transforms.core.arguments import number, one_of
from ...transforms.geometry.lens import check_lens
from .checks import checked_intrinsics, checked_pose, has_pose, uniform_scale

_HALF_PIXEL = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
AXES = {"opencv": np.eye(4), "opengl": np.diag([1.0, -1, -1, 1])}  # Our camera from one with those axes.


@dataclass(frozen=True)
class PosedFrame:
    """One image with its camera.

    Args:
        image: a name in the dataset's folder.
        depth: a name, (name, reader) or None. The map holds z at any resolution, and 0 where unknown.
        intrinsics: K, (3, 3), with pixel centres at integers unless `corner_origin` puts their corners there.
        pose: (4, 4) or (3, 4), camera from world unless `to_world`. With NaN, or None, the frame is left out.
        scene: frames of one scene stay on one side of a split.
        depth_scale: units of the depth map per unit of the poses: 1000 for millimetres and metres.
        depth_intrinsics: the depth map's own K, if it is not a resized image.
        lens: the name of a COLMAP camera model, and its parameters after the focal lengths and the centre.
        size: the (width, height) that the image must have, if the camera says.
        is_depth_resized: whether the depth map may have another size than the image.
        axes: 'opencv' for a camera with x right, y down and z forward, or 'opengl' for y up and z backward.
        intrinsics_size: the (width, height) for which `intrinsics` were made; they are scaled to the image.
            (1, 1) is for normalised coordinates, which always count from the corner.
        mask: a name or (name, reader), at any resolution: set where the image is to be used.
        is_distance: the map holds distances along the rays, and not z.
        max_depth: in the poses' units. What the map has beyond that is unknown.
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
    axes: str = "opencv"
    intrinsics_size: tuple[int, int] | None = None
    mask: Any = None
    is_distance: bool = False
    max_depth: float | None = None

    def __post_init__(self) -> None:
        for name in ("intrinsics", "pose", "depth_intrinsics"):  # An adapter may fill one array anew for each frame.
            if isinstance(matrix := getattr(self, name), np.ndarray):
                object.__setattr__(self, name, matrix.copy())

    @property
    def has_pose(self) -> bool:
        """False for what trackers write when they are lost: NaN, inf, a marker, or one value for the whole rotation."""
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
    if (scale := uniform_scale(pose)) != 1:  # The camera's place in the world stays as it is.
        pose[:3, : 3 if frame.to_world else 4] /= scale
    pose = checked_pose(pose, frame.image)
    pose = AXES[one_of("axes", frame.axes, AXES)] @ (np.linalg.inv(pose) if frame.to_world else pose)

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
