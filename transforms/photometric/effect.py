"""Photometric transforms that can run on one crop in a worker or on a whole batch on the device."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..base import Transform
from ..core.arrays import Array
from ..core.plain import Plain
from ..core.printing import literal
from ..core.randomness import Rng
from ..core.user_code import users_bugs
from ..rendering.view import View
from .loops import GREY
from .stillness import check_still

MAX_PARAMETERS = 15

_OnBatch = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
_BY_VALUE: set[_OnBatch] = set()


class Effect(Transform):
    """The base class for a photometric transform of your own that can run on the GPU.

    An effect changes only colours, so the labels stay as they are. A subclass implements `draw`, which draws the random
    numbers for one image, and `on_batch`, which applies them in PyTorch. The effect runs on the final crop: in the
    worker, or on the whole batch if `threaded_loader` has a `device`. For a plain function on PIL images, `Photometric`
    is simpler.

    Example:
        >>> from PIL import Image
        >>> from pairdata import Effect
        >>> class Brighten(Effect):
        ...     def draw(self, rng):
        ...         return [rng.uniform(10, 30)]
        ...     @staticmethod
        ...     def on_batch(images, params):
        ...         return images + params[:, 0, None, None, None]
        >>> red, green, blue = Brighten()(Image.new("RGB", (8, 8), (100, 100, 100))).getpixel((0, 0))
        >>> 110 <= red <= 130
        True
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A parent's fast `on_image` mirrors the parent's `on_batch`. A class that overrides only `on_batch` must
        # therefore go back to the generic `on_image`.
        for base in cls.__mro__:
            if "on_image" in vars(base):
                return
            if "on_batch" in vars(base):
                cls.on_image = vars(Effect)["on_image"]  # type: ignore[method-assign]
                return

    def draw(self, rng: Rng) -> Sequence[float]:
        """Draw the effect's parameters for one image.

        Args:
            rng: The sample's NumPy generator. Draw every random number from it, so that a seed reproduces the sample.

        Returns:
            At most 15 numbers. `on_batch` is a static method, so these numbers must include any setting that it needs.
        """
        raise NotImplementedError

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        """Apply the effect to a batch of images, without moving any pixel and without drawing random numbers.

        Args:
            images: RGB images, float32 (B, 3, H, W), with values from 0 to 255.
            params: The numbers that `draw` returned for each image, padded with zeros: float32 (B, 15).

        Returns:
            The changed images, (B, 3, H, W). pairdata then rounds the values, and clips them to the range 0 to 255.
        """
        raise NotImplementedError

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        """Apply the effect to one image in a worker. The default calls `on_batch`, so override this only for speed.

        Args:
            image: An RGB image, uint8 (H, W, 3).
            params: The numbers that `draw` returned, padded with zeros: float32 (15,).

        Returns:
            The image that `on_batch` would give, as uint8 (H, W, 3).
        """
        images = torch.tensor(np.ascontiguousarray(image)).permute(2, 0, 1)[None]
        results = applied(cls, images, torch.tensor(params)[None])
        return results[0].permute(1, 2, 0).contiguous().numpy()

    def apply(self, view: View, rng: Rng) -> View:
        params = np.zeros(MAX_PARAMETERS, np.float32)
        with users_bugs():
            drawn = self.draw(rng)
            if not hasattr(drawn, "__len__"):
                raise TypeError(f"{self!r}.draw must return a list of numbers, got {drawn!r:.80}")
            if len(drawn) > MAX_PARAMETERS:
                raise TypeError(f"{self!r} drew {len(drawn)} numbers, but an effect may draw at most {MAX_PARAMETERS}")
            params[: len(drawn)] = drawn
        return view.then(Drawn(type(self), params))


@dataclass(frozen=True, repr=False)
class Drawn(Plain):
    """An effect with its drawn numbers. This is the kind of step that can be left for the device."""

    effect: type[Effect]
    params: Array

    def __repr__(self) -> str:
        used_params = np.trim_zeros(self.params, "b")
        return f"{self.effect.__name__}{literal(used_params, brief=True)}"

    def __call__(self, image: Array) -> Array:
        with users_bugs():
            result = self.effect.on_image(image, self.params)
        if not _is_built_in(self.effect):  # The built-in effects need no checking.
            check_still(repr(self.effect), image, result)
        return result


def built_in_effects() -> list[type[Effect]]:
    """Return pairdata's own effect classes, sorted by name."""
    effects = [effect for effect in Effect.__subclasses__() if _is_built_in(effect)]
    return sorted(effects, key=lambda effect: effect.__name__)


def effects_in(holder: Any) -> Iterator[type[Effect]]:
    """Yield the class of each effect among an object's attributes, also within chains and choices of transforms."""
    for value in getattr(holder, "__dict__", {}).values():
        is_list_of_transforms = isinstance(holder, Transform) and isinstance(value, list | tuple)
        parts = value if is_list_of_transforms else [value]
        for part in parts:
            if isinstance(part, Effect):
                yield type(part)
            elif isinstance(part, Transform):
                yield from effects_in(part)


def _is_built_in(code: object) -> bool:
    """Return whether a class or function is defined in this package."""
    module = str(getattr(code, "__module__", ""))
    return module.startswith(f"{__package__}.")


def applied(effect: type[Effect], images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
    """Run `on_batch` from uint8 to uint8. Rounding and saturating after every step makes worker and device agree."""
    if not _is_built_in(effect.on_batch):  # The built-in effects also take uint8, which spares a pass.
        if "self" in inspect.signature(effect.on_batch).parameters:
            raise TypeError(
                f"{effect.__name__}.on_batch must be a @staticmethod that takes (images, params), because one call "
                "serves many samples. Have `draw` return any setting that it needs."
            )
        images = images.to(torch.float32, memory_format=torch.contiguous_format)
    result = effect.on_batch(images, params)
    if result.dtype == torch.uint8:
        return result
    if result.is_floating_point():
        return (result + 0.5).clamp_(0, 255).to(torch.uint8)  # The cast drops the fraction, so halves round up.
    return result.clamp(0, 255).to(torch.uint8)


def by_value(on_batch: _OnBatch) -> _OnBatch:
    """Declare that a result depends only on the input value, not on its place or channel, so a table can replace it."""
    _BY_VALUE.add(on_batch)
    return on_batch


def is_by_value(effect: type[Effect]) -> bool:
    return effect.on_batch in _BY_VALUE


def mean_colour(images: torch.Tensor) -> torch.Tensor:
    """Return the mean colour of each of (B, 3, H, W) images, as float32 (B, 3, 1, 1)."""
    return images.mean((2, 3), keepdim=True, dtype=torch.float32)


def per_image(params: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Return each drawn number as (B, 1, 1, 1), ready to broadcast over images."""
    return params[:, :, None, None, None].unbind(1)


def grey(images: torch.Tensor) -> torch.Tensor:
    """Return the grey level of (B, 3, H, W) images, as (B, 1, H, W)."""
    if not images.is_floating_point():
        images = images.float()  # The result is then float32, whatever torch's default dtype is.
    return images[:, :1] * GREY[0] + images[:, 1:2] * GREY[1] + images[:, 2:] * GREY[2]


def positions(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each pixel's x, (W,), and y, (H, 1), in normalised coordinates from 0 to 1."""
    height, width = images.shape[2:4]
    x = torch.arange(0.5, width, dtype=torch.float32, device=images.device) / width
    y = torch.arange(0.5, height, dtype=torch.float32, device=images.device) / height
    return x, y[:, None]
