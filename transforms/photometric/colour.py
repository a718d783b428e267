"""Changes of colour, and noise. They run on the finished crop, so sizes are in output pixels."""

import math
from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np
import torch

from ..base import transform
from ..core import arguments as check
from ..core.arguments import Range
from ..core.arrays import Array
from ..core.randomness import Rng
from ..geometry.matrices import IDENTITY
from .effect import Effect, grey, mean_colour, per_image
from .loops import GREY, mean_of
from .noise import draw_stream, noisy_batch, noisy_image

_TO_GREY = np.array([GREY] * 3)
# A quarter turn about the grey axis that keeps each colour's grey level.
_QUARTER_TURN = (IDENTITY - _TO_GREY) @ np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
_BASES = np.stack([_TO_GREY, IDENTITY, _QUARTER_TURN], axis=-1).reshape(9, 3).tolist()


@transform
class PixelNoise(Effect):
    """Add uniform noise within ±`ampl`/2 grey levels to each channel of each pixel."""

    ampl: float = 20

    def __post_init__(self) -> None:
        check.number("PixelNoise: ampl", self.ampl, 0, 510)

    def draw(self, rng: Rng) -> Sequence[float]:
        return [*draw_stream(rng), self.ampl / 256]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        return noisy_batch(images, params, is_normal=False)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        return noisy_image(image, params, is_normal=False)


@transform
class ColorJitter(Effect):
    """Change brightness, contrast and saturation by factors within 1 ± the number, and hue by ±`hue` turns.

    Each may also be a range, as in torchvision. The four are applied as one colour matrix.
    """

    brightness: Range = 0
    contrast: Range = 0
    saturation: Range = 0
    hue: Range = 0
    _ranges: ClassVar[list[tuple[float, float]]]  # Set on each instance, and no argument.

    def __post_init__(self) -> None:
        factors = ("brightness", "contrast", "saturation")
        ranges = [check.spread(f"ColorJitter: {name}", getattr(self, name), 1, 0, math.inf) for name in factors]
        self.__dict__["_ranges"] = [*ranges, check.spread("ColorJitter: hue", self.hue, 0, -0.5, 0.5)]

    def draw(self, rng: Rng) -> Sequence[float]:
        brightness, contrast, saturation, hue = (low + (high - low) * rng.random() for low, high in self._ranges)
        cos, sin = saturation * math.cos(math.tau * hue), saturation * math.sin(math.tau * hue)
        # A colour is its grey plus the rest. The rest is scaled by the saturation and turned by the hue, so the matrix
        # is grey + cos * (identity - grey) + sin * quarter turn. Contrast then pulls towards the crop's mean grey.
        # OpenCV multiplies in steps of 1/1024. Drawing on those steps makes both routes exact.
        gain = brightness * contrast * 1024
        matrix = [
            round(gain * ((1 - cos) * to_grey + cos * same + sin * turn)) / 1024 for to_grey, same, turn in _BASES
        ]
        return [*matrix, brightness * (1 - contrast)]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        result = (grey(mean_colour(images)) * per_image(params)[9]).round()
        for channel in range(3):  # Not a matmul, which autocast would run in half precision.
            result = torch.addcmul(result, images[:, channel, None], params[:, channel:9:3, None, None])
        return result

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        (red, green, blue), numbers = mean_of(image), params.tolist()
        offset = round((GREY[0] * red + GREY[1] * green + GREY[2] * blue) * numbers[9])
        matrix = [*numbers[:3], offset, *numbers[3:6], offset, *numbers[6:9], offset]
        return cv2.transform(image, np.array(matrix, np.float32).reshape(3, 4))
