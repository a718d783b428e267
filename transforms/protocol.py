"""The dict protocol: `{'img': image, 'persp': eight numbers, 'imsize': (w, h)}`.

`persp` is a matrix without its last entry, which is 1. Unlike everything else here, it puts pixel corners at integers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from .matrices import Array, Matrix, from_coefficients, project

Persp = tuple[float, ...]

NO_PERSP: Persp = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)


def to_persp(matrix: Matrix) -> Persp:
    if matrix[2, 2] == 0:
        raise ValueError("this warp sends the image's corner to infinity, which 'persp' cannot express")
    return tuple((matrix / matrix[2, 2]).ravel()[:8].tolist())


def persp_apply(persp: Sequence[float], points: Any) -> Array:
    """Map (..., 2) points as (x, y), with pixel corners at integers; NaN past the horizon.

    >>> persp_apply((2, 0, 1, 0, 2, 0, 0, 0), [[3, 4]])
    array([[7., 8.]])
    """
    xy = np.asarray(points, dtype=np.float64)
    if xy.shape[-1:] != (2,):
        raise ValueError(f"points must have shape (..., 2), got {xy.shape}")
    return np.stack(project(from_coefficients(persp, "persp"), xy[..., 0], xy[..., 1]), axis=-1)


def persp_mul(a: Sequence[float], b: Sequence[float]) -> Persp:
    """Return the eight coefficients of `a` after `b`."""
    return to_persp(from_coefficients(a, "persp") @ from_coefficients(b, "persp"))


def grab_img(input: Any) -> Any:
    """Return the image of a protocol dict, or the input itself if it is no dict.

    For a dict with only `imsize`, the result has a `size` of (w, h) and no pixels.
    """
    if not isinstance(input, dict):
        return input
    if "img" in input:
        return input["img"]
    if "imsize" not in input:
        raise ValueError(f"a transform needs 'img' or 'imsize' in its dict, got the keys {list(input)}")
    return SizeOnly(input["imsize"])


def update_img_and_labels(input: Any, img: Any, persp: Sequence[float] | None = None) -> Any:
    """Store `img` in a protocol dict, follow its `persp` by the given one, and return it; without a dict, `img`."""
    if not isinstance(input, dict):
        return img
    if not isinstance(img, SizeOnly):
        input["img"] = img
    input["imsize"] = img.size if isinstance(img, Image.Image | SizeOnly) else np.shape(img)[1::-1]
    so_far = input.get("persp", NO_PERSP)
    input["persp"] = so_far if persp is None else persp_mul(persp, so_far)
    return input


class SizeOnly:
    """Stands in for the image when only geometry is followed."""

    def __init__(self, size: Sequence[int]) -> None:
        self.size = self.width, self.height = int(size[0]), int(size[1])
