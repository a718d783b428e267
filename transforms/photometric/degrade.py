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
    """Add Gaussian noise to each channel of each pixel. Only colours change, and the labels stay as they are.

    The noise is cut off at 2.9 standard deviations.

    Args:
        std: The standard deviation, in grey levels out of 255. With a range (low, high), it is drawn uniformly for each
            image.

    Example:
        >>> import numpy as np
        >>> from pairdata import GaussianNoise
        >>> noisy = GaussianNoise(5)(np.full((64, 64, 3), 100, np.uint8))
        >>> round(float(np.std(noisy)))
        5
    """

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
    """Apply random Gaussian blur and motion blur. No pixel moves, and the labels stay as they are.

    The direction of the motion blur is drawn uniformly. The kernel is symmetric about its centre, so it shifts nothing.
    Lengths are in pixels of the final crop.

    Args:
        sigma: The range (low, high) from which the Gaussian's standard deviation is drawn uniformly, in pixels, or a
            number s for 0 to s. It is at most 4.5. A draw below 0.3 counts as 0.3.
        motion: The range from which the length of the motion blur is drawn uniformly, in pixels, or a number m for 0 to
            m. It is at most 17.

    Example:
        >>> import numpy as np
        >>> from pairdata import RandomBlur
        >>> edge = np.array([[0, 0, 0, 200, 200, 200]], np.uint8)
        >>> np.asarray(RandomBlur(sigma=(1, 1), motion=0)(edge))[0, :, 0].tolist()
        [1, 12, 60, 140, 188, 199]
    """

    sigma: Range = 1.2
    motion: Range = 5

    def __post_init__(self) -> None:
        self._ranges()

    def _ranges(self) -> tuple[tuple[float, float], tuple[float, float]]:
        sigmas = check.spread("RandomBlur: sigma", self.sigma, 0, 0, _BLUR_RADIUS / 2)
        lengths = check.spread("RandomBlur: motion", self.motion, 0, 0, 2 * _BLUR_RADIUS - 1)
        return sigmas, lengths

    def draw(self, rng: Rng) -> Sequence[float]:
        sigmas, lengths = self._ranges()
        angle = rng.uniform(0, math.pi)
        sigma = rng.uniform(*sigmas)
        length = rng.uniform(*lengths)
        return [1 / max(sigma, 0.3), length / 2, math.cos(angle), math.sin(angle)]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        taps = torch.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, dtype=torch.float32, device=params.device)
        weights = _blur_weights(torch, taps, *per_image(params)[:4]) / BLUR_STEPS
        # The batch and channel axes are swapped, so that a grouped convolution gives each image its own kernel.
        padded = pad(images.float(), [_BLUR_RADIUS] * 4, "replicate").transpose(0, 1)
        return conv2d(padded, weights, groups=len(images)).transpose(0, 1)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        taps = np.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1, dtype=np.float32)
        return blurred(image, _blur_weights(np, taps, *params[:4]))


def _blur_weights(library: Any, taps: Any, *params: Any) -> Any:
    """Return (..., n, n) weights: a Gaussian of each tap's distance from a line segment through the centre.

    `library` is NumPy or torch, and `params` are the four numbers that `RandomBlur.draw` returns.
    """
    inverse_sigma, half_length, cos, sin = params
    x, y = taps, taps[:, None]
    along = (abs(cos * x + sin * y) - half_length).clip(min=0)
    across = cos * y - sin * x
    weights = library.exp(-0.5 * inverse_sigma**2 * (along**2 + across**2))
    # With whole numbers up to 2^11, every sum is exact in float32 and in a GPU's TF32, so worker and device agree.
    weights = (weights / weights.sum((-2, -1), keepdims=True) * BLUR_STEPS).round()
    # The rounding error is added to the centre tap, so that a flat image stays as it is.
    weights[..., _BLUR_RADIUS, _BLUR_RADIUS] += BLUR_STEPS - weights.sum((-2, -1))
    return weights


@transform
class RandomErasing(Effect):
    """Fill a random rectangle with the crop's mean colour. No pixel moves, and the labels stay as they are.

    As in RAFT's training, the erased pixels keep their ground truth. To have covered pixels marked as occluded, use
    `RandomOccluders`. The rectangle's position is drawn uniformly, and its aspect ratio log-uniformly from half to
    twice that of the crop.

    Args:
        p: The probability of erasing a rectangle.
        area: The range (low, high) from which the rectangle's area is drawn uniformly, as fractions of the crop's area.

    Example:
        >>> import numpy as np
        >>> from pairdata import RandomErasing
        >>> stripes = np.tile(np.array([0, 200], np.uint8), (100, 50))
        >>> erased = np.asarray(RandomErasing(p=1, area=(0.2, 0.2))(stripes))
        >>> round(float((erased == 100).mean()), 1)
        0.2
    """

    p: float = 0.5
    area: tuple[float, float] = (0.02, 0.1)

    def __post_init__(self) -> None:
        check.number("RandomErasing: p", self.p, 0, 1)
        check.interval("RandomErasing: area", self.area, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        if rng.random() < self.p:
            return super().apply(view, rng)
        return view

    def draw(self, rng: Rng) -> Sequence[float]:
        area = rng.uniform(*self.area)
        aspect = log_uniform(rng, 0.5, 2)
        sides = np.sqrt([area * aspect, area / aspect]).clip(0, 1)
        start = rng.random(2) * (1 - sides)
        return [*start, *(start + sides)]

    @staticmethod
    def on_batch(images: torch.Tensor, params: torch.Tensor) -> torch.Tensor:
        left, top, right, bottom = per_image(params)[:4]
        x, y = positions(images)
        colour = (mean_colour(images) + 0.5).floor().to(images.dtype)
        in_columns = (x > left) & (x < right)
        in_rows = (y > top) & (y < bottom)
        return torch.where(in_columns & in_rows, colour, images)

    @classmethod
    def on_image(cls, image: Array, params: Array) -> Array:
        result = checked(image).copy()
        height, width = image.shape[:2]
        left, right = _covered(width, params[0], params[2])
        top, bottom = _covered(height, params[1], params[3])
        if left < right and top < bottom:
            colour = [math.floor(mean + 0.5) for mean in mean_of(result)]
            cv2.rectangle(result, (left, top), (right - 1, bottom - 1), colour, cv2.FILLED)
        return result


def _covered(side: int, start: float, end: float) -> tuple[int, int]:
    """Return the range of the pixels whose centres lie between two normalised coordinates along one side."""
    centres = (np.arange(side, dtype=np.float32) + 0.5) / side
    return int(centres.searchsorted(start, "right")), int(centres.searchsorted(end))


@transform
class RandomJPEG(Transform):
    """Add the artefacts of JPEG compression. Only colours change, and the labels stay as they are.

    The final crop is encoded and decoded. This always happens on the CPU in the worker, even if
    `threaded_loader(device=...)` runs the other photometric transforms on the GPU.

    Args:
        quality: The JPEG quality, from 1 (worst) to 100 (best), or a range (low, high) from which it is drawn
            uniformly.

    Example:
        >>> import numpy as np
        >>> from pairdata import DemoImages, RandomJPEG
        >>> image = np.asarray(DemoImages(1).get_image(0))
        >>> errors = [np.abs(np.asarray(RandomJPEG(quality)(image), int) - image).mean() for quality in (10, 90)]
        >>> bool(errors[0] > errors[1])
        True
    """

    quality: int | tuple[int, int] = (30, 95)

    def __post_init__(self) -> None:
        self._range()

    def _range(self) -> tuple[float, float]:
        return check.fixed_or_interval("RandomJPEG: quality", self.quality, 1, 100)

    def apply(self, view: View, rng: Rng) -> View:
        quality = round(rng.uniform(*self._range()))
        return view.then(partial(_compressed, quality=quality))


def _compressed(image: Array, quality: int) -> Array:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.cvtColor(np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)
