"""Sensor noise, blur, erasing and compression. Sizes are in output pixels, and the labels stay as they are."""

import math
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch.nn.functional import conv2d, pad

from ..base import Transform, transform
from ..basics import arguments as check
from ..basics.arguments import Range
from ..basics.randomness import Rng, log_uniform
from ..basics.types import Array
from ..rendering.view import View
from .effect import Effect, per_image, positions
from .noise import draw_stream, noise_batch

_BLUR_RADIUS = 9


@transform
class GaussianNoise(Effect):
    """Add normal noise, cut off at 2.9 deviations. `std` is in grey levels: a number, or a range to draw it from."""

    std: Range = 5

    def __post_init__(self) -> None:
        self._range()

    def _range(self) -> tuple[float, float]:
        return check.fixed_or_interval("GaussianNoise: std", self.std)

    def draw(self, rng: Rng) -> Sequence[float]:
        return [*draw_stream(rng), math.sqrt(2) * rng.uniform(*self._range())]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        # erfinv turns uniform numbers within ±1 into normal ones whose deviation is 1 / sqrt(2).
        return images + torch.erfinv((noise_batch(params, images) - 127.5) / 128) * per_image(params)[2]


@transform
class RandomBlur(Effect):
    """Blur by a Gaussian of up to `sigma` pixels, smeared over up to `motion` pixels in a random direction.

    Each may be a range. The kernel is symmetric about its centre, so nothing moves.
    """

    sigma: Range = 1.2
    motion: Range = 5

    def __post_init__(self) -> None:
        self._ranges()

    def _ranges(self) -> list[tuple[float, float]]:
        limits = ("sigma", self.sigma, _BLUR_RADIUS / 2), ("motion", self.motion, 2 * _BLUR_RADIUS - 1)
        return [check.spread(f"RandomBlur: {name}", value, 0, 0, most) for name, value, most in limits]

    def draw(self, rng: Rng) -> Sequence[float]:
        (sigma, length), angle = (rng.uniform(*ends) for ends in self._ranges()), rng.uniform(0, math.pi)
        return [1 / max(sigma, 0.3), length / 2, math.cos(angle), math.sin(angle)]

    @staticmethod
    def _kernels(params: torch.Tensor) -> torch.Tensor:
        """(B, 1, n, n) weights: a Gaussian of each tap's distance from a segment through the centre."""
        sharpness, reach, cos, sin = per_image(params)[:4]
        x = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, device=params.device)
        along, across = ((cos * x + sin * x[:, None]).abs() - reach).clamp(min=0), cos * x[:, None] - sin * x
        weights = torch.exp(-0.5 * sharpness**2 * (along**2 + across**2))
        # In steps of 2^-11, every sum is exact in float32, and in the TF32 of a GPU: both routes agree.
        weights = (weights / weights.sum((2, 3), keepdim=True) * 2048).round() / 2048
        # What rounding has lost goes to the centre tap, so that the weights still add up to one.
        return weights + (1 - weights.sum((2, 3), keepdim=True)) * ((x == 0) & (x[:, None] == 0))

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        padded = pad(images, [_BLUR_RADIUS] * 4, "replicate").transpose(0, 1)
        return conv2d(padded, RandomBlur._kernels(params), groups=len(images)).transpose(0, 1)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        kernel = cls._kernels(torch.tensor(params)[None])[0, 0].numpy()
        top, left = np.argwhere(kernel).min(axis=0)
        kernel = kernel[top : len(kernel) - top, left : len(kernel) - left]
        return cv2.filter2D(image, -1, kernel, delta=1 / 4096, borderType=cv2.BORDER_REPLICATE)  # Halves round up.


@transform
class RandomErasing(Effect):
    """With probability `p`, paint a rectangle in the crop's mean colour. `area` is the range of its share of the crop.

    As in RAFT's training, the erased pixels keep their labels. `RandomOccluders` marks what it hides.
    """

    p: float = 0.5
    area: tuple[float, float] = (0.02, 0.1)

    def __post_init__(self) -> None:
        check.number("RandomErasing: p", self.p, 0, 1)
        check.interval("RandomErasing: area", self.area, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        return super().apply(view, rng) if rng.random() < self.p else view

    def draw(self, rng: Rng) -> Sequence[float]:
        area, aspect = rng.uniform(*self.area), log_uniform(rng, 0.5, 2)
        sides = np.sqrt([area * aspect, area / aspect]).clip(0, 1)
        start = rng.random(2) * (1 - sides)
        return [*start, *(start + sides)]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        (left, top, right, bottom), (x, y) = per_image(params)[:4], positions(images)
        return torch.where(
            (x > left) & (x < right) & (y > top) & (y < bottom), images.mean((2, 3), keepdim=True), images
        )


@transform
class RandomJPEG(Transform):
    """Compress as a JPEG, with `quality` from 1 to 100: a number or a range. It runs in the worker on either route."""

    quality: int | tuple[int, int] = (30, 95)

    def __post_init__(self) -> None:
        self._range()

    def _range(self) -> tuple[float, float]:
        return check.fixed_or_interval("RandomJPEG: quality", self.quality, 1, 100)

    def apply(self, view: View, rng: Rng) -> View:
        return view.then(partial(_compressed, quality=round(rng.uniform(*self._range()))))


def _compressed(image: Array, quality: int) -> Array:
    data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))
