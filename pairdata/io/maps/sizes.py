"""Refusing a file that is turned by 90 degrees relative to its image."""

import math

from ...errors import SizeError
from ...transforms.core.arrays import Size


def is_turned(a: Size, b: Size) -> bool:
    """Return whether one size is portrait and the other landscape, with about the same aspect ratio once turned."""
    log_ratio_a, log_ratio_b = math.log(a[0] / a[1]), math.log(b[0] / b[1])  # Turning a size negates this.
    tolerance = 0.2 * abs(log_ratio_a - log_ratio_b)
    return tolerance > 0.02 and abs(log_ratio_a + log_ratio_b) < tolerance


def check_not_turned(name: str, found: Size, expected: Size, remedy: str) -> None:
    if is_turned(found, expected):
        sizes = f"{found[0]} x {found[1]}, but the image that it belongs to is {expected[0]} x {expected[1]}"
        raise SizeError(f"{name} is {sizes}: one of them is turned by 90 degrees. {remedy}", found, expected)


NOT_ALIGNED = "Try the other `exif`; if they are not aligned, give their homography in a PairList."
