"""Flow and disparity files, read as float32 pixels with NaN where unknown."""

import io
import os
import struct
from typing import Any

import cv2
import numpy as np

from ..errors import DataError, StrPath
from ..extras import optional
from ..transforms.arguments import one_of
from ..transforms.matrices import Array
from .containers import container_of, read_array, read_plane
from .writing import replacing

_UNKNOWN = 1e9  # Writers mark unknown values with anything larger.


def with_unknowns(values: Array) -> Array:
    """Return (H, W[, 2]) values as float32, with NaN for each pixel that has a NaN, an inf or a sentinel."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(values, dtype=np.float32)
        if values.min() >= -_UNKNOWN and values.max() <= _UNKNOWN:
            return values
        known = np.abs(values) <= _UNKNOWN
    if values.ndim == 3:
        known = (known[..., 0] & known[..., 1])[..., None]
    return np.where(known, values, np.float32(np.nan))


def read_flow(path: StrPath) -> Array:
    """Return the displacements in a flow file as float32 (H, W, 2), in pixels, with NaN where unknown.

    The format is told by content: .flo, PFM, .flo5, .npy, or a PNG in KITTI's, TartanAir V2's or Aachen's encoding.
    """
    path = os.fspath(path)
    kind = container_of(path)
    if kind in ("other", "colmap"):
        raise DataError(f"{path}: not a flow file; expected .flo (starting with 'PIEH'), PFM, PNG, .flo5 or .npy")
    values = read_array(path, "flow")
    if kind == "png":
        return _from_png(values, path)
    values = values[..., :2] if kind == "pfm" else values
    if values.ndim == 3 and len(values) == 2 and values.shape[2] > 3:
        values = values.transpose(1, 2, 0)
    if values.shape[2:] != (2,):
        raise DataError(f"{path}: a flow must have shape (H, W, 2), got {values.shape}")
    return with_unknowns(values)


def _from_png(pixels: Array, path: str) -> Array:
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (4,):  # Aachen: R, G, B, A are two int16, in sixteenths.
        return pixels.take([2, 1, 0, 3], axis=2).view("<i2") * np.float32(1 / 16)
    if pixels.dtype != np.uint16 or pixels.shape[2:] != (3,):
        found = f"{pixels.dtype} of shape {pixels.shape}"
        raise DataError(f"{path}: a flow PNG is 16-bit RGB or 8-bit RGBA, got {found}. Is it a picture of a flow?")
    blue, green, red = cv2.split(pixels)
    # KITTI has u in red and a flag in blue; TartanAir the reverse. A flag is small, and u = 0 is 32768.
    is_tartan = red.max() < 256 <= blue.max()
    flow = cv2.merge([blue if is_tartan else red, green]).astype(np.float32)
    flow -= 32768
    flow *= 1 / 64
    np.copyto(flow.view(np.complex64)[..., 0], complex(np.nan, np.nan), where=red != 0 if is_tartan else blue == 0)
    return flow


def read_disparity(path: str, scale: float | None = None) -> Array:
    """Return a left image's disparity as horizontal flow, (H, W). Whole numbers are `scale` per pixel; 0 is unknown."""
    values = read_plane(path, "disparity")
    if values.dtype.kind == "f":
        return -with_unknowns(values)
    if scale is None and not (values.dtype == np.uint16 and container_of(path) == "png"):
        raise DataError(f"{path}: the unit of a {values.dtype} disparity is not known; pass disparity_scale")
    return np.where(values == 0, np.float32(np.nan), values.astype(np.float32) / np.float32(-(scale or 256)))


def write_flow(path: StrPath, flow: Any, mask: Any = None) -> None:
    """Write (H, W, 2) displacements, in pixels, as .flo, .pfm, .flo5, .npy or KITTI's .png, by the path's extension.

    Pixels that are NaN, or zero in the (H, W) `mask`, are stored as unknown. The file appears whole or not at all.
    """
    path, flow = os.fspath(path), np.asarray(flow)
    encode = _ENCODERS[one_of(f"the extension of {path}", os.path.splitext(path)[1].lower(), _ENCODERS)]
    if flow.shape[2:] != (2,) or not flow.size:
        raise ValueError(
            f"flow must have shape (H, W, 2), got {flow.shape}. If channels-first, pass flow.transpose(1, 2, 0)."
        )
    if mask is not None:
        if np.shape(mask) != flow.shape[:2]:
            raise ValueError(f"mask must have shape {flow.shape[:2]}, got {np.shape(mask)}")
        flow = np.where(np.asarray(mask)[..., None], flow, np.nan)
    data = encode(with_unknowns(flow))
    with replacing(path) as file:
        file.write(data)


def _as_flo(flow: Array) -> bytes:
    return b"PIEH" + struct.pack("<ii", *flow.shape[1::-1]) + np.nan_to_num(flow, nan=1e10).astype("<f4").tobytes()


def _as_pfm(flow: Array) -> bytes:
    return (
        b"PF\n%d %d\n-1.0\n" % flow.shape[1::-1] + np.pad(flow[::-1], ((0, 0), (0, 0), (0, 1))).astype("<f4").tobytes()
    )


def _as_kitti_png(flow: Array) -> bytes:
    coded = np.rint(np.nan_to_num(flow.astype(np.float64)) * 64 + 32768)
    if coded.min() < 0 or coded.max() > 65535:
        raise ValueError(f"a KITTI PNG holds flow within ±512 px, got {np.nanmax(np.abs(flow)):.0f}. Use .flo.")
    pixels = np.dstack([np.isfinite(flow[..., 0]), coded[..., 1], coded[..., 0]]).astype(np.uint16)
    return cv2.imencode(".png", pixels)[1].tobytes()


def _as_flo5(flow: Array) -> bytes:
    with optional("h5py", "writing .flo5").File(buffer := io.BytesIO(), "w") as file:
        file.create_dataset("flow", data=flow, compression="gzip")
    return buffer.getvalue()


def _as_npy(flow: Array) -> bytes:
    np.save(buffer := io.BytesIO(), flow)
    return buffer.getvalue()


_ENCODERS = {".flo": _as_flo, ".pfm": _as_pfm, ".png": _as_kitti_png, ".flo5": _as_flo5, ".npy": _as_npy}
