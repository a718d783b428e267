"""NumPy's own files: .npy, and .npz archives of them."""

import math
import re
import tokenize
import zipfile
from typing import IO, Any, NamedTuple

import numpy as np

from ...errors import reading
from ...transforms.core.arguments import MAX_PIXELS
from ...transforms.core.arrays import Array

_PIECE_BYTES = 1 << 18


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool  # Whether the first axis varies fastest.
    dtype: np.dtype[Any]


def npy_header(file: IO[bytes]) -> NpyHeader:
    """Read the header of a .npy file, and leave the file at its values."""
    formats = np.lib.format
    try:
        version = formats.read_magic(file)
        if version == (1, 0):
            return NpyHeader(*formats.read_array_header_1_0(file))
        return NpyHeader(*formats.read_array_header_2_0(file))
    except (tokenize.TokenError, TypeError, IndexError) as error:
        raise ValueError("the .npy header is damaged") from error


def npy_values(file: IO[bytes], header: NpyHeader, length: int) -> Array:
    """Return the array that follows the header in a file of `length` bytes."""
    shape, is_fortran, dtype = header
    expected = dtype.itemsize * math.prod(shape)
    actual = length - file.tell()
    if actual != expected or min(shape, default=0) < 0:
        raise ValueError(f"the header promises shape {shape}, which takes {expected:,} bytes, but {actual:,} follow")
    data = np.empty(expected, np.uint8)
    received = 0
    for start in range(0, expected, _PIECE_BYTES):  # Read in one go, an archive's member would be held twice.
        received += file.readinto(data[start : start + _PIECE_BYTES])  # type: ignore[attr-defined]
    if received != expected:
        raise ValueError("the file is truncated")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")


def read_npz(file: IO[bytes], path: str, name: str) -> Array:
    """Return the array of that name, or the only array. It is NaN where an array `valid` beside it is zero."""
    with reading(path, also=(zipfile.BadZipFile, RuntimeError)), zipfile.ZipFile(file) as archive:
        keys = [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]
        if name not in keys and len(keys) != 1:
            raise ValueError(f"expected one array, or one named {name!r}, but it has {keys}")
        key = name if name in keys else keys[0]
        masks = [other for other in keys if other != key and re.search("valid|mask", other, re.IGNORECASE)]
        values = _member(archive, key)
        if not masks or name not in ("flow", "depth", "disparity"):
            return values
        if masks != ["valid"] or values.dtype.kind != "f":
            raise ValueError(
                f"it is not clear what {masks} says of {key!r}. Store floats, with NaN where unknown or beside one "
                "array named 'valid'."
            )
        valid = _member(archive, "valid") > 0
        if valid.ndim != 2 or valid.shape not in (values.shape[:2], values.shape[1:]):
            raise ValueError(f"'valid' has shape {valid.shape}, but {key!r} has {values.shape}")
        has_channels_last = values.shape[:-1] == valid.shape
        if has_channels_last:
            valid = valid[..., None]
        return np.where(valid, values, np.nan)


def _member(archive: zipfile.ZipFile, key: str) -> Array:
    with archive.open(f"{key}.npy") as file:
        header = npy_header(file)
        shape, _, dtype = header
        if dtype.kind not in "biuf":
            raise ValueError(f"expected an array of numbers, got {dtype}")
        if math.prod(shape) > 2 * MAX_PIXELS:
            raise ValueError(f"shape {shape} is over the limit of {MAX_PIXELS:,} pixels")
        return npy_values(file, header, archive.getinfo(f"{key}.npy").file_size)
