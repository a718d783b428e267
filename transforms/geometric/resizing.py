"""Scaling and cropping, which change the canvas."""

import math
from numbers import Integral

import numpy as np

from ..base import BILINEAR, Transform, opencv_filter, transform
from ..core import arguments as check
from ..core.arrays import Size
from ..core.randomness import Rng, SharedRng, log_uniform
from ..geometry.matrices import resizing, translation
from ..rendering.view import View


def _resized(view: View, width: float, height: float) -> View:
    size = max(1, round(width)), max(1, round(height))
    return view.warped(resizing(view.size, size), size)


def _allowed(factor: float, can_upscale: bool, can_downscale: bool) -> float:
    return factor if (can_upscale if factor > 1 else can_downscale) else 1.0


@transform
class Scale(Transform):
    """Resize so that the shorter side (the longer, if `largest`) is `size` pixels. A pair is (w, h)."""

    size: int | tuple[int, int]
    interpolation: int = BILINEAR
    largest: bool = False
    can_upscale: bool = True
    can_downscale: bool = True

    def __post_init__(self) -> None:
        check.sides("Scale: size", self.size)
        opencv_filter(self)

    def apply(self, view: View, rng: Rng) -> View:
        side = max if self.largest else min
        width, height = check.sides("size", self.size)
        if not check.is_sequence(self.size):
            factor = width / side(view.size)
            width, height = round(view.size[0] * factor), round(view.size[1] * factor)
        factor = side(width, height) / side(view.size)
        return (
            _resized(view, width, height) if _allowed(factor, self.can_upscale, self.can_downscale) == factor else view
        )


@transform
class RandomScale(Transform):
    """Resize so that the shorter side is log-uniform from `min_size` to `max_size`: ints are pixels, floats factors.

    `ar` bounds a log-uniform change of width over height: a number r for 1/r to r, or a range.
    """

    min_size: int | float
    max_size: int | float
    ar: float | tuple[float, float] = 1
    can_upscale: bool = False
    can_downscale: bool = True
    interpolation: int = BILINEAR

    def __post_init__(self) -> None:
        low = check.number("RandomScale: min_size", self.min_size, 1e-6, 1e9)
        same_unit = isinstance(self.min_size, Integral) == isinstance(self.max_size, Integral)
        check.number("RandomScale: max_size", self.max_size, low if same_unit else 1e-6, 1e9)
        check.ratios("RandomScale: ar", self.ar)
        opencv_filter(self)

    def apply(self, view: View, rng: Rng) -> View:
        shorter = min(view.size)
        low, high = (
            _allowed(
                end if isinstance(end, float | np.floating) else end / shorter, self.can_upscale, self.can_downscale
            )
            for end in (self.min_size, self.max_size)
        )
        width, height = float(view.size[0]), float(view.size[1])
        if self.ar != 1:
            width *= log_uniform(rng, *check.ratios("ar", self.ar))
        factor = log_uniform(rng, low, high) * shorter / min(width, height)
        return _resized(view, width * factor, height * factor)


@transform
class RandomCrop(Transform):
    """Cut `size` pixels, a number or (h, w), at random. `padding` is a number or (left, top, right, bottom).

    An image smaller than the crop is placed on black.
    """

    size: int | tuple[int, int]
    padding: int | tuple[int, int, int, int] = 0

    def __post_init__(self) -> None:
        check.check_pixels(f"{type(self).__name__}: size", self.output_size, check.MAX_SIDE)
        self._padding()

    @property
    def output_size(self) -> Size:
        """The crop's (w, h)."""
        return check.sides(f"{type(self).__name__}: size", self.size)[::-1]

    def _padding(self) -> list[int]:
        name = f"{type(self).__name__}: padding"
        amounts = self.padding if isinstance(self.padding, tuple | list) else (self.padding,) * 4
        if len(amounts) != 4:
            raise ValueError(f"{name} must be a number or (left, top, right, bottom), got {self.padding!r}")
        return [check.whole_number(name, amount, 0, check.MAX_SIDE) for amount in amounts]

    def _offset(self, room: int, rng: Rng) -> int:
        if isinstance(rng, SharedRng):  # Draw a share of the room: `integers` would draw nothing where there is none.
            return int(rng.random() * (room + math.copysign(1, room)))
        return int(rng.integers(min(room, 0), max(room, 0) + 1))

    def apply(self, view: View, rng: Rng) -> View:
        left, top, right, bottom = self._padding()
        size = self.output_size
        x = self._offset(left + view.size[0] + right - size[0], rng)
        y = self._offset(top + view.size[1] + bottom - size[1], rng)
        return view.warped(translation(left - x, top - y), size)


@transform
class CenterCrop(RandomCrop):
    """Cut `size` pixels, a number or (h, w), from the middle. `padding` is a number or (left, top, right, bottom)."""

    def _offset(self, room: int, rng: Rng) -> int:
        return round(room / 2)
