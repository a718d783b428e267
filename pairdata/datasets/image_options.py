"""The options `levels` and `bands`, which a dataset of pairs takes for both images or for each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..errors import DataError
from ..io.images.file import ImageFile, ImageOptions
from ..io.storage.folder import Folder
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
    """Return whether an option has one setting for each image, as in (None, (7000, 8000)), and not one for both."""
    return is_sequence(levels) and len(levels) == 2 and not all(map(_is_number, levels))


def _is_number(value: Any) -> bool:
    return not (value is None or isinstance(value, str) or is_sequence(value))


def levels_of_each(levels: Any) -> tuple[IntensityRange, IntensityRange]:
    return _of_each(levels, is_given_for_each(levels), checked_intensity_range)


def bands_of_each(bands: Any) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
    """Return the bands of each image. Two plain numbers are refused: one band for each is written ([3], [0])."""
    return _of_each(bands, is_given_for_each(bands), checked_bands)


def _of_each(option: Any, is_for_each: bool, check: Callable[[Any], Any]) -> tuple[Any, Any]:
    first, second = option if is_for_each else (option, option)
    return check(first), check(second)


def note_idle_bands(folder: Folder, names: Sequence[str]) -> None:
    """Note that `bands` has no effect, unless one of the named images is a TIFF."""
    for name in names:
        with suppress(DataError):  # The loader's policy decides about a file that cannot be read.
            if ImageFile(folder.path(name), ImageOptions()).header.format == "TIFF":
                return
    folder.notes.caution("`bands` has no effect on images that are not TIFFs", names[0])


def note_idle_bands_of_pairs(folder: Folder, bands: Sequence[Any], pairs: Sequence[Sequence[str]]) -> None:
    """Check on a few pairs that `bands` has an effect. If both images share `bands`, one TIFF is enough."""
    names_by_bands: dict[tuple[int, ...], list[str]] = {}
    for view, chosen in enumerate(bands):
        if chosen is not None:
            names_by_bands.setdefault(chosen, []).extend(names[view] for names in pairs)
    for names in names_by_bands.values():
        note_idle_bands(folder, names)


def for_deep_images(levels: IntensityRange, are_deep: Sequence[bool]) -> list[IntensityRange]:
    """Return the levels of each image. If one image has over 8 bits, the levels do not apply to an 8-bit partner."""
    if not any(are_deep):
        return [levels for _ in are_deep]
    return [levels if is_deep else None for is_deep in are_deep]
