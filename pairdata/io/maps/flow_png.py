"""The ways in which datasets pack flow into a PNG. Nothing in the file says which one it is."""

import json
import os
import re
from collections.abc import Callable

import cv2
import numpy as np

from ...errors import DataError, reading, warn_once
from ...transforms.core.arrays import Array
from ..storage.paths import without_credentials
from ..text.lines import read_text

_DSEC_SHAPE, _VKITTI_SHAPE = (480, 640), (375, 1242)


def _flow(u: Array, v: Array, zero: float, units: tuple[float, float], unknown: Array | None = None) -> Array:
    """Return `(stored - zero) * units` for each axis, with NaN where `unknown` is set."""
    flow = cv2.merge([u, v]).astype(np.float32)
    flow -= zero
    flow *= units[0] if units[0] == units[1] else np.array(units, np.float32)
    if unknown is not None:  # As complex numbers, both parts are set at once.
        np.copyto(flow.view(np.complex64)[..., 0], complex(np.nan, np.nan), where=unknown)
    return flow


def _kitti(red: Array, green: Array, blue: Array, path: str) -> Array:
    return _flow(red, green, 32768, (1 / 64, 1 / 64), blue == 0)


def _dsec(red: Array, green: Array, blue: Array, path: str) -> Array:
    is_flagged = blue.any() or _is_blank(red, green)  # Predictions in this encoding leave the flag at zero.
    return _flow(red, green, 32768, (1 / 128, 1 / 128), blue == 0 if is_flagged else None)


def _vkitti(red: Array, green: Array, blue: Array, path: str) -> Array:
    height, width = red.shape
    return _flow(red, green, 65535 / 2, (2 * (width - 1) / 65535, 2 * (height - 1) / 65535), blue == 0)


def _tartanair(red: Array, green: Array, blue: Array, path: str) -> Array:
    return _flow(blue, green, 32768, (1 / 64, 1 / 64), red != 0)


def _kubric(red: Array, green: Array, blue: Array, path: str) -> Array:
    """Values span a range that is stored beside the files. Backward flow is the motion that led to the frame."""
    name = re.match(r"(for|back)ward_flow", os.path.basename(path))
    if not name:
        raise DataError(f"{path}: Kubric's files are named forward_flow_* or backward_flow_*, which picks their range")
    ranges = os.path.join(os.path.dirname(path), "data_ranges.json")
    with reading(f"{ranges} (for the min and max of {name[0]})", also=(KeyError, TypeError)):
        limits = json.loads(read_text(ranges))[name[0]]
        low, high = float(limits["min"]), float(limits["max"])
    flow = _flow(green, red, 0, ((high - low) / 65535,) * 2) + np.float32(low)
    return flow if name[1] == "for" else -flow


def _aachen(pixels: Array) -> Array:
    return _two_words(pixels).view("<i2") * np.float32(1 / 16)


def _parallel_domain(pixels: Array) -> Array:
    (height, width), words = pixels.shape[:2], _two_words(pixels)
    return _flow(words[..., 0], words[..., 1], 65535 / 2, (2 * width / 65535, 2 * height / 65535))


def _two_words(pixels: Array) -> Array:
    """Read R and G, and B and A, as the low and high bytes of two 16-bit numbers."""
    return pixels.take([2, 1, 0, 3], axis=2).view("<u2")


_RGB16: dict[str, Callable[[Array, Array, Array, str], Array]] = {
    "kitti": _kitti,
    "dsec": _dsec,
    "vkitti": _vkitti,
    "kubric": _kubric,
    "tartanair": _tartanair,
}
_RGBA8 = {"aachen": _aachen, "parallel-domain": _parallel_domain}


def decode_flow_png(pixels: Array, encoding: str | None, path: str) -> tuple[Array, str]:
    """Return the flow in a PNG's BGR(A) pixels, and its encoding. Only a common encoding is detected unnamed."""
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (4,) and encoding not in _RGB16:
        flow = _RGBA8[encoding or "aachen"](pixels)
        if encoding is None and not _could_be_aachen(pixels, flow):
            raise _refusal(path, "read in Aachen's encoding, this RGBA PNG shows no plausible motion", _RGBA8)
        return flow, encoding or "aachen"
    if pixels.dtype == np.uint16 and pixels.shape[2:] == (3,) and encoding not in _RGBA8:
        blue, green, red = cv2.split(pixels)
        encoding = encoding or _usual_encoding(red, green, blue, path)
        return _RGB16[encoding](red, green, blue, path), encoding
    named, expected = "", "16-bit RGB or 8-bit RGBA"
    if encoding is not None:
        named = f" in the encoding {encoding!r}"
        expected = "16-bit RGB" if encoding in _RGB16 else "8-bit RGBA"
    raise DataError(
        f"{path}: a flow PNG{named} is {expected}, "
        f"got {pixels.dtype} of shape {pixels.shape}. Is it a picture of a flow?"
    )


def _refusal(path: str, cause: str, encodings: dict[str, Callable[..., Array]]) -> DataError:
    return DataError(
        f"{path}: {cause}. Is it a picture of a flow? If not, name its encoding, by read_flow's `encoding` or "
        f"PairList's `flow_encoding`: {', '.join(map(repr, encodings))}."
    )


def _usual_encoding(red: Array, green: Array, blue: Array, path: str) -> str:
    """KITTI has u in red and a flag of 0 or 1 in blue; TartanAir has a few small codes in red and u in blue."""
    flag = blue.max()
    if green.max() < 256 and flag and red.max() < 256:  # In a real flow, zero motion is stored as 32768.
        raise _refusal(path, "its values are those of an 8-bit picture", _RGB16)
    if flag >= 256 > red.max() and len(np.unique(red[::4, ::4])) <= 16:
        if red.max() == 1 and len(np.unique(blue[red == 0])) <= 1:  # All that moves would be invalid.
            raise _refusal(path, "it looks like KITTI's with red and blue swapped, as OpenCV writes R, G, B", _RGB16)
        return "tartanair"
    if flag > 1:
        raise _refusal(path, f"KITTI's blue channel is 0 or 1, but this one reaches {flag}", _RGB16)
    if not flag and not _is_blank(red, green):
        raise _refusal(path, "it holds values, but by KITTI's blue channel none of them is valid", _RGB16)
    # These two differ from KITTI's only in their unit. KITTI's ground truth is sparse, so a dense file is suspect.
    is_dsec = red.shape == _DSEC_SHAPE and not blue.all()
    is_vkitti = red.shape == _VKITTI_SHAPE and blue.mean() > 0.6
    if is_dsec or is_vkitti:
        owner, encoding = ("DSEC", "dsec") if is_dsec else ("Virtual KITTI", "vkitti")
        warn_once(
            f"the flow PNGs in {os.path.dirname(without_credentials(path)) or '.'} are read as KITTI's, but could be "
            f"{owner}'s, which has another unit. Name the encoding {encoding!r}, or 'kitti' to confirm it."
        )
    return "kitti"


def _is_blank(red: Array, green: Array) -> bool:
    return bool(red.flat[0] in (0, 32768) and (red == red.flat[0]).all() and (green == red.flat[0]).all())


def _could_be_aachen(pixels: Array, flow: Array) -> bool:
    rows = slice(None, None, len(pixels) // 64 + 1)
    _, green, red, alpha = np.moveaxis(pixels[rows].astype(int), 2, 0)
    # Most pixels move by less than the image's size. An opaque file has almost no vertical motion, so expect less.
    reach = 128 if (alpha == 255).all() else np.clip(pixels.shape[1::-1], 128, 1900)
    if (np.abs(flow[rows]) > reach).any(axis=2).mean() > 0.5:
        return False
    # In a smooth flow, the high byte changes only where the low byte wraps round. In a picture, both drift.
    carries = np.diff(green) != 0
    return len(np.unique(green)) <= 8 or (np.abs(np.diff(red))[carries] < 16).sum() <= 0.5 * carries.sum()
