"""Sensor noise, blur, erasing and compression. Sizes are in output pixels, and the labels stay as they are."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch.nn.functional import conv2d, pad

from ..base import Transform, transform
from ..core import arguments as check
from ..core.arguments import Range
from ..core.arrays import Array
from ..core.randomness import Rng, log_uniform
from ..rendering.view import View
from .effect import Effect, mean_colour, per_image, positions
from .loops import BLUR_STEPS, blurred, checked, mean_of
from .noise import draw_stream, noisy_batch, noisy_image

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
        return noisy_batch(images, params, is_normal=True)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        return noisy_image(image, params, is_normal=True)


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
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        taps = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, dtype=torch.float32, device=params.device)
        weights = _blur_weights(torch, taps, *per_image(params)[:4]) / BLUR_STEPS
        padded = pad(images.float(), [_BLUR_RADIUS] * 4, "replicate").transpose(0, 1)
        return conv2d(padded, weights, groups=len(images)).transpose(0, 1)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        taps = np.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, dtype=np.float32)
        return blurred(image, _blur_weights(np, taps, *params[:4]))


def _blur_weights(library: Any, x: Any, *params: Any) -> Any:
    """(..., n, n) weights, in NumPy or torch: a Gaussian of each tap's distance from a segment through the centre."""
    (sharpness, reach, cos, sin), y = params, x[:, None]
    along, across = (abs(cos * x + sin * y) - reach).clip(min=0), cos * y - sin * x
    weights = library.exp(-0.5 * sharpness**2 * (along**2 + across**2))
    # With whole numbers up to 2^11, every sum is exact in float32, and in the TF32 of a GPU: both routes agree.
    weights = (weights / weights.sum((-2, -1), keepdims=True) * BLUR_STEPS).round()
    # What rounding has lost goes to the centre tap, so that a flat image stays as it is.
    weights[..., _BLUR_RADIUS, _BLUR_RADIUS] += BLUR_STEPS - weights.sum((-2, -1))
    return weights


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
        colour = (mean_colour(images) + 0.5).floor().to(images.dtype)
        return torch.where(((x > left) & (x < right)) & ((y > top) & (y < bottom)), colour, images)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        result = checked(image).copy()
        (left, right), (top, bottom) = _covered(image.shape[1], *params[0:4:2]), _covered(len(image), *params[1:4:2])
        if left < right and top < bottom:
            colour = [math.floor(mean + 0.5) for mean in mean_of(result)]
            cv2.rectangle(result, (left, top), (right - 1, bottom - 1), colour, cv2.FILLED)
        return result


def _covered(side: int, start: float, end: float) -> tuple[int, int]:
    """The range of the pixels whose centres lie between two shares of a side."""
    centres = (np.arange(side, dtype=np.float32) + 0.5) / side
    return int(centres.searchsorted(start, "right")), int(centres.searchsorted(end))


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
