"""Maps of depth and of disparity, with NaN where unknown."""

from collections.abc import Collection

import numpy as np

from ..errors import DataError
from ..transforms.basics.no_data import no_data
from ..transforms.basics.types import Array
from .containers import container_of, read_plane
from .flow import with_unknowns

_WRAPPED_HOLE = 65520  # OpenCV's -16, cast to 16 bits with no sign.


def read_depth(path: str, markers: Collection[float] = ()) -> Array:
    """(H, W) depths as they are stored, but with zero in place of `markers`."""
    depth = read_plane(path, "depth")
    return np.where(np.isin(depth.astype(np.float32), np.array(markers, np.float32)), 0, depth) if markers else depth


def nearness(depth: Array) -> Array:
    """1 / depth, which is linear across a plane: float32 (H, W), NaN where unknown."""
    # Sensors mark holes with the largest number of their type. 65.535 is that of millimetres, made metres.
    largest = np.iinfo(depth.dtype).max if depth.dtype.kind in "iu" else 65.535
    with np.errstate(over="ignore", invalid="ignore"):
        depth = np.ascontiguousarray(depth, dtype=np.float32)
        return 1 / np.where((depth > 1e-30) & ~no_data(depth, [largest]), depth, np.float32(np.nan))


def read_disparity(
    path: str, scale: float | None = None, markers: Collection[float] | None = None, scales_floats: bool = True
) -> Array:
    """Return a left image's disparity as horizontal flow, (H, W). Stored values are `scale` per pixel.

    `markers` are the stored values that mean unknown, besides NaN and the like; by default they are told by content.
    """
    stored = read_plane(path, "disparity")
    if is_float := stored.dtype.kind == "f":
        scale, values = scale if scales_floats else None, with_unknowns(stored)
    else:
        ends = (_WRAPPED_HOLE, 65535) if stored.dtype == np.uint16 else (-32768, -9999, 32767)
        values = np.where(np.isin(stored, ends), np.float32(np.nan), stored.astype(np.float32))
        if scale is None and (stored.dtype != np.uint16 or container_of(path) != "png"):
            raise DataError(f"{path}: the unit of a {stored.dtype} disparity is not known; pass disparity_scale")
        if scale is None and (stored == _WRAPPED_HOLE).mean() > 0.001:
            raise DataError(f"{path}: its holes are OpenCV's, so its unit is not KITTI's; pass disparity_scale=16")
    if scale is None and is_float and (values < 0).any() and not (values > 0).any() and not _is_one_marker(values):
        raise DataError(
            f"{path}: the disparities are negative. Pass disparity_scale=-1 if matches lie to the left all the same, "
            "as in FlyingThings3D's subset, or disparity_scale=1 if they lie to the right."
        )
    scale = scale or (1 if is_float else 256)
    holes = _usual_holes(values * np.float32(np.sign(scale)), stored, abs(scale)) if markers is None else markers
    holes = np.array(list(holes), np.float32) * np.float32(np.sign(scale) if markers is None else 1)
    return np.where(np.isin(values, holes), np.float32(np.nan), values) / np.float32(-scale)


def _is_one_marker(values: Array) -> bool:
    """Whether the only negative value is -1, as in a map that is all holes."""
    return bool((values[values < 0] == -1).all())


def _usual_holes(values: Array, stored: Array, scale: float) -> list[float]:
    """Writers mark holes with one negative value, or with zero. Real disparities have neighbours near their value."""
    negative, positive = values[values < 0], values[values > 0]
    if negative.size:
        lowest = float(negative.min())
        rest = negative[negative > lowest]
        if not rest.size:
            return [lowest] if positive.size or lowest in (-1, -16) else []
        # OpenCV's holes are one pixel below the range that it searched, which may itself be negative.
        is_hole = stored.dtype.kind == "i" and rest.min() - lowest >= scale and lowest % scale == 0
        return [lowest] if is_hole else [0] * (stored.dtype.kind != "f")
    if stored.dtype.kind != "f":
        return [0]
    has_other_marker = bool(np.isnan(values).any())
    return [0] if positive.size and positive.min() > scale and not has_other_marker else []
