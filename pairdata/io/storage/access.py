"""The one door to stored data. All bytes, listings and stamps come through a `Storage`."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, BinaryIO, Protocol

from ...errors import reading
from ...transforms.core.messages import QUERY
from .archive import Archive
from .names import Child, Kind, Tree
from .paths import absolute, is_url
from .remote import Remote

Listings = tuple[dict[str, Tree], dict[str, Archive]]

_ZIP = re.compile(rf"\.zip(?:{QUERY})?(?=[/\\]|$)", re.IGNORECASE)


class Storage(Protocol):
    def open(self, path: str) -> BinaryIO:
        """A file to read and seek in. Raises `OSError` if there is none."""

    def kind(self, path: str) -> Kind: ...

    def entries(self, folder: str) -> list[Child]: ...

    def stamp(self, path: str) -> list[int]:
        """Numbers that change whenever the file does. The first is its size in bytes."""

    def real_path(self, path: str) -> str:
        """The same for all names of one file or folder."""

    def refresh(self, path: str) -> None:
        """Look at a file or folder anew, if looking is so slow that what was seen is kept."""


class _Local:
    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def kind(self, path: str) -> Kind:
        return "folder" if os.path.isdir(path) else "file" if os.path.exists(path) else None

    def entries(self, folder: str) -> list[Child]:
        with os.scandir(folder) as scan:
            return [
                Child(entry.name, entry.is_dir(), entry.is_symlink() and not (entry.is_dir() or entry.is_file()))
                for entry in scan
            ]

    def stamp(self, path: str) -> list[int]:
        status = os.stat(path)
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def refresh(self, path: str) -> None:
        pass

    def open_range(self, path: str, start: int, end: int) -> BinaryIO:
        file = self.open(path)
        file.seek(start)
        return file


class _Routed:
    """Paths that may lead to a URL, into a zip file, or both."""

    def open(self, path: str) -> BinaryIO:
        storage, name = _route(path)
        return storage.open(name)

    def kind(self, path: str) -> Kind:
        storage, name = _route(path)
        return storage.kind(name)

    def entries(self, folder: str) -> list[Child]:
        storage, name = _route(folder)
        return storage.entries(name)

    def stamp(self, path: str) -> list[int]:
        storage, name = _route(path)
        return storage.stamp(name)

    def real_path(self, path: str) -> str:
        return absolute(path) if is_url(path) else os.path.realpath(path)

    def refresh(self, path: str) -> None:
        if is_url(path):
            url = absolute(path)
            _REMOTE.refresh(url[: found.end()] if (found := _ZIP.search(url)) else url)


_LOCAL, _REMOTE, _ROUTED = _Local(), Remote(), _Routed()
_ARCHIVES: dict[str, Archive] = {}


def _route(path: str) -> tuple[_Local | Remote | Archive, str]:
    """What holds a path, and its name in there. A folder that is merely named like a zip file stays a folder."""
    outer, path = (_REMOTE, absolute(path)) if is_url(path) else (_LOCAL, os.fspath(path))
    for found in _ZIP.finditer(path):
        if outer.kind(file := path[: found.end()]) == "file":
            name = posixpath.normpath(path[found.end() :].replace("\\", "/").lstrip("/"))
            if name.partition("/")[0] == "..":
                return _route(absolute(path))
            stamp, archive = outer.stamp(file), _ARCHIVES.get(file)
            if archive is None or archive.own_stamp != stamp:
                archive = _ARCHIVES[file] = Archive(file, stamp, partial(_open_range, file))
            return archive, "" if name == "." else name
    return outer, path


def _open_range(path: str, start: int, end: int) -> BinaryIO:
    return (_REMOTE if is_url(path) else _LOCAL).open_range(path, start, end)


def known_listings() -> Listings:
    """What this process has listed, for another to adopt."""
    return _REMOTE.listings, _ARCHIVES


def adopt_listings(listings: Listings) -> None:
    _REMOTE.listings.update(listings[0])
    _ARCHIVES.update(listings[1])


def storage_of(path: str) -> Storage:
    """Where a path leads."""
    text = os.fspath(path).lower()
    return _ROUTED if "://" in text or ".zip" in text else _LOCAL


def kind_of(path: str) -> Kind:
    return storage_of(path).kind(path)


@contextmanager
def open_file(path: str) -> Iterator[BinaryIO]:
    """Open a file for reading bytes, in a `with` block. An `OSError` or `ValueError` there gets the file's name."""
    with reading(path), storage_of(path).open(path) as file:
        yield file


def bytes_left(file: IO[bytes]) -> int:
    position = file.tell()
    return file.seek(0, os.SEEK_END) - file.seek(position)
