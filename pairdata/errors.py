"""Errors and warnings about data. Each error takes one message, so that a DataLoader can raise it again."""

import os
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cv2
from PIL import Image

from .transforms.core.messages import warn as warn
from .transforms.core.messages import without_credentials

StrPath = str | os.PathLike[str]


class _WithoutCredentials(Exception):
    """An error that removes passwords and tokens from its message, so that the message may quote any URL."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*(without_credentials(arg) if isinstance(arg, str) else arg for arg in args))


class DataError(_WithoutCredentials, ValueError, OSError):
    """A file, a folder or a pair cannot be used. The message names it and gives the cause.

    It is both a `ValueError` and an `OSError`.

    Example:
        >>> from pairdata import DataError, ImgFolder
        >>> try:
        ...     ImgFolder("nowhere")
        ... except DataError as error:
        ...     print(error)
        nowhere: no such folder. Expected a folder of .jpg ...
    """


class MissingError(DataError, FileNotFoundError):
    """A file or folder does not exist. It is both a `DataError` and a `FileNotFoundError`."""


class SizeError(DataError):
    """A flow, mask or depth map does not have the size that its image requires.

    Args:
        message: The text of the error.
        found: The (width, height) that was found.
        expected: The (width, height) that was expected.
    """

    def __init__(self, message: str, found: tuple[int, ...] = (), expected: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.found = found
        self.expected = expected


class ExpectedDataError(DataError):
    """A file is bad, in a dataset that is known to have some bad files.

    Raise it from a reader or from `get_pair`. A loader then replaces the pair by another, whatever its policy for
    errors.
    """


class OutageError(_WithoutCredentials):
    """Remote storage is unreachable, or refuses access.

    It is not a `DataError` or an `OSError`, so a loader stops. It does not replace the pair as if a file were bad.
    """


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
        raise (MissingError if kind is DataError else kind)(f"{path}: no such file") from as_cause(error, path)
    except _DAMAGE + also as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise kind(f"{path}: {cause}") from as_cause(error, path)


def as_cause(error: BaseException, about: StrPath) -> BaseException | None:
    """Return the error to chain in a traceback, or None if it is about a URL with credentials, which it might quote."""
    return error if without_credentials(str(about)) == str(about) else None


class Notices:
    """Messages that are each given once, however many workers come upon them."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self.causes: dict[int, str] = {}
        self.unsent: dict[int, str] | None = None  # In a worker: the messages for the main process to emit.
        self._emit = emit

    def record(self, subject: int, cause: str) -> None:
        if subject in self.causes:
            return
        cause = self.causes[subject] = without_credentials(cause)
        if self.unsent is None:
            self._emit(cause)
        else:
            self.unsent[subject] = cause


FILE_NOTICES = Notices(warn)


def warn_once(message: str) -> None:
    FILE_NOTICES.record(zlib.crc32(message.encode(errors="replace")), message)
