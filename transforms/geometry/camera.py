"""Cameras, and the one projection of points through them.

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
    intrinsics: Matrix  # K, (3, 3).
    camera_from_world: Matrix  # (4, 4).
    lens: Lens | None = None

    @lazy
    def world_from_camera(self) -> Matrix:
        return np.linalg.inv(self.camera_from_world).astype(np.float64)

    def rays(self, x: Array, y: Array) -> Points:
        """The x / z and y / z of what pixels see."""
        return project(invert(self.intrinsics), *self.without_lens(x, y))

    def without_lens(self, x: Array, y: Array) -> Points:
        return (x, y) if self.lens is None else self.lens.inverse()(x, y)

    def with_lens(self, x: Array, y: Array) -> Points:
        return (x, y) if self.lens is None else self.lens(x, y)

    def pinhole_from(self, other: "Camera") -> Matrix:
        """The (3, 4) matrix from (x, y, 1, 1 / depth) in another camera to this one's pixels, both without lens."""
        # The point at depth z on the ray (u, v) is z * (u, v, 1), or (u, v, 1, 1 / z) in homogeneous coordinates.
        motion = (self.camera_from_world @ other.world_from_camera)[:3]
        return self.intrinsics @ np.hstack([motion[:, :3] @ invert(other.intrinsics), motion[:, 3:]])

    def pixels(self, u: Array, v: Array) -> Points:
        """The reverse of `rays`."""
        return self.with_lens(*project(self.intrinsics, u, v))


def meeting_depths(cameras: Sequence[Camera]) -> Array:
    """Each camera's depth of the point nearest to all their axes. All NaN unless those clearly meet before them."""
    poses = np.array([camera.world_from_camera for camera in cameras])
    centres, axes = poses[:, :3, 3], poses[:, :3, 2]
    across = np.eye(3) - axes[:, :, None] * axes[:, None]  # Takes a vector to its part at right angles to an axis.
    point = np.linalg.lstsq(across.sum(axis=0), (across @ centres[..., None]).sum(axis=0)[:, 0], None)[0]
    depths, misses = (
        ((point - centres) * axes).sum(axis=1),
        np.linalg.norm(across @ (point - centres)[..., None], axis=(1, 2)),
    )
    do_meet = (
        np.linalg.eigvalsh(across.mean(axis=0))[0] > 1e-4 and depths.min() > 0 and np.median(misses / depths) < 0.25
    )
    return depths if do_meet else np.full(len(poses), np.nan)


def project_points(
    camera_from_points: Array, x: Array, y: Array, z: Array | float, w: Array | float = 1
) -> tuple[Array, Array, Array]:
    """Move homogeneous points by a pose, and return their x / z and y / z (NaN behind the camera) and their z.

    The pose is (3, 4) or (4, 4), or n of those, which gives (n, points) results. Products are written out, since BLAS
    would start threads in a worker.
    """
    is_one = camera_from_points.ndim == 2
    rows = camera_from_points[:3].tolist() if is_one else camera_from_points[:, :3].transpose(1, 2, 0)[..., None]
    across, down, depth = (a * x + b * y + c * z + d * w for a, b, c, d in rows)
    ahead = np.where(depth > 0, depth, np.nan)
    return across / ahead, down / ahead, depth


def project_pixels(matrix: Matrix, x: Array, y: Array, inverse_depth: Array) -> Array:
    """The same projection for many pixels with their 1 / depth, by `Camera.pinhole_from`. Returns (2, ...) float32."""
    x, y, shape = flat_points(x, y)
    _project_pixels(matrix.astype(f32), x, y, _flat_like(inverse_depth, shape), out := np.empty((2, len(x)), f32))
    return out.reshape(2, *shape)


def projected_depth(row: Array, x: Array, y: Array, inverse_depth: Array, least: float = np.nan) -> Array:
    """Those pixels' depth in the other camera, given the matrix's last row. Less than `least`, or NaN, becomes it."""
    p, q, r, s = row.astype(f32)
    x, y = np.asarray(x, f32), np.asarray(y, f32)
    depth = np.empty(np.broadcast(x, y).shape, f32)
    # Each row of a grid shares its y, and all share their x. Other points are one long row.
    across, down = (
        (p * x.ravel(), q * y.ravel() + r) if is_grid(x, y) else ((p * x + (q * y + r)).ravel(), np.zeros(1, f32))
    )
    _to_depth(across, down, _flat_like(inverse_depth, depth.shape), s, f32(least), depth.reshape(-1))
    return depth


def _flat_like(values: Array, shape: tuple[int, ...]) -> Array:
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
    across: Floats1, down: Floats1, inverse_depth: Floats1, offset: np.float32, least: np.float32, out: Floats1
) -> None:
    for row in range(len(down)):
        own, depths, shared = inverse_depth[row * len(across) :], out[row * len(across) :], down[row]
        for k in range(len(across)):
            depth = (across[k] + shared) / own[k] + offset
            depths[k] = depth if depth > least or least != least else least


def pose_from_quaternion(rows: Array) -> Array:
    """(N, 4, 4) from (N, 7) rows of tx ty tz qx qy qz qw. NaN where the quaternion is zero, or all seven are -1."""
    lengths = np.linalg.norm(rows[:, 3:], axis=1, keepdims=True)
    is_rotation = (lengths > 0) & (lengths < 1000) & (rows != -1).any(axis=1, keepdims=True)
    x, y, z, w = (rows[:, 3:] / np.where(is_rotation, lengths, np.nan)).T
    zero = np.zeros_like(w)
    cross = np.array([[zero, -z, y], [z, zero, -x], [-y, x, zero]]).transpose(2, 0, 1)
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, :3] += 2 * w[:, None, None] * cross + 2 * cross @ cross
    poses[:, :3, 3] = rows[:, :3]
    return poses
