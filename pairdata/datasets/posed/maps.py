"""Readers that bring a frame's depth and mask into the one form that is sampled, and cached."""

from typing import Any

import numpy as np

from ...io.maps.depth import to_inverse_depth
from ...io.maps.sizes import check_not_turned
from ...io.store import Reader, as_array
from ...transforms.core.arrays import Array, Size
from ...transforms.geometry.camera import Camera
from ...transforms.geometry.lens import Lens
from ...transforms.geometry.matrices import Matrix, invert, pixel_grid, project, resizing

Optics = tuple[Matrix, Any, Size, Matrix | None]  # The image's K, lens and size, and the map from the image.


def read_z(reader: Reader, farthest: float, optics: Optics | None, path: str) -> Array:
    """Read depth along the optical axis, with NaN where the stored value is over `farthest`.

    If `optics` is given, the file holds distances along the rays, which are converted.
    """
    stored = as_array(reader(path))
    stored = stored[..., 0] if stored.shape[2:] == (1,) else stored
    if stored.ndim != 2:
        raise ValueError(f"a depth must have shape (H, W), got {stored.shape}")
    is_unknown = np.isnan(to_inverse_depth(stored)) | (stored > farthest)
    depth = np.where(is_unknown, np.float32(np.nan), stored.astype(np.float32))
    if optics is None:
        return depth
    intrinsics, lens, size, map_from_image = optics
    own_size = depth.shape[1], depth.shape[0]
    image_from_map = resizing(own_size, size) if map_from_image is None else invert(map_from_image)
    camera = Camera(intrinsics, np.eye(4), lens and Lens.of(lens[0], intrinsics, lens[1]))
    u, v = camera.rays(*project(image_from_map, *pixel_grid(own_size, np.float32)))
    return depth / np.sqrt(1 + u * u + v * v)


def read_resized_mask(reader: Reader, size: Size, path: str) -> Array:
    """Read a mask, and resize it to its image's `size` by nearest neighbour."""
    mask = np.asarray(reader(path))
    check_not_turned(path, (mask.shape[1], mask.shape[0]), size, "Try the other `exif`, or turn the masks.")
    if mask.shape[1::-1] == size:
        return mask
    width, height = size
    columns = (2 * np.arange(width) + 1) * mask.shape[1] // (2 * width)
    rows = (2 * np.arange(height) + 1) * mask.shape[0] // (2 * height)
    return mask[rows][:, columns]
