"""Cut a JPEG short without decoding it. Rows are coded from the top, so those below a crop need cost nothing."""

import struct

import numpy as np

_FRAMES = 0xC0, 0xC1  # Sequential, with Huffman codes. A progressive file spreads each row over all its scans.
_RESTART_INTERVAL, _SCAN, _END = 0xDD, 0xDA, 0xD9
_WORTHWHILE = 0.9  # The largest share of the rows for which cutting costs less than it saves.


def shortened(data: bytes, height: int) -> bytearray | None:
    """A JPEG of the first `height` rows of `data`; None unless that is one complete scan of many more rows."""
    segments = _segments(data)
    frame, scan = next((segments[code] for code in _FRAMES if code in segments), None), segments.get(_SCAN)
    if frame is None or scan is None or frame.stop - frame.start < 9:
        return None
    bits, full_height, width, channels = struct.unpack_from(">BHHB", data, frame.start)
    if bits != 8 or height > _WORTHWHILE * full_height or data[scan][:1] != bytes([channels]):
        return None

    # Markers divide the scan into runs of so many blocks; the last of them ends the image.
    sampling = data[frame][7::3] if channels > 1 else b"\x11"
    block_width, block_height = 8 * max(1, *(s >> 4 for s in sampling)), 8 * max(1, *(s & 15 for s in sampling))
    needed, total = (-(-width // block_width) * -(-rows // block_height) for rows in (height, full_height))
    run = int.from_bytes(data[segments.get(_RESTART_INTERVAL, slice(0))]) or max(total, 1)
    coded = np.frombuffer(data, np.uint8)[scan.stop :]
    markers = np.flatnonzero(coded[:-1] == 0xFF)
    markers = markers[coded[markers + 1] != 0][: -(-total // run)]
    if not total or len(markers) * run < total or coded[markers[-1] + 1] != _END:
        return None

    # With no marker left after the last row, libjpeg stops quietly. The zeros are for its reading ahead.
    top = bytearray(memoryview(data)[: scan.stop + markers[(needed - 1) // run]])
    top += bytes(16)
    struct.pack_into(">H", top, frame.start + 1, height)
    return top


def _segments(data: bytes) -> dict[int, slice]:
    """Where the content of each kind of segment lies, up to the first scan or anything irregular."""
    segments, position = dict[int, slice](), 2
    while _SCAN not in segments and position + 4 <= len(data):
        lead, code, length = struct.unpack_from(">BBH", data, position)
        if lead != 0xFF or code == 0xFF or length < 2 or position + 2 + length > len(data):
            break
        segments[code] = slice(position + 4, position + 2 + length)
        position += 2 + length
    return segments
