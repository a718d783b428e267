"""Sources of pixels, which serve them at several levels, and lookups in masks."""

from typing import Protocol

import cv2
import numpy as np

from ..basics.plain import Plain
from ..basics.types import Array, Size

Box = tuple[int, int, int, int]  # Left, top, right, bottom; the last two exclusive.


class Plane(Protocol):
    """An (H, W, ...) array, or a stand-in that reads only the rows that are sliced from it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


class Source(Plain):
    """An image of known size whose pixels are fetched late, and only as finely as needed."""

    @property
    def size(self) -> Size:
        raise NotImplementedError

    def read(self, level: int, box: Box) -> Array:
        """Return `box` of the image reduced by exactly 2**level (its size rounded up), as (h, w, 3) uint8."""
        raise NotImplementedError


class Blank(Source):
    """A black image."""

    def __init__(self, size: Size) -> None:
        self._size = size

    @property
    def size(self) -> Size:
        return self._size

    def read(self, level: int, box: Box) -> Array:
        return np.zeros((box[3] - box[1], box[2] - box[0], 3), np.uint8)


class ArraySource(Source):
    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels

    @property
    def size(self) -> Size:
        return self._pixels.shape[1], self._pixels.shape[0]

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
