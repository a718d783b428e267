"""The types of arrays and sizes, and the values by which an array says that nothing was measured."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]  # Width and height.


HUGE = 1e9  # Flow files and renderers mark unknown values with this, or anything larger.

# Round markers of maps and sensors, and the ends of 16-bit types, which stay when a file is converted to float.
_MARKERS = (-99999, -32768, -32767, -9999, 65504, 65535, 99999)


def no_data(values: Array, markers: Collection[float] = ()) -> Array:
    """Where numbers are NaN, infinite, huge, a customary marker, or one of `markers`.

    >>> no_data(np.array([1.5, np.nan, -9999, 1e10, 7]), [7]).tolist()
    [False, True, True, True, True]
    """
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float32, copy=False)
        low, high = values.min(initial=0), values.max(initial=0)
        is_bounded = low > -HUGE and high < HUGE  # False at NaN too.
        missing = np.zeros(values.shape, bool) if is_bounded else ~(np.abs(values) < HUGE)
    if not is_bounded:
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    for marker in np.array([*_MARKERS, *markers], np.float32):
        if low <= marker <= high:
            missing |= values == marker
    return missing
