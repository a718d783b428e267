"""Part of a file as a file of its own, with a checksum: a stored member of a zip file, read with no copy between."""

import io
import os
from typing import Any, BinaryIO

from zlib_ng.zlib_ng import crc32  # Several times as fast as zlib's, which would show in the cost of a pair.

HEAD_BYTES = 65536  # A reader that goes no further wants only a header, and is not made to wait for the checksum.
MISMATCH = "the zip file is damaged: this member does not match its checksum"

_CHUNK = 1 << 17


class StoredMember(io.RawIOBase):
    """The next `size` bytes of `file`, which it closes. The first read that passes the head checks all of them."""

    def __init__(self, file: BinaryIO, size: int, crc: int) -> None:
        self._file, self._start, self._size, self._crc = file, file.tell(), size, crc
        self._position, self._is_checked = 0, False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise ValueError("a position before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        data = self._file.read(self._ready_for(self._size if size is None or size < 0 else size))
        self._passed(data)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        count = self._file.readinto(view[: self._ready_for(len(view))])  # type: ignore[attr-defined]
        self._passed(view[:count])
        return count

    def _ready_for(self, count: int) -> int:
        self._file.seek(self._start + self._position)
        return max(0, min(count, self._size - self._position))

    def _passed(self, data: bytes | memoryview) -> None:
        start, self._position = self._position, self._position + len(data)
        if data and self._position > HEAD_BYTES and not self._is_checked:
            # Most readers take nearly all of a file at once, so little has to be read for the checksum alone.
            if self._summed(self._position, self._size, crc32(data, self._summed(0, start, 0))) != self._crc:
                raise ValueError(MISMATCH)
            self._is_checked = True

    def _summed(self, start: int, end: int, crc: int) -> int:
        for at in range(start, end, _CHUNK):
            self._file.seek(self._start + at)
            crc = crc32(self._file.read(min(_CHUNK, end - at)), crc)
        return crc
