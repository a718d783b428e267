"""R2D2's dict protocol: `{'img': image, 'persp': eight numbers, 'imsize': (w, h)}`.

`persp` is a matrix without its last entry, which is 1. Unlike the rest of pairdata, it puts pixel corners at integers.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from .core.arrays import Array, Size
from .core.randomness import Rng
from .core.user_code import user_code, users_bugs
from .geometry.matrices import Matrix, from_coefficients, from_corner_origin, project, to_corner_origin
from .geometry.warp import Warp
from .rendering.pixels import Blank
from .rendering.render import render
from .rendering.rgb import as_rgb
from .rendering.view import View, repainted

Persp = tuple[float, ...]

NO_PERSP: Persp = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
FOREIGN_HINT = (
    "A hidden geometric change would corrupt the labels. If it moves no pixel, wrap it as Photometric(fn); "
    "otherwise have it take and return {'img': image, 'persp': coefficients}, using update_img_and_labels."
)


def to_persp(matrix: Matrix) -> Persp:
    """Return the first eight entries of a matrix, after scaling it so that its last entry is 1."""
    if matrix[2, 2] == 0:
        raise ValueError("this warp sends the image's corner to infinity, which 'persp' cannot express")
    normalised = matrix / matrix[2, 2]
    return tuple(normalised.ravel()[:8].tolist())


def persp_apply(persp: Sequence[float], points: Any) -> Array:
    """Map (..., 2) points as (x, y), with pixel corners at integers. Points past the horizon become NaN.

    >>> persp_apply((2, 0, 1, 0, 2, 0, 0, 0), [[3, 4]])
    array([[7., 8.]])
    """
    xy = np.asarray(points, dtype=np.float64)
    if xy.shape[-1:] != (2,):
        raise ValueError(f"points must have shape (..., 2), got {xy.shape}")
    matrix = from_coefficients(persp, "persp")
    x, y = project(matrix, xy[..., 0], xy[..., 1])
    return np.stack((x, y), axis=-1)


def persp_mul(a: Sequence[float], b: Sequence[float]) -> Persp:
    """Return the eight coefficients of the warp that applies `b` first and then `a`."""
    return to_persp(from_coefficients(a, "persp") @ from_coefficients(b, "persp"))


def grab_img(input: Any) -> Any:
    """Return the image of a protocol dict, or the input itself if it is not a dict.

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
    """Store a transform's result in a protocol dict, and return the dict. If `input` is not a dict, return `img`.

    Args:
        input: The dict or image that the transform was given. A dict is changed in place.
        img: The transformed image.
        persp: The eight coefficients of the transform's warp, which is applied after the dict's own `persp`.
            Leave it out if no pixel moved.
    """
    if not isinstance(input, dict):
        return img
    if not isinstance(img, SizeOnly):
        input["img"] = img
    if isinstance(img, Image.Image | SizeOnly):
        input["imsize"] = img.size
    else:
        input["imsize"] = np.shape(img)[1::-1]
    so_far = input.get("persp", NO_PERSP)
    input["persp"] = so_far if persp is None else persp_mul(persp, so_far)
    return input


class SizeOnly:
    """A replacement for the image when only the geometry is tracked. It has a size and no pixels."""

    def __init__(self, size: Sequence[int]) -> None:
        self.size = int(size[0]), int(size[1])
        self.width, self.height = self.size


def call_alone(input: Any, change: Callable[[View], View], interpolation: int, name: str) -> Any:
    """Call a pairdata transform as R2D2's transforms are called: on an image, or on a dict."""
    image = grab_img(input)
    result: SizeOnly | Image.Image
    if isinstance(image, SizeOnly):
        view = change(View.of(Blank(image.size)))
        result = SizeOnly(view.size)
    else:
        view = change(View.of(as_rgb(image)))
        result = Image.fromarray(render(view, interpolation))
    if not isinstance(input, dict):
        return result
    matrix = view.view_from_original.matrix
    if matrix is None:
        raise ValueError(f"{name} is no perspective warp, so 'persp' cannot describe it. Give it to a loader.")
    return update_img_and_labels(input, result, to_persp(to_corner_origin(matrix)))


def apply_foreign(function: Callable[[dict[str, Any]], Any], name: str, view: View, rng: Rng) -> View:
    """Run a user's transform that follows R2D2's protocol. It needs real pixels, so the whole view is rendered."""
    image = Image.fromarray(render(view))  # This reads files, so a failure here is not the user's bug.
    with users_bugs():
        try:
            with user_code(rng):
                reply = function({"img": image, "imsize": view.size, "persp": NO_PERSP})
        except (TypeError, AttributeError) as error:
            if not re.search(r"\bdict\b", str(error)):  # Only a function that expected an image needs the hint.
                raise
            raise TypeError(f"{name} failed on a dict ({error}). {FOREIGN_HINT}") from error
        pixels, new_from_old = _checked_reply(reply, view.size, name)
        return repainted(view, pixels, new_from_old)


def _checked_reply(reply: Any, size: Size, name: str) -> tuple[Array, Warp]:
    """Return the pixels and the warp from the dict that a user's transform returned for an image of `size`."""
    if not isinstance(reply, dict) or not {"img", "persp"} <= reply.keys():
        raise TypeError(f"{name} did not return a dict with 'img' and 'persp'. {FOREIGN_HINT}")
    pixels = as_rgb(reply["img"], name=f"the result of {name}")
    if reply["persp"] is NO_PERSP and pixels.shape[1::-1] != size:
        raise TypeError(f"{name} changed the image's size but not 'persp'. {FOREIGN_HINT}")
    new_from_old = from_corner_origin(from_coefficients(reply["persp"], f"the 'persp' of {name}"))
    # Eight numbers lose the matrix's sign. Choose the sign that keeps the image's centre in front of the horizon.
    centre = size[0] / 2, size[1] / 2, 1
    if new_from_old[2] @ centre < 0:
        new_from_old = -new_from_old
    return pixels, Warp(new_from_old)
