"""Generated texture."""

import cv2
import numpy as np

from ..core.arrays import Array, Size
from ..core.randomness import Rng


def clouds(size: Size, rng: Rng, coarsest: int = 192) -> Array:
    """(H, W, 3) uint8 noise around mid-grey, with detail at every scale from 3 to `coarsest` pixels."""
    total: Array = np.zeros((1, 1, 3), np.float32)
    cell = coarsest
    while cell >= 3:
        shape = size[1] // cell + 2, size[0] // cell + 2
        octave = rng.standard_normal((*shape, 1), np.float32) + 0.5 * rng.standard_normal((*shape, 3), np.float32)
        total = cv2.resize(total, shape[::-1], interpolation=cv2.INTER_CUBIC) + octave * (9 * cell**0.25)
        cell //= 2
    return cv2.resize(np.clip(total + 128, 0, 255).astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)
