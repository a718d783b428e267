"""Access to stored data. All bytes, listings and stamps come through a `Storage`."""

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, BinaryIO, Protocol

from ...errors import reading
from ...transforms.core.messages import QUERY
from .advice import TAR_URL_ADVICE, advice_by_name, is_tar_url, prefixes
from .archive import Archive
from .names import Child, Kind, Tree
from .paths import absolute, is_url
from .remote import Remote
from .zip_source import LocalZip, RemoteZip, ZipSource

Listings = tuple[dict[str, Tree], dict[str, Archive]]

_ZIP = re.compile(rf"\.zip(?:{QUERY})?(?=[/\\]|$)", re.IGNORECASE)
_ABSENT = (FileNotFoundError, NotADirectoryError)


class Storage(Protocol):
    def open(self, path: str) -> BinaryIO:
        """Return a file to read and seek in. Raise `OSError` if there is none."""

    def kind(self, path: str) -> Kind: ...

    def entries(self, folder: str) -> list[Child]: ...

    def stamp(self, path: str) -> list[int]:
        """Return numbers that change whenever the file does. The first is its size in bytes."""

    def real_path(self, path: str) -> str:
        """Return a path that is the same for all names of one file or folder."""

    def refresh(self, path: str) -> None:
        """List a file or folder anew, where listing is so slow that its result is kept and trusted."""


class _Local:
    def open(self, path: str) -> BinaryIO:
        with _explaining_absence(path):
            return open(path, "rb")

    def kind(self, path: str) -> Kind:
        if os.path.isdir(path):
            return "folder"
        if os.path.exists(path):
            return "file"
        return None

    def entries(self, folder: str) -> list[Child]:
        with os.scandir(folder) as scan:
            return [
                Child(entry.name, entry.is_dir(), entry.is_symlink() and not (entry.is_dir() or entry.is_file()))
                for entry in scan
            ]

    def stamp(self, path: str) -> list[int]:
        with _explaining_absence(path):
            status = os.stat(path)
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def refresh(self, path: str) -> None:
        pass


class _Routed:
    """Paths that may lead to a URL, into a zip file, or both."""

    def open(self, path: str) -> BinaryIO:
        source, name = _route(path)
        if source is None:
            with _explaining_absence(name):
                return _outside_zips(name).open(name)
        try:
            archive = _archive_of(source)
        except BaseException:
            source.close()
            raise
        return archive.open(name, source)

    def kind(self, path: str) -> Kind:
        storage, name = _look_up(path)
        return storage.kind(name)

    def entries(self, folder: str) -> list[Child]:
        storage, name = _look_up(folder)
        return storage.entries(name)

    def stamp(self, path: str) -> list[int]:
        storage, name = _look_up(path)
        with _explaining_absence(path):
            return storage.stamp(name)

    def real_path(self, path: str) -> str:
        return absolute(path) if is_url(path) else os.path.realpath(path)

    def refresh(self, path: str) -> None:
        if not is_url(path):
            return  # Each access to a local zip file compares the open file with its listing.
        url = absolute(path)
        zip_ending = _ZIP.search(url)
        if zip_ending:
            url = url[: zip_ending.end()]
        _REMOTE.refresh(url)


_LOCAL = _Local()
_REMOTE = Remote()
_ROUTED = _Routed()
_ARCHIVES: dict[str, Archive] = {}


def _route(path: str) -> tuple[ZipSource | None, str]:
    """Return the zip file that a path leads into, which the caller must close, and the name within it.

    For any other path, return None and the path. A folder that is merely named like a zip file stays a folder.
    """
    path = absolute(path) if is_url(path) else os.fspath(path)
    for zip_ending in _ZIP.finditer(path):
        source = open_zip(path[: zip_ending.end()])
        if source is None:
            continue
        inside = path[zip_ending.end() :].replace("\\", "/")
        name = posixpath.normpath(inside.lstrip("/"))
        if name.partition("/")[0] == "..":
            source.close()
            return _route(absolute(path))
        if name == ".":
            name = ""
        return source, name
    return None, path


def _look_up(path: str) -> tuple[_Local | Remote | Archive, str]:
    """Return what can answer questions about a path, and the path's name in there."""
    source, name = _route(path)
    if source is None:
        return _outside_zips(name), name
    with closing(source):
        return _archive_of(source), name


def _outside_zips(path: str) -> _Local | Remote:
    return _REMOTE if is_url(path) else _LOCAL


def open_zip(path: str) -> ZipSource | None:
    """Open a zip file itself. Return None if the path names a folder, or nothing."""
    if is_url(path):
        if _REMOTE.kind(path) != "file":
            return None
        return RemoteZip(path, _REMOTE)
    with reading(f"{path}: a damaged zip file, or none"):
        try:
            return LocalZip(path)
        except (*_ABSENT, IsADirectoryError):
            return None
        except (OSError, ValueError):
            if _LOCAL.kind(path) != "file":  # Windows, for one, refuses a folder with `PermissionError`.
                return None
            raise


def _archive_of(source: ZipSource) -> Archive:
    """Return the listing of an open zip file. Its directory is read only if the file is new or has changed."""
    archive = _ARCHIVES.get(source.path)
    if archive is None or archive.own_stamp != source.stamp:
        archive = Archive(source)
        _ARCHIVES[source.path] = archive
    return archive


def advice_on_the_way(path: str) -> str:
    """Return the cause and the remedy if a path is or leads into a tar file or a split zip file, or else ''."""
    if is_tar_url(path):
        return TAR_URL_ADVICE
    storage = _outside_zips(path)
    for prefix in prefixes(path):
        if prefix.lower().endswith(".zip") and storage.kind(prefix) is None:
            prefix += ".001"  # The user may have named the whole, of which there are only parts.
        advice = advice_by_name(prefix)
        if advice and storage.kind(prefix) == "file":
            return advice
    return ""


@contextmanager
def _explaining_absence(path: str) -> Iterator[None]:
    """Raise an error with advice if a file is absent because its path leads into an archive that is not read."""
    try:
        yield
    except _ABSENT:
        advice = advice_on_the_way(absolute(path))
        if advice:
            raise NotADirectoryError(errno.ENOTDIR, advice) from None
        raise


def known_listings() -> Listings:
    """Return what this process has listed, for another process to adopt."""
    return _REMOTE.listings, _ARCHIVES


def adopt_listings(listings: Listings) -> None:
    remote_listings, archives = listings
    _REMOTE.listings.update(remote_listings)
    _ARCHIVES.update(archives)


def storage_of(path: str) -> Storage:
    """Return the storage that serves a path."""
    text = os.fspath(path).lower()
    return _ROUTED if "://" in text or ".zip" in text else _LOCAL


def kind_of(path: str) -> Kind:
    return storage_of(path).kind(path)


@contextmanager
def open_file(path: str) -> Iterator[BinaryIO]:
    """Open a file for reading bytes, in a `with` block. Use it in a reader, so that zip files and URLs work too.

    An `OSError` or `ValueError` within the block becomes a `DataError` that names the file.

    Args:
        path: The file, such as 'data/a.bin', 'data.zip/a.bin' or 's3://bucket/a.bin'.

    Yields:
        A binary file that can be read and sought in.

    Example:
        >>> from pairdata.extend import open_file
        >>> with open_file("a.flo") as file:
        ...     file.read(4)
        b'PIEH'
    """
    with reading(path), storage_of(path).open(path) as file:
        yield file


def bytes_left(file: IO[bytes]) -> int:
    position = file.tell()
    end = file.seek(0, os.SEEK_END)
    file.seek(position)
    return end - position
