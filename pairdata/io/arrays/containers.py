"""Files that hold one array of numbers. Each header is checked against the file's length before it is trusted."""

import math
import re
import struct
from typing import IO, Any

import numpy as np

from ...errors import DataError, reading
from ...transforms.core.arguments import MAX_PIXELS, check_pixels
from ...transforms.core.arrays import Array
from ...transforms.core.messages import optional
from ..images.decoding import decode_raw
from ..storage.access import bytes_left, open_file
from .exr import decode_exr
from .npy import NpyHeader, npy_header, npy_values, read_npz

_SIGNATURES = {
    b"PIEH": "flo",
    b"PF": "pfm",
    b"Pf": "pfm",
    b"\x93NUMPY": "npy",
    b"\x89HDF": "hdf5",
    b"\x89PNG": "png",
    b"PK\3\4": "npz",
    b"v/1\1": "exr",
}
_PFM_HEADER = re.compile(rb"P([Ff])\s+(?:#[^\n]*\n\s*)*(\d{1,9})\s+(\d{1,9})\s+([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s")
_COLMAP_HEADER = re.compile(rb"(\d{1,9})&(\d{1,9})&(\d{1,9})&")


def container_of(path: str) -> str:
    """Return the kind of a file, told by its content: flo, pfm, npy, npz, exr, hdf5, png, colmap, or other."""
    with open_file(path) as file:
        return container_in(file)


def container_in(file: IO[bytes]) -> str:
    """Return the kind of an open file, as `container_of` does, and go back to its start."""
    start = file.read(32)
    if not start:
        raise ValueError("the file is empty")
    file.seek(0)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return kind
    return "colmap" if _COLMAP_HEADER.match(start) else "other"


def read_array(path: str, name: str = "") -> Array:
    """Read the numbers in a file as they are stored, without interpreting them.

    The format is detected from the content: .flo, PFM, .npy, .npz, HDF5, EXR, COLMAP's depth format, or an image.

    Args:
        path: The file. It may be in a zip file, or at a URL.
        name: The dataset in an HDF5 file, the array in a .npz file, or the channel in an EXR file. It may be left
            empty for a .npz file with one array, and for an EXR file with one channel or with RGB.

    Returns:
        An array in the stored dtype, usually (H, W) or (H, W, C), with the top row first. The channels of an image
        are in OpenCV's order B, G, R, A, but those of an EXR file are R, G, B.

    Example:
        >>> from pairdata.extend import read_array
        >>> depth = read_array("rgbd/depth/0.png")
        >>> depth.shape, depth.dtype.name
        ((240, 320), 'uint16')
    """
    with open_file(path) as file:
        return array_in(file, container_in(file), path, name)


def array_in(file: IO[bytes], kind: str, path: str, name: str) -> Array:
    """Return the numbers in an open file of a known kind, as `read_array` does."""
    if kind in ("png", "other"):
        pixels, _ = decode_raw(file.read(), path)
        return pixels
    if kind == "exr":
        return decode_exr(file.read(), path, name)
    if kind == "hdf5":
        values = _read_hdf5(file, path, name)
    elif kind == "npz":
        values = read_npz(file, path, name)
    else:
        readers = {"flo": _read_flo, "pfm": _read_pfm, "npy": _read_npy, "colmap": _read_colmap}
        values = readers[kind](file)
    if values.dtype.kind not in "biuf" or not values.size:
        raise ValueError(f"expected numbers, got {values.dtype} of shape {values.shape}")
    return values


def read_plane(path: str, what: str) -> Array:
    """Return (H, W) numbers. `what` names them, in errors and in a file that holds several arrays."""
    values = read_array(path, what)
    if values.shape[:-2] in ((1,), (1, 1)) and values.shape[-1] > 4:  # A network's output has leading axes.
        values = values.reshape(values.shape[-2:])
    if values.shape[2:] in ((1,), (3,), (4,)):  # Grey that was saved as colour, or through a palette, is still grey.
        first, *others = np.moveaxis(values[..., :3], 2, 0)
        is_grey = all(np.array_equal(first, other, equal_nan=True) for other in others)
        has_alpha = values.shape[2] == 4
        if is_grey and has_alpha:
            values = np.where(values[..., 3] > 0, first, 0)
        elif is_grey:
            values = first
    if values.ndim != 2:
        raise DataError(f"{path}: {what} must have one channel, got shape {values.shape}. Is it a coloured picture?")
    return values


def _rest(file: IO[bytes], dtype: Any, shape: tuple[int, ...]) -> Array:
    """Return the rest of a file as an array, which must fill it exactly."""
    header = NpyHeader(shape, is_fortran=False, dtype=np.dtype(dtype))
    return npy_values(file, header, file.tell() + bytes_left(file))


def _read_flo(file: IO[bytes]) -> Array:
    header = file.read(12)
    if len(header) < 12:
        raise ValueError("the .flo header is truncated")
    width, height = struct.unpack("<ii", header[4:])
    check_pixels("the flow", (width, height))
    return _rest(file, "<f4", (height, width, 2))


def _read_pfm(file: IO[bytes]) -> Array:
    header = _PFM_HEADER.match(file.read(256))
    if header is None or not float(header[4]):
        raise ValueError("the PFM header must be 'PF' or 'Pf', a width, a height and a non-zero scale")
    channels = 3 if header[1] == b"F" else 1
    width = int(header[2])
    height = int(header[3])
    dtype = "<f4" if float(header[4]) < 0 else ">f4"  # The sign of the scale gives the byte order.
    check_pixels("the PFM", (width, height))
    shape = (height, width, channels)

    # Data can look like whitespace, so only a Windows line end that the length confirms is skipped.
    file.seek(header.end())
    spare = bytes_left(file) - 4 * math.prod(shape)
    if spare == 1 and header[0].endswith(b"\r"):
        file.seek(header.end() + 1)
    return _rest(file, dtype, shape)[::-1]  # PFM stores the bottom row first.


def _read_colmap(file: IO[bytes]) -> Array:
    header: Any = _COLMAP_HEADER.match(file.read(32))
    width, height, channels = map(int, header.groups())
    file.seek(header.end())
    return _rest(file, "<f4", (channels, height, width)).transpose(1, 2, 0)


def _read_npy(file: IO[bytes]) -> Array:
    length = bytes_left(file)
    header = npy_header(file)
    if header.dtype.kind not in "biuf":
        raise ValueError(f"expected an array of numbers, got {header.dtype}")
    return npy_values(file, header, length)


def _read_hdf5(file: IO[bytes], path: str, name: str) -> Array:
    h5py = optional("h5py", f"reading {path}")
    with reading(path, also=(KeyError, RuntimeError, TypeError, OverflowError)), h5py.File(file, "r") as group:
        stored = group.get(name)
        if not isinstance(stored, h5py.Dataset):
            raise ValueError(f"there is no dataset {name!r} in it, only {list(group)}")
        if math.prod(stored.shape) > 2 * MAX_PIXELS:
            raise ValueError(f"shape {stored.shape} is over the limit of {MAX_PIXELS:,} pixels")
        return np.asarray(stored)
