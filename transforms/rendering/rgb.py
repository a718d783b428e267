"""Conversion of any image or array to 8-bit RGB."""

from collections.abc import Collection
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..core.arguments import IntensityRange, check_pixels
from ..core.arrays import Array, no_data
from ..core.messages import warn

_NEARLY_BLACK = 40
_MOSTLY_CLIPPED = 0.9


def has_data(image: Any, markers: Collection[float] = ()) -> Array | None:
    """Return which pixels of a PIL image or array have data, as (H, W) bool, or None if all pixels do.

    A pixel has no data if it is NaN, masked, or a no-data marker.
    """
    if isinstance(image, Image.Image) and image.mode != "F":
        return None
    pixels = np.atleast_3d(np.asarray(image))[..., :3]
    if pixels.ndim != 3:  # This is not an image, and `as_rgb` will raise the error.
        return None
    missing: Any = False  # No array is allocated for an image that cannot have missing pixels.
    if np.ma.isMaskedArray(image):
        missing = np.atleast_3d(np.ma.getmaskarray(image))[..., :3]
    if pixels.dtype.kind in "fi":
        # A customary marker that is large and positive, such as 65535, is more likely to mean white.
        could_be_white = (pixels > 0) & (pixels < np.float32(1e5))
        missing = missing | (no_data(pixels) & ~could_be_white)
    if np.ndim(missing) > 0:
        missing = np.any(missing, axis=2)
    for marker in markers:
        missing = missing | (pixels == marker).all(axis=2)
    if not np.any(missing):
        return None
    return ~np.asarray(missing)


def as_rgb(image: Any, intensity_range: IntensityRange = None, name: str = "the image", usable: Any = None) -> Array:
    """Return a PIL image or an (H, W[, C]) array as (H, W, 3) uint8. The input is never written to.

    Pixels where the (H, W) mask `usable` is false do not affect the intensity range, and come out black.
    """
    if isinstance(image, Image.Image):
        check_pixels(name, image.size)
        is_array_ready = image.mode in ("RGB", "RGBA", "L", "F") or image.mode.startswith("I")
        if not is_array_ready:
            image = image.convert("RGBA")
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise ValueError(
            f"{name} must be a PIL image or an (H, W) or (H, W, C) array, got {type(image).__name__} of shape "
            f"{np.shape(image)}. If it is channels-first, pass image.transpose(1, 2, 0)."
        )
    check_pixels(name, (pixels.shape[1], pixels.shape[0]))
    colour_channels = 3 if pixels.shape[2] >= 3 else 1  # A further channel is alpha, and is dropped.
    pixels = pixels[..., :colour_channels]
    if pixels.dtype != np.uint8 or intensity_range is not None:
        pixels = _stretch(pixels, intensity_range, name, usable)
    pixels = np.ascontiguousarray(pixels)
    if colour_channels == 1:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return pixels


def _stretch(pixels: Array, intensity_range: IntensityRange, name: str, usable: Array | None) -> Array:
    """Map the intensity range linearly to 0..255, and return uint8."""
    with np.errstate(over="ignore"):
        values = pixels.astype(np.float32)
    if usable is not None:
        values[~usable] = np.nan
    if pixels.dtype.kind == "f" or usable is not None:
        finite = values[np.isfinite(values)]
    else:
        finite = values.ravel()
    if not finite.size:
        raise ValueError(f"{name} has no finite pixel")
    if intensity_range is None:
        low = 0.0
        high = _full_scale(pixels.dtype, float(finite.min()), float(finite.max()), name)
    elif isinstance(intensity_range, str):
        # Percentiles are used because a single hot pixel would flatten a thermal image.
        odd_stride = (finite.size // 500_000) | 1
        low, high = np.percentile(finite[::odd_stride], (0.1, 99.9))
    else:
        low, high = intensity_range
        _warn_if_clipped(finite, low, high, name)
    values = (values - low) * (255 / max(high - low, 1e-30))
    clipped = np.fmin(np.fmax(values, 0), 255)  # fmax also turns NaN into 0.
    return np.rint(clipped).astype(np.uint8)


def _warn_if_clipped(values: Array, low: float, high: float, name: str) -> None:
    """Warn if an intensity range misses nearly all the values of an image, as one for 8 bits misses those of 12."""
    sampled = values[:: (values.size // 10_000) | 1]
    if ((sampled < low) | (sampled > high)).mean() > _MOSTLY_CLIPPED:
        warn(
            f"{name} lies almost wholly outside levels=({low:g}, {high:g}), and comes out white or black. Pass the "
            "range of its stored values, or levels='auto'."
        )


def _full_scale(dtype: np.dtype[Any], darkest: float, brightest: float, name: str) -> float:
    """Return the value that means white.

    Floats and wide integers have no range of their own, so they get the first customary range that fits the values.
    """
    hint = "Pass levels=(lo, hi) or levels='auto' to the dataset."
    if dtype.kind not in "iu":
        scales = [1.0, 255.0]
    elif dtype.itemsize <= 4:
        scales = [min(np.iinfo(dtype).max, 65535.0)]
    else:
        scales = [255.0, 65535.0]
    for scale in scales:
        if darkest >= -scale / 510 and brightest <= scale * (1 + 1 / 510):  # Half a grey level of slack is allowed.
            if 0 < brightest / scale * 255 < _NEARLY_BLACK:
                warn(f"{name} uses little of its {dtype} range and is nearly black. {hint}")
            return scale
    raise ValueError(f"{name} has {dtype} values from {darkest:g} to {brightest:g}, which would be clipped. {hint}")
