"""Further maps that lie on an image: ids, weights, colours."""

import io

import numpy as np
from PIL import Image

from ...errors import DataError
from ...transforms.core.arrays import Array, Size
from ..arrays.containers import container_of, read_array
from ..images.decoding import decode_raw, swap_red_and_blue
from ..storage.access import open_file
from .sizes import check_not_turned


def read_map(path: str) -> Array:
    """Read a map's stored numbers as (H, W) or (H, W, C). A palette gives its indices, and colours are R, G, B."""
    if container_of(path) not in ("png", "other"):
        return read_array(path, "map")
    with open_file(path) as file:
        data = file.read()
        pixels, header = decode_raw(data, path)
        if header.mode == "P":
            return np.asarray(Image.open(io.BytesIO(data)))
    return swap_red_and_blue(pixels)


def checked_map(name: str, values: Array, size: Size) -> Array:
    """Check a map for an image of `size`. The map may have another resolution, but needs the same aspect ratio."""
    values = values[0] if values.ndim == 3 and len(values) == 1 else values
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
        raise DataError(f"{name} must be numbers of shape (H, W) or (H, W, C), got {values.dtype} {values.shape}")
    height, width = values.shape[:2]
    check_not_turned(name, (width, height), size, "Turn it as its image is read.")
    if abs(width * size[1] - height * size[0]) > max(sum(size), width + height):  # More than rounding can explain.
        message = f"{name} is {width} x {height}, which is no resize of its image's {size[0]} x {size[1]}."
        if values.shape[1:] == size[::-1]:
            message += " If it is channels-first, transpose it to (H, W, C)."
        raise DataError(message)
    return np.ascontiguousarray(values)
