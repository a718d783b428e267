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
    """Import an optional dependency, or raise an error that says how to install it.

    Call this function where the library is used, so that everything else works without the library.

    Args:
        module: The name of the module to import. The error message gives it as the name to install with pip.
        purpose: What needs the module, as the start of the sentence "... needs h5py".

    Returns:
        The imported module.

    Raises:
        ImportError: The module cannot be imported.

    Example:
        >>> from pairdata.extend import optional
        >>> optional("my_codec", "reading .xyz files")
        Traceback (most recent call last):
        ImportError: reading .xyz files needs my_codec: run `pip install my_codec`
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"{purpose} needs {module}: run `pip install {module}`"
        if module in _EXTRAS:
            message += f", or install pairdata's '{_EXTRAS[module]}' extra"
        raise ImportError(message) from error
