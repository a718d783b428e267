"""R2D2's dict protocol: `{'img': image, 'persp': eight numbers, 'imsize': (w, h)}`.

`persp` is a matrix without its last entry, which is 1. Unlike the rest of pairdata, it puts pixel corners at integers.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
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
    "If a transform moved pixels without reporting the move, the labels would be wrong. If it only changes colours, "
    "wrap it as Photometric(fn). Otherwise have it take and return {'img': image, 'persp': coefficients}, using "
    "update_img_and_labels."
)


def to_persp(matrix: Matrix) -> Persp:
    """Return the first eight entries of a matrix, after scaling it so that its last entry is 1."""
    if matrix[2, 2] == 0:
        raise ValueError("this warp sends the image's corner to infinity, which 'persp' cannot express")
    normalised = matrix / matrix[2, 2]
    return tuple(normalised.ravel()[:8].tolist())


def persp_apply(persp: Sequence[float], points: ArrayLike) -> Array:
    """Map points through a homography that is given as R2D2's eight `persp` coefficients.

    Unlike the rest of pairdata, these coefficients put pixel corners at integers: the centre of the first pixel is at
    (0.5, 0.5).

    Args:
        persp: The first eight entries of the (3, 3) matrix, row by row. The ninth entry is 1.
        points: The points as (x, y) in pixels, of shape (..., 2).

    Returns:
        The mapped points, float64 of the same shape. A point past the homography's horizon becomes NaN.

    Example:
        >>> from pairdata import persp_apply
        >>> persp_apply((2, 0, 1, 0, 2, 0, 0, 0), [[3, 4]])  # Zoom by 2, and then shift 1 px to the right.
        array([[7., 8.]])
    """
    xy = np.asarray(points, dtype=np.float64)
    if xy.shape[-1:] != (2,):
        raise ValueError(f"points must have shape (..., 2), got {xy.shape}")
    matrix = from_coefficients(persp, "persp")
    x, y = project(matrix, xy[..., 0], xy[..., 1])
    return np.stack((x, y), axis=-1)


def persp_mul(a: Sequence[float], b: Sequence[float]) -> Persp:
    """Compose two homographies that are given as R2D2's eight `persp` coefficients.

    Args:
        a: The homography that is applied second, as the first eight entries of its matrix, row by row.
        b: The homography that is applied first, in the same form.

    Returns:
        The eight coefficients of the matrix product `a @ b`, scaled so that its ninth entry is 1.

    Example:
        >>> from pairdata import persp_mul
        >>> zoom, shift = (2, 0, 0, 0, 2, 0, 0, 0), (1, 0, 5, 0, 1, 0, 0, 0)
        >>> persp_mul(zoom, shift)  # The shift of 5 px comes first, so the zoom doubles it.
        (2.0, 0.0, 10.0, 0.0, 2.0, 0.0, 0.0, 0.0)
    """
    return to_persp(from_coefficients(a, "persp") @ from_coefficients(b, "persp"))


def grab_img(input: Any) -> Any:
    """Return the image from the input of an R2D2-style transform. See `update_img_and_labels` for such transforms.

    Args:
        input: An image, or a dict with the image under "img" or with only its (width, height) under "imsize".

    Returns:
        The dict's image, or `input` itself if it is not a dict. For a dict with only "imsize", the result is an object
        that has a `size` of (width, height) and no pixels.

    Example:
        >>> from PIL import Image
        >>> from pairdata import grab_img
        >>> grab_img({"img": Image.new("RGB", (64, 48))}).size
        (64, 48)
    """
    if not isinstance(input, dict):
        return input
    if "img" in input:
        return input["img"]
    if "imsize" not in input:
        raise ValueError(f"a transform needs 'img' or 'imsize' in its dict, got the keys {list(input)}")
    return SizeOnly(input["imsize"])


def update_img_and_labels(input: Any, img: Any, persp: Sequence[float] | None = None) -> Any:
    """Report the result of an R2D2-style transform: the new image, and how its pixels moved.

    Such a transform is a function that takes and returns a dict. "img" holds a PIL image, "imsize" its (width, height),
    and "persp" the homography that has been applied so far. pairdata moves the labels by that homography. For new code,
    `pairdata.extend.GeometricTransform` is faster, because the whole image need not be rendered.

    Args:
        input: The dict or the image that the transform was given. A dict is changed in place.
        img: The transformed image.
        persp: The homography from the transform's input to `img`, as the first eight entries of a matrix whose ninth
            entry is 1. Pixel corners are at integers. The default, None, means that no pixel moved.

    Returns:
        The updated dict, or `img` if `input` is not a dict.

    Example:
        >>> from PIL import Image
        >>> from pairdata import grab_img, update_img_and_labels
        >>> def halve(input):
        ...     return update_img_and_labels(input, grab_img(input).reduce(2), (0.5, 0, 0, 0, 0.5, 0, 0, 0))
        >>> result = halve({"img": Image.new("RGB", (64, 48))})
        >>> result["imsize"], result["persp"][0]
        ((32, 24), 0.5)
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
        raise ValueError(
            f"{name} is not a perspective warp, so 'persp' cannot describe it. Call it on an image and not on a dict, "
            "or give it to a dataset such as TransformedPairs."
        )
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
