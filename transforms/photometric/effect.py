"""Photometric transforms that can run on one crop in a worker or on a whole batch on the device."""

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
    """Base of photometric transforms. A subclass implements `draw` and `on_batch`."""

    def __init_subclass__(cls) -> None:
        # A parent's fast `on_image` mirrors the parent's `on_batch`. A class that overrides only `on_batch` must
        # therefore go back to the generic `on_image`.
        for base in cls.__mro__:
            if "on_image" in vars(base):
                return
            if "on_batch" in vars(base):
                cls.on_image = vars(Effect)["on_image"]  # type: ignore[method-assign]
                return

    def draw(self, rng: Rng) -> Sequence[float]:
        """Return at most 15 random numbers that fully determine the effect."""
        raise NotImplementedError

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        """Change float32 (B, 3, H, W) images in 0..255, given the drawn numbers, (B, 15). Results are rounded later."""
        raise NotImplementedError

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        """Apply the effect to one (H, W, 3) uint8 image, as `on_batch` would. Override this only for speed."""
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
                raise TypeError(f"{self!r} drew {len(drawn)} numbers; an effect has room for {MAX_PARAMETERS}")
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
