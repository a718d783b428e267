"""Cameras: x right, y down, z forward, with pixel centres at integers."""

from dataclasses import dataclass, replace

import numpy as np

from ..extras import optional
from ..lazy import lazy
from ..transforms.matrices import Array, Matrix, Points, invert, project


@dataclass(frozen=True)
class Lens:
    """A bend from ideal pinhole pixels to those of a COLMAP camera model, whose `params` put corners at integers."""

    model: str
    params: tuple[float, ...]
    undistorts: bool = False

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


@dataclass(frozen=True)
class Camera:
    intrinsics: Matrix  # K, (3, 3).
    camera_from_world: Matrix  # (4, 4).
    lens: Lens | None = None

    @lazy
    def world_from_camera(self) -> Matrix:
        return np.linalg.inv(self.camera_from_world).astype(np.float64)

    def rays(self, x: Array, y: Array) -> Points:
        """The x / z and y / z of what pixels see."""
        return project(invert(self.intrinsics), *((x, y) if self.lens is None else self.lens.inverse()(x, y)))

    def pixels(self, x: Array, y: Array, z: Array) -> Points:
        """Where points in the camera's frame are seen; NaN behind it."""
        z = np.where(z > 0, z, np.nan)
        x, y = project(self.intrinsics, x / z, y / z)
        return (x, y) if self.lens is None else self.lens(x, y)


def moved(b_from_a: Matrix, x: Array, y: Array, z: Array | float, w: Array | float = 1) -> tuple[Array, Array, Array]:
    """Apply a (4, 4) pose to homogeneous points. Elementwise, since BLAS would start threads in a worker."""
    first, second, third = (a * x + b * y + c * z + d * w for a, b, c, d in b_from_a[:3].tolist())
    return first, second, third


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
