"""Changes of intensity and lighting. Like all photometric transforms, they leave the labels as they are."""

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
    """Apply a random gamma curve. Only colours change, and the labels stay as they are.

    Each value v becomes `255 * (v / 255) ** gamma`, so a gamma above 1 darkens the image.

    Args:
        gamma: The range (low, high) from which the exponent is drawn log-uniformly, or a number g for 1/g to g.

    Example:
        >>> from PIL import Image
        >>> from pairdata import RandomGamma
        >>> RandomGamma((2, 2))(Image.new("RGB", (8, 8), (0, 128, 255))).getpixel((0, 0))
        (0, 64, 255)
    """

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
        table = (255 * _RAMP ** params[0] + 0.5).astype(np.uint8)
        return mapped(image, table)


@transform
class RandomShade(Effect):
    """Darken a random ellipse with a soft edge, like a shadow. Only colours change, and the labels stay as they are.

    The ellipse's centre, angle and softness are drawn uniformly. Each of its semi-axes is drawn uniformly from 0.15 to
    0.6, as a fraction of the crop's size.

    Args:
        strength: The largest fraction of the brightness that the shadow removes, from 0 to 1. The fraction is drawn
            uniformly from `0.3 * strength` to `strength`.

    Example:
        >>> from PIL import Image
        >>> from pairdata import RandomShade
        >>> darkest, _ = RandomShade(0.5)(Image.new("L", (64, 64), 200)).getchannel("R").getextrema()
        >>> 100 <= darkest < 200
        True
    """

    strength: float = 0.6

    def __post_init__(self) -> None:
        check.number("RandomShade: strength", self.strength, 0, 1)

    def draw(self, rng: Rng) -> Sequence[float]:
        lows = 0.3 * self.strength, 0, 2
        highs = self.strength, math.pi, 12
        darkness, angle, sharpness = rng.uniform(lows, highs)
        centre = rng.random(2)
        semi_axes = rng.uniform(0.15, 0.6, 2)
        return [darkness, math.cos(angle), math.sin(angle), sharpness, *centre, *semi_axes]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        darkness, cos, sin, sharpness, centre_x, centre_y, length, width = per_image(params)[:8]
        x, y = positions(images)
        x, y = x - centre_x, y - centre_y
        # Rows and columns are scaled before they meet, so that few steps are as large as the image.
        along = (cos * x / length).addcdiv(sin * y, length)
        across = (cos * y / width).addcdiv(sin * x, width, value=-1)
        squared_distance = along.square_().addcmul_(across, across)
        # This is shade = sigmoid(sharpness * (1 - squared_distance)) and gain = 1 - darkness * shade, in fused steps.
        shade = sharpness.addcmul(sharpness, squared_distance, value=-1).sigmoid_()
        gain = torch.ones_like(darkness).addcmul(darkness, shade, value=-1)
        return images * gain

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        return shaded(image, params)


@transform
class RandomGrayscale(Effect):
    """Convert the image to grey with probability `p`. Only colours change, and the labels stay as they are.

    The image keeps three channels, each of which holds the grey level.

    Args:
        p: The probability of the conversion.

    Example:
        >>> from PIL import Image
        >>> from pairdata import RandomGrayscale
        >>> RandomGrayscale(p=1)(Image.new("RGB", (8, 8), (255, 0, 0))).getpixel((0, 0))
        (76, 76, 76)
    """

    p: float = 0.2

    def __post_init__(self) -> None:
        check.number("RandomGrayscale: p", self.p, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        if rng.random() < self.p:
            return super().apply(view, rng)
        return view

    def draw(self, rng: Rng) -> Sequence[float]:
        return []

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        return grey(images).expand_as(images)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        return greyed(image)
