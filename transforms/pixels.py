"""Pixels in memory: conversion to 8-bit RGB, and sources that serve them at several resolutions."""

import warnings
from collections.abc import Collection
from typing import Any, Literal, Protocol

import cv2
import numpy as np
from PIL import Image

from .arguments import check_pixels, interval
from .matrices import Array, Size
from .no_data import no_data

Box = tuple[int, int, int, int]  # Left, top, right, bottom; the last two exclusive.
Levels = tuple[float, float] | Literal["auto"] | None

_NEARLY_BLACK = 40


class Plane(Protocol):
    """An (H, W, ...) array, or a stand-in that reads only the rows that are sliced from it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


class Source:
    """An image of known size whose pixels are fetched late, and only as finely as needed. This one is black."""

    def __init__(self, size: Size) -> None:
        self.size = size

    def read(self, level: int, box: Box) -> Array:
        """Return `box` of the image reduced by exactly 2**level (its size rounded up), as (h, w, 3) uint8."""
        return np.zeros((box[3] - box[1], box[2] - box[0], 3), np.uint8)


class ArraySource(Source):
    def __init__(self, pixels: Array) -> None:
        super().__init__((pixels.shape[1], pixels.shape[0]))
        self._pixels = pixels

    def read(self, level: int, box: Box) -> Array:
        return read_reduced(self._pixels, level, box)


def read_reduced(pixels: Plane, level: int, box: Box) -> Array:
    """`Source.read` for an image at full size. Only the box is reduced."""
    left, top, right, bottom = (edge << level for edge in box)
    patch = pixels[top:bottom][:, left:right]
    for _ in range(level):
        patch = shrink(patch, 2, 2)
    return patch


def shrink(pixels: Array, fx: int, fy: int) -> Array:
    """Average blocks of fx by fy pixels. The edge is repeated to fill the last, so the scale is exact."""
    height, width = pixels.shape[:2]
    if width % fx or height % fy:
        pixels = cv2.copyMakeBorder(pixels, 0, -height % fy, 0, -width % fx, cv2.BORDER_REPLICATE)
    method = cv2.INTER_LINEAR if fx * fy == 2 else cv2.INTER_AREA  # The same average, in a quarter of the time.
    return cv2.resize(pixels, (-(-width // fx), -(-height // fy)), interpolation=method)


def lookup(mask: Plane, x: Array, y: Array) -> Array:
    """Whether `mask` is non-zero at the pixel nearest to each point; false at NaN."""
    rows, index = nearest_samples(mask.shape, x, y)
    return (mask[rows].take(index) != 0) & np.isfinite(x + y)


def nearest_samples(shape: tuple[int, ...], x: Array, y: Array) -> tuple[slice, Array]:
    """The rows of a plane that points span, and the flat index in those rows of the sample nearest to each."""
    column, row = nearest_index(x, shape[1]), nearest_index(y, shape[0])
    top = int(row.min(initial=shape[0]))
    return slice(top, int(row.max(initial=0)) + 1), (row - top) * shape[1] + column


def nearest_index(position: Array, length: int) -> Array:
    """Round to the nearest of `length` pixels; any of them at NaN."""
    with np.errstate(invalid="ignore"):
        return (position + 0.5).astype(np.int32).clip(np.int32(0), np.int32(length - 1))


def checked_levels(levels: Any) -> Levels:
    if levels is None:
        return None
    if isinstance(levels, str) and levels == "auto":
        return "auto"
    low, high = interval("levels (unless 'auto')", levels, -np.inf)
    if low == high:
        raise ValueError(f"levels must be (low, high) with low < high, got {levels!r}")
    return low, high


def has_data(image: Any, markers: Collection[float] = ()) -> Array | None:
    """(H, W) bool for a PIL image or array in which some pixels are NaN, masked or a marker; otherwise None."""
    if isinstance(image, Image.Image) and image.mode != "F":
        return None
    pixels = np.atleast_3d(np.asarray(image))[..., :3]
    if pixels.ndim != 3:  # Not an image, as `as_rgb` will say.
        return None
    missing = np.atleast_3d(np.ma.getmaskarray(image))[..., :3] if np.ma.isMaskedArray(image) else False
    if pixels.dtype.kind in "fi":  # A marker that is large and positive is more likely white.
        missing = missing | (no_data(pixels) & ~((pixels > 0) & (pixels < np.float32(1e5))))
    missing = np.any(missing, axis=2) if np.ndim(missing) else missing
    for marker in markers:
        missing = missing | (pixels == marker).all(axis=2)
    return ~np.asarray(missing) if np.any(missing) else None


def as_rgb(image: Any, levels: Levels = None, name: str = "the image", usable: Any = None) -> Array:
    """Return a PIL image or an (H, W[, C]) array as (H, W, 3) uint8. The input is never written to.

    Where the (H, W) `usable` is false, values have no say in the range, and come out black.
    """
    if isinstance(image, Image.Image):
        check_pixels(name, image.size)
        as_is = image.mode in ("RGB", "RGBA", "L", "F") or image.mode.startswith("I")
        image = image if as_is else image.convert("RGBA")
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise ValueError(
            f"{name} must be a PIL image or an (H, W) or (H, W, C) array, got {type(image).__name__} of shape "
            f"{np.shape(image)}. If it is channels-first, pass image.transpose(1, 2, 0)."
        )
    check_pixels(name, (pixels.shape[1], pixels.shape[0]))
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    if pixels.dtype != np.uint8 or levels is not None:
        pixels = _stretch(pixels, levels, name, usable)
    pixels = np.ascontiguousarray(pixels)
    return pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def _stretch(pixels: Array, levels: Levels, name: str, usable: Array | None) -> Array:
    with np.errstate(over="ignore"):
        values = pixels.astype(np.float32)
    if usable is not None:
        values[~usable] = np.nan
    finite = values[np.isfinite(values)] if pixels.dtype.kind == "f" or usable is not None else values.ravel()
    if not finite.size:
        raise ValueError(f"{name} has no finite pixel")
    if levels is None:
        low, high = 0.0, _full_scale(pixels.dtype, float(finite.min()), float(finite.max()), name)
    elif isinstance(levels, str):
        # Percentiles, because one hot pixel would flatten a thermal image.
        low, high = np.percentile(finite[:: finite.size // 500_000 | 1], (0.1, 99.9))
    else:
        low, high = levels
    values = (values - low) * (255 / max(high - low, 1e-30))
    return np.rint(np.fmin(np.fmax(values, 0), 255)).astype(np.uint8)


def _full_scale(dtype: np.dtype[Any], darkest: float, brightest: float, name: str) -> float:
    """The value that means white. Floats and wide integers have no range of their own: take the first that fits."""
    hint = "Pass levels=(lo, hi) or levels='auto' to the dataset."
    scales: tuple[float, ...] = (1.0, 255.0)
    if dtype.kind in "iu":
        scales = (min(np.iinfo(dtype).max, 65535.0),) if dtype.itemsize <= 4 else (255.0, 65535.0)
    for scale in scales:
        if darkest >= -scale / 510 and brightest <= scale * (1 + 1 / 510):
            if 0 < brightest / scale * 255 < _NEARLY_BLACK:
                warnings.warn(f"{name} uses little of its {dtype} range and is nearly black. {hint}", stacklevel=2)
            return scale
    raise ValueError(f"{name} has {dtype} values from {darkest:g} to {brightest:g}, which would be clipped. {hint}")
