"""A textured slanted wall, and perhaps a panel before it, ray-traced for cameras with known poses."""

import cv2
import numpy as np
from helpers import grid, save, wave_colours
from scipy.spatial.transform import Rotation

SIZE = 320, 240
K = np.array([[300, 0, 161.5], [0, 290, 117.0], [0, 0, 1]])
CORNER_K = K + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])


def pose(k):
    """Camera k to the world."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(np.array([0.02, -0.05, 0.08]) * k).as_matrix()
    matrix[:3, 3] = np.array([0.3, 0.1, 0.15]) * k
    return matrix


def trace(k, intrinsics=K, size=SIZE, distortion=None, panel=False):
    """Camera k's image, its depth, and the points that it sees."""
    pixels = np.stack(grid(size), -1).reshape(-1, 1, 2)
    rays = cv2.undistortPoints(pixels, intrinsics, np.array(distortion or [0.0] * 4)).reshape(*size[::-1], 2)
    rays, origin = np.dstack([rays, np.ones(size[::-1])]) @ pose(k)[:3, :3].T, pose(k)[:3, 3]
    normal = np.array([0.2, -0.1, 1])
    depth = (4 - origin @ normal) / (rays @ normal)
    if panel:
        nearer = (2 - origin[2]) / rays[..., 2]
        depth = np.where((np.abs(origin + rays * nearer[..., None])[..., :2] < 0.3).all(-1), nearer, depth)
    points = origin + rays * depth[..., None]
    return wave_colours(points[..., 0] + points[..., 2], points[..., 1], 0.35), depth, points


def frames(root, count=2, depth_size=SIZE, **options):
    """The first four arguments of `PosedFrames`."""
    sx, sy = depth_size[0] / SIZE[0], depth_size[1] / SIZE[1]
    depth_k = np.array([[sx, 0, (sx - 1) / 2], [0, sy, (sy - 1) / 2], [0, 0, 1]]) @ K
    images = [save(root / f"{k}.png", trace(k, **options)[0]) for k in range(count)]
    depths = [save(root / f"{k}.npy", trace(k, depth_k, depth_size, **options)[1]) for k in range(count)]
    return images, depths, [pose(k) for k in range(count)], K


def reproject(depth, k1, k2, t_1to2, offset=0.0):
    """What a consumer does: (2, H, W) positions in image 2, and depths there. `offset` is the first pixel's centre."""
    depth, k1, k2, t_1to2 = (np.asarray(value, float) for value in (depth, k1, k2, t_1to2))
    x, y = grid(depth.shape[::-1])
    points = np.stack([x + offset, y + offset, np.ones_like(x)], -1) @ np.linalg.inv(k1).T * depth[..., None]
    seen = (points @ t_1to2[:3, :3].T + t_1to2[:3, 3]) @ k2.T
    return (seen[..., :2] / seen[..., 2:]).transpose(2, 0, 1) - offset, seen[..., 2]
