"""A zip file as a folder. Each member is read by its own range of bytes, so threads and workers share no open file."""

import errno
import io
import os
import struct
import zipfile
from contextlib import ExitStack
from typing import BinaryIO, cast

from .names import Child, Kind, Tree
from .paths import is_url
from .recent import RECENT_FILES
from .stored_member import HEAD_BYTES, StoredMember
from .unpacking import METHODS, unpack
from .zip_directory import MEMBER_SIGNATURE, Member, read_directory
from .zip_source import ZipSource

MAX_MEMBER_BYTES = 2_000_000_000
MAX_RATIO = 100
RATIO_FROM_BYTES = 100_000_000  # Smaller members may have any ratio: a blank mask does shrink a thousandfold.

_HEADER = struct.Struct("<4s22xHH")  # Before a member's data: a signature, and the lengths of a name and of extras.
_MAX_NAME_AND_EXTRAS = 2 * 0xFFFF
_ENCRYPTED = 0x1


class Archive:
    """The listing of one version of a zip file, whose paths are its members' names. It holds no file, and pickles."""

    def __init__(self, source: ZipSource) -> None:
        self.own_stamp = source.stamp
        self._tree = Tree(read_directory(source))

    def open(self, name: str, source: ZipSource) -> BinaryIO:
        """Open a member from a source of this version. The source is closed here, or else with the returned file."""
        with ExitStack() as cleanup:
            cleanup.callback(source.close)
            member = self._member(name)
            _check_limits(member)
            key = (source.path, *source.stamp, name)

            is_stored = member.method == zipfile.ZIP_STORED and member.size == member.packed_size
            if not is_stored or member.size <= HEAD_BYTES or is_url(source.path):
                return io.BytesIO(RECENT_FILES.get(key, lambda: _read_whole(source, member)))

            # Readers open a file once for its header and again for its data, so the beginning is kept.
            beginning = RECENT_FILES.get((*key, "head"), lambda: _read_beginning(source, member, HEAD_BYTES))
            offset = _data_offset(beginning, member)
            file = StoredMember(source, member.start + offset, member, beginning[offset : offset + HEAD_BYTES])
            cleanup.pop_all()
            return cast(BinaryIO, file)

    def kind(self, path: str) -> Kind:
        return self._tree.kind(path)

    def entries(self, folder: str) -> list[Child]:
        return self._tree.entries(folder)

    def stamp(self, path: str) -> list[int]:
        member = self._member(path)
        return [member.size, member.crc]

    def _member(self, name: str) -> Member:
        numbers = self._tree.numbers(name)
        if numbers is None:
            code = errno.EISDIR if self._tree.kind(name) else errno.ENOENT
            raise OSError(code, os.strerror(code), name)
        return Member(*numbers)


def _check_limits(member: Member) -> None:
    if member.flags & _ENCRYPTED:
        raise ValueError("this member of the zip file is encrypted. Unpack it, or pack it again without a password.")
    if member.method not in METHODS:  # zipfile puts no bound on the output of the other methods.
        raise ValueError(f"this member is packed by method {member.method}: pack the zip file stored or deflated")
    limit_by_ratio = max(RATIO_FROM_BYTES, MAX_RATIO * member.packed_size)
    limit = min(MAX_MEMBER_BYTES, limit_by_ratio)
    size = max(member.size, member.packed_size)
    if size > limit:
        raise ValueError(f"it unpacks to {size:,} bytes, over the limit of {limit:,} for this member of a zip file")


def _read_whole(source: ZipSource, member: Member) -> bytes:
    data = _read_beginning(source, member, member.packed_size)
    offset = _data_offset(data, member)
    return unpack(memoryview(data)[offset : offset + member.packed_size], member)


def _read_beginning(source: ZipSource, member: Member, count: int) -> bytes:
    """Return a member's own header and at least `count` of its packed bytes, in one read."""
    spare = _spare_bytes(member)
    if member.start < 0 or spare < 0 or member.end > source.stamp[0]:
        raise ValueError("the zip file is damaged: this member overlaps another, or is cut off")
    longest_header = _HEADER.size + min(spare, _MAX_NAME_AND_EXTRAS)
    return source.read_range(member.start, member.start + longest_header + count)


def _data_offset(beginning: bytes, member: Member) -> int:
    """Return the length of a member's own header, which the directory does not give."""
    signature, name_length, extras_length = _HEADER.unpack_from(beginning)
    if signature != MEMBER_SIGNATURE or name_length + extras_length > _spare_bytes(member):
        raise ValueError("the zip file is damaged: this member is not where its directory says")
    return _HEADER.size + name_length + extras_length


def _spare_bytes(member: Member) -> int:
    """Return the room that is left for a member's name and extras before the next member begins."""
    return member.end - member.start - _HEADER.size - member.packed_size
