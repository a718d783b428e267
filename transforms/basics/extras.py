"""Optional dependencies."""

import importlib
from typing import Any

_EXTRAS = {"h5py": "hdf5", "pycolmap": "colmap", "tifffile": "tiff", "OpenEXR": "exr", "pillow_heif": "heif"}
_EXTRAS |= {"fsspec": "remote", "s3fs": "s3", "gcsfs": "gcs", "poselib": "poselib"}


def optional(module: str, purpose: str) -> Any:
    """Import a library that only `purpose` needs, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        extra = f", or install pairdata's '{_EXTRAS[module]}' extra" if module in _EXTRAS else ""
        raise ImportError(f"{purpose} needs {module}: run `pip install {module}`{extra}") from error
