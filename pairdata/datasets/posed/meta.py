"""Cameras and depth in the `meta` dict of `get_pair`."""

from collections.abc import Mapping

import numpy as np

from ...errors import DataError, warn_once
from ...io.maps.depth import to_inverse_depth
from ...io.maps.sizes import check_not_turned
from ...transforms.core.arrays import Array, Size
from ...transforms.geometry.camera import Camera
from ...truth.frame import Frame
from ...truth.labels import key_of
from ..scenes.checks import check_intrinsics, checked_pose, has_pose

CAMERA_KEYS = "K1", "K2", "T_1to2"


def frames_from_meta(given: Mapping[str, Array], sizes: tuple[Size, Size]) -> tuple[Frame, Frame] | None:
    """Return both frames, or None if the matrices are absent or NaN, which is how a sample says that it has no pose."""
    if not given.keys() & CAMERA_KEYS:
        return None
    missing = [key for key in CAMERA_KEYS if key not in given]
    if missing:
        raise DataError(f"ground truth from cameras needs K1, K2 and T_1to2, but {missing[0]} is missing")
    motion = np.asarray(given["T_1to2"], np.float64)
    if not has_pose(motion):
        return None
    motion = checked_pose(motion, "T_1to2")
    if np.linalg.det(motion) < 0:
        warn_once(
            "a T_1to2 from get_pair is mirrored (its determinant is -1), so it cannot be the motion of a camera. Check "
            "whether one axis of a pose was negated."
        )
    frames = []
    for view, pose in enumerate([np.eye(4), motion]):
        camera = Camera(_intrinsics(given, key_of("K", view), sizes[view]), pose)
        frames.append(Frame(camera, sizes[view], _inverse_depth(given, key_of("depth", view), sizes[view])))
    return frames[0], frames[1]


def _intrinsics(given: Mapping[str, Array], key: str, size: Size) -> Array:
    """Check a K from `get_pair`. A crop may move the principal point anywhere, and a mirror makes fx negative."""
    matrix = np.asarray(given[key], np.float64)
    is_shaped = matrix.shape == (3, 3) and np.isfinite(matrix).all() and not np.tril(matrix, -1).any()
    if not is_shaped or not matrix[0, 0] or min(matrix[1, 1], matrix[2, 2]) <= 0:
        raise DataError(f"{key} must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], got {matrix.tolist()!s:.200}")
    matrix = matrix / matrix[2, 2]
    try:
        if matrix[0, 0] > 0:
            check_intrinsics("", matrix, size, "")
    except DataError:  # This is only a warning, since the K of a crop can look like this.
        warn_once(
            f"a {key} from get_pair does not seem to fit its image: its principal point is far off-centre, or it "
            "is not in pixels. That is right for a crop. If the images were resized, resize K too, or labels are wrong."
        )
    return matrix


def _inverse_depth(given: Mapping[str, Array], key: str, size: Size) -> Array | None:
    depth = given.get(key)
    if depth is None:
        return None
    depth = depth.squeeze() if depth.ndim == 3 else depth
    if depth.ndim != 2 or not depth.size or depth.dtype.kind not in "iuf":
        raise DataError(f"{key} must be numbers of shape (H, W), got {depth.dtype} of shape {depth.shape}")
    check_not_turned(key, depth.shape[::-1], size, "Pass it as (H, W).")
    return to_inverse_depth(depth)
