"""What the viewer shows of posed pairs: depth, and the rays from which it draws epipolar lines."""

import numpy as np

from ..transforms.core.arrays import Array
from ..truth.pair import Pair
from ..truth.poses import shown_inverse_depth

# Each view has a grid of this many rays per side. The page interpolates between the rays, which also works for lenses
# and elastic warps.
GRID = 17


def depths_of(pair: Pair) -> list[Array]:
    """Return the depth of each view, (H, W) with NaN where it is unknown. A pair with no cameras has no maps."""
    if pair.frames is None:
        return []
    depths = []
    for view, frame in zip(pair.views, pair.frames, strict=True):
        inverse_depth = shown_inverse_depth(view, frame, *view.on_original())
        is_known = view.real_pixels() & (inverse_depth > 0)
        depths.append(1 / np.where(is_known, inverse_depth, np.nan))
    return depths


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
