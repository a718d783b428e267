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
    """Resize the image to a given shorter side, or to (width, height). Pixels move, and the labels follow.

    **A pair of numbers is (width, height), as in Pillow.** `RandomCrop`, `CenterCrop` and a loader's `crop` take the
    opposite order: `Scale((100, 50))` is 100 pixels wide, but `RandomCrop((100, 50))` is 100 pixels high.

    Nothing is drawn at random.

    Args:
        size: The new length of the shorter side in pixels, which keeps the aspect ratio. Or the exact new size as
            (width, height).
        interpolation: A Pillow filter, such as `Image.BICUBIC`. It is used only if you call the transform on an image
            yourself. A loader always resamples with its own antialiasing filter.
        largest: If true, a single number is the length of the longer side instead.
        can_upscale: Whether the image may be enlarged. If false, a smaller image is left unchanged.
        can_downscale: Whether the image may be shrunk. If false, a larger image is left unchanged.

    Example:
        >>> from PIL import Image
        >>> from pairdata import Scale
        >>> image = Image.new("RGB", (400, 300))
        >>> Scale(150)(image).size  # Pillow's size is (width, height).
        (200, 150)
        >>> resized = Scale((100, 50))(image)
        >>> resized.width, resized.height
        (100, 50)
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
    """Resize the image to a random size. Pixels move, and the labels follow.

    The length of the shorter side is drawn log-uniformly from `min_size` to `max_size`. **By default the image is never
    enlarged**: pass `can_upscale=True` to allow that.

    Args:
        min_size: The lower end of the range. An int is the shorter side's length in pixels, and a float is a scale
            factor. So `1` is one pixel, and `1.0` is the original size.
        max_size: The upper end of the range, as an int or a float by the same rule.
        ar: The range (low, high) of a factor on the aspect ratio (width over height), or a number r for 1/r to r. The
            factor is drawn log-uniformly. The default keeps the aspect ratio.
        can_upscale: Whether the image may be enlarged. If false, the range is capped at the image's own size.
        can_downscale: Whether the image may be shrunk. If false, the range starts at the image's own size.
        interpolation: As in `Scale`.

    Example:
        >>> from PIL import Image
        >>> from pairdata import RandomScale
        >>> image = Image.new("RGB", (400, 300))
        >>> 100 <= RandomScale(100, 200)(image).height <= 200
        True
        >>> RandomScale(0.5, 0.5)(image).size
        (200, 150)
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
    """Crop the image to (height, width) at a random place. Pixels move, and the labels follow.

    **A pair of numbers is (height, width), as in torchvision.** `Scale` takes the opposite order:
    `RandomCrop((100, 50))` is 100 pixels high, but `Scale((100, 50))` is 100 pixels wide.

    The crop's position is drawn uniformly, in whole pixels. An image that is smaller than the crop is placed on black.
    This transform does not look at the other image of the pair. For two crops that overlap, use `PairLoader(crop=...)`.

    Args:
        size: The crop's size in pixels, as (height, width), or as one number for a square.
        padding: The width in pixels of a black border that is added before cropping, as one number for all sides or as
            (left, top, right, bottom).

    Example:
        >>> from PIL import Image
        >>> from pairdata import RandomCrop
        >>> crop = RandomCrop((100, 50))(Image.new("RGB", (400, 300)))
        >>> crop.height, crop.width
        (100, 50)
    """

    size: int | tuple[int, int]
    padding: int | tuple[int, int, int, int] = 0

    def __post_init__(self) -> None:
        check.check_pixels(f"{type(self).__name__}: size", self.output_size, check.MAX_SIDE)
        self._padding()

    @property
    def output_size(self) -> Size:
        """The crop's size as (width, height), which is the reverse of the argument `size`."""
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
    """Crop the middle of the image to (height, width). Pixels move, and the labels follow.

    **A pair of numbers is (height, width), as in torchvision.** `Scale` takes the opposite order, (width, height).

    Nothing is drawn at random. An image that is smaller than the crop is centred on black.

    Args:
        size: As in `RandomCrop`.
        padding: As in `RandomCrop`.

    Example:
        >>> from PIL import Image
        >>> from pairdata import CenterCrop
        >>> crop = CenterCrop((100, 50))(Image.new("RGB", (400, 300)))
        >>> crop.height, crop.width
        (100, 50)
    """

    def _offset(self, room: int, rng: Rng) -> int:
        return round(room / 2)
