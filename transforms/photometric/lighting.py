"""Changes of tone and light. Like all photometric transforms, they leave the labels as they are."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from ..base import transform
from ..core import arguments as check
from ..core.arrays import Array
from ..core.randomness import Rng, log_uniform
from ..rendering.view import View
from .effect import Effect, by_value, grey, per_image, positions
from .loops import greyed, mapped, shaded

_RAMP = np.arange(256, dtype=np.float32) / 255


@transform
class RandomGamma(Effect):
    """Raise values, taken from 0 to 1, to a log-uniform power: `gamma` is a range, or g for 1/g to g."""

    gamma: float | tuple[float, float] = 1.5

    def __post_init__(self) -> None:
        check.ratios("RandomGamma: gamma", self.gamma)

    def draw(self, rng: Rng) -> Sequence[float]:
        return [log_uniform(rng, *check.ratios("gamma", self.gamma))]

    @staticmethod
    @by_value
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        return 255 * (images.float() / 255) ** per_image(params)[0]

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        return mapped(image, (255 * _RAMP ** params[0] + 0.5).astype(np.uint8))


@transform
class RandomShade(Effect):
    """Darken a soft ellipse of the crop by a share of up to `strength`."""

    strength: float = 0.6

    def __post_init__(self) -> None:
        check.number("RandomShade: strength", self.strength, 0, 1)

    def draw(self, rng: Rng) -> Sequence[float]:
        depth, angle, sharpness = rng.uniform((0.3 * self.strength, 0, 2), (self.strength, math.pi, 12))
        return [depth, math.cos(angle), math.sin(angle), sharpness, *rng.random(2), *rng.uniform(0.15, 0.6, 2)]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        depth, cos, sin, sharpness, centre_x, centre_y, length, width = per_image(params)[:8]
        x, y = positions(images)
        x, y = x - centre_x, y - centre_y
        # Rows and columns are scaled before they meet, so that few steps are as large as the image.
        along, across = (cos * x / length).addcdiv(sin * y, length), (cos * y / width).addcdiv(sin * x, width, value=-1)
        distance = along.square_().addcmul_(across, across)
        shade = sharpness.addcmul(sharpness, distance, value=-1).sigmoid_()
        return images * torch.ones_like(depth).addcmul(depth, shade, value=-1)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        return shaded(image, params)


@transform
class RandomGrayscale(Effect):
    """With probability `p`, put the grey level in all three channels."""

    p: float = 0.2

    def __post_init__(self) -> None:
        check.number("RandomGrayscale: p", self.p, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        return super().apply(view, rng) if rng.random() < self.p else view

    def draw(self, rng: Rng) -> Sequence[float]:
        return []

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        return grey(images).expand_as(images)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        return greyed(image)
