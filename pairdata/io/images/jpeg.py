"""Decoding JPEGs: coarsely, only down to a crop's last row, and with no message on stderr.

Coded rows follow each other from the top, so a file whose header is given a smaller height, and whose end is cut off,
decodes to the very same upper rows. Decoding is most of a pair's cost, and this spares part of it: see
docs/performance.md.
"""

import math
import struct

import cv2
import numpy as np
import simplejpeg

from ...errors import warn_once
from ...transforms.core.arrays import Array, Size

_BASELINE = 0xC0, 0xC1  # Sequential, with Huffman codes. A progressive file spreads each row over all its scans.
_RESTART_INTERVAL, _SCAN, _END = 0xDD, 0xDA, 0xD9
_WORTHWHILE = 0.9  # The largest fraction of the rows for which cutting costs less than it saves.
_SPARE_ROWS = 4  # A row's colour is interpolated from the rows below it too.
_LOST_DATA = "premature end of data", "bad Huffman", "bad arithmetic", "instead of RST"  # In libjpeg's words.
_REDUCTIONS = 0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8
MOST_REDUCTION = len(_REDUCTIONS) - 1


def decode_jpeg(data: bytes, size: Size, reduction: int, rows: int, name: str) -> Array:
    """Decode at least the first `rows` rows of the image, reduced by 2**reduction, as (h, w, 3) uint8."""
    height = (rows + _SPARE_ROWS) << reduction
    top = shortened(data, height)
    if top is not None:
        return _lenient(top, (size[0], height), reduction)[:rows]
    try:
        return _turbo(data, size, reduction)
    except ValueError as complaint:  # Most complaints are about harmless stray bytes.
        scan_header = _segments(data).get(_SCAN, slice(0))
        if data.find(bytes([0xFF, _END]), scan_header.stop) < 0:
            raise ValueError("the JPEG data is truncated or damaged") from complaint
        pixels = _lenient(data, size, reduction)
        if any(words in str(complaint) for words in _LOST_DATA):
            warn_once(f"{name} is damaged, and part of its picture may be wrong or out of place ({complaint})")
        return pixels


def _turbo(data: bytes | bytearray, size: Size, reduction: int, strict: bool = True) -> Array:
    if max(size) < 16:  # simplejpeg picks its scale by the size wanted, which several scales give for a tiny image.
        raise ValueError("too small")
    width, height = (-(-side >> reduction) for side in size)
    return simplejpeg.decode_jpeg(data, min_width=width, min_height=height, strict=strict)


def _lenient(data: bytes | bytearray, size: Size, reduction: int) -> Array:
    try:
        return _turbo(data, size, reduction, strict=False)
    except ValueError as error:  # OpenCV also knows the rare ways of sampling colour.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION | _REDUCTIONS[reduction]
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if pixels is None:
            raise ValueError("the JPEG data is truncated or damaged") from error
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def shortened(data: bytes, height: int) -> bytearray | None:
    """Cut a JPEG down to its first `height` rows. Return None unless it is one complete scan of many more rows."""
    segments = _segments(data)
    facts = next((segments[code] for code in _BASELINE if code in segments), None)
    scan = segments.get(_SCAN)
    if facts is None or scan is None or facts.stop - facts.start < 9:
        return None
    bits, full_height, width, channels = struct.unpack_from(">BHHB", data, facts.start)
    if bits != 8 or height > _WORTHWHILE * full_height or data[scan][:1] != bytes([channels]):
        return None

    # Markers divide the scan into runs of so many blocks; the last of them ends the image.
    sampling = data[facts][7::3] if channels > 1 else b"\x11"
    block_width = 8 * max(1, *(factors >> 4 for factors in sampling))
    block_height = 8 * max(1, *(factors & 15 for factors in sampling))
    blocks_per_row = math.ceil(width / block_width)
    needed = blocks_per_row * math.ceil(height / block_height)
    total = blocks_per_row * math.ceil(full_height / block_height)
    run = int.from_bytes(data[segments.get(_RESTART_INTERVAL, slice(0))]) or max(total, 1)
    coded = np.frombuffer(data, np.uint8)[scan.stop :]
    # In coded data, a byte 0xFF that is no marker is followed by a zero.
    markers = np.flatnonzero(coded[:-1] == 0xFF)
    markers = markers[coded[markers + 1] != 0][: -(-total // run)]
    if not total or len(markers) * run < total or coded[markers[-1] + 1] != _END:
        return None

    # With no marker left after the last row, libjpeg stops quietly. The zeros are for its reading ahead.
    top = bytearray(memoryview(data)[: scan.stop + markers[(needed - 1) // run]])
    top += bytes(16)
    struct.pack_into(">H", top, facts.start + 1, height)
    return top


def _segments(data: bytes) -> dict[int, slice]:
    """Return where the content of each kind of segment lies, up to the first scan or the first irregularity."""
    segments, position = dict[int, slice](), 2
    while _SCAN not in segments and position + 4 <= len(data):
        lead, code, length = struct.unpack_from(">BBH", data, position)
        if lead != 0xFF or code == 0xFF or length < 2 or position + 2 + length > len(data):
            break
        segments[code] = slice(position + 4, position + 2 + length)
        position += 2 + length
    return segments
