"""Masks and depth maps."""

import numpy as np

from ..errors import DataError
from ..transforms.matrices import Array
from .containers import read_array, read_plane
from .images import read_raw


def read_mask(path: str) -> Array:
    """(H, W) bool, true where the file is non-zero. A picture's alpha is ignored."""
    values = read_array(path, "mask")
    if values.ndim == 2:
        return values != 0
    if values.ndim != 3 or values.shape[2] > 4:
        raise DataError(f"{path}: a mask must have shape (H, W), got {values.shape}")
    return np.logical_or.reduce([values[..., k] != 0 for k in range(min(values.shape[2], 3))])


def read_inverted_mask(path: str) -> Array:
    return ~read_mask(path)


def read_nearness(path: str) -> Array:
    """A depth map as 1 / depth, which is linear across a plane: float32 (H, W), NaN where unknown."""
    return nearness(read_plane(path, "depth"))


def read_packed_nearness(path: str) -> Array:
    """`read_nearness` for a PNG whose B, G, R and A are the bytes of a float32."""
    pixels = read_raw(path)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (4,):
        raise DataError(f"{path}: packed depth is an 8-bit RGBA PNG, got {pixels.dtype} of shape {pixels.shape}")
    return nearness(pixels.view("<f4")[..., 0])


def nearness(depth: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        depth = np.ascontiguousarray(depth, dtype=np.float32)
        return 1 / np.where((depth > 1e-30) & (depth <= 1e9), depth, np.float32(np.nan))
