"""What the viewer shows of posed pairs: depth, and the rays from which it draws epipolar lines."""

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..truth.pair import Pair
from ..truth.poses import shown_inverse_depth
from .direction import COLOURS, Status

# Each view has a grid of this many rays per side. The page interpolates between the rays, which also works for lenses
# and elastic warps.
GRID = 17


def depth_tiles(pair: Pair) -> list[tuple[str, Array]]:
    """Return a caption and a picture of the inverse depth, for each view that has any depth."""
    tiles = []
    for number, (view, frame) in enumerate(zip(pair.views, pair.frames or (), strict=True), 1):
        inverse_depth = shown_inverse_depth(view, frame, *view.on_original())
        inverse_depth = np.where(view.real_pixels(), inverse_depth, np.nan)
        is_known = inverse_depth > 0
        if not is_known.any():
            continue
        far, near = np.percentile(inverse_depth[is_known], (1, 99))
        span = (near - far) or 1
        normalised = ((np.nan_to_num(inverse_depth) - far) / span).clip(0, 1)
        shades = np.rint(255 * normalised).astype(np.uint8)
        colours = cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS)[..., ::-1]
        caption = f"depth {number}: yellow {1 / near:.3g} to purple {1 / far:.3g}, in the poses' unit"
        tiles.append((caption, np.where(is_known[..., None], colours, COLOURS[Status.UNKNOWN])))
    return tiles


def rays_of(pair: Pair) -> tuple[Array, Array] | None:
    """Return the unit baseline, (3,), and each view's rays from corner to corner, (2, GRID, GRID, 3).

    Both are in the world's axes. The result is None if the pair has no cameras, or if they are in one place.
    """
    if pair.frames is None:
        return None
    centre1, centre2 = (frame.camera.world_from_camera[:3, 3] for frame in pair.frames)
    baseline = centre2 - centre1
    if not baseline.any():
        return None
    rays = []
    for view, frame in zip(pair.views, pair.frames, strict=True):
        width, height = view.size
        x, y = np.meshgrid(np.linspace(-0.5, width - 0.5, GRID), np.linspace(-0.5, height - 0.5, GRID))
        original_from_view = view.view_from_original.inverse()
        u, v = frame.camera.rays(*original_from_view(x, y))
        rotation = frame.camera.world_from_camera[:3, :3]
        rays.append(np.dstack([u, v, np.ones_like(u)]) @ rotation.T)
    return baseline / np.linalg.norm(baseline), np.array(rays)
