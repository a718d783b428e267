"""Maps of depth and of disparity, with NaN where unknown."""

from collections.abc import Collection

import numpy as np

from ...errors import DataError, reading
from ...transforms.core.arrays import Array, no_data
from ..arrays.containers import container_of, read_plane
from .flow import with_unknowns

_WRAPPED_HOLE = 65520  # OpenCV's -16, cast to 16 bits with no sign.


def read_depth(path: str, markers: Collection[float] = ()) -> Array:
    """(H, W) depths as they are stored, but with zero in place of `markers`."""
    depth = read_plane(path, "depth")
    return np.where(np.isin(depth.astype(np.float32), np.array(markers, np.float32)), 0, depth) if markers else depth


def to_inverse_depth(depth: Array) -> Array:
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
    with reading(path):
        if scale is None and is_float and _is_negated(values):
            raise ValueError(
                "the disparities are negative. Pass disparity_scale=-1 if matches lie to the left all the same, "
                "as in FlyingThings3D's subset, or disparity_scale=1 if they lie to the right."
            )
        scale = scale or (1 if is_float else 256)
        if markers is None:
            holes = _float_holes if is_float else _whole_holes
            markers = [hole * np.sign(scale) for hole in holes(values if scale > 0 else -values, abs(scale))]
    return np.where(np.isin(values, np.array(list(markers), np.float32)), np.float32(np.nan), values) / np.float32(
        -scale
    )


def _is_negated(values: Array) -> bool:
    """Whether nearly all values are negative, and not just because they are holes marked -1."""
    return bool(((values < 0) & (values != -1)).sum() > 99 * (values > 0).sum())


def _whole_holes(values: Array, scale: float) -> list[float]:
    """Holes are zero, unless they are -1 or, as in OpenCV, one pixel below the range of disparities searched."""
    lowest = float(np.fmin.reduce(values, axis=None, initial=0))
    gap = np.fmin.reduce(values[values > lowest], initial=np.inf) - lowest
    is_marker = (lowest == -1 and gap >= 1) or (lowest < 0 and lowest % scale == 0 and gap >= scale)
    return [lowest] if is_marker and (gap < np.inf or lowest in (-1, -scale)) else [0]


def _float_holes(values: Array, scale: float) -> list[float]:
    """-1 marks holes if it is the only negative value. A lone zero or other lone negative value could be either."""
    lowest = float(np.fmin.reduce(values, axis=None, initial=np.inf))
    if lowest > 0:
        return []
    above = values[values > lowest]
    if lowest == -1 and not (above < 0).any():
        return [-1]
    # Real disparities have others near them, and a file that has NaN or inf marks its holes with those.
    count, near = (values == lowest).sum(), (above <= lowest + scale).sum()
    if above.size and count > max(20 * near, 0.001 * values.size) and not np.isnan(values).any():
        raise ValueError(
            f"{count / values.size:.0%} of its values are {lowest:g}, and few are near that, so they may be holes. "
            f"Pass no_data={lowest:g} if they are, or no_data=() if they are disparities."
        )
    return []
