"""A stored member of a local zip file as a file of its own, whose checksum is verified when its data is read."""

import io
import os
from typing import Any

from zlib_ng.zlib_ng import crc32

from .unpacking import MISMATCH
from .zip_directory import Member
from .zip_source import ZipSource

HEAD_BYTES = 65536  # A reader that goes no further wants only a header, and is not made to wait for the checksum.
MAX_HELD_BYTES = 64_000_000  # A larger member is held in memory only if a reader asks for all of it at once.

_CHUNK_BYTES = 1 << 17


class StoredMember(io.RawIOBase):
    """The member whose data begins at `start` in `source`. Closing the member closes the source.

    Reads are served from a window in memory, which at first is `head`, the member's first bytes. The first read that
    passes the head verifies the checksum of the whole member, and as a rule makes the whole member the window.
    """

    def __init__(self, source: ZipSource, start: int, member: Member, head: bytes) -> None:
        self._source = source
        self._start = start
        self._size = member.size
        self._crc = member.crc
        self._window = head
        self._window_start = 0
        self._position = 0
        self._is_checked = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._source.close()
        self._window = b""
        super().close()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        position = origins[whence] + offset
        if position < 0:
            raise ValueError("a position before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            size = self._size
        part = self._advance(size)
        return self._window[part]

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        part = self._advance(len(target))
        data = memoryview(self._window)[part]
        target[: len(data)] = data
        return len(data)

    def _advance(self, count: int) -> slice:
        """Move past the next `count` bytes, or to the end of the member. Return where those lie in the window."""
        start = self._position
        end = min(start + count, self._size)
        if start >= end:
            return slice(0, 0)
        if start < self._window_start or end > self._window_start + len(self._window):
            self._move_window(start, end)
        self._position = end
        return slice(start - self._window_start, end - self._window_start)

    def _move_window(self, start: int, end: int) -> None:
        """Make the window cover a range of the member."""
        if self._size <= MAX_HELD_BYTES or end - start == self._size:
            start = 0
            window = self._read_range(0, self._size)
            if crc32(window) != self._crc:
                raise ValueError(MISMATCH)
        else:
            if not self._is_checked:
                self._check_in_chunks()
            window = self._read_range(start, max(end, start + _CHUNK_BYTES))
            if self._source.has_changed():
                raise ValueError("the zip file was overwritten while this member was read")
        self._is_checked = True
        self._window = window
        self._window_start = start

    def _check_in_chunks(self) -> None:
        crc = 0
        for start in range(0, self._size, _CHUNK_BYTES):
            crc = crc32(self._read_range(start, start + _CHUNK_BYTES), crc)
        if crc != self._crc:
            raise ValueError(MISMATCH)

    def _read_range(self, start: int, end: int) -> bytes:
        return self._source.read_range(self._start + start, self._start + min(end, self._size))
