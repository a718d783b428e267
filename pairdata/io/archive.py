"""A zip file as a folder. Each member is read by its own range of bytes, so threads and workers share no open file."""

import errno
import io
import os
import posixpath
import re
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from ..errors import DataError, reading
from .packed import Child, Kind, Tree
from .recent import recent

MAX_MEMBER_BYTES = 2_000_000_000
MAX_RATIO, RATIO_FROM_BYTES = 100, 100_000_000  # Smaller members are free: a blank mask does shrink a thousandfold.

_HEADER = struct.Struct("<4s22xHH")  # Before a member's data: a signature, and the lengths of a name and of extras.
_ENCRYPTED, _UTF8 = 0x1, 0x800
_OUTSIDE = re.compile(r"/|[a-zA-Z]:|\.\.(/|$)")

OpenRange = Callable[[int, int], BinaryIO]  # A file that stands at the first offset, and reaches the second.


class _Member(NamedTuple):
    size: int
    crc: int
    packed_size: int
    method: int
    flags: int
    start: int
    end: int  # Where the next begins.


class Archive:
    """The `Storage` of one zip file, whose paths are its members' names. It pickles with its listing."""

    def __init__(self, path: str, stamp: list[int], open_range: OpenRange) -> None:
        self.path, self.own_stamp, self._open_range = path, stamp, open_range
        with reading(f"{path}: a damaged zip file, or none", also=(zipfile.BadZipFile, RuntimeError, OverflowError)):
            with zipfile.ZipFile(_Ranges(open_range, stamp[0])) as archive:
                infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
            ends = [*(info.header_offset for info in infos), stamp[0]][1:]
            members = {
                name: _Member(i.file_size, i.CRC, i.compress_size, i.compress_type, i.flag_bits, i.header_offset, end)
                for i, end in zip(infos, ends, strict=True)
                if (name := self._name(i)).partition("/")[0] not in (".", "__MACOSX")
            }
            self._tree = Tree(members)

    def _name(self, info: zipfile.ZipInfo) -> str:
        name = info.filename.replace("\\", "/")
        if not info.flag_bits & _UTF8 and not name.isascii():  # Many programs write UTF-8 without saying so.
            guess = info.orig_filename.encode("cp437").decode(errors="replace").replace("\\", "/")
            name = name if "\ufffd" in guess else guess
        if name == "/":  # The top folder, as some programs list it.
            return "."
        if _OUTSIDE.match(plain := posixpath.normpath(name)):
            raise DataError(f"{self.path}: the member {name!r} leads out of the zip file, which is therefore refused")
        return plain + "/" * name.endswith("/")

    def _member(self, name: str) -> _Member:
        if (numbers := self._tree.numbers(name)) is None:
            code = errno.EISDIR if self._tree.kind(name) else errno.ENOENT
            raise OSError(code, os.strerror(code), name)
        return _Member(*numbers)

    def open(self, path: str) -> BinaryIO:
        return io.BytesIO(recent((self.path, *self.own_stamp, path), partial(self._unpacked, path)))

    def _unpacked(self, name: str) -> bytes:
        member = _within_limits(self._member(name))
        longest = _HEADER.size + 2 * 0xFFFF + member.packed_size
        if member.start < 0 or member.start + _HEADER.size + member.packed_size > member.end:
            raise ValueError("the zip file is damaged: this member overlaps another, or is cut off")
        info = zipfile.ZipInfo(name)
        info.file_size, info.CRC, info.compress_size, info.compress_type = member[:4]
        with self._open_range(member.start, min(member.end, member.start + longest)) as packed:
            signature, *lengths = _HEADER.unpack(packed.read(_HEADER.size))
            packed.seek(sum(lengths), os.SEEK_CUR)
            try:  # Asking for the stated size bounds what a member that lies about it can unpack to.
                data = zipfile.ZipExtFile(packed, "r", info).read(member.size + 1)
            except (zipfile.BadZipFile, EOFError) as error:
                raise ValueError("the zip file is damaged: this member does not match its checksum") from error
        if signature != b"PK\3\4" or len(data) != member.size:
            raise ValueError("the zip file is damaged: this member is not what its directory says")
        return data

    def kind(self, path: str) -> Kind:
        return self._tree.kind(path)

    def entries(self, folder: str) -> list[Child]:
        return self._tree.entries(folder)

    def stamp(self, path: str) -> list[int]:
        return list(self._member(path)[:2])


def _within_limits(member: _Member) -> _Member:
    if member.flags & _ENCRYPTED:
        raise ValueError("this member of the zip file is encrypted")
    if member.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile puts no bound on the others' output.
        raise ValueError(f"this member is packed by method {member.method}: pack the zip file stored or deflated")
    limit = min(MAX_MEMBER_BYTES, max(RATIO_FROM_BYTES, MAX_RATIO * member.packed_size))
    if (size := max(member.size, member.packed_size)) > limit:
        raise ValueError(f"it unpacks to {size:,} bytes, over the limit of {limit:,} for this member of a zip file")
    return member


class _Ranges(io.RawIOBase):
    """The file that zipfile reads a directory from."""

    def __init__(self, open_range: OpenRange, size: int) -> None:
        self._open_range, self._size, self._position = open_range, size, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, "it is too short")
        self._position = position
        return position

    def read(self, size: Any = -1) -> bytes:
        start = self._position
        self._position = self._size if size < 0 else min(start + size, self._size)
        if start >= self._position:
            return b""
        with self._open_range(start, self._position) as file:
            return file.read(self._position - start)
