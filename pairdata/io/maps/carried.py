"""Further maps that lie on an image: ids, weights, colours."""

import io

import numpy as np
from PIL import Image

from ...errors import DataError
from ...transforms.core.arrays import Array, Size
from ..arrays.containers import container_of, read_array
from ..images.decoding import decode_raw
from ..storage.access import open_file
from .sizes import check_not_turned


def read_map(path: str) -> Array:
    """The stored numbers, (H, W[, C]): a palette's indices, and colours as R, G, B."""
    if container_of(path) not in ("png", "other"):
        return read_array(path, "map")
    with open_file(path) as file:
        pixels, header = decode_raw(data := file.read(), path)
        if header.mode == "P":
            return np.asarray(Image.open(io.BytesIO(data)))
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.shape[2:] in ((3,), (4,)) else pixels


def checked_map(name: str, values: Array, size: Size) -> Array:
    """A map for an image of that size. It may have another resolution, but about the same proportions."""
    values = values[0] if values.ndim == 3 and len(values) == 1 else values
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
        raise DataError(f"{name} must be numbers of shape (H, W) or (H, W, C), got {values.dtype} {values.shape}")
    (height, width), fits = values.shape[:2], f"{size[0]} x {size[1]}"
    check_not_turned(name, (width, height), size, "Turn it as its image is read.")
    if abs(width * size[1] - height * size[0]) > max(sum(size), width + height):  # More than rounding can explain.
        hint = " If it is channels-first, transpose it to (H, W, C)." * (values.shape[1:] == size[::-1])
        raise DataError(f"{name} is {width} x {height}, which is no resize of its image's {fits}.{hint}")
    return np.ascontiguousarray(values)
