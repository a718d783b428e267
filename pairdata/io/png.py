"""Keep libpng quiet. It complains on stderr, naming no file, about metadata that has no effect on the pixels."""

import struct

_NEEDED = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"


def without_metadata(data: bytes) -> bytes:
    """The PNG with only the chunks that make its pixels. One that is cut short is refused here, not by libpng."""
    kept, start, position, kind = [], 0, 8, b""
    while kind != b"IEND":
        if position + 12 > len(data):
            raise ValueError("the PNG data is truncated or damaged")
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 12 + length  # Length, kind, content and checksum.
        if kind not in _NEEDED:
            kept.append(memoryview(data)[start:position])
            start = end
        position = end
    return b"".join([*kept, memoryview(data)[start:position]]) if kept else data
