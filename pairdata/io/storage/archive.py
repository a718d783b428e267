"""A zip file as a folder. Each member is read by its own range of bytes, so threads and workers share no open file."""

import errno
import io
import os
import posixpath
import re
import struct
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, BinaryIO, NamedTuple, cast

from ...errors import DataError, reading
from .names import Child, Kind, Tree
from .paths import is_url
from .recent import RECENT_FILES
from .stored_member import HEAD_BYTES, MISMATCH, StoredMember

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
        member = _within_limits(self._member(path))
        is_plain = member.method == zipfile.ZIP_STORED and member.size == member.packed_size
        if is_plain and member.size > HEAD_BYTES and not is_url(self.path):
            return cast(BinaryIO, StoredMember(self._at_data(member), member.size, member.crc))
        return io.BytesIO(RECENT_FILES.get((self.path, *self.own_stamp, path), partial(self._unpacked, member)))

    def _at_data(self, member: _Member) -> BinaryIO:
        """An open file that stands at the member's packed bytes."""
        spare = member.end - member.start - _HEADER.size - member.packed_size
        if member.start < 0 or spare < 0 or member.end > self.own_stamp[0]:
            raise ValueError("the zip file is damaged: this member overlaps another, or is cut off")
        with ExitStack() as on_failure:
            file = on_failure.enter_context(self._open_range(member.start, member.end - max(0, spare - 2 * 0xFFFF)))
            signature, *lengths = _HEADER.unpack(file.read(_HEADER.size))
            if signature != b"PK\3\4" or sum(lengths) > spare:
                raise ValueError("the zip file is damaged: this member is not where its directory says")
            file.seek(sum(lengths), os.SEEK_CUR)
            on_failure.pop_all()
        return file

    def _unpacked(self, member: _Member) -> bytes:
        info = zipfile.ZipInfo()
        info.file_size, info.CRC, info.compress_size, info.compress_type = member[:4]
        with self._at_data(member) as packed:
            try:  # Asking for the stated size bounds what a member that lies about it can unpack to.
                data = zipfile.ZipExtFile(packed, "r", info).read(member.size + 1)
            except (zipfile.BadZipFile, EOFError) as error:
                raise ValueError(MISMATCH) from error
        if len(data) != member.size:
            raise ValueError("the zip file is damaged: this member is shorter than its directory says")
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
