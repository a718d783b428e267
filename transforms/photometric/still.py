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
    """The base class for a transform of your own that changes only colours, so that the labels stay as they are.

    A subclass implements `_transform(self, img)`. That method gets the final crop as an RGB PIL image, and returns an
    image or an array of the same size. It runs on the CPU in the worker. `Photometric` does the same for a plain
    function, and describes the seeding and the checks. An `Effect` can run on the GPU.

    Example:
        >>> from PIL import Image, ImageOps
        >>> from pairdata import StillTransform
        >>> class Negative(StillTransform):
        ...     def _transform(self, img):
        ...         return ImageOps.invert(img)
        >>> Negative()(Image.new("RGB", (8, 8), (255, 200, 0))).getpixel((0, 0))
        (0, 55, 255)
    """

    def _transform(self, img: Image.Image) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _transform(img)")

    def apply(self, view: View, rng: Rng) -> View:
        return view.then(_Step(self._transform, repr(self), FrozenRng(rng)))


class _Step(Plain):
    """A user's function, with the random numbers that it will see when it runs on the crop."""

    def __init__(self, function: Callable[[Image.Image], Any], name: str, frozen_rng: FrozenRng) -> None:
        self._function = function
        self._name = name
        self._frozen_rng = frozen_rng

    def __call__(self, image: Array) -> Array:
        with users_bugs(), user_code(self._frozen_rng()):
            returned = self._function(Image.fromarray(image))
            result = as_rgb(returned, name=f"the result of {self._name}")
        check_still(self._name, image, result)
        return result


@dataclass(frozen=True, repr=False)
class Photometric(StillTransform):
    """Use a function that changes only colours as a transform. The labels stay as they are.

    Wrap the colour transforms of torchvision, Albumentations or Pillow in this class. The function runs on the CPU in
    the worker. If the loader has a seed, the global generators of Python, NumPy and PyTorch are seeded for each call.

    The function must move no pixel. A result that has another size, or is exactly the input mirrored, rotated or
    shifted, raises a `TypeError`. Other moves are not detected, and would make the labels wrong.

    Args:
        fn: A function that takes the final crop as an RGB PIL image, and returns a PIL image or an (H, W, 3) array of
            the same size.

    Example:
        >>> from PIL import Image, ImageOps
        >>> from pairdata import Photometric
        >>> Photometric(ImageOps.invert)(Image.new("RGB", (8, 8), (255, 200, 0))).getpixel((0, 0))
        (0, 55, 255)
    """

    fn: Callable[[Image.Image], Any]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"Photometric takes a function from image to image, got {self.fn!r}")

    def _transform(self, img: Image.Image) -> Any:
        return self.fn(img)
