"""Text files as people and spreadsheets save them."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import charset_normalizer

from ...errors import DataError, reading
from ..storage.access import open_file, storage_of

MAX_TEXT_BYTES = 1_000_000_000

_NARROW_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"]
_CHUNK_OF_LINES = re.compile(r"(?s:.{1,65536}).*\n?")  # About 64 KB of text, up to the end of a line.


def check_size(path: str, limit: int) -> None:
    """Refuse a file of more than `limit` bytes."""
    with reading(path):
        size = storage_of(path).stamp(path)[0]
        if size > limit:
            raise DataError(f"{path}: it has {size:,} bytes, over the limit of {limit:,} for a file of its kind")


def read_text(path: str, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end made a newline."""
    check_size(path, limit)
    with open_file(path) as file:
        text = _decoded(file.read())
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\x1a")  # DOS programs end a file with this character.


def _decoded(data: bytes) -> str:
    encodings = _WIDE_ENCODINGS if b"\0" in data else _NARROW_ENCODINGS
    # A table of numbers looks unlike prose in any encoding. So no encoding is rejected for that, and UTF-8 wins.
    candidates = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=math.inf)
    in_utf8 = [candidate for candidate in candidates if "utf_8" in candidate.could_be_from_charset]
    best = in_utf8[0] if in_utf8 else candidates.best()
    if best is None or "\0" in str(best):
        raise ValueError("this is not a text file")
    return str(best)


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line that is not empty."""
    number = 0
    for chunk in _CHUNK_OF_LINES.finditer(text):  # The text is not split all at once: it may have millions of lines.
        for line in chunk[0].removesuffix("\n").split("\n"):
            number += 1
            stripped = line.strip()
            if stripped:
                yield number, stripped


def read_lines(path: str) -> Iterator[tuple[int, str]]:
    """Read the lines of a text file, skipping empty lines and comments that begin with #.

    Args:
        path: A file in UTF-8, UTF-16, UTF-32 or Windows-1252. It may be in a zip file, or at a URL.

    Returns:
        An iterator of `(number, text)`. Lines are numbered from 1, and the text has no spaces at its ends.

    Example:
        >>> from pairdata.extend import read_lines
        >>> list(read_lines("pairs.csv"))
        [(1, 'img1,img2,flow'), (2, 'a.png,b.png,a.flo')]
    """
    lines = lines_of(read_text(path))
    return ((number, line) for number, line in lines if not line.startswith("#"))


def printable(line: str) -> str:
    """Return a line with escapes for the characters that could drive a terminal or break the line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as '1 pair' or '1,200 pairs'."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def read_json(path: str) -> Any:
    """Read a JSON file. If it is malformed, the `DataError` names the file.

    Args:
        path: A file in UTF-8, UTF-16, UTF-32 or Windows-1252. It may be in a zip file, or at a URL.

    Returns:
        The parsed content, as `json.load` gives it.

    Example:
        >>> from pairdata.extend import read_json
        >>> len(read_json("nerf_scene/transforms.json")["frames"])
        3
    """
    with reading(path, also=(RecursionError,)):
        try:
            return json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise ValueError(f"not JSON, which has no comments or trailing commas: {error}") from error
