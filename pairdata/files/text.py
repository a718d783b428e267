"""Text files as people and spreadsheets save them."""

import codecs
import os
import re
from collections.abc import Iterator
from itertools import chain

from ..errors import DataError, reading

MAX_TEXT_BYTES = 1_000_000_000

_MARKS = (  # UTF-32's begin like UTF-16's, so they come first.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def check_size(path: str, limit: int) -> None:
    with reading(path):
        if (size := os.path.getsize(path)) > limit:
            raise DataError(f"{path}: it has {size:,} bytes, over the limit of {limit:,} for a file of its kind")


def read_text(path: str, limit: int = MAX_TEXT_BYTES) -> str:
    """The file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end made a newline."""
    check_size(path, limit)
    with reading(path), open(path, "rb") as file:
        data = file.read()
        encoding = next((name for marks, name in _MARKS if data.startswith(marks)), "utf-8-sig")
        if encoding == "utf-8-sig" and b"\0" in data[:2]:
            encoding = "utf-16-le" if data[0] else "utf-16-be"
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            if encoding != "utf-8-sig":
                raise
            text = data.decode("cp1252")
        if "\0" in text:
            raise ValueError("this is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, stripped, each with its number."""
    chunks = re.finditer(r"(?s:.{1,65536}).*\n?", text)  # Not all lines at once: there may be millions.
    lines = map(str.strip, chain.from_iterable(chunk[0].removesuffix("\n").split("\n") for chunk in chunks))
    return ((number, line) for number, line in enumerate(lines, 1) if line)


def numbered_lines(path: str) -> Iterator[tuple[int, str]]:
    """A file's `lines_of`, without comments."""
    return (entry for entry in lines_of(read_text(path)) if entry[1][0] != "#")
