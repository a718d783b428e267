"""The directory at the end of a zip file, which says where each member lies."""

import errno
import io
import os
import posixpath
import re
import struct
import zipfile
from typing import Any, NamedTuple

from ...errors import DataError, reading, warn_once
from .advice import SPLIT_ZIP, WRAPPED_ZIP
from .zip_names import member_names
from .zip_source import ZipSource

MEMBER_SIGNATURE = b"PK\3\4"

_END_SIGNATURE = b"PK\5\6"
_END_RECORD = struct.Struct("<4xH6xII2x")  # The number of this part, and the directory's size and offset.
_LOCATOR_SIGNATURE = b"PK\6\7"
_LOCATOR = struct.Struct("<16xI")  # The number of parts. In a zip64 file, it stands right before the end record.
_TAIL_BYTES = _LOCATOR.size + _END_RECORD.size + 0x10000  # A comment of up to 64 KB may follow the end record.
_OFFSET_RANGE = 1 << 32
_OUTSIDE = re.compile(r"/|[a-zA-Z]:|\.\.(/|$)")


class Member(NamedTuple):
    size: int
    crc: int
    packed_size: int
    method: int
    flags: int
    start: int  # Where the member's own header begins.
    end: int  # Where the next member begins.


def read_directory(source: ZipSource) -> dict[str, Member]:
    """Return the members by name, without those in `__MACOSX`. The name of a folder ends in a slash."""
    damage = (zipfile.BadZipFile, RuntimeError, OverflowError)
    with reading(f"{source.path}: a damaged zip file, or none", also=damage):
        file = _DirectoryFile(source)
        description = _why_unreadable(source, file.tail)
        if description:
            raise DataError(f"{source.path}: this is {description}")
        with zipfile.ZipFile(file) as archive:
            infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
        if len({info.volume for info in infos}) > 1:
            raise DataError(f"{source.path}: this is {SPLIT_ZIP}")

        boundaries = [info.header_offset for info in infos] + [source.stamp[0]]
        members: dict[str, Member] = {}
        repeated = []
        for info, written_name, end in zip(infos, member_names(infos, source.path), boundaries[1:], strict=True):
            name = _normalised(written_name, source.path)
            if name in members and members[name].crc != info.CRC:
                repeated.append(name)
            if name.partition("/")[0] not in (".", "__MACOSX"):
                members[name] = Member(
                    size=info.file_size,
                    crc=info.CRC,
                    packed_size=info.compress_size,
                    method=info.compress_type,
                    flags=info.flag_bits,
                    start=info.header_offset,
                    end=end,
                )
        if repeated:
            warn_once(
                f"{source.path}: it has different members with the same name, such as {repeated[0]!r}. The last of "
                "each name is read."
            )
        return members


def _normalised(name: str, zip_path: str) -> str:
    name = name.replace("\\", "/")
    if name == "/":  # Some programs list the top folder under this name.
        return "."
    normalised = posixpath.normpath(name)
    if _OUTSIDE.match(normalised):
        raise DataError(f"{zip_path}: the member {name!r} leads out of the zip file, which is therefore refused")
    if name.endswith("/"):
        return f"{normalised}/"
    return normalised


def why_unreadable(source: ZipSource) -> str:
    """Describe a zip file that is split or whose offsets wrap, with the remedy. Return '' for any other file."""
    return _why_unreadable(source, _read_tail(source))


def _read_tail(source: ZipSource) -> bytes:
    size = source.stamp[0]
    if size == 0:
        return b""
    return source.read_range(max(0, size - _TAIL_BYTES), size)


def _why_unreadable(source: ZipSource, tail: bytes) -> str:
    record_at = tail.rfind(_END_SIGNATURE)
    if record_at < 0 or record_at + _END_RECORD.size > len(tail):
        return ""

    locator_at = record_at - _LOCATOR.size
    if locator_at >= 0 and tail.startswith(_LOCATOR_SIGNATURE, locator_at):
        (parts,) = _LOCATOR.unpack_from(tail, locator_at)
        return SPLIT_ZIP if parts > 1 else ""

    part_number, directory_size, stated_start = _END_RECORD.unpack_from(tail, record_at)
    # A file that begins with a member may be whole, and merely count its parts from 1.
    if part_number > 0 and source.read_range(0, len(MEMBER_SIGNATURE)) != MEMBER_SIGNATURE:
        return SPLIT_ZIP

    true_start = source.stamp[0] - len(tail) + record_at - directory_size
    if true_start >= _OFFSET_RANGE and true_start % _OFFSET_RANGE == stated_start:
        return WRAPPED_ZIP
    return ""


class _DirectoryFile(io.RawIOBase):
    """The file that zipfile reads a directory from. Its tail is fetched once, since zipfile reads there repeatedly."""

    def __init__(self, source: ZipSource) -> None:
        self._source = source
        self._size = source.stamp[0]
        self._position = 0
        self.tail = _read_tail(source)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError(errno.EINVAL, "it is too short")
        self._position = position
        return position

    def read(self, size: Any = -1) -> bytes:
        start = self._position
        end = self._size if size < 0 else min(start + size, self._size)
        self._position = end
        if start >= end:
            return b""
        tail_start = self._size - len(self.tail)
        if start >= tail_start:
            return self.tail[start - tail_start : end - tail_start]
        return self._source.read_range(start, end)
