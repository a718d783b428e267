"""Flow files. Every reader returns float32 (H, W, 2) in pixels, with NaN where the flow is unknown."""

import os
import struct

import numpy as np

from ..errors import DataError, reading
from ..transforms.arguments import check_pixels
from ..transforms.matrices import Array
from .images import read_raw

UNKNOWN = 1e9  # Writers mark unknown values with anything larger.


def with_unknowns(values: Array) -> Array:
    """Return (H, W[, C]) values as float32, with NaN in all channels of a pixel where one is NaN, inf or a sentinel."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(values, dtype=np.float32)
        if values.min() >= -UNKNOWN and values.max() <= UNKNOWN:
            return values
        known = np.abs(values) <= UNKNOWN
    if values.ndim == 3:
        known = (known[..., 0] & known[..., 1])[..., None]
    return np.where(known, values, np.float32(np.nan))


def read_flo(path: str) -> Array:
    with reading(path), open(path, "rb") as file:
        header = file.read(12)
        if len(header) < 12 or header[:4] != b"PIEH":
            raise ValueError("not a .flo file: it must start with 'PIEH', a width and a height")
        width, height = struct.unpack("<ii", header[4:])
        check_pixels("the flow", (width, height))
        expected, actual = 12 + 8 * width * height, os.fstat(file.fileno()).st_size
        if actual != expected:
            raise ValueError(f"a {width} x {height} flow takes {expected} bytes, but the file has {actual}")
        return with_unknowns(np.fromfile(file, "<f4").reshape(height, width, 2))


def read_aachen_flow(path: str) -> Array:
    """An RGBA PNG whose four bytes are two int16 in sixteenths of a pixel, or the .flo stream in its place."""
    try:
        pixels = read_raw(path)
    except DataError:
        if not os.path.isfile(stand_in := path.removesuffix(".png")):
            raise
        return read_flo(stand_in)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (4,):
        raise DataError(f"{path}: an Aachen flow is an 8-bit RGBA PNG, got {pixels.dtype} of shape {pixels.shape}")
    return pixels.take([2, 1, 0, 3], axis=2).view("<i2") * np.float32(1 / 16)


def read_mask(path: str) -> Array:
    """(H, W) bool, true where the picture is not black."""
    pixels = read_raw(path)
    return pixels != 0 if pixels.ndim == 2 else (pixels[..., 0] | pixels[..., 1] | pixels[..., 2]) != 0
