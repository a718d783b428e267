"""Checks that poses are poses, and that intrinsics can belong to the images that they come with."""

import math
from typing import Any

import numpy as np

from ...errors import DataError
from ...transforms.core.arrays import Array, Size, no_data
from ...transforms.geometry.matrices import Matrix

_WIDEST = 150  # Degrees that a pinhole camera can be believed to see.
_MOST_SKEW = 0.25  # As a fraction of the focal length.
_OFF_CENTRE = 1.3  # A principal point that is off by this factor on both axes belongs to another image size.


def check_intrinsics(name: str, intrinsics: Matrix, size: Size, remedy: str) -> None:
    """Refuse a K that is for another size, in other units, or of a turned image."""
    cause = _impossibility(intrinsics, size) or _misfit(intrinsics, size)
    if cause:
        raise DataError(f"{name}: its intrinsics do not fit its {size[0]} x {size[1]} pixels: {cause}. {remedy}")


def check_stated_intrinsics(name: str, intrinsics: Matrix, size: Size) -> str:
    """Check a K whose file states its image size. Refuse an impossible K, and return any other doubt as text.

    A principal point far from the centre is only a doubt here, since a cropped image has such a principal point.
    """
    cause = _impossibility(intrinsics, size)
    if cause:
        remedy = "Correct the file, or give the frames to PosedFrames, whose intrinsics_size says what K is for."
        raise DataError(f"{name}: its intrinsics do not fit its {size[0]} x {size[1]} pixels: {cause}. {remedy}")
    return _misfit(intrinsics, size)


def _impossibility(intrinsics: Matrix, size: Size) -> str:
    """Return why no real pinhole camera has this K, or ''."""
    (fx, skew, _), (_, fy, _), _ = intrinsics.tolist()
    if 2 * math.degrees(math.atan(max(size[0] / fx, size[1] / fy) / 2)) > _WIDEST:
        return f"a focal length of {min(fx, fy):g} is not in pixels, or the camera is no pinhole"
    if abs(skew) > _MOST_SKEW * fx:
        return f"a skew of {skew:g} is no real camera's, so the entries may be misplaced"
    return ""


def _misfit(intrinsics: Matrix, size: Size) -> str:
    """Return why the principal point seems to belong to an image of another size, or ''."""
    (cx, cy), (width, height) = intrinsics[:2, 2].tolist(), size
    across, down = (cx + 0.5) / (width / 2), (cy + 0.5) / (height / 2)  # 1 at the centre, and 2 at the far edge.
    turned = (cx + 0.5) / (height / 2), (cy + 0.5) / (width / 2)
    if abs(across - 1) > 0.15 and max(abs(turned[0] - 1), abs(turned[1] - 1)) < 0.05:
        return f"the principal point ({cx:g}, {cy:g}) is that of the image turned by 90 degrees"
    if min(across, down) <= 0:
        return f"the principal point ({cx:g}, {cy:g}) lies outside it"
    if max(across, down) >= 2 or min(across, down) > _OFF_CENTRE or max(across, down) < 1 / _OFF_CENTRE:
        return f"the principal point ({cx:g}, {cy:g}) is that of an image of about {2 * cx + 1:.0f} x {2 * cy + 1:.0f}"
    return ""


def uniform_scale(pose: Array) -> float:
    """Return the uniform scale in a pose's rotation, as Blender writes it. Return 1 if there is no uniform scale."""
    if pose.shape not in ((3, 4), (4, 4)):
        return 1
    squares = pose[:3, :3] @ pose[:3, :3].T
    square = float(squares.trace()) / 3
    is_uniform = square > 0 and np.abs(squares / square - np.eye(3)).max() < 1e-3
    return math.sqrt(square) if is_uniform and abs(square - 1) > 1e-2 else 1


def has_pose(pose: Array) -> bool:
    """Return False for what a lost tracker writes: NaN, inf, a no-data marker, or one value for the whole rotation."""
    is_marked = ~(np.abs(pose) < 1e30) | (no_data(pose) & (np.abs(pose) < 1e6))
    return not is_marked.any() and not (pose.ndim == 2 and np.ptp(pose[:3, :3]) == 0)


def checked_intrinsics(intrinsics: Any, name: str) -> Array:
    matrix = np.asarray(intrinsics, np.float64)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or np.tril(matrix, -1).any() or not matrix[2, 2] > 0:
        raise DataError(f"{name}: its intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], got {matrix.tolist()}")
    if not (matrix[0, 0] > 0 and matrix[1, 1] > 0):
        raise DataError(
            f"{name}: its intrinsics have a focal length that is not positive, ({matrix[0, 0]:g}, {matrix[1, 1]:g}). "
            "A negative one means that the camera's axis points the other way: negate it, and that axis of the poses."
        )
    return matrix / matrix[2, 2]


def checked_pose(pose: Array, name: str) -> Array:
    """Check that a (3, 4) or (4, 4) pose is a rotation and a translation, and return it as (4, 4)."""
    rigid = pose.shape in ((3, 4), (4, 4)) and not pose[3:, :3].any()
    if not rigid or np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() > 1e-2:
        raise DataError(f"{name}: its pose must be a rotation and a translation, as [R | t], got {pose.tolist()}")
    return np.array([*pose[:3], (0, 0, 0, 1)])
