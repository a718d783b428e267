"""Checks that cameras, depth maps and aligned images can belong to the images that they come with."""

import math

from ..errors import DataError, SizeError
from ..transforms.matrices import Matrix, Size

NOT_ALIGNED = "Try the other `exif`; if they are not aligned, give their homography in a PairList."

_WIDEST = 150  # Degrees that a pinhole camera can be believed to see.
_OFF_CENTRE = 1.3  # A principal point this many times too near or too far, on both axes, is that of another size.


def is_turned(a: Size, b: Size) -> bool:
    """Whether one size is upright and the other on its side, with about the same proportions."""
    shape_a, shape_b = math.log(a[0] / a[1]), math.log(b[0] / b[1])
    return abs(shape_a + shape_b) < 0.2 * abs(shape_a - shape_b) > 0.02


def check_not_turned(name: str, found: Size, expected: Size, remedy: str) -> None:
    if is_turned(found, expected):
        sizes = f"{found[0]} x {found[1]}, but the image that it belongs to is {expected[0]} x {expected[1]}"
        raise SizeError(f"{name} is {sizes}: one of them is turned by 90 degrees. {remedy}", found, expected)


def check_intrinsics(name: str, intrinsics: Matrix, size: Size, remedy: str) -> None:
    """Refuse a K that is for another size, in other units, or of a turned image."""
    (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
    width, height = size
    across, down = (cx + 0.5) / (width / 2), (cy + 0.5) / (height / 2)  # 1 at the centre, and 2 at the far edge.
    turned = (cx + 0.5) / (height / 2), (cy + 0.5) / (width / 2)
    if 2 * math.degrees(math.atan(max(width / fx, height / fy) / 2)) > _WIDEST:
        cause = f"a focal length of {min(fx, fy):g} is not in pixels, or the camera is no pinhole"
    elif abs(across - 1) > 0.15 and max(abs(turned[0] - 1), abs(turned[1] - 1)) < 0.05:
        cause = f"the principal point ({cx:g}, {cy:g}) is that of the image turned by 90 degrees"
    elif (
        not (0 < across < 2 and 0 < down < 2) or min(across, down) > _OFF_CENTRE or max(across, down) < 1 / _OFF_CENTRE
    ):
        cause = f"the principal point ({cx:g}, {cy:g}) is that of an image of about {2 * cx + 1:.0f} x {2 * cy + 1:.0f}"
    else:
        return
    raise DataError(f"{name}: its intrinsics do not fit its {width} x {height} pixels: {cause}. {remedy}")
