"""Helpers for errors and warnings: removing the secrets from URLs, and naming missing optional dependencies."""

import importlib
import re
import warnings
from typing import Any

# A query ends at the first slash after its last parameter begins. The text after that is a name inside a zip file.
QUERY = r"""\?(?:[^\s'"]*&)?[^\s'"/=&]*=[^\s'"/]*?(?=[:,.)]*(?:[\s'"/]|$))"""
# This matches "user@" or "user:password@". A password may hold slashes, but a port must not be taken for a password.
_USER = r"""[^\s/'"]*@|[^\s/:'"]*:(?!\d*/)[^\s@'"]*@"""
_CREDENTIALS = re.compile(rf"""://(?:{_USER})?([^\s?'"]*)(?:{QUERY})?""")


def without_credentials(text: str) -> str:
    """Return the text with the user, password and query of each URL removed."""
    if "://" not in text:
        return text
    return _CREDENTIALS.sub(r"://\1", text)


def warn(message: str, stacklevel: int = 2) -> None:
    """Emit a warning that shows no credentials. All of pairdata's warnings go through this function."""
    warnings.warn(without_credentials(message), stacklevel=stacklevel + 1)


# For each optional module, this gives the extra of pairdata that installs it.
_EXTRAS = {
    "h5py": "hdf5",
    "pycolmap": "colmap",
    "tifffile": "tiff",
    "OpenEXR": "exr",
    "pillow_heif": "heif",
    "fsspec": "remote",
    "s3fs": "s3",
    "gcsfs": "gcs",
    "poselib": "poselib",
}


def optional(module: str, purpose: str) -> Any:
    """Import a library that only `purpose` needs, or raise an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"{purpose} needs {module}: run `pip install {module}`"
        if module in _EXTRAS:
            message += f", or install pairdata's '{_EXTRAS[module]}' extra"
        raise ImportError(message) from error
