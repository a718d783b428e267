"""The options `levels` and `bands`, which a dataset of pairs takes for both images or for each."""

from collections.abc import Callable, Sequence
from typing import Any

from ..transforms.core.arguments import IntensityRange, checked_intensity_range, is_sequence, whole_number

Bands = int | Sequence[int] | None
PairBands = Bands | tuple[Bands, Bands]
PairLevels = IntensityRange | tuple[IntensityRange, IntensityRange]


def checked_bands(bands: Any) -> tuple[int, ...] | None:
    if bands is None:
        return None
    listed = list(bands) if is_sequence(bands) else [bands]
    if len(listed) not in (1, 3):
        raise ValueError(f"bands must be one band for grey, or three for red, green and blue, got {bands!r}")
    return tuple(whole_number("each of bands (which count from 0)", band) for band in listed)


def is_given_for_each(levels: Any) -> bool:
    """Whether `levels` is one setting for each image, such as (None, (7000, 8000)), and not one range."""
    return is_sequence(levels) and len(levels) == 2 and not all(map(_is_number, levels))


def _is_number(value: Any) -> bool:
    return not (value is None or isinstance(value, str) or is_sequence(value))


def levels_of_each(levels: Any) -> tuple[IntensityRange, IntensityRange]:
    return _of_each(levels, is_given_for_each(levels), checked_intensity_range)


def bands_of_each(bands: Any) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
    """Two plain numbers are refused, and not taken for one band of each image, which is written ([3], [0])."""
    return _of_each(bands, is_given_for_each(bands), checked_bands)


def _of_each(option: Any, is_for_each: bool, check: Callable[[Any], Any]) -> tuple[Any, Any]:
    first, second = option if is_for_each else (option, option)
    return check(first), check(second)


def for_deep_images(levels: IntensityRange, are_deep: Sequence[bool]) -> list[IntensityRange]:
    """Return the levels of each image. Beside an image of more than 8 bits, an ordinary one is left as it is."""
    return [levels if is_deep or not any(are_deep) else None for is_deep in are_deep]
