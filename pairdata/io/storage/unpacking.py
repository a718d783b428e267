"""Unpacking a member of a zip file, with a bound on the memory that it can take."""

import threading
import zipfile
import zlib

import inflate64
from zlib_ng.zlib_ng import crc32  # Several times as fast as zlib's, which would show in the cost of a pair.

from .zip_directory import Member

MISMATCH = "the zip file is damaged: this member does not match its checksum"

_DEFLATE64 = 9
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _DEFLATE64)

# inflate64 takes no limit on its output, so it is fed in pieces. Deflate64 expands at most 30,000-fold, so one piece
# gives at most about 30 MB.
_PIECE_BYTES = 1024


class _InflaterInput(threading.local):
    """A buffer that each thread reuses. inflate64 never releases its input, so fresh pieces would all be leaked."""

    def __init__(self) -> None:
        self.buffer = bytearray(_PIECE_BYTES)


_INPUT = _InflaterInput()


def unpack(packed: memoryview, member: Member) -> bytes:
    """Return a member's checked content. A member that lies about its size is not unpacked far past the stated one."""
    if member.method == zipfile.ZIP_DEFLATED:
        limit = member.size + 1  # To zlib, a limit of 0 means none.
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, limit)
    elif member.method == _DEFLATE64:
        data = _inflate64(packed, member.size)
    else:
        data = bytes(packed)

    data = data[: member.size]
    if crc32(data) != member.crc:
        raise ValueError(MISMATCH)
    if len(data) != member.size:
        raise ValueError("the zip file is damaged: this member is shorter than its directory says")
    return data


def _inflate64(packed: memoryview, size: int) -> bytes:
    """Unpack a Deflate64 stream until it ends or has given `size` bytes."""
    inflater = inflate64.Inflater()
    buffer = _INPUT.buffer
    pieces = []
    remaining = size
    for start in range(0, len(packed), _PIECE_BYTES):
        if inflater.eof or remaining == 0:
            break
        # The inflater ignores the padding, which follows the end of the stream.
        buffer[:] = bytes(packed[start : start + _PIECE_BYTES]).ljust(_PIECE_BYTES, b"\0")
        piece = inflater.inflate(buffer)[:remaining]
        pieces.append(piece)
        remaining -= len(piece)
    return b"".join(pieces)
