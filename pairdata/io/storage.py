"""The one door to stored data. All bytes, listings and stamps come through a `Storage`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO, Literal, NamedTuple, Protocol

from ..errors import reading


class Child(NamedTuple):
    name: str
    is_folder: bool


class Storage(Protocol):
    def open(self, path: str) -> BinaryIO:
        """A file to read and seek in. Raises `OSError` if there is none."""

    def kind(self, path: str) -> Literal["file", "folder"] | None: ...

    def entries(self, folder: str) -> list[Child]: ...

    def stamp(self, path: str) -> list[int]:
        """Numbers that change whenever the file does. The first is its size in bytes."""

    def real_path(self, path: str) -> str:
        """The same for all names of one file or folder."""


class _Local:
    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def kind(self, path: str) -> Literal["file", "folder"] | None:
        return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else None

    def entries(self, folder: str) -> list[Child]:
        with os.scandir(folder) as scan:
            return [Child(entry.name, entry.is_dir()) for entry in scan]

    def stamp(self, path: str) -> list[int]:
        status = os.stat(path)
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)


_LOCAL = _Local()


def storage_of(path: str) -> Storage:
    """Where a path leads. Local files are the only kind."""
    return _LOCAL


def kind_of(path: str) -> Literal["file", "folder"] | None:
    return storage_of(path).kind(path)


@contextmanager
def open_file(path: str) -> Iterator[BinaryIO]:
    """Open a file for reading bytes, in a `with` block. An `OSError` or `ValueError` there gets the file's name."""
    with reading(path), storage_of(path).open(path) as file:
        yield file


def bytes_left(file: IO[bytes]) -> int:
    position = file.tell()
    return file.seek(0, os.SEEK_END) - file.seek(position)
