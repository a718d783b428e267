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
        # A parent's fast `on_image` does what the parent's `on_batch` does, so it will not do for another.
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"on_batch", "on_image"})
        if "on_image" not in nearest:
            cls.on_image = vars(Effect)["on_image"]  # type: ignore[method-assign]

    def draw(self, rng: Rng) -> Sequence[float]:
        """Return at most 15 numbers that settle the effect."""
        raise NotImplementedError

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        """Change float32 (B, 3, H, W) images in 0..255, given the drawn numbers, (B, 15). Results are rounded later."""
        raise NotImplementedError

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        """The same for one (H, W, 3) uint8 image. Override it only for speed."""
        images = applied(
            cls, torch.tensor(np.ascontiguousarray(image)).permute(2, 0, 1)[None], torch.tensor(params)[None]
        )
        return images[0].permute(1, 2, 0).contiguous().numpy()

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
    """An effect with its numbers: a step that can be left for the device."""

    effect: type[Effect]
    params: Array

    def __repr__(self) -> str:
        return f"{self.effect.__name__}{literal(np.trim_zeros(self.params, 'b'), brief=True)}"

    def __call__(self, image: Array) -> Array:
        with users_bugs():
            result = self.effect.on_image(image, self.params)
        if not _is_built_in(self.effect):  # The built-in effects need no checking.
            check_still(repr(self.effect), image, result)
        return result


def built_in_effects() -> list[type[Effect]]:
    return sorted(filter(_is_built_in, Effect.__subclasses__()), key=lambda effect: effect.__name__)


def effects_in(holder: Any) -> Iterator[type[Effect]]:
    """Yield the class of each effect among an object's attributes, also within chains and choices of transforms."""
    for value in getattr(holder, "__dict__", {}).values():
        is_list_of_transforms = isinstance(holder, Transform) and isinstance(value, list | tuple)
        for part in value if is_list_of_transforms else [value]:
            if isinstance(part, Effect):
                yield type(part)
            elif isinstance(part, Transform):
                yield from effects_in(part)


def _is_built_in(code: object) -> bool:
    return str(getattr(code, "__module__", "")).startswith(f"{__package__}.")


def applied(effect: type[Effect], images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
    """`on_batch` from uint8 to uint8. Rounding and saturating after every step makes both routes agree."""
    if not _is_built_in(effect.on_batch):  # The built-in ones also take uint8, which spares a pass.
        images = images.to(torch.float32, memory_format=torch.contiguous_format)
    result = effect.on_batch(images, params)
    if result.dtype == torch.uint8:
        return result
    # The cast drops the fraction, so halves round up.
    return ((result + 0.5).clamp_(0, 255) if result.is_floating_point() else result.clamp(0, 255)).to(torch.uint8)


def by_value(on_batch: _OnBatch) -> _OnBatch:
    """Declare that a result depends on the value alone, and not on its place or channel: a table can stand for it."""
    _BY_VALUE.add(on_batch)
    return on_batch


def is_by_value(effect: type[Effect]) -> bool:
    return effect.on_batch in _BY_VALUE


def mean_colour(images: torch.Tensor) -> torch.Tensor:
    """(B, 3, H, W) to float32 (B, 3, 1, 1)."""
    return images.mean((2, 3), keepdim=True, dtype=torch.float32)


def per_image(params: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Each drawn number as (B, 1, 1, 1), ready to broadcast over images."""
    return params[:, :, None, None, None].unbind(1)


def grey(images: torch.Tensor) -> torch.Tensor:
    """(B, 3, H, W) to (B, 1, H, W)."""
    images = images if images.is_floating_point() else images.float()  # Whatever torch's default dtype is.
    return images[:, :1] * GREY[0] + images[:, 1:2] * GREY[1] + images[:, 2:] * GREY[2]


def positions(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each pixel's x, (W,), and y, (H, 1), as shares of the sides."""
    x, y = (
        torch.arange(0.5, side, dtype=torch.float32, device=images.device) / side
        for side in (images.shape[3], images.shape[2])
    )
    return x, y[:, None]
