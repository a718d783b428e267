"""Generated texture."""

import cv2
import numpy as np

from ..core.arrays import Array, Size
from ..core.randomness import Rng


def clouds(size: Size, rng: Rng, coarsest: int = 192) -> Array:
    """Return (H, W, 3) uint8 noise around mid-grey, with detail at every scale from 3 to `coarsest` pixels."""
    total: Array = np.zeros((1, 1, 3), np.float32)
    cell = coarsest
    while cell >= 3:
        rows = size[1] // cell + 2
        columns = size[0] // cell + 2
        grey_noise = rng.standard_normal((rows, columns, 1), np.float32)
        colour_noise = rng.standard_normal((rows, columns, 3), np.float32)
        octave = grey_noise + 0.5 * colour_noise
        total = cv2.resize(total, (columns, rows), interpolation=cv2.INTER_CUBIC) + octave * (9 * cell**0.25)
        cell //= 2
    pixels = np.clip(total + 128, 0, 255).astype(np.uint8)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
