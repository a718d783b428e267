"""Checks of users' arguments, with errors that name the argument."""

import difflib
import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from .arrays import Size

MAX_PIXELS = 100_000_000
MAX_SIDE = 32_000  # The longest side of a rendered image. OpenCV 4 warps with 16-bit coordinates.

Range = float | tuple[float, float]


def number(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """Return the argument `name` as a finite float from `low` to `high`, or raise an error that names it."""
    if isinstance(value, bool) or not isinstance(value, int | float | Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (low <= value <= high and abs(value) < 1e300):  # type: ignore[operator]
        if high == math.inf:
            limits = f"at least {low:g}"
        else:
            limits = f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be finite and {limits}, got {value!r}")
    return float(value)


def whole_number(name: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    """Check that an argument is an integer within a range, and raise an error that names the argument if it is not.

    Args:
        name: The argument's name, for the error message.
        value: The value to check. NumPy's integers pass. Floats and bools do not.
        low: The least value that is allowed.
        high: The greatest value that is allowed. By default there is no upper limit.

    Returns:
        The value as a Python int.

    Raises:
        TypeError: The value is not an integer.
        ValueError: The value is out of range.

    Example:
        >>> from pairdata.extend import whole_number
        >>> whole_number("gap", 0, low=1)
        Traceback (most recent call last):
        ValueError: gap must be finite and at least 1, got 0
    """
    if type(value) is int and low <= value <= high:  # This fast path runs for every sample.
        return value
    if not isinstance(value, int | Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    number(name, value, low, high)
    return int(value)


def numbers(name: str, value: Any) -> tuple[float, ...]:
    """Return one number of either sign, or a sequence of numbers, as a tuple of floats. NaN and inf are left out."""
    given = value if is_sequence(value) else [value]
    finite = []
    for item in given:
        if isinstance(item, float) and not math.isfinite(item):
            continue
        finite.append(number(name, item, -math.inf))
    return tuple(finite)


def is_sequence(value: Any) -> bool:
    """Return whether `value` is a tuple, a list, or a similar sequence from a config file. Text does not count."""
    if isinstance(value, tuple | list):
        return True
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def as_plain(value: Any) -> Any:
    """Return a config file's sequence as a tuple, which is faster to read and immutable. Other values are unchanged."""
    if isinstance(value, tuple | list) or not is_sequence(value):
        return value
    return tuple(as_plain(item) for item in value)


def interval(name: str, value: Any, low: float = 0, high: float = math.inf) -> tuple[float, float]:
    """Check that an argument is a range (low, high), and raise an error that names the argument if it is not.

    Args:
        name: The argument's name, for the error message.
        value: The value to check: two finite numbers, of which the first is not greater than the second.
        low: The least value that either end may have.
        high: The greatest value that either end may have. By default there is no upper limit.

    Returns:
        The two ends, as floats.

    Raises:
        TypeError: The value is not a pair of numbers.
        ValueError: An end is out of range, or the ends are in the wrong order.

    Example:
        >>> from pairdata.extend import interval
        >>> interval("overlap", [0.3, 1], low=0, high=1)
        (0.3, 1.0)
    """
    if not is_sequence(value) or len(value) != 2:
        raise TypeError(f"{name} must be a pair (low, high), got {value!r}")
    start, stop = value
    start = number(name, start, low, high)
    stop = number(name, stop, low, high)
    if start > stop:
        raise ValueError(f"{name} must be (low, high) with low <= high, got {value!r}")
    return start, stop


def fixed_or_interval(name: str, value: Any, low: float = 0, high: float = math.inf) -> tuple[float, float]:
    """Return a range that is given as a pair, or as one number for both ends."""
    ends = value if is_sequence(value) else (value, value)
    return interval(name, ends, low, high)


def spread(name: str, value: Any, centre: float, low: float, high: float) -> tuple[float, float]:
    """Return a range that is given as a pair, or as one number r for `centre` - r to `centre` + r."""
    if is_sequence(value):
        return interval(name, value, low, high)
    radius = number(name, value, 0, high - centre)
    return max(low, centre - radius), centre + radius


def ratios(name: str, value: Any) -> tuple[float, float]:
    """Return a range of factors that is given as a pair, or as one number r for 1/r to r."""
    if is_sequence(value):
        return interval(name, value, 1e-3, 1e3)
    ratio = number(name, value, 1e-3, 1e3)
    return min(ratio, 1 / ratio), max(ratio, 1 / ratio)


def sides(name: str, value: Any) -> tuple[int, int]:
    """Return two lengths in pixels that are given as a pair, or as one number for both."""
    pair = value if is_sequence(value) else (value, value)
    if len(pair) != 2:
        raise TypeError(f"{name} must be a whole number or a pair of them, got {value!r}")
    return whole_number(name, pair[0], 1), whole_number(name, pair[1], 1)


def check_pixels(name: str, size: Size, max_side: float = math.inf) -> None:
    """Refuse an empty or oversized image before any memory is allocated for it."""
    if min(size) < 1:
        raise ValueError(f"{name} is empty: {size[0]} x {size[1]} pixels")
    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"{name} is {size[0]} x {size[1]} pixels, over the limit of {MAX_PIXELS:,} pixels")
    if max(size) > max_side:
        raise ValueError(f"{name} is {size[0]} x {size[1]} pixels, over the limit of {max_side:,} pixels a side")


def suggestion(word: Any, known: Collection[str]) -> str:
    """Return a sentence that suggests the known name nearest to `word`, or lists all names if none is near."""
    by_lower = {name.lower(): name for name in known}
    typed = str(word)[:100].lower()
    variants = [name for lower, name in by_lower.items() if lower.startswith(f"{typed}-")]
    if len(variants) > 1:  # The word is the common start of several names, as "hpatches" is.
        return f"Choose from: {', '.join(map(repr, variants))}."
    nearest = difflib.get_close_matches(typed, by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    return f"Choose from: {', '.join(map(repr, known))}."


def one_of(name: str, value: Any, known: Collection[str]) -> str:
    """Check that an argument is one of some strings, and raise an error that suggests the nearest if it is not.

    Args:
        name: The argument's name, for the error message.
        value: The value to check.
        known: The strings that are allowed.

    Returns:
        The value, unchanged.

    Raises:
        ValueError: The value is not among `known`.

    Example:
        >>> from pairdata.extend import one_of
        >>> one_of("split", "trian", ["train", "test"])
        Traceback (most recent call last):
        ValueError: split: unknown value 'trian'. Did you mean 'train'?
    """
    if not isinstance(value, str) or value not in known:
        raise ValueError(f"{name}: unknown value {value!r}. {suggestion(value, known)}")
    return value


# An intensity range holds the stored values of black and white. Users pass it as `levels`.
IntensityRange = tuple[float, float] | Literal["auto"] | None


def checked_intensity_range(levels: Any) -> IntensityRange:
    """Return a user's `levels` as None, 'auto' or (low, high), or raise an error that says what is wrong."""
    if levels is None:
        return None
    if isinstance(levels, str) and levels == "auto":
        return "auto"
    low, high = interval("levels (unless 'auto')", levels, -np.inf)
    if low == high:
        raise ValueError(f"levels must be (low, high) with low < high, got {levels!r}")
    return low, high
