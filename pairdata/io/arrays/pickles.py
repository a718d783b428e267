"""Scene indexes that hold pickles, read without running their code."""

import pickle
import zipfile
from collections.abc import Collection
from typing import IO, Any

import numpy as np

from ...errors import reading
from ..storage.access import bytes_left, open_file
from .npy import npy_header, npy_values

# This takes the place of `np.ndarray`, which pickles only pass to `_reconstruct`. The class itself could be made to
# wrap raw pointers.
_NDARRAY = object()

_ZIP_START = b"PK"
_PICKLE_START = b"\x80"
_NPY_START = b"\x93"


def _from_buffer(buffer: bytes, dtype: np.dtype[Any], shape: tuple[int, ...], order: Any = "C") -> Any:
    return np.frombuffer(buffer, dtype).reshape(shape, order=order)


def _as_bytes(text: str, codec: str) -> bytes:
    """Return the bytes that protocol 2 stores as Latin-1 text. Any other codec would be imported by its name."""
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
        old_module = module.replace("._core", ".core")  # NumPy 2 renamed it.
        full_name = f"{old_module}.{name}"
        if full_name not in _ALLOWED:
            raise ValueError(f"refused to unpickle {module}.{name}: an index may hold only NumPy arrays and plain data")
        return _ALLOWED[full_name]


def read_index(path: str, keys: Collection[str]) -> dict[str, Any]:
    """Read a scene index that may hold pickles, such as MegaDepth's, without running any code from the file.

    Only NumPy arrays and plain Python data are unpickled. Anything else raises a `DataError`.

    Args:
        path: A .npz file, a pickled dict, or a .npy file that holds a dict. It may be in a zip file, or at a URL.
        keys: The entries to read.

    Returns:
        A dict with those of `keys` that the file has.

    Example:
        >>> from pairdata.extend import read_index
        >>> read_index("megadepth/scene_info/0001.npz", ["poses"])["poses"].shape
        (3, 4, 4)
    """
    damage = (
        pickle.UnpicklingError,
        zipfile.BadZipFile,
        TypeError,
        AttributeError,
        IndexError,
        MemoryError,
        OverflowError,
        RuntimeError,  # zipfile raises this for an archive that is encrypted, or packed in an unknown way.
    )
    with open_file(path) as file, reading(path, also=damage):
        start = file.read(2)
        file.seek(0)
        if start == _ZIP_START:
            with zipfile.ZipFile(file) as archive:
                present = [key for key in keys if f"{key}.npy" in archive.namelist()]
                return {key: _read_member(archive, f"{key}.npy") for key in present}
        if start.startswith(_PICKLE_START):
            content = _NumpyOnly(file).load()
        elif start.startswith(_NPY_START):
            content = _read_npy(file, bytes_left(file)).item()
        else:
            raise ValueError("not a .npz, a .npy or a pickle")
        if not isinstance(content, dict):
            raise ValueError(f"expected a dict of arrays, got {type(content).__name__}")
        return {key: content[key] for key in keys if key in content}


def _read_member(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as file:
        return _read_npy(file, archive.getinfo(name).file_size)


def _read_npy(file: IO[bytes], length: int) -> Any:
    header = npy_header(file)
    if header.dtype.hasobject:
        return _NumpyOnly(file).load()
    return npy_values(file, header, length)
