"""Ground truth from a list of matches."""

import math

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Points, inside
from ..transforms.rendering.view import View
from .base import Truth

_NEIGHBOURS = 10
_POOL = 512
# If a local fit's residual exceeds this fraction of its radius, the neighbours are taken to be on other surfaces.
_MISFIT = 0.1


class ListedMatches(Truth):
    matches: Array
    is_listed = True

    def __init__(self, matches: Array) -> None:
        self.matches = matches

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        return np.isfinite(x2)  # A point that has been matched is seen in both images.

    def inverse(self) -> Truth:
        return ListedMatches(self.matches[:, ::-1])

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        """Move each match to its nearest pixel, along the motion of its neighbours. All other pixels are NaN."""
        x, y = np.broadcast_arrays(x, y)
        result = np.full((2, *x.shape), np.nan)
        view_x, view_y = view.view_from_original(*self.matches[:, 0].T)
        columns, rows = np.floor(view_x + 0.5), np.floor(view_y + 0.5)
        shown = inside(columns, rows, view.size)
        if not shown.any():
            return result[0], result[1]

        jacobians, fits = local_jacobians(self.matches, self.matches[shown])
        matches = self.matches[shown][fits]
        rows = rows[shown][fits].astype(int)
        columns = columns[shown][fits].astype(int)
        offsets1 = np.stack([x[rows, columns], y[rows, columns]], axis=1) - matches[:, 0]
        offsets2 = (jacobians[fits] @ offsets1[..., None])[..., 0]
        result[:, rows, columns] = (matches[:, 1] + offsets2).T
        return result[0], result[1]


def local_jacobians(matches: Array, at: Array) -> tuple[Array, Array]:
    """Fit a linear mapping around each match of `at`, (M, 2, 2), to its neighbours among `matches`, (N, 2, 2).

    Return the Jacobians, (M, 2, 2), and whether each Jacobian fits its neighbours well, (M,).
    """
    pool = matches[:: math.ceil(len(matches) / _POOL)]
    nearest = _nearest_neighbours(at[:, 0], pool[:, 0])
    offsets = pool[nearest] - at[:, None]
    before = offsets[:, :, 0]
    moved = offsets[:, :, 1] - before
    # Solve `before @ gradient = moved` by least squares. The small ridge makes a lone match, or a row of matches, move
    # rigidly.
    transposed = before.swapaxes(1, 2)
    gradient = np.linalg.solve(transposed @ before + 1e-6 * np.eye(2), transposed @ moved)
    residual = np.square(before @ gradient - moved).sum((1, 2))
    fits = residual <= _MISFIT**2 * np.square(before).sum((1, 2))
    return gradient.swapaxes(1, 2) + np.eye(2), fits


def _nearest_neighbours(points: Array, pool: Array) -> Array:
    """Return, for each of (M, 2) points, the indices of up to `_NEIGHBOURS` nearest points of the (N, 2) `pool`."""
    count = min(_NEIGHBOURS, len(pool))
    # With points as complex numbers, a distance is an absolute value.
    complex_points = points @ (1, 1j)
    complex_pool = pool @ (1, 1j)
    nearest = []
    for chunk in np.array_split(complex_points, len(points) // 1024 + 1):  # Chunks bound the table of distances.
        distances = np.abs(chunk[:, None] - complex_pool)
        nearest.append(np.argpartition(distances, count - 1)[:, :count])
    return np.concatenate(nearest)
