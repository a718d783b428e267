"""Intrinsics, relative pose and depth that are true of the crops, whatever jitter made them."""

from collections.abc import Collection

import numpy as np

from .pair import Pair, label_grid
from .transforms.matrices import Array, Matrix
from .transforms.view import View
from .truth.depth import Frame
from .truth.occluders import topmost

POSE_KEYS = ("K1", "K2", "T_1to2", "depth1", "depth2")


def pose_keys(pair: Pair, what: Collection[str]) -> dict[str, Array]:
    """Those of `POSE_KEYS` in `what`. A view that is no pinhole camera's has NaN matrices and zero depth."""
    keys, poses = dict[str, Array](), []
    for name, view, frame in zip("12", (pair.view1, pair.view2), pair.truth.frames or (None, None), strict=True):
        intrinsics, pose, depth = np.full((3, 3), np.nan), np.full((4, 4), np.nan), np.zeros(view.size[::-1])
        if frame is not None and (matrix := view.view_from_original.matrix) is not None:
            turned_from_camera = np.eye(4)
            intrinsics, turned_from_camera[:3, :3] = _split(matrix @ frame.camera.intrinsics)
            pose = turned_from_camera @ frame.camera.camera_from_world
            if f"depth{name}" in what:
                depth = _depth(view, frame, turned_from_camera[2, :3])
        keys |= {f"K{name}": intrinsics, f"depth{name}": depth}
        poses.append(pose)
    keys["T_1to2"] = poses[1] @ np.linalg.inv(poses[0]) if np.isfinite(poses).all() else np.full((4, 4), np.nan)
    return {key: value.astype(np.float32) for key, value in keys.items() if key in what}


def _split(projection: Matrix) -> tuple[Matrix, Matrix]:
    """RQ decomposition into K and a rotation: a tilted picture is a turned camera. A mirror makes fx < 0."""
    scale = np.linalg.norm(projection[2])
    forward = projection[2] / scale
    down = projection[1] - (projection[1] @ forward) * forward
    down /= np.linalg.norm(down)
    rotation = np.array([np.cross(down, forward), down, forward])
    return np.triu(projection @ rotation.T / scale), rotation


def _depth(view: View, frame: Frame, forward: Array) -> Array:
    """Depth along the turned camera's axis; 0 where unknown."""
    grid = label_grid(view)
    x, y = view.view_from_original.inverse()(*grid)
    u, v = frame.camera.rays(x, y)
    depth = (forward[0] * u + forward[1] * v + forward[2]) / frame.nearness(x, y)
    return np.where((depth > 0) & view.real(*grid) & (topmost(view.sprites, x, y) < 0), depth, 0)
