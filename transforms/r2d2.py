"""R2D2's dict protocol: `{'img': image, 'persp': eight numbers, 'imsize': (w, h)}`.

`persp` is a matrix without its last entry, which is 1. Unlike everything else here, it puts pixel corners at integers.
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


def call_alone(input: Any, change: Callable[[View], View], interpolation: int, name: str) -> Any:
    """Call one of our transforms as R2D2's are called: on an image, or on a dict."""
    image = grab_img(input)
    has_pixels = not isinstance(image, SizeOnly)
    view = change(View.of(as_rgb(image) if has_pixels else Blank(image.size)))
    result = Image.fromarray(render(view, interpolation)) if has_pixels else SizeOnly(view.size)
    if not isinstance(input, dict):
        return result
    if (matrix := view.view_from_original.matrix) is None:
        raise ValueError(f"{name} is no perspective warp, so 'persp' cannot describe it. Give it to a loader.")
    return update_img_and_labels(input, result, to_persp(to_corner_origin(matrix)))


def apply_foreign(function: Callable[[dict[str, Any]], Any], name: str, view: View, rng: Rng) -> View:
    """Run a transform of R2D2's kind. It needs real pixels: the view is rendered whole, to be its input."""
    image = Image.fromarray(render(view))  # This reads files, so a failure here is not the user's bug.
    with users_bugs():
        try:
            with user_code(rng):
                reply = function({"img": image, "imsize": view.size, "persp": NO_PERSP})
        except (TypeError, AttributeError) as error:
            if not re.search(r"\bdict\b", str(error)):  # Only a function that expected an image needs the hint.
                raise
            raise TypeError(f"{name} failed on a dict ({error}). {FOREIGN_HINT}") from error
        return repainted(view, *_checked_reply(reply, view.size, name))


def _checked_reply(reply: Any, size: Size, name: str) -> tuple[Array, Warp]:
    if not isinstance(reply, dict) or not {"img", "persp"} <= reply.keys():
        raise TypeError(f"{name} did not return a dict with 'img' and 'persp'. {FOREIGN_HINT}")
    pixels = as_rgb(reply["img"], name=f"the result of {name}")
    if reply["persp"] is NO_PERSP and pixels.shape[1::-1] != size:
        raise TypeError(f"{name} changed the image's size but not 'persp'. {FOREIGN_HINT}")
    new_from_old = from_corner_origin(from_coefficients(reply["persp"], f"the 'persp' of {name}"))
    if new_from_old[2] @ (size[0] / 2, size[1] / 2, 1) < 0:  # Eight numbers lose the matrix's sign.
        new_from_old = -new_from_old
    return pixels, Warp(new_from_old)
