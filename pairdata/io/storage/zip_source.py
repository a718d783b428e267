"""The bytes of a zip file, on local disk or at a URL, read by ranges."""

import os
from typing import Protocol

from .remote import Remote


class ZipSource(Protocol):
    """One version of a zip file, open for one access. Threads and workers never share a source."""

    path: str
    stamp: list[int]  # Numbers that change whenever the file does. The first is its size in bytes.

    def read_range(self, start: int, end: int) -> bytes:
        """Return the bytes from `start` up to `end`, which must lie within the file."""

    def has_changed(self) -> bool:
        """Return whether the file is known to have been overwritten since it was opened."""

    def close(self) -> None: ...


class LocalZip:
    """An open local file. The stamp comes from the descriptor, so it describes the very file that is read."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115 (`close` closes it)
        status = os.fstat(self._file.fileno())
        self.stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def read_range(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        pieces = []
        remaining = end - start
        while remaining > 0:  # A network file system may return fewer bytes than were asked for.
            piece = self._file.read(remaining)
            if not piece:
                raise ValueError("the zip file was cut off while it was read")
            pieces.append(piece)
            remaining -= len(piece)
        return b"".join(pieces)

    def has_changed(self) -> bool:
        # The ctime is left out: it also changes when another file takes this one's name, which harms no reader.
        status = os.fstat(self._file.fileno())
        return [status.st_size, status.st_mtime_ns] != self.stamp[:2]

    def close(self) -> None:
        self._file.close()


class RemoteZip:
    """A file at a URL. The stamp comes from the listing, and each range costs one request."""

    def __init__(self, url: str, remote: Remote) -> None:
        self.path = url
        self.stamp = remote.stamp(url)
        self._remote = remote

    def read_range(self, start: int, end: int) -> bytes:
        return self._remote.read_range(self.path, start, end)

    def has_changed(self) -> bool:
        return False  # Asking would cost a request. Remote members are fetched whole, and their checksums tell.

    def close(self) -> None:
        pass
