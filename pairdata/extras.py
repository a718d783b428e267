"""Optional dependencies."""

import importlib
from typing import Any

_EXTRAS = {"h5py": "hdf5", "pycolmap": "colmap", "tifffile": "tiff"}


def optional(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}: run `pip install {module}`, or install pairdata's '{_EXTRAS[module]}' extra"
        ) from error
