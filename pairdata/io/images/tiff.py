"""TIFFs with more than eight bits a sample, or with a sign: Pillow narrows or misreads those."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import TiffImagePlugin

from ...transforms.core.arrays import Array

SIGNATURES = b"II*\0", b"MM\0*", b"II+\0"
WIDTH, HEIGHT, ORIENTATION = 256, 257, 274

_BITS, _PHOTOMETRIC, _SAMPLES, _PLANAR, _SAMPLE_FORMAT, _NO_DATA = 258, 262, 277, 284, 339, 42113
_COMPRESSION, _ZSTD = 259, 50000
_SUBFILE_TYPE, _OVERVIEW_OR_MASK = 254, 0b101
_EXTRA_SAMPLES, _UNSPECIFIED = 338, 0
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _INKS = 0, 1, 2, 5
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
# What OpenCV 4 and 5 both read, as (sample format, bits). It scales 10 to 14 bits up to 16.
_BY_OPENCV = {(_UNSIGNED, bits) for bits in (10, 12, 14, 16)} | {(_SIGNED, 16), (_SIGNED, 32), (_FLOAT, 32)}

Tags = Mapping[int, Any]


def read_tags(file: BinaryIO) -> Tags:
    file.seek(0)
    start = file.read(16)
    tags = TiffImagePlugin.ImageFileDirectory_v2(start if start[2:3] == b"+" else start[:8])
    file.seek(tags.next)
    tags.load(file)
    return tags


def _first(tags: Tags, tag: int, default: int) -> Any:
    value = tags.get(tag, default)
    return value[0] if isinstance(value, tuple) and value else value


def is_deep(tags: Tags) -> bool:
    if tags.get(_PHOTOMETRIC) == _INKS:  # Only Pillow turns those into colours.
        return False
    return _first(tags, _BITS, 1) > 8 or _first(tags, _SAMPLE_FORMAT, _UNSIGNED) != _UNSIGNED


def is_plain_zstd(tags: TiffImagePlugin.ImageFileDirectory_v2) -> bool:
    """Return whether an image is one page of upright 8-bit RGB with Zstandard compression, as in a pack."""
    expected = {_COMPRESSION: _ZSTD, _PHOTOMETRIC: _RGB, _SAMPLES: 3, _BITS: 8, _PLANAR: 1, ORIENTATION: 1}
    return not tags.next and all(_first(tags, tag, 1) == value for tag, value in expected.items())


def decode_zstd(data: bytes) -> Array:
    try:
        return imagecodecs.tiff_decode(data)
    except (RuntimeError, IndexError) as error:
        raise ValueError("the TIFF data is truncated or damaged") from error


def is_inverted(tags: Tags) -> bool:
    return tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO


def no_data_markers(tags: Tags) -> list[float] | None:
    """Return the values besides NaN that mean no data, as GDAL's tag names one. Return None if all pixels have data."""
    if _NO_DATA in tags:
        return [float(str(tags[_NO_DATA]).strip("\0 "))]
    return None if _first(tags, _SAMPLE_FORMAT, _UNSIGNED) == _UNSIGNED else []


def bits_of(tags: Tags) -> int:
    return int(_first(tags, _BITS, 1))


def band_count(tags: Tags) -> int:
    return int(_first(tags, _SAMPLES, 1))


def has_dropped_band(tags: Tags) -> bool:
    """Whether the second of two bands, or the last of four, is declared to be something else than alpha."""
    extras = np.ravel(tags.get(_EXTRA_SAMPLES, ()))
    return band_count(tags) in (2, 4) and len(extras) > 0 and extras[-1] == _UNSPECIFIED


def has_further_page(file: BinaryIO) -> bool:
    """Return whether a second image follows the first. An overview or a mask of the first image does not count."""
    tags: Any = read_tags(file)
    if not tags.next or tags.next >= file.seek(0, io.SEEK_END):
        return False
    file.seek(tags.next)
    tags.load(file)
    return not _first(tags, _SUBFILE_TYPE, 0) & _OVERVIEW_OR_MASK


def decode_bands(data: bytes, bands: Sequence[int]) -> Array:
    """Return the chosen bands as (H, W, C), upright. In a file with one band on each page, the pages are the bands."""
    tags = read_tags(io.BytesIO(data))
    pixels = _stored_bands(data, tags, bands)
    if is_deep(tags):
        return pixels
    # Without `bands`, Pillow decodes such a file. It scales fewer than 8 bits up, and inverts a zero that is white.
    if bits_of(tags) < 8:
        pixels = pixels.astype(np.uint8) * np.uint8(255 // (2 ** bits_of(tags) - 1))
    return 255 - pixels if is_inverted(tags) else pixels


def _stored_bands(data: bytes, tags: Tags, bands: Sequence[int]) -> Array:
    if band_count(tags) > 1:
        pixels = _by_tifffile(data, tags, 0)
        if max(bands) >= pixels.shape[2]:
            raise ValueError(f"bands names band {max(bands)}, but it has only {pixels.shape[2]}, which count from 0")
        return pixels[..., list(bands)]
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        count = len(file.pages)
    if max(bands) >= count:
        raise ValueError(f"bands names band {max(bands)}, but it has only {count}, which count from 0")
    return np.stack([_by_tifffile(data, tags, page) for page in bands], axis=-1)


def decode_deep(data: bytes) -> Array:
    """Return the first page's stored numbers, upright, as (H, W) or as (H, W, C) in the file's order of channels."""
    tags = read_tags(io.BytesIO(data))
    if tags.get(_PHOTOMETRIC, _BLACK_IS_ZERO) not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
        raise ValueError("a TIFF of over 8 bits must be grey or RGB: convert it")
    samples, kind = _first(tags, _SAMPLES, 1), (_first(tags, _SAMPLE_FORMAT, _UNSIGNED), _first(tags, _BITS, 1))
    is_planar = samples > 1 and tags.get(_PLANAR) == 2  # OpenCV would read the planes as if they were interleaved.
    is_usual = samples == 1 or (samples in (3, 4) and tags.get(_PHOTOMETRIC) == _RGB)
    if kind in _BY_OPENCV and is_usual and not is_planar:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("the TIFF data is truncated or damaged")
        if pixels.ndim == 2:
            return pixels
        rgb_order = [2, 1, 0, 3][: pixels.shape[2]]
        return pixels[..., rgb_order]
    return _by_tifffile(data, tags, 0)


def _by_tifffile(data: bytes, tags: Tags, page: int) -> Array:
    try:
        pixels = tifffile.imread(io.BytesIO(data), key=page)
    except (KeyError, IndexError, TypeError, RuntimeError, ZeroDivisionError) as error:
        raise ValueError(f"the TIFF cannot be decoded ({error})") from error
    if band_count(tags) > 1 and tags.get(_PLANAR) == 2:
        pixels = np.moveaxis(pixels, 0, -1)
    return _upright(pixels, _first(tags, ORIENTATION, 1))


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels
