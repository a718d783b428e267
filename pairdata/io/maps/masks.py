"""Masks as people save them: as numbers, in a palette, in an alpha channel, or lossily compressed."""

import io
import os
from typing import Literal, get_args

import cv2
import numpy as np
from PIL import Image

from ...errors import reading, warn_once
from ...transforms.core.arguments import one_of
from ...transforms.core.arrays import Array
from ..arrays.containers import container_of, read_array
from ..images import tiff
from ..images.decoding import decode_raw
from ..storage.access import open_file

MaskEncoding = Literal["nonzero", "bright", "alpha", "index"]
MASK_ENCODINGS = get_args(MaskEncoding)
GRADED = "graded, and set where it is not zero"  # What is reported of a mask that looks like probabilities.
GRADED_ADVICE = (
    "look like probabilities, but are set wherever they are not zero. Save them as 0 and 1, or pass PairList's "
    "mask_encoding='bright' for the upper half, or 'nonzero' to confirm it"
)

Read = tuple[Array, str | None]  # A mask, and the encoding that its content has shown, if any.


def read_mask(path: str, encoding: MaskEncoding | None = None, invert: bool = False) -> Array:
    """Read a binary mask from an image or from a file of numbers.

    Args:
        path: An image or any other file of `read_array`. It may be in a zip file, or at a URL.
        encoding: Which pixels are set: those that are 'nonzero', 'bright' (in the upper half of the range), opaque by
            their 'alpha', or not at 'index' 0 of a palette. With None, the content decides, and an ambiguous image is
            refused.
        invert: Whether to return the pixels that are not set.

    Returns:
        A bool array, (H, W).

    Example:
        >>> import numpy as np
        >>> from pairdata.extend import read_mask
        >>> np.save("valid.npy", np.array([[0, 255, 255]], np.uint8))
        >>> read_mask("valid.npy").tolist()
        [[False, True, True]]
    """
    if encoding is not None:
        one_of("encoding", encoding, MASK_ENCODINGS)
    return read_mask_of_column(path, encoding, invert)


def read_mask_of_column(
    path: str, encoding: str | None = None, invert: bool = False, usual: str | None = None
) -> Array:
    """Like `read_mask`, for one of a column's files. An ambiguous file is read in the column's `usual` encoding."""
    mask, found = _read_mask(path, encoding, usual)
    if found == GRADED and usual != GRADED:
        warn_once(f"some masks in {os.path.dirname(path) or '.'} {GRADED_ADVICE}")
    return ~mask if invert else mask


def mask_encoding_of(path: str) -> str | None:
    """Return the encoding in which a mask is read, or None if all encodings would give the same mask."""
    return _read_mask(path, None, None)[1]


def _read_mask(path: str, encoding: str | None, usual: str | None) -> Read:
    if container_of(path) not in ("png", "other"):
        values = read_array(path, "mask")
        with reading(path):
            return _from_channels(values, encoding, False, usual)
    with open_file(path) as file:
        data = file.read()
        pixels, header = decode_raw(data, path)
        if encoding == "index" or (encoding is None and header.mode == "P"):
            mask = _from_palette(Image.open(io.BytesIO(data)), encoding)
            if mask is not None:
                return mask, "index"
        if header.format == "TIFF" and tiff.is_inverted(tiff.read_tags(io.BytesIO(data))):
            if encoding is None:
                raise _unclear(
                    "its header says that zero is white, so it shows the opposite of its numbers", "nonzero", "bright"
                )
            if (encoding == "nonzero") != (header.mode == "deep"):  # Only a deep TIFF is decoded as it is stored.
                pixels = pixels.max() - pixels if pixels.any() else pixels + 1
        is_lossy = header.format in ("JPEG", "AVIF") or (header.format == "WEBP" and b"VP8L" not in data)
        return _from_channels(pixels, encoding, is_lossy, usual)


def is_set(values: Array) -> Array:
    """Return where numbers are not zero. NaN is never set, and negative numbers are set only if none is positive."""
    if values.dtype.kind in "bu":
        return values != 0
    positive = values > 0
    return positive if positive.any() else values < 0


def _unclear(cause: str, *encodings: str) -> ValueError:
    return ValueError(f"{cause}. Say which pixels count, by mask_encoding={' or '.join(map(repr, encodings))}.")


def _from_palette(image: Image.Image, encoding: str | None) -> Array | None:
    """Read a palette image by its indices. Return None if its colours or its transparency should decide instead."""
    if image.mode != "P":
        raise ValueError("mask_encoding='index' needs a picture with a palette")
    indices = np.asarray(image)
    if encoding == "index":
        return indices != 0
    used, colours = np.unique(indices), np.array(image.getpalette(), int).reshape(-1, 3)
    brightness = np.pad(colours.sum(axis=1), (0, 256))
    if image.has_transparency_data or (brightness[used] == 0).sum() == 1:
        return None
    # Index 0 is off if it is the darker of two. The other way round, the picture shows the opposite of its numbers.
    if (used.max() <= 1 and brightness[0] < brightness[1]) or not brightness.any():
        return indices != 0
    if len(used) == 1:
        return None
    raise _unclear(
        "its palette does not have exactly one black, so its colours and its indices may disagree", "index", "bright"
    )


def _from_channels(values: Array, encoding: str | None, is_lossy: bool, usual: str | None) -> Read:
    if values.ndim != 2 and (values.ndim != 3 or values.shape[2] > 4):
        raise ValueError(f"a mask must have shape (H, W), got {values.shape}")
    channels = list(np.moveaxis(np.atleast_3d(values), 2, 0))
    alpha = channels.pop() if len(channels) in (2, 4) else None
    if encoding == "index" or (encoding == "alpha" and alpha is None):
        raise ValueError(
            f"mask_encoding={encoding!r} does not fit this file, which has no such part (palette or alpha channel)"
        )
    if alpha is not None and encoding == "alpha":
        return _upper_half(alpha), encoding
    if encoding == "bright":
        return _upper_half(np.add.reduce(channels, dtype=np.float32) / len(channels)), encoding
    brightness = channels[0] if len(channels) == 1 else np.maximum.reduce(channels)
    if encoding == "nonzero":
        return is_set(brightness), encoding
    if alpha is None or alpha.min() == alpha.max():
        is_blank = brightness.min() == brightness.max()
        if alpha is not None and (usual == "alpha" or (is_blank and not alpha.any())):
            return _upper_half(alpha), None
        return _from_brightness(brightness, channels, is_lossy, usual)

    opaque = _upper_half(alpha)
    shown, transparent = brightness[opaque], brightness[~opaque]
    # The alpha is the mask unless the opaque part holds a black and white mask of its own, which differs.
    has_own_mask = (shown == 0).mean() > 0.01 and np.isin(shown, (0, shown.max())).mean() > 0.9
    if not has_own_mask or brightness.min() == brightness.max():
        return opaque, "alpha"
    if shown.any() and not transparent.any():
        return opaque & is_set(brightness), "nonzero"
    raise _unclear("its colours and its alpha channel are different masks", "alpha", "nonzero")


def _from_brightness(brightness: Array, channels: list[Array], is_lossy: bool, usual: str | None) -> Read:
    """Decide from the histogram whether a mask is set where it is not zero, or only where it is bright."""
    if brightness.dtype != np.uint8:
        return is_set(brightness), GRADED if _is_graded(brightness) else None
    counts = cv2.calcHist([np.ascontiguousarray(brightness)], [0], None, [256], [0, 256]).ravel() / brightness.size
    used = np.flatnonzero(counts)
    top = int(used[-1])
    is_two_toned = counts[int(0.3 * top) + 1 : int(0.7 * top) + 1].sum() < 0.05
    if is_lossy and top:
        if top < 32 or not is_two_toned:
            raise _unclear("it is lossily compressed, and not plainly black and white", "bright", "nonzero")
        return brightness > top / 2, "bright"
    if usual == "bright" and top >= 200:
        return brightness > top / 2, usual
    # Regions of a label map are flat. Soft edges, and the ripples of a JPEG that was saved again, are not.
    has_both_ends = top >= 200 and min(counts[:40].sum(), counts[top - 40 :].sum()) > 0.001
    if usual != "nonzero" and has_both_ends and len(used) > 3:
        plane, square = np.ascontiguousarray(brightness), np.ones((3, 3), np.uint8)
        between = (plane > 0) & (plane < top)
        is_flat = cv2.dilate(plane, square) == cv2.erode(plane, square)
        is_rippled = is_two_toned and min((used < 40).sum(), (used > top - 40).sum()) > 4
        if is_rippled or (between.mean() < 0.5 and is_flat[between].mean() < 0.1 and (plane[between] > top / 2).any()):
            return brightness > top / 2, "bright"
    is_coloured = any((channel != channels[0]).any() for channel in channels[1:])
    if used[0] and (len(used) == 2 or (is_coloured and any(np.ptp(channel) for channel in channels))):
        raise _unclear("it has several colours, and none of them is black", "bright", "nonzero")
    has_dim_values = top >= 200 and bool(((used > 0) & (used <= top / 2)).any())
    return brightness != 0, "nonzero" if has_dim_values else None


def _is_graded(values: Array) -> bool:
    """Return whether some values are set only because they are not quite zero, as a probability of 0.01 is."""
    if values.dtype == bool:
        return False
    largest = np.fmax.reduce(values, axis=None, initial=0)
    if values.dtype.kind == "f" and largest <= 1:
        return bool(((values > 0) & (values < 0.5)).any())
    # Other numbers may be labels, of which zero is the background. Without a zero, the mask would be set everywhere.
    return bool(0 < values.min() < largest / 2)


def _upper_half(values: Array) -> Array:
    """Return where values are in the upper half of their range. A uniform image is set if it is light."""
    low, high = float(values.min()), float(values.max())
    if low < high:
        return values > (low + high) / 2
    threshold = 128 if high > 1 else 1
    return values >= threshold
