"""Text files as people and spreadsheets save them, and the numbers in them."""

import codecs
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from ..errors import DataError, reading
from ..transforms.matrices import Array, Matrix, checked_matrix
from .containers import container_of, read_array

_MARKS = (  # UTF-32's begin like UTF-16's, so they come first.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE | re.ASCII)
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_text(path: str) -> str:
    """The file's text, from UTF-8, UTF-16, UTF-32 or Windows-1252, with every line end made a newline."""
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


def numbered_lines(path: str) -> Iterator[tuple[int, str]]:
    """The lines that are neither empty nor comments, stripped, each with its number."""
    chunks = re.finditer(r"(?s:.{1,65536}).*\n?", read_text(path))  # Not all lines at once: there may be millions.
    lines = map(str.strip, chain.from_iterable(chunk[0].removesuffix("\n").split("\n") for chunk in chunks))
    return ((number, line) for number, line in enumerate(lines, 1) if line and line[0] != "#")


def read_numbers(path: str, columns: Sequence[str] = ()) -> Array:
    """A table of numbers, (rows, columns) float64, from text with any usual separators, or from a .npy file.

    If the line above the numbers names all of `columns`, those are returned, in that order.
    """
    if container_of(path) == "npy":
        return read_array(path, "").astype(np.float64)
    lines = [(number, _bare(line, f"{path}, line {number}")) for number, line in numbered_lines(path)]
    lines = [(number, line) for number, line in lines if line.strip(",;\"' \t")]
    first = next((k for k, (_, line) in enumerate(lines) if _is_data(_cells(line))), len(lines))
    if first == len(lines):
        raise DataError(f"{path}: there are no numbers in it")
    title, lines = _cells(lines[first - 1][1].lower()) if first else [], lines[first:]
    decimal_commas = _has_decimal_commas(path, lines)
    rows: list[list[float]] = []
    for number, line in lines:
        if not decimal_commas and re.search(r"^\s*[,;]|[,;] *[,;]", line.rstrip(",; \t")):
            raise DataError(f"{path}, line {number}: a cell is empty")
        cells = _cells(line.replace(",", ".") if decimal_commas else line)
        if columns and set(columns) <= set(title) and len(cells) == len(title):
            cells = [cells[title.index(name)] for name in columns]
        for cell in cells:
            if not _NUMBER.fullmatch(cell):
                raise DataError(f"{path}, line {number}: {cell[:40]!r} is not a number")
        if rows and len(cells) != len(rows[0]):
            raise DataError(f"{path}, line {number}: {len(cells)} numbers, but line {lines[0][0]} has {len(rows[0])}")
        rows.append([float(cell.lower().replace("d", "e")) for cell in cells])
    return np.array(rows)


def _is_data(cells: list[str]) -> bool:
    """Tell a row of numbers from a title. A row with one spoilt cell must not pass for a title, and be lost."""
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    return 2 * sum(numbers) > len(cells) or (numbers[0] and 2 * sum(numbers) == len(cells))


def _bare(line: str, where: str) -> str:
    """Without a comment, brackets or 'H ='; with a plain minus sign, and a point for a quoted decimal comma."""
    line = unicodedata.normalize("NFKC", line)
    if (bracketed := re.search(r"\(\d[\d.]*\)", line)) and _is_data(_cells(line.replace("(", "").replace(")", ""))):
        raise DataError(f"{where}: {bracketed[0]} could be an accountant's negative. Write it with a sign.")
    line = re.sub(r"^\w+ *= *(?=\[)", "", line.partition("#")[0].replace("−", "-"))
    line = re.sub(
        r'"([-+]?\d+,\d+)"', lambda m: m[0] if _COULD_BE_THOUSANDS.fullmatch(m[1]) else m[1].replace(",", "."), line
    )
    return re.sub(r"[][(){}]", " ", line).strip()


def _cells(line: str) -> list[str]:
    return re.findall(r"[^,;\"'\s]+", line) or [""]


def _has_decimal_commas(path: str, lines: list[tuple[int, str]]) -> bool:
    """Whether something else separates the numbers, and each comma stands inside one."""
    rows = [(number, re.findall(r"[^;\"\s]+", line)) for number, line in lines]
    if not all(len(cells) > 1 and all(map(_WITH_DECIMAL_COMMA.fullmatch, cells)) for _, cells in rows):
        return False
    with_comma = [(number, cell) for number, cells in rows for cell in cells if "," in cell]
    if with_comma and all(_COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        number, cell = with_comma[0]
        raise DataError(
            f"{path}, line {number}: {cell!r} could be a decimal or thousands. Write decimals with a point."
        )
    return bool(with_comma)


def read_matrix(path: str, shape: tuple[int, int]) -> Matrix:
    """A matrix written in its rows, or row by row on one line or in one column."""
    values = read_numbers(path)
    if values.shape != shape and values.squeeze().shape != (shape[0] * shape[1],):
        found = " x ".join(map(str, values.shape))
        raise DataError(f"{path}: expected {shape[0]} rows of {shape[1]} numbers, got {found}")
    return values.reshape(shape)


def read_homography(path: str) -> Matrix:
    with reading(path):
        return checked_matrix(read_matrix(path, (3, 3)), "the homography")


def read_matches(path: str) -> Array:
    """(N, 2, 2) from rows of x1, y1, x2, y2, or in the order in which a title line gives those names."""
    values = read_numbers(path, ("x1", "y1", "x2", "y2"))
    with reading(path):
        return checked_matches(values)


def checked_matches(matches: Array) -> Array:
    if matches.size and matches.shape[1:] not in ((2, 2), (4,)):
        raise ValueError(f"corres must have shape (N, 2, 2) as [n, image, xy], or (N, 4), got {matches.shape}")
    matches = matches.reshape(-1, 2, 2).astype(np.float64)
    return matches[np.isfinite(matches).all(axis=(1, 2))]
