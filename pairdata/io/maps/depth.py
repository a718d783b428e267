"""Maps of depth and of disparity, with NaN where unknown."""

from collections.abc import Collection
from functools import cache

import numpy as np

from ...errors import DataError, reading
from ...transforms.core.arrays import Array, no_data
from ...transforms.core.compiled import Floats1, Shorts1, kernel
from ..arrays.containers import container_of, read_plane
from .flow import with_unknowns

_WRAPPED_HOLE = 65520  # OpenCV's -16, cast to 16 bits with no sign.
_FEWEST_HOLES = 0.001  # The fraction of a map that a value must fill to show that it is the marker of holes.

_SHORT_VALUES = 1 << 16


def read_depth(path: str, markers: Collection[float] = ()) -> Array:
    """Read (H, W) depths as they are stored, but with zero in place of the values in `markers`."""
    depth = read_plane(path, "depth")
    if not markers:
        return depth
    is_hole = np.isin(depth.astype(np.float32), np.array(markers, np.float32))
    return np.where(is_hole, 0, depth)


def to_inverse_depth(depth: Array) -> Array:
    """Return 1 / depth, which is linear across a plane, as float32 (H, W) with NaN where depth is unknown."""
    if depth.dtype == np.uint16 and depth.size > _SHORT_VALUES:
        return looked_up(_inverses_of_shorts(), depth)
    # Sensors mark holes with the largest number of their type. That becomes 65.535 if millimetres are made metres.
    largest = np.iinfo(depth.dtype).max if depth.dtype.kind in "iu" else 65.535
    with np.errstate(over="ignore", invalid="ignore"):
        depth = np.ascontiguousarray(depth, dtype=np.float32)
        return 1 / np.where((depth > 1e-30) & ~no_data(depth, [largest]), depth, np.float32(np.nan))


def looked_up(table: Array, codes: Array) -> Array:
    """Return `table[codes]` for uint16 codes and a float32 table that has them all. NumPy would widen them first."""
    values = np.empty(codes.shape, np.float32)
    _look_up(table, np.ascontiguousarray(codes).view(np.int16).ravel(), values.ravel())
    return values


@kernel
def _look_up(table: Floats1, codes: Shorts1, out: Floats1) -> None:
    for k in range(len(codes)):
        out[k] = table[np.uint16(codes[k])]


@cache
def _inverses_of_shorts() -> Array:
    """Looking up a sensor's 16-bit depths in this table is several times as fast as checking and dividing them."""
    return to_inverse_depth(np.arange(_SHORT_VALUES, dtype=np.uint16))


def read_disparity(
    path: str,
    scale: float | None = None,
    markers: Collection[float] | None = None,
    scales_floats: bool = True,
    *,
    no_data: float | Collection[float] | None = None,
) -> Array:
    """Read the disparity of a left image as horizontal flow, so that a disparity of 8 pixels gives -8.

    Args:
        path: A PNG, a PFM or any other file of `read_array`. It may be in a zip file, or at a URL.
        scale: The number of stored units in one pixel of disparity. With None, it is 256 for a 16-bit PNG, as in KITTI,
            and 1 for floats. Other files of integers need a scale. A negative scale reverses the sign.
        markers: The former name of `no_data`, for older programs.
        scales_floats: Whether `scale` also applies to a file of floats. With False, floats are taken as pixels.
        no_data: One or more stored values that mean unknown, besides NaN, infinity and markers such as 65535. With
            None, the file's content decides whether 0 or a negative value means unknown. Passing values replaces that
            guess, so `()` says that zero and negative disparities are all real.

    Returns:
        The flow along x in pixels, as float32 (H, W), with NaN where it is unknown.

    Example:
        >>> import numpy as np
        >>> from pairdata.extend import read_disparity
        >>> np.save("left.npy", np.array([[8.0, 2.5, 500.0]]))
        >>> read_disparity("left.npy", no_data=500).tolist()
        [[-8.0, -2.5, nan]]
    """
    if markers is not None:
        if no_data is not None:
            raise TypeError("read_disparity got both no_data and markers, which is its old name. Pass only no_data.")
        no_data = markers
    if isinstance(no_data, int | float | np.number):
        no_data = [float(no_data)]
    return read_disparity_of_column(path, scale, no_data, scales_floats)


def read_disparity_of_column(
    path: str,
    scale: float | None = None,
    markers: Collection[float] | None = None,
    scales_floats: bool = True,
    usual: float | None = None,
) -> Array:
    """Like `read_disparity`, for one of a column's files. `usual` is the value that marks holes in most of them."""
    values, is_float, scale = _stored_disparity(path, scale, scales_floats)
    if markers is None:
        with reading(path):
            markers = _holes(values, is_float, scale)
        if usual is not None and not is_float:
            # Whether 0 is a disparity must not depend on whether this one file happens to hold a negative marker.
            markers = [usual, *(marker for marker in markers if marker)]
    is_hole = np.isin(values, np.array(list(markers), np.float32))
    return np.where(is_hole, np.float32(np.nan), values) / np.float32(-scale)


def disparity_holes(path: str, scale: float | None) -> float | None:
    """Return the stored value that a file of whole numbers seems to have for holes, or None if it shows none."""
    values, is_float, scale = _stored_disparity(path, scale, True)
    if is_float:
        return None
    (marker,) = _holes(values, is_float, scale)
    return float(marker) + 0 if (values == marker).mean() > _FEWEST_HOLES else None


def has_tiny_disparities(path: str) -> bool:
    """Return whether a PNG, read in its default unit, has no disparity of 1% of its width. Stereo pairs seldom do."""
    try:
        values, _, scale = _stored_disparity(path, None, True)
    except DataError:  # The loader will report the file.
        return False
    largest = np.fmax.reduce(values, axis=None, initial=0) / scale
    return bool(0 < largest < 0.01 * values.shape[1])


def _stored_disparity(path: str, scale: float | None, scales_floats: bool) -> tuple[Array, bool, float]:
    """Return a file's values with NaN for the markers of its type, whether they are floats, and the units per pixel."""
    stored = read_plane(path, "disparity")
    if stored.dtype.kind == "f":
        values = with_unknowns(stored)
        if not scales_floats:
            scale = None
        if scale is None and _is_negated(values):
            raise DataError(
                f"{path}: the disparities are negative. Pass disparity_scale=-1 if matches lie to the left all the "
                "same, as in FlyingThings3D's subset, or disparity_scale=1 if they lie to the right."
            )
        return values, True, scale or 1
    if scale is None and (stored.dtype != np.uint16 or container_of(path) != "png"):
        raise DataError(
            f"{path}: the unit of a {stored.dtype} disparity is not known; pass disparity_scale (or read_disparity's "
            "scale), which is the number of stored units in one pixel"
        )
    if scale is None and (stored == _WRAPPED_HOLE).mean() > _FEWEST_HOLES:
        raise DataError(f"{path}: its holes are OpenCV's, so its unit is not KITTI's; pass disparity_scale=16")
    ends = (_WRAPPED_HOLE, 65535) if stored.dtype == np.uint16 else (-32768, -9999, 32767)
    return np.where(np.isin(stored, ends), np.float32(np.nan), stored.astype(np.float32)), False, scale or 256


def _holes(values: Array, is_float: bool, scale: float) -> list[float]:
    """Guess which stored values mark holes. With a negative scale, the same rules apply to the negated values."""
    find = _float_holes if is_float else _whole_holes
    holes = find(values if scale > 0 else -values, abs(scale))
    return [hole * np.sign(scale) for hole in holes]


def _is_negated(values: Array) -> bool:
    """Whether nearly all values are negative, and not just because they are holes marked -1."""
    return bool(((values < 0) & (values != -1)).sum() > 99 * (values > 0).sum())


def _whole_holes(values: Array, scale: float) -> list[float]:
    """Guess the hole marker of integer disparities: 0, or -1, or OpenCV's value one pixel below the search range."""
    lowest = float(np.fmin.reduce(values, axis=None, initial=0))
    gap = np.fmin.reduce(values[values > lowest], initial=np.inf) - lowest
    is_marker = (lowest == -1 and gap >= 1) or (lowest < 0 and lowest % scale == 0 and gap >= scale)
    return [lowest] if is_marker and (gap < np.inf or lowest in (-1, -scale)) else [0]


def _float_holes(values: Array, scale: float) -> list[float]:
    """Guess the hole marker of float disparities.

    It is -1 if that is the only negative value. A frequent, isolated zero or other negative value is ambiguous, and
    raises an error.
    """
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
