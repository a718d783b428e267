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
    """Return the scale factor, or 1 if scaling in its direction is forbidden."""
    is_allowed = can_upscale if factor > 1 else can_downscale
    return factor if is_allowed else 1.0


@transform
class Scale(Transform):
    """Resize the image to a fixed size.

    Args:
        size: The new length of the shorter side in pixels, or the new size as (w, h).
        interpolation: A Pillow filter. It matters only when the transform is called on its own.
        largest: Whether `size` is the length of the longer side instead.
        can_upscale: Whether the image may be enlarged. If not, a smaller image is left unchanged.
        can_downscale: Whether the image may be shrunk. If not, a larger image is left unchanged.
    """

    size: int | tuple[int, int]
    interpolation: int = BILINEAR
    largest: bool = False
    can_upscale: bool = True
    can_downscale: bool = True

    def __post_init__(self) -> None:
        check.sides("Scale: size", self.size)
        opencv_filter(self)

    def apply(self, view: View, rng: Rng) -> View:
        chosen_side = max if self.largest else min
        width, height = check.sides("size", self.size)
        if not check.is_sequence(self.size):
            factor = width / chosen_side(view.size)
            width, height = round(view.size[0] * factor), round(view.size[1] * factor)
        factor = chosen_side(width, height) / chosen_side(view.size)
        if _allowed(factor, self.can_upscale, self.can_downscale) != factor:
            return view
        return _resized(view, width, height)


@transform
class RandomScale(Transform):
    """Resize the image so that the length of its shorter side is drawn log-uniformly from a range.

    Args:
        min_size: The lower end of the range. An int is a number of pixels, and a float is a scale factor.
        max_size: The upper end of the range, likewise an int or a float.
        ar: The range of a log-uniform change of the aspect ratio (width over height), or a number r for 1/r to r.
        can_upscale: Whether the image may be enlarged.
        can_downscale: Whether the image may be shrunk.
        interpolation: A Pillow filter. It matters only when the transform is called on its own.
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
        low = self._factor_for(self.min_size, shorter)
        high = self._factor_for(self.max_size, shorter)
        width, height = float(view.size[0]), float(view.size[1])
        if self.ar != 1:
            width *= log_uniform(rng, *check.ratios("ar", self.ar))
        factor = log_uniform(rng, low, high) * shorter / min(width, height)
        return _resized(view, width * factor, height * factor)

    def _factor_for(self, size: int | float, shorter: int) -> float:
        """Return `min_size` or `max_size` as a permitted scale factor, for an image with that `shorter` side."""
        factor = size if isinstance(size, float | np.floating) else size / shorter
        return _allowed(factor, self.can_upscale, self.can_downscale)


@transform
class RandomCrop(Transform):
    """Crop the image at a random place. An image that is smaller than the crop is placed on black.

    Args:
        size: The size of the crop in pixels, as one number or (h, w).
        padding: The pixels of padding to add before cropping, as one number or (left, top, right, bottom).
    """

    size: int | tuple[int, int]
    padding: int | tuple[int, int, int, int] = 0

    def __post_init__(self) -> None:
        check.check_pixels(f"{type(self).__name__}: size", self.output_size, check.MAX_SIDE)
        self._padding()

    @property
    def output_size(self) -> Size:
        """Return the crop's (w, h)."""
        height, width = check.sides(f"{type(self).__name__}: size", self.size)
        return width, height

    def _padding(self) -> list[int]:
        name = f"{type(self).__name__}: padding"
        amounts = self.padding if isinstance(self.padding, tuple | list) else (self.padding,) * 4
        if len(amounts) != 4:
            raise ValueError(f"{name} must be a number or (left, top, right, bottom), got {self.padding!r}")
        return [check.whole_number(name, amount, 0, check.MAX_SIDE) for amount in amounts]

    def _offset(self, room: int, rng: Rng) -> int:
        """Return where the crop starts along one axis. `room` is negative if the crop is longer than the image."""
        if isinstance(rng, SharedRng):
            # Draw a fraction of the room. `integers` would draw nothing for an image that has no room, and the two
            # shared generators would then differ.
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
    """Crop the middle of the image.

    Args:
        size: The size of the crop in pixels, as one number or (h, w).
        padding: The pixels of padding to add before cropping, as one number or (left, top, right, bottom).
    """

    def _offset(self, room: int, rng: Rng) -> int:
        return round(room / 2)
