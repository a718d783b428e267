"""The files of a pack: TIFFs with Zstandard compression, and .npy files for what would not shrink enough."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import imagecodecs
import numpy as np
import tifffile

from ..errors import DataError
from ..transforms.core.arrays import Array
from .maps.depth import looked_up
from .storage.access import open_file
from .store import MapFile, masked

_ZSTD_LEVEL = 1  # Higher levels save a few percent, and are several times as slow.
_ROWS_PER_STRIP = 64
_NO_PREDICTOR, _DIFFERENCES, _FLOAT_DIFFERENCES = 1, 2, 3
_PREDICTORS = {"uint16": (_NO_PREDICTOR, _DIFFERENCES), "float32": (_NO_PREDICTOR, _FLOAT_DIFFERENCES)}


def image_bytes(pixels: Array) -> bytes:
    """Encode (H, W, 3) uint8 pixels without loss."""
    return _tiff_bytes([pixels], "rgb", _DIFFERENCES)


def map_bytes(values: Array) -> bytes:
    """Encode (H, W) or (H, W, C) numbers without loss, with a page for each channel. Bools become 0 and 255."""
    if values.dtype == bool:
        values = values * np.uint8(255)
    pages = np.ascontiguousarray(np.moveaxis(np.atleast_3d(values), 2, 0), values.dtype.newbyteorder("="))
    predictors = _PREDICTORS.get(pages.dtype.name, (_NO_PREDICTOR,))
    # Differences suit a smooth map, but not a sparse one.
    return min((_tiff_bytes(pages, "minisblack", predictor) for predictor in predictors), key=len)


def array_bytes(values: Array) -> bytes:
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, np.ascontiguousarray(values), version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def _array_of(data: bytes) -> Array:
    """Return the array in a .npy file as a read-only view of its bytes. `np.load` would copy them."""
    file = io.BytesIO(data)
    np.lib.format.read_magic(file)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape, order="F" if is_fortran else "C")


def _tiff_bytes(pages: Iterable[Array], photometric: str, predictor: int) -> bytes:
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        for page in pages:
            writer.write(
                page,
                photometric=photometric,
                compression="zstd",
                compressionargs={"level": _ZSTD_LEVEL},
                predictor=predictor,
                rowsperstrip=_ROWS_PER_STRIP,
                metadata=None,
                software=False,
                maxworkers=1,
            )
    return buffer.getvalue()


def read_packed_map(path: str) -> Array:
    """Undo `array_bytes`, or `map_bytes` except that bools stay 0 and 255."""
    with open_file(path) as file:
        if path.endswith(".npy"):
            return _array_of(file.read())
        try:
            pages = imagecodecs.tiff_decode(file.read(), index=None)
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"the TIFF data is damaged ({error})") from error
    if pages.ndim == 2:
        return pages
    if pages.dtype == np.float32 and len(pages) == 2:
        return cv2.merge(list(pages))  # This is several times as fast as NumPy.
    return np.ascontiguousarray(np.moveaxis(pages, 0, 2))


def inverse_depth_of(stored: Array, logarithm: Mapping[str, float] | None) -> Array:
    """Return 1 / depth as float32, with NaN where unknown, which is stored as NaN or as the whole number 0."""
    if stored.dtype == np.float32:
        return np.reciprocal(stored, out=stored)
    if stored.dtype != np.uint16:
        raise DataError(f"a packed depth map must be float32 or uint16, got {stored.dtype}")
    codes = np.arange(int(stored.max()) + 1, dtype=np.float32)
    codes[0] = np.nan
    if logarithm is None:
        table = 1 / codes
    else:
        table = np.exp(-logarithm["offset"] - logarithm["step"] * codes.astype(np.float64)).astype(np.float32)
    return looked_up(table, stored)


@dataclass(frozen=True, repr=False)
class PackedMap(MapFile):
    """A map in a pack. It was checked when it was packed, so it only needs to be decoded."""

    logarithm: Any = None  # For a depth map that is stored as a logarithm: its `offset` and `step`.

    def kind(self) -> str:
        return f"packed {self.role} {self.logarithm}"

    def _read(self) -> Array:
        values = self.reader(self.path)
        if self.role == "mask":
            return values != 0
        if self.role == "depth":
            return inverse_depth_of(values, self.logarithm)
        if self.mask is not None:
            return masked(values, self.reader(self.mask.path) != 0)
        return values
