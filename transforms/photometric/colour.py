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
# This matrix turns colours by a quarter turn about the grey axis, and keeps each colour's grey level.
_QUARTER_TURN = (IDENTITY - _TO_GREY) @ np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
# For each of the nine entries of a colour matrix, this lists that entry of the three matrices that are blended.
_BASES = np.stack([_TO_GREY, IDENTITY, _QUARTER_TURN], axis=-1).reshape(9, 3).tolist()


@transform
class PixelNoise(Effect):
    """Add uniform noise to each channel of each pixel. Only colours change, and the labels stay as they are.

    Args:
        ampl: The width of the noise's range, in grey levels out of 255. The noise is drawn from `-ampl / 2` to
            `ampl / 2`.

    Example:
        >>> from PIL import Image
        >>> from pairdata import PixelNoise
        >>> PixelNoise(20)(Image.new("L", (64, 64), 100)).getchannel("R").getextrema()
        (90, 110)
    """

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
    """Change the brightness, contrast, saturation and hue at random. The labels stay as they are.

    No pixel moves. The arguments are those of torchvision's `ColorJitter`, and each amount is drawn uniformly. Unlike
    in torchvision, all four changes are applied at once, as one colour matrix. The default of each argument, 0, leaves
    that property unchanged.

    Args:
        brightness: The range (low, high) of the factor on all values, or a number r for `max(0, 1 - r)` to `1 + r`.
        contrast: The range of the factor on each value's distance from the crop's mean grey, or a number r as for
            `brightness`.
        saturation: The range of the factor on each colour's distance from its own grey, or a number r as for
            `brightness`. A factor of 0 gives a grey image.
        hue: The range of the hue's rotation, as a fraction of a full turn from -0.5 to 0.5, or a number r for -r to r.

    Example:
        >>> from PIL import Image
        >>> from pairdata import ColorJitter
        >>> ColorJitter(brightness=(0.5, 0.5))(Image.new("RGB", (8, 8), (200, 100, 50))).getpixel((0, 0))
        (100, 50, 25)
    """

    brightness: Range = 0
    contrast: Range = 0
    saturation: Range = 0
    hue: Range = 0
    # This is set on each instance. It is declared as a ClassVar so that the dataclass does not make it an argument.
    _ranges: ClassVar[list[tuple[float, float]]]

    def __post_init__(self) -> None:
        factors = ("brightness", "contrast", "saturation")
        ranges = [check.spread(f"ColorJitter: {name}", getattr(self, name), 1, 0, math.inf) for name in factors]
        ranges.append(check.spread("ColorJitter: hue", self.hue, 0, -0.5, 0.5))
        self.__dict__["_ranges"] = ranges  # A frozen dataclass refuses a plain assignment.

    def draw(self, rng: Rng) -> Sequence[float]:
        brightness, contrast, saturation, hue = (low + (high - low) * rng.random() for low, high in self._ranges)
        cos = saturation * math.cos(math.tau * hue)
        sin = saturation * math.sin(math.tau * hue)
        # A colour is its grey plus its chroma. The chroma is scaled by the saturation and rotated by the hue, so the
        # matrix is grey + cos * (identity - grey) + sin * quarter turn.
        # OpenCV multiplies in steps of 1/1024. Rounding to those steps makes the worker and the device agree exactly.
        gain = brightness * contrast * 1024
        matrix = []
        for to_grey, identity, quarter_turn in _BASES:
            entry = (1 - cos) * to_grey + cos * identity + sin * quarter_turn
            matrix.append(round(gain * entry) / 1024)
        # Lower contrast pulls colours towards the crop's mean grey. The last number is the weight of that mean.
        return [*matrix, brightness * (1 - contrast)]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        mean_grey = grey(mean_colour(images))
        mean_weight = per_image(params)[9]
        result = (mean_grey * mean_weight).round()
        for channel in range(3):  # A matmul would be shorter, but autocast would run it in half precision.
            result = torch.addcmul(result, images[:, channel, None], params[:, channel:9:3, None, None])
        return result

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        red, green, blue = mean_of(image)
        mean_grey = GREY[0] * red + GREY[1] * green + GREY[2] * blue
        numbers = params.tolist()
        offset = round(mean_grey * numbers[9])
        matrix = [*numbers[:3], offset, *numbers[3:6], offset, *numbers[6:9], offset]
        return cv2.transform(image, np.array(matrix, np.float32).reshape(3, 4))
