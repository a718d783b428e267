"""Files that hold one array of numbers. No header is believed before it is compared with the file's length."""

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
from .npy import npy_header, npy_values, read_npz

_SIGNATURES = {b"PIEH": "flo", b"PF": "pfm", b"Pf": "pfm", b"\x93NUMPY": "npy", b"\x89HDF": "hdf5", b"\x89PNG": "png"}
_SIGNATURES |= {b"PK\3\4": "npz", b"v/1\1": "exr"}
_PFM_HEADER = re.compile(rb"P([Ff])\s+(?:#[^\n]*\n\s*)*(\d{1,9})\s+(\d{1,9})\s+([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s")
_COLMAP_HEADER = re.compile(rb"(\d{1,9})&(\d{1,9})&(\d{1,9})&")


def container_of(path: str) -> str:
    """The kind of file, told by its content: flo, pfm, npy, npz, exr, hdf5, png, colmap, or other."""
    with open_file(path) as file:
        return container_in(file)


def container_in(file: IO[bytes]) -> str:
    if not (start := file.read(32)):
        raise ValueError("the file is empty")
    file.seek(0)
    known = (name for signature, name in _SIGNATURES.items() if start.startswith(signature))
    return next(known, "colmap" if _COLMAP_HEADER.match(start) else "other")


def read_array(path: str, name: str = "") -> Array:
    """Return the numbers in a .flo, PFM, .npy, COLMAP or picture file, or those called `name` in HDF5, .npz or EXR.

    The kind is told by content. The top row comes first. A picture's channels are B, G, R, A, but EXR's R, G, B.
    """
    with open_file(path) as file:
        return array_in(file, container_in(file), path, name)


def array_in(file: IO[bytes], kind: str, path: str, name: str) -> Array:
    if kind in ("png", "other"):
        return decode_raw(file.read(), path)[0]
    if kind == "exr":
        return decode_exr(file.read(), path, name)
    named = {"hdf5": _read_hdf5, "npz": read_npz}
    plain = {"flo": _read_flo, "pfm": _read_pfm, "npy": _read_npy, "colmap": _read_colmap}
    values = named[kind](file, path, name) if kind in named else plain[kind](file)
    if values.dtype.kind not in "biuf" or not values.size:
        raise ValueError(f"expected numbers, got {values.dtype} of shape {values.shape}")
    return values


def read_plane(path: str, what: str) -> Array:
    """(H, W) numbers. `what` names them, in errors and in a file that holds several arrays."""
    values = read_array(path, what)
    if values.shape[:-2] in ((1,), (1, 1)) and values.shape[-1] > 4:  # As a network gives it.
        values = values.reshape(values.shape[-2:])
    if values.shape[2:] in ((1,), (3,), (4,)):  # Grey that was saved as colour, or through a palette, is still grey.
        first, *others = np.moveaxis(values[..., :3], 2, 0)
        if all(np.array_equal(first, other, equal_nan=True) for other in others):
            values = first if values.shape[2] < 4 else np.where(values[..., 3] > 0, first, 0)
    if values.ndim != 2:
        raise DataError(f"{path}: {what} must have one channel, got shape {values.shape}. Is it a coloured picture?")
    return values


def _rest(file: IO[bytes], dtype: Any, shape: tuple[int, ...]) -> Array:
    return npy_values(file, (shape, False, np.dtype(dtype)), file.tell() + bytes_left(file))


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
    shape = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    check_pixels("the PFM", shape[1::-1])
    # Data can look like whitespace, so only a Windows line end that the length confirms is skipped.
    file.seek(header.end())
    spare = bytes_left(file) - 4 * math.prod(shape)
    file.seek(header.end() + (spare == 1 and header[0].endswith(b"\r")))
    return _rest(file, "<f4" if float(header[4]) < 0 else ">f4", shape)[::-1]


def _read_colmap(file: IO[bytes]) -> Array:
    header: Any = _COLMAP_HEADER.match(file.read(32))
    file.seek(header.end())
    return _rest(file, "<f4", (int(header[3]), int(header[2]), int(header[1]))).transpose(1, 2, 0)


def _read_npy(file: IO[bytes]) -> Array:
    length = bytes_left(file)
    if (header := npy_header(file))[2].kind not in "biuf":
        raise ValueError(f"expected an array of numbers, got {header[2]}")
    return npy_values(file, header, length)


def _read_hdf5(file: IO[bytes], path: str, name: str) -> Array:
    h5py = optional("h5py", f"reading {path}")
    with reading(path, also=(KeyError, RuntimeError, TypeError, OverflowError)), h5py.File(file, "r") as group:
        if not isinstance(stored := group.get(name), h5py.Dataset):
            raise ValueError(f"there is no dataset {name!r} in it, only {list(group)}")
        if math.prod(stored.shape) > 2 * MAX_PIXELS:
            raise ValueError(f"shape {stored.shape} is over the limit of {MAX_PIXELS:,} pixels")
        return np.asarray(stored)
