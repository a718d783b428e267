"""What the viewer shows of posed pairs: depth, and the rays from which it draws epipolar lines."""

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..truth.pair import Pair
from ..truth.poses import shown_inverse_depth
from .direction import COLOURS, Status

GRID = 17  # Rays to a side. Between them the page interpolates, which serves for lenses and elastic warps too.


def depth_tiles(pair: Pair) -> list[tuple[str, Array]]:
    tiles = []
    for number, (view, frame) in enumerate(zip(pair.views, pair.frames or (), strict=True), 1):
        inverse_depth = np.where(view.real_pixels(), shown_inverse_depth(view, frame, *view.on_original()), np.nan)
        if (known := inverse_depth > 0).any():
            far, near = np.percentile(inverse_depth[known], (1, 99))
            shades = np.rint(255 * ((np.nan_to_num(inverse_depth) - far) / ((near - far) or 1)).clip(0, 1)).astype(
                np.uint8
            )
            colours = cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS)[..., ::-1]
            caption = f"depth {number}: yellow {1 / near:.3g} to purple {1 / far:.3g}, in the poses' unit"
            tiles.append((caption, np.where(known[..., None], colours, COLOURS[Status.UNKNOWN])))
    return tiles


def rays_of(pair: Pair) -> tuple[Array, Array] | None:
    """The unit baseline, (3,), and each view's rays from corner to corner, (2, GRID, GRID, 3); in the world's axes."""
    if pair.frames is None:
        return None
    first, second = (frame.camera.world_from_camera for frame in pair.frames)
    if not (baseline := second[:3, 3] - first[:3, 3]).any():
        return None
    rays = []
    for view, frame in zip(pair.views, pair.frames, strict=True):
        x, y = np.meshgrid(*(np.linspace(-0.5, side - 0.5, GRID) for side in view.size))
        u, v = frame.camera.rays(*view.view_from_original.inverse()(x, y))
        rays.append(np.dstack([u, v, np.ones_like(u)]) @ frame.camera.world_from_camera[:3, :3].T)
    return baseline / np.linalg.norm(baseline), np.array(rays)
