"""What error messages share: URLs without their secrets, and the names of optional dependencies."""

import importlib
import re
import warnings
from typing import Any

# A query ends at the first slash after its last parameter begins: what follows is a name inside a zip file.
QUERY = r"""\?(?:[^\s'"]*&)?[^\s'"/=&]*=[^\s'"/]*?(?=[:,.)]*(?:[\s'"/]|$))"""
_USER = r"""[^\s/'"]*@|[^\s/:'"]*:(?!\d*/)[^\s@'"]*@"""  # A password may hold slashes. A port is no password.
_CREDENTIALS = re.compile(rf"""://(?:{_USER})?([^\s?'"]*)(?:{QUERY})?""")


def without_credentials(text: str) -> str:
    """Any text, with the user, password and query of each URL in it left out."""
    return _CREDENTIALS.sub(r"://\1", text) if "://" in text else text


def warn(message: str, stacklevel: int = 2) -> None:
    """Give a warning that shows no credentials. All of pairdata's warnings go through here."""
    warnings.warn(without_credentials(message), stacklevel=stacklevel + 1)


_EXTRAS = {"h5py": "hdf5", "pycolmap": "colmap", "tifffile": "tiff", "OpenEXR": "exr", "pillow_heif": "heif"}
_EXTRAS |= {"fsspec": "remote", "s3fs": "s3", "gcsfs": "gcs", "poselib": "poselib"}


def optional(module: str, purpose: str) -> Any:
    """Import a library that only `purpose` needs, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        extra = f", or install pairdata's '{_EXTRAS[module]}' extra" if module in _EXTRAS else ""
        raise ImportError(f"{purpose} needs {module}: run `pip install {module}`{extra}") from error
