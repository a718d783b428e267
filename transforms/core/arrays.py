"""The types of arrays and sizes, and the values that mark missing data in an array."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]  # Width and height.


HUGE = 1e9  # Flow files and renderers mark unknown values with this number, or with any larger number.

# Maps and sensors mark missing data with these round numbers, or with the limits of 16-bit types. Such limits remain
# in a file after it is converted to float.
_MARKERS = (-99999, -32768, -32767, -9999, 65504, 65535, 99999)


def no_data(values: Array, markers: Collection[float] = ()) -> Array:
    """Return a mask of the values that are NaN, infinite, huge, a customary no-data marker, or one of `markers`.

    >>> import numpy as np
    >>> from pairdata.transforms.core.arrays import no_data
    >>> no_data(np.array([1.5, np.nan, -9999, 1e10, 7]), [7]).tolist()
    [False, True, True, True, True]
    """
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float32, copy=False)
        low, high = values.min(initial=0), values.max(initial=0)
        if low > -HUGE and high < HUGE:  # A NaN among the values also fails this test.
            missing = np.zeros(values.shape, bool)
        else:
            missing = ~(np.abs(values) < HUGE)
            low = np.fmin.reduce(values, axis=None)  # Unlike min and max, fmin and fmax ignore NaN.
            high = np.fmax.reduce(values, axis=None)
    for marker in np.array([*_MARKERS, *markers], np.float32):
        if low <= marker <= high:
            missing |= values == marker
    return missing
