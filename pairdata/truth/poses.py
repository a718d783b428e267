"""Intrinsics, relative pose and depth that are true of the crops, whatever jitter made them."""

from collections.abc import Collection

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.camera import projected_depth
from ..transforms.geometry.matrices import Matrix, invert
from ..transforms.rendering.view import View
from .base import Truth
from .frame import Frame
from .pair import Pair

POSE_KEYS = ("K1", "K2", "T_1to2", "depth1", "depth2")


def pose_keys(pair: Pair, what: Collection[str]) -> dict[str, Array]:
    """Those of `POSE_KEYS` in `what`. A view that is no pinhole camera's has NaN matrices and zero depth."""
    keys, poses = dict[str, Array](), []
    for name, view, frame in zip("12", pair.views, pair.truth.frames or (None, None), strict=True):
        intrinsics, pose, depth = np.full((3, 3), np.nan), np.full((4, 4), np.nan), None
        if frame is not None and (matrix := view.view_from_original.matrix) is not None:
            turned_from_camera = np.eye(4)
            intrinsics, turned_from_camera[:3, :3] = _split(matrix @ frame.camera.intrinsics)
            pose = turned_from_camera @ frame.camera.camera_from_world
            if f"depth{name}" in what:
                depth = _depth(view, frame, pair.truth if name == "1" else pair.truth.inverse(), turned_from_camera)
        keys |= {
            f"K{name}": intrinsics,
            f"depth{name}": np.zeros(view.size[::-1], np.float32) if depth is None else depth,
        }
        poses.append(pose)
    keys["T_1to2"] = poses[1] @ np.linalg.inv(poses[0]) if np.isfinite(poses).all() else np.full((4, 4), np.nan)
    return {key: value.astype(np.float32, copy=False) for key, value in keys.items() if key in what}


def _split(projection: Matrix) -> tuple[Matrix, Matrix]:
    """RQ decomposition into K and a rotation: a tilted picture is a turned camera. A mirror makes fx < 0."""
    # K is upper triangular, so the last row of K @ R is R's own, the camera's forward axis. The middle row is the
    # downward axis plus some of the forward one, and the third axis is at right angles to both.
    scale = np.linalg.norm(projection[2])
    forward = projection[2] / scale
    down = projection[1] - (projection[1] @ forward) * forward
    down /= np.linalg.norm(down)
    across = down[[1, 2, 0]] * forward[[2, 0, 1]] - down[[2, 0, 1]] * forward[[1, 2, 0]]  # np.cross is slow.
    rotation = np.array([across, down, forward])
    return np.triu(projection @ rotation.T / scale), rotation


def _depth(view: View, frame: Frame, truth: Truth, turned_from_camera: Matrix) -> Array:
    """Depth along the turned camera's axis; 0 where unknown."""
    x, y = view.on_original()
    nearness, (x, y) = truth.nearness(x, y), frame.camera.without_lens(x, y)
    row = np.append(turned_from_camera[2, :3] @ invert(frame.camera.intrinsics), 0)
    depth = projected_depth(row, x, y, nearness, least=0)
    return depth if view.is_all_real() else np.multiply(depth, view.real_pixels(), out=depth)
