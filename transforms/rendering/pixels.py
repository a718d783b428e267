"""Sources of pixels, which serve them at several levels, and lookups in masks."""

from typing import Protocol

import cv2
import numpy as np

from ..core.arrays import Array, Size
from ..core.compiled import Bools1, Ints1, kernel
from ..core.plain import Plain
from ..geometry.points import NOWHERE, flat_points, locate_pixels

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
    """Whether a mask of bools is set at the pixel nearest to each point; false at NaN."""
    (x, y, shape), (height, width) = flat_points(x, y), mask.shape
    index, (_, top, _, bottom) = locate_pixels(x, y, (width, height))
    _lookup(np.asarray(mask[top:bottom], bool).ravel(), top * width, NOWHERE, index, out := np.empty(len(x), bool))
    return out.reshape(shape)


@kernel
def _lookup(rows: Bools1, start: int, nowhere: int, index: Ints1, out: Bools1) -> None:
    for k in range(len(index)):
        out[k] = index[k] != nowhere and rows[np.uint64(max(index[k], ~index[k]) - start)]


def remapped(pixels: Array, x: Array, y: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """An RGB image's colours at float32 (H, W) positions, with its edge repeated beyond it."""
    # OpenCV is over twice as fast on four channels, even with the two conversions.
    moved = cv2.remap(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), x, y, interpolation, None, cv2.BORDER_REPLICATE)
    return cv2.cvtColor(moved, cv2.COLOR_RGBA2RGB)


def projected(pixels: Array, pixels_from_result: Array, size: Size, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """The same at the positions that a matrix gives."""
    flags = interpolation | cv2.WARP_INVERSE_MAP
    if pixels_from_result[2].tolist() == [0, 0, 1]:
        return cv2.warpAffine(pixels, pixels_from_result[:2], size, None, flags, cv2.BORDER_REPLICATE)
    return cv2.warpPerspective(pixels, pixels_from_result, size, None, flags, cv2.BORDER_REPLICATE)
