"""Flow files, read as float32 pixels with NaN where unknown."""

import io
import os
import struct
from typing import Any, Literal, get_args

import cv2
import numpy as np
import torch

from ...errors import DataError, StrPath
from ...transforms.core.arguments import one_of
from ...transforms.core.arrays import Array, no_data
from ...transforms.core.messages import optional
from ..arrays.containers import array_in, container_in
from ..storage.access import open_file
from ..storage.paths import replacing
from .flow_png import decode_flow_png

FlowEncoding = Literal["kitti", "dsec", "vkitti", "kubric", "tartanair", "aachen", "parallel-domain", "pfm"]
ENCODINGS = get_args(FlowEncoding)

_LEAST_MARKER = 999  # No customary marker is nearer to zero.
_FARTHEST = 1e6  # No motion is as large.


def with_unknowns(values: Array) -> Array:
    """Return (H, W[, 2]) values as float32, with NaN for each pixel that has a NaN, an inf or a marker."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ascontiguousarray(values, dtype=np.float32)
        if values.min() > -_LEAST_MARKER and values.max() < _LEAST_MARKER:
            return values
        unknown = no_data(values, (9999, 32767)) | (np.abs(values) >= _FARTHEST)
        if values.ndim == 3:  # A round number in both components is a marker too.
            is_shared = (values[..., 0] == values[..., 1]) & np.isin(np.abs(values[..., 0]), (999, 1e4, 1e5))
            unknown = (unknown[..., 0] | unknown[..., 1] | is_shared)[..., None]
    return np.where(unknown, np.float32(np.nan), values)


def read_flow(path: StrPath, encoding: FlowEncoding | None = None) -> Array:
    """Read an optical flow file.

    The format is detected from the content: .flo, PFM, .flo5, .npy, .npz, EXR, or a PNG as KITTI, TartanAir V2 or
    Aachen encode it.

    Args:
        path: The file. It may be in a zip file, or at a URL.
        encoding: How a PNG or PFM encodes the flow. 'dsec', 'vkitti', 'kubric' and 'parallel-domain' must be named,
            because their PNGs look like the others. 'kitti', 'tartanair', 'aachen' and 'pfm' are needed only for a
            file that is refused because it does not look like a flow. With None, the content decides.

    Returns:
        The displacement (x, y) of each pixel, in pixels, as float32 (H, W, 2), with NaN where it is unknown.

    Example:
        >>> from pairdata import read_flow
        >>> flow = read_flow("a.flo")
        >>> flow.shape, flow[0, 0].tolist()
        ((300, 300, 2), [-8.0, 0.0])
    """
    return flow_and_encoding(os.fspath(path), encoding)[0]


def flow_and_encoding(path: str, encoding: str | None) -> tuple[Array, str]:
    """Return what `read_flow` does, and the name of the file's encoding or format."""
    fitting = None
    if encoding is not None:
        fitting = "pfm" if one_of("encoding", encoding, ENCODINGS) == "pfm" else "png"
    with open_file(path) as file:
        kind = container_in(file)
        if kind in ("other", "colmap"):
            raise ValueError("not a flow file; expected .flo (starting with 'PIEH'), PFM, PNG, EXR, .flo5 or .npy/.npz")
        if fitting not in (None, kind):
            raise ValueError(f"the encoding {encoding!r} is not that of a {kind} file. Name no encoding for it.")
        values = array_in(file, kind, path, "flow")
    if kind == "png":
        return decode_flow_png(values, encoding, path)
    if kind == "pfm":
        third = values[..., 2:]
        if encoding is None and np.fmin.reduce(third, None, initial=np.inf) < _finite_max(third):
            raise DataError(
                f"{path}: a flow's third channel is unused, but this one varies: it may be a mask, or the file a "
                "picture. To take the first two channels as they are, name the encoding 'pfm'."
            )
        values = values[..., :2]
    if values.ndim == 3 and len(values) == 2 and values.shape[2] > 3:
        values = values.transpose(1, 2, 0)
    if values.shape[2:] != (2,):
        raise DataError(f"{path}: a flow must have shape (H, W, 2), got {values.shape}")
    if values.dtype in (np.uint8, np.uint16) and np.median(values) > np.iinfo(values.dtype).max / 4:
        raise DataError(f"{path}: these are the raw values of some encoding, not pixels. Decode them first.")
    return with_unknowns(values), kind


def _finite_max(values: Array) -> float:
    return float(values.max(initial=-np.inf, where=np.isfinite(values)))


def write_flow(path: StrPath, flow: np.ndarray | torch.Tensor, mask: np.ndarray | torch.Tensor | None = None) -> None:
    """Write an optical flow as .flo, .pfm, .flo5, .npy or KITTI's .png. A crash never leaves a partial file.

    Args:
        path: The file, whose extension chooses the format.
        flow: Displacements in pixels, with NaN where unknown: an array or a tensor on any device, of shape (H, W, 2)
            or (2, H, W). A shape that fits both, (2, N, 2), is taken as (H, W, 2).
        mask: An (H, W) array or tensor. Pixels where it is zero are stored as unknown. With None, only NaN is unknown.

    Example:
        >>> import torch
        >>> from pairdata import read_flow, write_flow
        >>> write_flow("motion.flo", torch.ones(2, 4, 6))
        >>> read_flow("motion.flo").shape
        (4, 6, 2)
    """
    path, flow = os.fspath(path), _as_numpy(flow)
    extension = one_of(f"the extension of {path}", os.path.splitext(path)[1].lower(), FLOW_ENCODERS)
    if flow.ndim != 3 or 2 not in (flow.shape[0], flow.shape[2]) or not flow.size:
        raise ValueError(f"flow must have shape (H, W, 2) or (2, H, W), got {flow.shape}")
    if flow.shape[2] != 2:
        flow = flow.transpose(1, 2, 0)
    if mask is not None:
        mask = _as_numpy(mask)
        if mask.shape != flow.shape[:2]:
            raise ValueError(f"mask must have shape {flow.shape[:2]}, got {mask.shape}")
        flow = np.where(mask[..., None], flow, np.nan)
    data = FLOW_ENCODERS[extension](with_unknowns(flow))
    with replacing(path) as file:
        file.write(data)


def _as_numpy(values: Any) -> Array:
    """Return an array, also for a tensor that needs gradients, is on a GPU, or has a type that NumPy lacks."""
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().float().numpy()
    return np.asarray(values)


def _as_flo(flow: Array) -> bytes:
    return b"PIEH" + struct.pack("<ii", *flow.shape[1::-1]) + np.nan_to_num(flow, nan=1e10).astype("<f4").tobytes()


def _as_pfm(flow: Array) -> bytes:
    header = b"PF\n%d %d\n-1.0\n" % flow.shape[1::-1]
    three_channels = np.pad(flow[::-1], ((0, 0), (0, 0), (0, 1)))  # PFM stores the bottom row first.
    return header + three_channels.astype("<f4").tobytes()


def _as_kitti_png(flow: Array) -> bytes:
    coded = np.rint(np.nan_to_num(flow.astype(np.float64)) * 64 + 32768)
    if coded.min() < 0 or coded.max() > 65535:
        raise ValueError(f"a KITTI PNG holds flow within ±512 px, got {np.nanmax(np.abs(flow)):.0f}. Use .flo.")
    pixels = np.dstack([np.isfinite(flow[..., 0]), coded[..., 1], coded[..., 0]]).astype(np.uint16)
    return cv2.imencode(".png", pixels)[1].tobytes()


def _as_flo5(flow: Array) -> bytes:
    buffer = io.BytesIO()
    with optional("h5py", "writing .flo5").File(buffer, "w") as file:
        file.create_dataset("flow", data=flow, compression="gzip")
    return buffer.getvalue()


def _as_npy(flow: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, flow)
    return buffer.getvalue()


# Each function encodes an (H, W, 2) flow as the content of a file.
FLOW_ENCODERS = {".flo": _as_flo, ".pfm": _as_pfm, ".png": _as_kitti_png, ".flo5": _as_flo5, ".npy": _as_npy}
