"""Users' own image functions and dict-protocol callables, as transforms."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from .base import Transform
from .bugs import users_bugs
from .matrices import Array, from_coefficients, from_corner_origin, inside, pixel_grid
from .pixels import ArraySource, as_rgb
from .protocol import NO_PERSP
from .randomness import Rng, fork, user_code
from .render import render
from .stillness import check_still
from .view import View
from .warp import Warp

_HINT = (
    "A hidden geometric change would corrupt the labels. If it moves no pixel, wrap it as Photometric(fn); "
    "otherwise have it take and return {'img': image, 'persp': coefficients}, using update_img_and_labels."
)
_LIBRARIES = ("torch", "torchvision", "albumentations", "kornia", "PIL", "cv2", "numpy")


class StillTransform(Transform):
    """Base for a user's transform that moves no pixel: override `_transform(img)`, from PIL image to PIL image."""

    def _transform(self, img: Image.Image) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _transform(img)")

    def apply(self, view: View, rng: Rng) -> View:
        return view.then(partial(self._step, fork(rng)))

    def _step(self, make_rng: Callable[[], Rng], image: Array) -> Array:
        with users_bugs(), user_code(make_rng()):
            result = as_rgb(self._transform(Image.fromarray(image)), name=f"the result of {self!r}")
        check_still(self, image, result)
        return result


@dataclass(frozen=True, repr=False)
class Photometric(StillTransform):
    """Declare that `fn` moves no pixel. It gets the finished crop as a PIL image, and returns an image or array."""

    fn: Callable[[Image.Image], Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"Photometric takes a function from image to image, got {self.fn!r}")

    def _transform(self, img: Image.Image) -> Any:
        return self.fn(img)


def adopt(candidate: Any) -> Transform:
    """Return a transform for one object of a chain, or refuse it."""
    if isinstance(candidate, Transform) and type(candidate).__call__ is Transform.__call__:
        return candidate
    if not callable(candidate):
        raise TypeError(f"expected a transform, a spec string or a list of them, got {candidate!r}")
    if str(getattr(candidate, "__module__", "")).split(".")[0] in _LIBRARIES:
        raise TypeError(f"{candidate!r} is not a pairdata transform. {_HINT}")
    return _ProtocolTransform(candidate)


@dataclass(frozen=True, repr=False)
class _ProtocolTransform(Transform):
    """A callable that needs real pixels: the view so far is rendered whole, and its result is the new source."""

    function: Callable[[dict[str, Any]], Any]

    def apply(self, view: View, rng: Rng) -> View:
        image = Image.fromarray(render(view))  # This reads files, so a failure here is not the user's bug.
        with users_bugs():
            return repainted(view, *self._run(image, rng))

    def _run(self, image: Image.Image, rng: Rng) -> tuple[Array, Warp]:
        """The function's pixels, and the warp that it reports."""
        size = width, height = image.size
        try:
            with user_code(rng):
                reply = self.function({"img": image, "imsize": size, "persp": NO_PERSP})
        except (TypeError, AttributeError) as error:
            if not re.search(r"\bdict\b", str(error)):  # Only a function that expected an image needs the hint.
                raise
            raise TypeError(f"{self!r} failed on a dict ({error}). {_HINT}") from error
        if not isinstance(reply, dict) or not {"img", "persp"} <= reply.keys():
            raise TypeError(f"{self!r} did not return a dict with 'img' and 'persp'. {_HINT}")
        pixels = as_rgb(reply["img"], name=f"the result of {self!r}")
        if reply["persp"] is NO_PERSP and pixels.shape[1::-1] != size:
            raise TypeError(f"{self!r} changed the image's size but not 'persp'. {_HINT}")
        new_from_old = from_corner_origin(from_coefficients(reply["persp"], f"the 'persp' of {self!r}"))
        if new_from_old[2] @ (width / 2, height / 2, 1) < 0:  # Eight numbers lose the matrix's sign.
            new_from_old = -new_from_old
        return pixels, Warp(new_from_old)

    def __repr__(self) -> str:
        named = hasattr(self.function, "__name__")
        return self.function.__name__ if named else repr(self.function)


def repainted(view: View, pixels: Array, new_from_old: Warp) -> View:
    """A view of `pixels`, which a user's code made from the rendered `view`. Truth and fill carry over."""
    source = ArraySource(pixels)
    x, y = new_from_old.inverse()(*pixel_grid(source.size))
    usable = inside(x, y, view.size) & view.real(x, y)
    return view.warped(new_from_old, source.size).but(
        source=source,
        view_from_source=Warp(),
        steps=(),
        painted=len(view.sprites),
        usable=None if np.all(usable) else usable,
    )
