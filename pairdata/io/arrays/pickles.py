"""Scene indexes that hold pickles, read without running their code."""

import pickle
import zipfile
from collections.abc import Collection
from typing import IO, Any

import numpy as np

from ...errors import reading
from ..storage.access import bytes_left, open_file
from .npy import npy_header, npy_values

_NDARRAY = object()  # Only ever passed to `_reconstruct`. The class itself could be made to wrap raw pointers.


def _from_buffer(buffer: bytes, dtype: np.dtype[Any], shape: tuple[int, ...], order: Any = "C") -> Any:
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


def _as_bytes(text: str, codec: str) -> bytes:
    """Protocol 2 has no bytes, and stores them as text. Any other codec would be imported by its name."""
    if codec != "latin1":
        raise ValueError(f"refused to unpickle text in the codec {codec!r}")
    return text.encode("latin1")


_ALLOWED = {
    "_codecs.encode": _as_bytes,
    "__builtin__.bytes": lambda: b"",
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
                return {key: _read_member(archive, f"{key}.npy") for key in present}
        if start[:1] not in (b"\x80", b"\x93"):
            raise ValueError("not a .npz, a .npy or a pickle")
        content = _NumpyOnly(file).load() if start[:1] == b"\x80" else _read_npy(file, bytes_left(file)).item()
        if not isinstance(content, dict):
            raise ValueError(f"expected a dict of arrays, got {type(content).__name__}")
        return {key: content[key] for key in keys if key in content}


def _read_member(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as file:
        return _read_npy(file, archive.getinfo(name).file_size)


def _read_npy(file: IO[bytes], length: int) -> Any:
    header = npy_header(file)
    return _NumpyOnly(file).load() if header[2].hasobject else npy_values(file, header, length)
