"""From any image or array to 8-bit RGB."""

from collections.abc import Collection
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..core.arguments import IntensityRange, check_pixels
from ..core.arrays import Array, no_data
from ..core.messages import warn

_NEARLY_BLACK = 40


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


def as_rgb(image: Any, intensity_range: IntensityRange = None, name: str = "the image", usable: Any = None) -> Array:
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
    if pixels.dtype != np.uint8 or intensity_range is not None:
        pixels = _stretch(pixels, intensity_range, name, usable)
    pixels = np.ascontiguousarray(pixels)
    return pixels if pixels.shape[2] == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def _stretch(pixels: Array, intensity_range: IntensityRange, name: str, usable: Array | None) -> Array:
    with np.errstate(over="ignore"):
        values = pixels.astype(np.float32)
    if usable is not None:
        values[~usable] = np.nan
    finite = values[np.isfinite(values)] if pixels.dtype.kind == "f" or usable is not None else values.ravel()
    if not finite.size:
        raise ValueError(f"{name} has no finite pixel")
    if intensity_range is None:
        low, high = 0.0, _full_scale(pixels.dtype, float(finite.min()), float(finite.max()), name)
    elif isinstance(intensity_range, str):
        # Percentiles, because one hot pixel would flatten a thermal image.
        low, high = np.percentile(finite[:: finite.size // 500_000 | 1], (0.1, 99.9))
    else:
        low, high = intensity_range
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
                warn(f"{name} uses little of its {dtype} range and is nearly black. {hint}")
            return scale
    raise ValueError(f"{name} has {dtype} values from {darkest:g} to {brightest:g}, which would be clipped. {hint}")
