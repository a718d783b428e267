"""Text files as people and spreadsheets save them."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import charset_normalizer

from ...errors import DataError, reading
from ..storage.access import open_file, storage_of

MAX_TEXT_BYTES = 1_000_000_000

_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_32", "utf_16", "utf_16_le", "utf_16_be"]


def check_size(path: str, limit: int) -> None:
    with reading(path):
        if (size := storage_of(path).stamp(path)[0]) > limit:
            raise DataError(f"{path}: it has {size:,} bytes, over the limit of {limit:,} for a file of its kind")


def read_text(path: str, limit: int = MAX_TEXT_BYTES) -> str:
    """The file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end made a newline."""
    check_size(path, limit)
    with open_file(path) as file:
        data = file.read()
        names = _WIDE if b"\0" in data else _NARROW
        # A table of numbers looks unlike prose in any encoding. So none is rejected for that, and UTF-8 wins.
        found = charset_normalizer.from_bytes(data, cp_isolation=names, threshold=math.inf)
        best = next((each for each in found if "utf_8" in each.could_be_from_charset), found.best())
        if best is None or "\0" in (text := str(best)):
            raise ValueError("this is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, stripped, each with its number."""
    chunks = re.finditer(r"(?s:.{1,65536}).*\n?", text)  # Not all lines at once: there may be millions.
    lines = map(str.strip, chain.from_iterable(chunk[0].removesuffix("\n").split("\n") for chunk in chunks))
    return ((number, line) for number, line in enumerate(lines, 1) if line)


def read_lines(path: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line of a file that is neither empty nor a # comment."""
    return (entry for entry in lines_of(read_text(path)) if entry[1][0] != "#")


def printable(line: str) -> str:
    """With escapes for what could drive a terminal or break a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, such as '1 pair' or '1,200 pairs'."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def read_json(path: str) -> Any:
    """Return the content of a JSON file, in any of the usual text encodings."""
    with reading(path, also=(RecursionError,)):
        try:
            return json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise ValueError(f"not JSON, which has no comments or trailing commas: {error}") from error
