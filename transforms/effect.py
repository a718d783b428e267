"""Photometric transforms that can run on one crop in a worker or on a whole batch on the device."""

import zlib
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from .base import Transform
from .matrices import Array
from .randomness import Rng
from .view import View

MAX_PARAMETERS = 15
GREY = (0.299, 0.587, 0.114)


class Effect(Transform):
    """Base of photometric transforms. A subclass implements `draw` and `on_batch`."""

    by_code: ClassVar[dict[int, type["Effect"]]] = {}
    code: ClassVar[int]  # Names the class in a batch: the same in every process, and exact in float32.

    def __init_subclass__(cls) -> None:
        name = f"{cls.__module__.replace('__mp_main__', '__main__')}.{cls.__qualname__}"
        cls.code = zlib.crc32(name.encode()) % (1 << 23) + 1
        Effect.by_code[cls.code] = cls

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
        images = torch.tensor(image).permute(2, 0, 1)[None].float()
        images = to_grey_levels(cls.on_batch(images, torch.tensor(params)[None]))
        return images[0].permute(1, 2, 0).to(torch.uint8).contiguous().numpy()

    def apply(self, view: View, rng: Rng) -> View:
        drawn = self.draw(rng)
        if len(drawn) > MAX_PARAMETERS:
            raise TypeError(f"{self!r} drew {len(drawn)} numbers; an effect has room for {MAX_PARAMETERS}")
        params = np.zeros(MAX_PARAMETERS, np.float32)
        params[: len(drawn)] = drawn
        return view.then(Drawn(type(self), params))


class Drawn(NamedTuple):
    """An effect with its numbers: a step that can be left for the device."""

    effect: type[Effect]
    params: Array

    def __call__(self, image: Array) -> Array:
        return self.effect.on_image(image, self.params)


def to_grey_levels(images: torch.Tensor) -> torch.Tensor:
    """Round and saturate as uint8 arithmetic does, so that both routes agree after every step."""
    return (images + 0.5).floor_().clamp_(0, 255)


def per_image(params: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Each drawn number as (B, 1, 1, 1), ready to broadcast over images."""
    return params[:, :, None, None, None].unbind(1)


def grey(images: torch.Tensor) -> torch.Tensor:
    """(B, 3, H, W) to (B, 1, H, W)."""
    return images[:, :1] * GREY[0] + images[:, 1:2] * GREY[1] + images[:, 2:] * GREY[2]


def positions(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each pixel's x, (W,), and y, (H, 1), as shares of the sides."""
    x, y = ((torch.arange(side, device=images.device) + 0.5) / side for side in (images.shape[3], images.shape[2]))
    return x, y[:, None]
