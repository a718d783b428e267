"""Scene indexes that hold pickles, read without running their code."""

import io
import math
import pickle
import zipfile
from collections.abc import Collection
from typing import IO, Any

import numpy as np

from ..errors import reading
from .containers import npy_header
from .storage import open_file

_NDARRAY = object()  # Only ever passed to `_reconstruct`. The class itself could be made to wrap raw pointers.


def _from_buffer(buffer: bytes, dtype: np.dtype[Any], shape: tuple[int, ...], order: Any = "C") -> Any:
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


_ALLOWED = {
    "numpy.ndarray": _NDARRAY,
    "numpy.dtype": np.dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, (1,))[0],
    "numpy.core.numeric._frombuffer": _from_buffer,
}


class _NumpyOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (full_name := f"{module.replace('._core', '.core')}.{name}") not in _ALLOWED:
            raise ValueError(f"refused to unpickle {module}.{name}: an index may hold only NumPy arrays and plain data")
        return _ALLOWED[full_name]


def read_index(path: str, keys: Collection[str]) -> dict[str, Any]:
    """Return those of `keys` that are in a .npz, a pickled dict, or a .npy of one. Only NumPy's types are unpickled."""
    damage = (
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        TypeError,
        AttributeError,
        IndexError,
        MemoryError,
        OverflowError,
        RuntimeError,  # An archive that is encrypted, or packed in an unknown way.
    )
    with open_file(path) as file, reading(path, also=damage):
        start = file.read(2)
        file.seek(0)
        if start == b"PK":
            with zipfile.ZipFile(file) as archive:
                present = [key for key in keys if f"{key}.npy" in archive.namelist()]
                return {key: _read_npy(io.BytesIO(archive.read(f"{key}.npy"))) for key in present}
        if start[:1] not in (b"\x80", b"\x93"):
            raise ValueError("not a .npz, a .npy or a pickle")
        content = _NumpyOnly(file).load() if start[:1] == b"\x80" else _read_npy(file).item()
        if not isinstance(content, dict):
            raise ValueError(f"expected a dict of arrays, got {type(content).__name__}")
        return {key: content[key] for key in keys if key in content}


def _read_npy(file: IO[bytes]) -> Any:
    shape, fortran, dtype = npy_header(file)
    if dtype.hasobject:
        return _NumpyOnly(file).load()
    data = file.read()
    if len(data) != dtype.itemsize * math.prod(shape):
        raise ValueError(f"an array of shape {shape} does not fit its {len(data):,} bytes")
    return _from_buffer(data, dtype, shape, "F" if fortran else "C")
