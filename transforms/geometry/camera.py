"""Cameras, and the projection of points through them.

Axes are x right, y down and z forward, and pixel centres are at integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.compiled import Floats1, Floats2, kernel
from ..core.plain import Plain, lazy
from .lens import Lens
from .matrices import Matrix, Points, invert, project
from .points import f32, flat_points, is_grid


@dataclass(frozen=True, repr=False)
class Camera(Plain):
    """A pinhole camera with its pose, and with its lens distortion if it has any."""

    intrinsics: Matrix  # K, (3, 3).
    camera_from_world: Matrix  # (4, 4).
    lens: Lens | None = None

    @lazy
    def world_from_camera(self) -> Matrix:
        return np.linalg.inv(self.camera_from_world).astype(np.float64)

    def rays(self, x: Array, y: Array) -> Points:
        """Return the ray through each pixel, as x / z and y / z in the camera's coordinates."""
        x, y = self.without_lens(x, y)
        return project(invert(self.intrinsics), x, y)

    def without_lens(self, x: Array, y: Array) -> Points:
        """Return pixel positions with the lens distortion removed."""
        if self.lens is None:
            return x, y
        undistort = self.lens.inverse()
        return undistort(x, y)

    def with_lens(self, x: Array, y: Array) -> Points:
        """Return a pinhole camera's pixel positions with the lens distortion applied."""
        if self.lens is None:
            return x, y
        return self.lens(x, y)

    def pinhole_from(self, other: "Camera") -> Matrix:
        """Return the (3, 4) matrix from (x, y, 1, 1 / depth) in `other` to this camera's pixels, both undistorted."""
        # The point at depth z on the ray (u, v) is z * (u, v, 1), or (u, v, 1, 1 / z) in homogeneous coordinates.
        motion = (self.camera_from_world @ other.world_from_camera)[:3]
        rotation, translation = motion[:, :3], motion[:, 3:]
        return self.intrinsics @ np.hstack([rotation @ invert(other.intrinsics), translation])

    def pixels(self, u: Array, v: Array) -> Points:
        """Return the pixel of each ray, given as x / z and y / z. This is the inverse of `rays`."""
        x, y = project(self.intrinsics, u, v)
        return self.with_lens(x, y)


def meeting_depths(cameras: Sequence[Camera]) -> Array:
    """Return each camera's depth of the point that is nearest to all the optical axes.

    All depths are NaN unless the axes clearly meet in front of the cameras.
    """
    poses = np.array([camera.world_from_camera for camera in cameras])
    centres, axes = poses[:, :3, 3], poses[:, :3, 2]
    # Each projector takes a vector to its component at right angles to one axis.
    projectors = np.eye(3) - axes[:, :, None] * axes[:, None]
    projected_centres = (projectors @ centres[..., None]).sum(axis=0)[:, 0]
    point = np.linalg.lstsq(projectors.sum(axis=0), projected_centres, None)[0]

    offsets = point - centres
    depths = (offsets * axes).sum(axis=1)
    distances_to_axes = np.linalg.norm(projectors @ offsets[..., None], axis=(1, 2))
    axes_differ = np.linalg.eigvalsh(projectors.mean(axis=0))[0] > 1e-4  # Parallel axes give an eigenvalue of zero.
    if axes_differ and depths.min() > 0 and np.median(distances_to_axes / depths) < 0.25:
        return depths
    return np.full(len(poses), np.nan)


def project_points(
    camera_from_points: Array, x: Array, y: Array, z: Array | float, w: Array | float = 1
) -> tuple[Array, Array, Array]:
    """Move homogeneous points by a pose, and return their x / z and y / z (NaN behind the camera) and their z.

    The pose is (3, 4) or (4, 4). A stack of n poses gives results of shape (n, points). The products are written out,
    since BLAS would start threads in a worker.
    """
    if camera_from_points.ndim == 2:
        rows = camera_from_points[:3].tolist()
    else:
        # The shape is (3, 4, n, 1), so that each entry broadcasts against the points.
        rows = camera_from_points[:, :3].transpose(1, 2, 0)[..., None]
    camera_x, camera_y, depth = (a * x + b * y + c * z + d * w for a, b, c, d in rows)
    positive_depth = np.where(depth > 0, depth, np.nan)
    return camera_x / positive_depth, camera_y / positive_depth, depth


def project_pixels(matrix: Matrix, x: Array, y: Array, inverse_depth: Array) -> Array:
    """Project pixels with their inverse depth by a matrix from `Camera.pinhole_from`. Return (2, ...) float32."""
    x, y, shape = flat_points(x, y)
    out = np.empty((2, len(x)), f32)
    _project_pixels(matrix.astype(f32), x, y, _flat_like(inverse_depth, shape), out)
    return out.reshape(2, *shape)


def projected_depth(row: Array, x: Array, y: Array, inverse_depth: Array, least: float = np.nan) -> Array:
    """Return the pixels' depth in another camera, given the last `row` of the matrix from `Camera.pinhole_from`.

    If `least` is given, it replaces any depth that is smaller or NaN.
    """
    x_factor, y_factor, constant, offset = row.astype(f32)
    x, y = np.asarray(x, f32), np.asarray(y, f32)
    depth = np.empty(np.broadcast(x, y).shape, f32)
    if is_grid(x, y):
        # The points of one row share their y, and all rows share the same x.
        column_terms = x_factor * x.ravel()
        row_terms = y_factor * y.ravel() + constant
    else:
        # Scattered points are treated as one long row.
        column_terms = (x_factor * x + (y_factor * y + constant)).ravel()
        row_terms = np.zeros(1, f32)
    _to_depth(column_terms, row_terms, _flat_like(inverse_depth, depth.shape), offset, f32(least), depth.reshape(-1))
    return depth


def _flat_like(values: Array, shape: tuple[int, ...]) -> Array:
    """Return `values` as flat float32. The reshape checks that they have as many entries as `shape`."""
    return np.asarray(values, f32).reshape(shape).ravel()


@kernel
def _project_pixels(m: Floats2, x: Floats1, y: Floats1, inverse_depth: Floats1, out: Floats2) -> None:
    a, b, c, d, e, f, g, h = m[0, 0], m[0, 1], m[0, 2], m[0, 3], m[1, 0], m[1, 1], m[1, 2], m[1, 3]
    p, q, r, s, out_x, out_y = m[2, 0], m[2, 1], m[2, 2], m[2, 3], out[0], out[1]
    for k in range(len(x)):
        u, v, w = x[k], y[k], inverse_depth[k]
        z = p * u + q * v + (r + s * w)
        z = z if z > 0 else f32(np.nan)
        out_x[k], out_y[k] = (a * u + b * v + (c + d * w)) / z, (e * u + f * v + (g + h * w)) / z


@kernel
def _to_depth(
    column_terms: Floats1,
    row_terms: Floats1,
    inverse_depth: Floats1,
    offset: np.float32,
    least: np.float32,
    out: Floats1,
) -> None:
    for row in range(len(row_terms)):
        inverse_depths, depths, row_term = (
            inverse_depth[row * len(column_terms) :],
            out[row * len(column_terms) :],
            row_terms[row],
        )
        for k in range(len(column_terms)):
            depth = (column_terms[k] + row_term) / inverse_depths[k] + offset
            depths[k] = depth if depth > least or least != least else least


def pose_from_quaternion(rows: Array) -> Array:
    """Convert poses from a translation and a quaternion, as in TUM's trajectory files, to matrices.

    The direction of the poses is kept: camera-to-world rows give camera-to-world matrices.

    Args:
        rows: (N, 7) rows of `tx ty tz qx qy qz qw`. The quaternion's scalar part comes last, and the quaternion need
            not have unit length.

    Returns:
        (N, 4, 4) matrices. The rotation is NaN where the quaternion is zero or huge, or where all seven numbers are -1,
        which marks a missing pose.

    Example:
        >>> import numpy as np
        >>> from pairdata.extend import pose_from_quaternion
        >>> (pose,) = pose_from_quaternion(np.array([[1.0, 2, 3, 0, 0, 1, 0]]))  # Half a turn about z, and a shift.
        >>> (pose @ [5, 0, 0, 1]).tolist()
        [-4.0, 2.0, 3.0, 1.0]
    """
    lengths = np.linalg.norm(rows[:, 3:], axis=1, keepdims=True)
    is_rotation = (lengths > 0) & (lengths < 1000) & (rows != -1).any(axis=1, keepdims=True)
    x, y, z, w = (rows[:, 3:] / np.where(is_rotation, lengths, np.nan)).T
    zero = np.zeros_like(w)
    cross = np.array([[zero, -z, y], [z, zero, -x], [-y, x, zero]]).transpose(2, 0, 1)
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3] += 2 * w[:, None, None] * cross + 2 * cross @ cross
    poses[:, :3, 3] = rows[:, :3]
    return poses
