"""Users' own functions from image to image, as transforms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PIL import Image

from ..base import Transform
from ..core.arrays import Array
from ..core.plain import Plain
from ..core.randomness import FrozenRng, Rng
from ..core.user_code import user_code, users_bugs
from ..rendering.rgb import as_rgb
from ..rendering.view import View
from .stillness import check_still


class StillTransform(Transform):
    """Base for a user's transform that moves no pixel: override `_transform(img)`, from PIL image to PIL image."""

    def _transform(self, img: Image.Image) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _transform(img)")

    def apply(self, view: View, rng: Rng) -> View:
        return view.then(_Step(self._transform, repr(self), FrozenRng(rng)))


class _Step(Plain):
    """A user's function, with the random numbers that it will see when it runs on the crop."""

    def __init__(self, function: Callable[[Image.Image], Any], name: str, fork: FrozenRng) -> None:
        self._function = function
        self._name = name
        self._fork = fork

    def __call__(self, image: Array) -> Array:
        with users_bugs(), user_code(self._fork()):
            returned = self._function(Image.fromarray(image))
            result = as_rgb(returned, name=f"the result of {self._name}")
        check_still(self._name, image, result)
        return result


@dataclass(frozen=True, repr=False)
class Photometric(StillTransform):
    """Use a function that moves no pixel as a transform.

    Args:
        fn: A function that takes the finished crop as a PIL image, and returns an image or array of the same size.
    """

    fn: Callable[[Image.Image], Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"Photometric takes a function from image to image, got {self.fn!r}")

    def _transform(self, img: Image.Image) -> Any:
        return self.fn(img)
