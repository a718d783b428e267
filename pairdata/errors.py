"""Errors about data. Each takes one message, so that a DataLoader can raise it again outside the worker."""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
from PIL import Image

StrPath = str | os.PathLike[str]


class DataError(ValueError, OSError):
    """A file, folder or pair cannot be used. The message names it and the cause."""


class MissingError(DataError, FileNotFoundError):
    """A file or folder is not there."""


class SizeError(DataError):
    """Truth does not have the size of its image. Both sizes are (w, h)."""

    def __init__(self, message: str, found: tuple[int, ...] = (), expected: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.found, self.expected = found, expected


class ExpectedDataError(DataError):
    """A bad file in a dataset that is known to have some: the loader replaces the pair whatever its policy."""


READ_ERRORS = (OSError, ValueError, EOFError)  # What counts as a bad pair, and not as a bug, in a user's get_pair too.

# What decoders raise for damaged files.
_DAMAGE = (
    OSError,
    ValueError,
    EOFError,
    SyntaxError,
    struct.error,
    zlib.error,
    cv2.error,
    Image.DecompressionBombError,
)


@contextmanager
def reading(path: StrPath, kind: type[DataError] = DataError, also: tuple[Any, ...] = ()) -> Iterator[None]:
    """Turn a failure to read `path` into a `DataError` that names it."""
    try:
        yield
    except DataError:
        raise
    except FileNotFoundError as error:
        raise (MissingError if kind is DataError else kind)(f"{path}: no such file") from error
    except _DAMAGE + also as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise kind(f"{path}: {cause}") from error
