"""The geometry that `ParallaxPairs` gives to a photograph, as inverse depth: random, or read from a depth map."""

import math

import cv2
import numpy as np

from ...errors import reading
from ...io.arrays.containers import read_plane
from ...io.maps.depth import to_inverse_depth
from ...transforms.core.arrays import Array, Size, no_data
from ...transforms.core.randomness import Rng
from ...transforms.geometry.matrices import at_most
from ...truth.relief_loops import CORNERS

_LAYERS = 5, 9
_CELLS, _HILLS = 48, 9  # The number of cells of a random surface, and of its random heights, along the longer side.
_FINEST = 768  # Cells along the longer side of a depth map. Rays are followed cell by cell.

NO_LAYERS = np.zeros((0, 1 + CORNERS, 3))


def made_up_relief(size: Size, rng: Rng) -> Array:
    """Return a random slope with hills, as inverse depth from 0.1 to 0.58."""
    cells, hills = ([max(3, round(side * count / max(size))) for side in size] for count in (_CELLS, _HILLS))
    x, y = np.linspace(-1, 1, hills[0]), np.linspace(-1, 1, hills[1])[:, None]
    heights = rng.uniform(-0.06, 0.06) * x + rng.uniform(0, 0.12) * y + rng.uniform(-0.11, 0.11, hills[::-1])
    return cv2.resize((0.34 + heights).astype(np.float32), cells, interpolation=cv2.INTER_CUBIC).clip(0.1, 0.58)


def made_up_layers(size: Size, rng: Rng) -> Array:
    """Return random slanted polygons with inverse depth from 0.6 to 1, in the form for `truth/relief_loops.py`."""
    count = int(rng.integers(*_LAYERS))
    x, y, radius, turn, lean, steepness, middle = rng.random((7, count, 1))
    centre, radius = x * size[0] + 1j * y * size[1], (0.08 + 0.17 * radius) * math.sqrt(size[0] * size[1])
    # As complex numbers: corners on a circle, which keeps the outline convex, and then squeezed and turned.
    around = np.exp(2j * np.pi * (np.arange(CORNERS) + rng.uniform(-0.45, 0.45, (count, CORNERS))) / CORNERS)
    squeezed = around.real + 1j * around.imag * rng.uniform(0.3, 1, (count, 1))
    corners = centre + radius * squeezed * np.exp(2j * np.pi * turn)
    inwards = 1j * (np.roll(corners, -1, axis=1) - corners)
    slopes = np.hstack([0.1 * steepness / radius * np.exp(2j * np.pi * lean), inwards / np.abs(inwards)])
    values, places = np.hstack([0.7 + 0.2 * middle, np.zeros((count, CORNERS))]), np.hstack([centre, corners])
    return np.stack([slopes.real, slopes.imag, values - (slopes.conj() * places).real], axis=-1)


def read_relief(path: str, is_relative: bool) -> Array:
    """Read a depth map as float32 (h, w), with each hole filled from its edge.

    A relative map is scaled to the range 0 to 1. Any other map is returned as inverse depth.
    """
    stored = read_plane(path, "depth")
    values: Array
    with reading(path):
        if is_relative:  # Here the largest integer is the nearest point, and not a no-data marker.
            values = np.where(no_data(stored) & (stored.dtype.kind == "f"), np.nan, stored).astype(np.float32)
        else:
            values = to_inverse_depth(stored)
        holes = np.isnan(values)
        if holes.all():
            raise ValueError("this depth map has no known value")
    if not is_relative:  # Sky is marked by a huge depth. Put it at the back, so that it is not filled from its edge.
        values[holes & (stored > 0)] = np.nanmin(values)
    holes = np.isnan(values)
    if holes.any():
        _, rims = cv2.distanceTransformWithLabels(holes.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
        values = values[~holes][rims.astype(np.intp) - 1]
    size = [max(2, side) for side in at_most((values.shape[1], values.shape[0]), _FINEST)]
    values = cv2.resize(values, size, interpolation=cv2.INTER_AREA)
    if not is_relative:  # A stray pixel must not pass for the nearest depth, which sets the baseline.
        return np.minimum(values, cv2.medianBlur(values, 3).max())
    low, high = np.percentile(values[::3, ::3], (0.5, 99.5))  # A few wild values must not set the range.
    return ((values.clip(low, high) - low) / ((high - low) or 1)).astype(np.float32)
