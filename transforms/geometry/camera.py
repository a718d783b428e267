"""Cameras, and the one projection of points through them.

Axes are x right, y down and z forward, and pixel centres are at integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..basics.extras import optional
from ..basics.lazy import lazy
from ..basics.plain import Plain
from ..basics.types import Array
from .matrices import Matrix, Points, invert, project


@dataclass(frozen=True)
class Lens:
    """A bend from ideal pinhole pixels to those of a COLMAP camera model, whose `params` put corners at integers."""

    model: str
    params: tuple[float, ...]
    undistorts: bool = False

    @classmethod
    def of(cls, model: str, intrinsics: Matrix, coefficients: Sequence[float]) -> "Lens":
        """From a K with pixel centres at integers, and the model's parameters after its focal lengths and centre."""
        (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
        focals = (fx,) if model.startswith(("SIMPLE_", "RADIAL")) else (fx, fy)
        return cls(model, (*focals, cx + 0.5, cy + 0.5, *coefficients))

    def inverse(self) -> "Lens":
        return replace(self, undistorts=not self.undistorts)

    def __call__(self, x: Array, y: Array) -> Points:
        camera = optional("pycolmap", "lens distortion").Camera(model=self.model, params=self.params)
        matrix = np.array(camera.calibration_matrix())
        points = np.stack(np.broadcast_arrays(x, y), axis=-1, dtype=np.float64) + 0.5
        known = np.isfinite(points[..., 0] + points[..., 1])
        if self.undistorts:
            rays = camera.cam_from_img(points[known]).reshape(-1, 2)
            if "FISHEYE" in self.model or self.model in ("FOV", "EUCM"):
                # A fisheye sees over 90 degrees from its axis, where no pinhole does: such a ray comes back elsewhere.
                back = camera.img_from_cam(np.pad(rays, ((0, 0), (0, 1)), constant_values=1)).reshape(-1, 2)
                rays[~(np.abs(back - points[known]).max(axis=1) < 0.01)] = np.nan
            points[known] = np.stack(project(matrix, *rays.T), axis=1)
        else:
            u, v = project(invert(matrix), *points[known].T)
            # A polynomial model folds back at some radius, and would bring points far outside the view into it.
            radii = np.geomspace(0.1, 30, 200)
            spokes = camera.img_from_cam(np.stack([radii, 0 * radii, np.ones(200)], axis=1))[:, 0]
            limit = radii[np.append(np.diff(spokes) > 0, False).argmin()]
            distorted = camera.img_from_cam(np.stack([u, v, np.ones_like(u)], axis=1)).reshape(-1, 2)
            points[known] = np.where((u * u + v * v <= limit**2)[:, None], distorted, np.nan)
        points[~known] = np.nan
        return points[..., 0] - 0.5, points[..., 1] - 0.5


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
        return project(invert(self.intrinsics), *((x, y) if self.lens is None else self.lens.inverse()(x, y)))

    def pixels(self, u: Array, v: Array) -> Points:
        """The reverse of `rays`."""
        x, y = project(self.intrinsics, u, v)
        return (x, y) if self.lens is None else self.lens(x, y)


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
