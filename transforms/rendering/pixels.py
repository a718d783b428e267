"""Sources, which serve an image's pixels at several levels, and functions that look up and resample pixels."""

import math
from typing import Protocol

import cv2
import numpy as np

from ..core.arrays import Array, Size
from ..core.compiled import Bools1, Ints1, kernel
from ..core.plain import Plain
from ..geometry.points import NOWHERE, flat_points, locate_pixels

Box = tuple[int, int, int, int]  # Left, top, right, bottom; the last two exclusive.


class Plane(Protocol):
    """An (H, W, ...) array, or an array-like object that reads only the rows that are sliced from it."""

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
        left, top, right, bottom = box
        return np.zeros((bottom - top, right - left, 3), np.uint8)


class ArraySource(Source):
    """An (H, W, 3) uint8 image in memory."""

    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels

    @property
    def size(self) -> Size:
        return self._pixels.shape[1], self._pixels.shape[0]

    def read(self, level: int, box: Box) -> Array:
        return read_reduced(self._pixels, level, box)


def read_reduced(pixels: Plane, level: int, box: Box) -> Array:
    """Implement `Source.read` for an image that is stored at full size. Only the box is reduced."""
    left, top, right, bottom = (edge << level for edge in box)
    patch = pixels[top:bottom][:, left:right]
    for _ in range(level):
        patch = shrink(patch, 2, 2)
    return patch


def shrink(pixels: Array, fx: int, fy: int) -> Array:
    """Average blocks of fx by fy pixels. The edge is repeated to fill the last blocks, so the scale is exact."""
    height, width = pixels.shape[:2]
    if width % fx or height % fy:
        pixels = cv2.copyMakeBorder(pixels, 0, -height % fy, 0, -width % fx, cv2.BORDER_REPLICATE)
    # For blocks of two pixels, linear interpolation gives the same average in a quarter of the time.
    method = cv2.INTER_LINEAR if fx * fy == 2 else cv2.INTER_AREA
    size = math.ceil(width / fx), math.ceil(height / fy)
    return cv2.resize(pixels, size, interpolation=method)


def lookup(mask: Plane, x: Array, y: Array) -> Array:
    """Return whether a mask of bools is set at the pixel nearest to each point. A NaN point gives false."""
    x, y, shape = flat_points(x, y)
    height, width = mask.shape
    index, (_, top, _, bottom) = locate_pixels(x, y, (width, height))
    rows = np.asarray(mask[top:bottom], bool).ravel()
    out = np.empty(len(x), bool)
    _lookup(rows, top * width, NOWHERE, index, out)
    return out.reshape(shape)


@kernel
def _lookup(rows: Bools1, start: int, nowhere: int, index: Ints1, out: Bools1) -> None:
    for k in range(len(index)):
        out[k] = index[k] != nowhere and rows[np.uint64(max(index[k], ~index[k]) - start)]


def remapped(pixels: Array, x: Array, y: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Return an RGB image's colours at float32 (H, W) positions. Beyond the image, its edge is repeated."""
    # OpenCV is over twice as fast on four channels, even with the two conversions.
    rgba = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
    moved = cv2.remap(rgba, x, y, interpolation, None, cv2.BORDER_REPLICATE)
    return cv2.cvtColor(moved, cv2.COLOR_RGBA2RGB)


def projected(pixels: Array, pixels_from_result: Array, size: Size, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Return an RGB image's colours at the positions that a matrix gives. Beyond the image, its edge is repeated."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    if pixels_from_result[2].tolist() == [0, 0, 1]:
        return cv2.warpAffine(pixels, pixels_from_result[:2], size, None, flags, cv2.BORDER_REPLICATE)
    return cv2.warpPerspective(pixels, pixels_from_result, size, None, flags, cv2.BORDER_REPLICATE)
