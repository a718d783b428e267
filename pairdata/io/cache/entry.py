"""One cache file: arrays whose rows can be read, and checked, without reading the rest.

Layout: magic, version, length and CRC-32 of a JSON header; the header; then for each array one uint64 checksum per
block, and its bytes padded to whole blocks.
"""

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...transforms.core.arrays import Array
from ...transforms.core.compiled import Words1, kernel

VERSION = 2  # Raise it when the layout changes, or what any reader makes of a file.

_MAGIC = b"pairdata"
_PREFIX = struct.Struct("<8sIII")
_BLOCK = 16384
_SALT = np.uint64(0x9E3779B97F4A7C15)  # So that a file of zeros does not check out.


def _checksums(blocks: Array) -> Array:
    sums = np.empty(len(blocks) // _BLOCK, np.uint64)
    _add_up(blocks.view(np.uint64), sums)
    return sums


@kernel
def _add_up(words: Words1, out: Words1) -> None:
    for n in range(len(out)):
        block, total = words[n * (_BLOCK // 8) :], _SALT
        for k in range(_BLOCK // 8):
            total += block[k]
        out[n] = total


def encode(facts: dict[str, Any], arrays: Sequence[Array]) -> Iterator[Array | bytes]:
    """Yield the pieces of an entry's file, in order."""
    described = [(array.dtype.str, array.shape, array.nbytes) for array in arrays]
    header = json.dumps({**facts, "arrays": described}).encode()
    yield _PREFIX.pack(_MAGIC, VERSION, len(header), zlib.crc32(header)) + header
    for array in arrays:
        padding = -array.nbytes % _BLOCK
        blocks = np.zeros(array.nbytes + padding, np.uint8)
        blocks[: array.nbytes] = array.ravel().view(np.uint8)
        yield _checksums(blocks).view(np.uint8)
        yield blocks


class Entry:
    """An open cache file. Opening raises `ValueError` for another version, a wrong length or a damaged header."""

    _file = None

    def __init__(self, path: str) -> None:
        self._file = file = open(path, "rb", buffering=0)  # noqa: SIM115 (planes read from it later)
        start, size = file.read(1024), file.seek(0, os.SEEK_END)
        magic, version, length, crc = _PREFIX.unpack_from(start.ljust(_PREFIX.size))
        header = start[_PREFIX.size : _PREFIX.size + length]
        if (magic, version, length, crc) != (_MAGIC, VERSION, len(header), zlib.crc32(header)):
            raise ValueError(f"{path} is not a cache entry of version {VERSION}")
        self.facts: dict[str, Any] = json.loads(header.decode())
        self._starts = [_PREFIX.size + length]
        for _, _, count in self.facts["arrays"]:
            self._starts.append(self._starts[-1] + -(-count // _BLOCK) * (_BLOCK + 8))
        if size != self._starts[-1]:
            raise ValueError(f"{path} is truncated")

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    __del__ = close

    def plane(self, number: int, rebuild: Callable[[], Sequence[Array]]) -> "StoredPlane":
        return StoredPlane(self, number, rebuild)

    def read_blocks(self, number: int, first: int, end: int, buffer: Array) -> bool:
        """Read blocks of an array into their place in its buffer. Return whether they are intact."""
        start, file = self._starts[number], self._file
        if file is None or file.closed:
            return False
        target = buffer[first * _BLOCK : end * _BLOCK]
        file.seek(start + 8 * first)
        expected = file.read(8 * (end - first))
        file.seek(start + 8 * (len(buffer) // _BLOCK) + first * _BLOCK)  # The blocks follow all of their checksums.
        count = file.readinto(target.data)
        return count == len(target) and _checksums(target).tobytes() == expected


class StoredPlane:
    """An array in an entry. Rows are read when first sliced; if they are damaged, `rebuild` supplies the arrays."""

    def __init__(self, entry: Entry, number: int, rebuild: Callable[[], Sequence[Array]]) -> None:
        self._entry, self._number, self._rebuild = entry, number, rebuild
        dtype, shape, size = entry.facts["arrays"][number]
        self.shape: tuple[int, ...] = tuple(shape)
        self._row_bytes = size // shape[0]
        self._buffer = np.empty(size + -size % _BLOCK, np.uint8)  # Pages that are never read into cost nothing.
        self._array = self._buffer[:size].view(dtype).reshape(shape)
        self._loaded: tuple[int, int] | None = None

    def __getitem__(self, rows: slice) -> Array:
        top, bottom, _ = rows.indices(self.shape[0])
        first, end = top * self._row_bytes // _BLOCK, -(-bottom * self._row_bytes // _BLOCK)
        # What is loaded is kept as one run of blocks, so only the parts before and after that run are read.
        low, high = self._loaded or (first, first)
        self._loaded = min(first, low), max(end, high)
        for start, stop in ((first, low), (high, end)):
            if start < stop and not self._entry.read_blocks(self._number, start, stop, self._buffer):
                self._entry.close()  # Windows cannot replace a file that is open.
                self._array, self._loaded = self._rebuild()[self._number], (0, len(self._buffer))
                break
        return self._array[rows]
