"""Truth from a list of matches."""

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Points, inside
from ..transforms.rendering.view import View
from .base import Truth

_NEIGHBOURS = 10
_POOL = 512
_MISFIT = 0.1  # Residual of a local fit, per unit of its radius, beyond which the neighbours are on other surfaces.


class ListedMatches(Truth):
    matches: Array
    is_listed = True

    def __init__(self, matches: Array) -> None:
        self.matches = matches

    def inverse(self) -> Truth:
        return ListedMatches(self.matches[:, ::-1])

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        """Each match moves to its nearest pixel, along the motion that its neighbours have."""
        x, y = np.broadcast_arrays(x, y)
        result, listed = np.full((2, *x.shape), np.nan), self.matches
        column, row = (np.floor(part + 0.5) for part in view.view_from_original(*listed[:, 0].T))
        if (shown := inside(column, row, view.size)).any():
            jacobians, fits = local_jacobians(listed, listed[shown])
            matches, pixel = listed[shown][fits], (row[shown][fits].astype(int), column[shown][fits].astype(int))
            offsets = np.stack([x[pixel], y[pixel]], axis=1) - matches[:, 0]
            result[:, *pixel] = (matches[:, 1] + (jacobians[fits] @ offsets[..., None])[..., 0]).T
        return result[0], result[1]


def local_jacobians(matches: Array, at: Array) -> tuple[Array, Array]:
    """Fit the mapping around each of `at`, (M, 2, 2), to its neighbours among `matches`, (N, 2, 2).

    Returns the Jacobians, (M, 2, 2), and whether each fits its neighbours well, (M,).
    """
    pool = matches[:: -(-len(matches) // _POOL)]
    count = min(_NEIGHBOURS, len(pool))
    # As complex numbers, points have their distance as an absolute value. Chunks bound the table of distances.
    nearest = np.concatenate(
        [
            np.argpartition(np.abs(part[:, None] - pool[:, 0] @ (1, 1j)), count - 1)[:, :count]
            for part in np.array_split(at[:, 0] @ (1, 1j), len(at) // 1024 + 1)
        ]
    )
    offsets = pool[nearest] - at[:, None]
    before, moved = offsets[:, :, 0], offsets[:, :, 1] - offsets[:, :, 0]
    # Least squares for `before @ gradient = moved`. The small ridge makes a lone match, or a row of them, move rigidly.
    gradient = np.linalg.solve(before.swapaxes(1, 2) @ before + 1e-6 * np.eye(2), before.swapaxes(1, 2) @ moved)
    residual = np.square(before @ gradient - moved).sum((1, 2))
    return gradient.swapaxes(1, 2) + np.eye(2), residual <= _MISFIT**2 * np.square(before).sum((1, 2))
