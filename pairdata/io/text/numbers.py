"""Numbers in text, as people, programs and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from ...errors import DataError, reading
from ...transforms.core.arrays import Array
from ...transforms.geometry.matrices import Matrix, checked_matrix
from ..arrays.containers import container_of, read_array
from .lines import check_size, lines_of, read_text

MAX_MATRIX_BYTES = 64_000
MAX_TABLE_BYTES = 250_000_000

NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][-+]?\d+)?|inf(?:inity)?|nan)", re.IGNORECASE | re.ASCII)
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?(?:e[-+]?\d+)?", re.IGNORECASE)
_COORDINATE = re.compile(r"(?<![a-z])([xyuv][ablr]?|row|col)(?![a-z])", re.IGNORECASE)
COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class NumberLines:
    """The rows of numbers in a text, and what stands above them. `name` is for errors."""

    def __init__(self, text: str, name: str) -> None:
        self._name, self._lines = name, list[tuple[int, str]]()
        self.above: list[str] = []
        for number, line in lines_of(text):
            bare = _bare(line, f"{name}, line {number}")
            if not line.strip(",;\"' \t"):
                continue
            if not self._lines and not _is_data(_cells(bare)):
                self.above.append(line)
            elif bare.strip(",;\"' \t"):
                self._lines.append((number, bare))
        if not self._lines:
            raise DataError(f"{name}: there are no numbers in it")
        self._decimal_commas = _has_decimal_commas(name, self._lines)
        if len(self._lines) > 1 and _is_numbering(self._lines[0][1]) and self.header() is None:
            self.above.append(self._lines.pop(0)[1])

    def header(self) -> list[str] | None:
        """The nearest line above the numbers, be it a comment, that has a name for each column."""
        count = len(self._split(self._lines[0][1]))
        for line in reversed(self.above):
            line = unicodedata.normalize("NFKC", line).lstrip("#%/ ").rpartition(":")[2].rstrip(",; \t")
            names = [name.strip(' "') for name in re.split("[,;\t]", line)]
            if len(names) == 1:
                names = line.replace('"', " ").split()
                if len(_COORDINATE.findall(unjoined(line))) < 2 and max(map(len, names), default=0) > 4:
                    continue  # A title may happen to have as many words as the rows have numbers.
            if _is_data([name for name in names if name] or [""]) and not _is_numbering(line):
                continue  # A comment of numbers, or a row that a spreadsheet's #N/A has made one.
            if len(names) == count or (len(names) == count - 1 >= 4):
                return [""] * (count - len(names)) + names  # R, and pandas with spaces, give the index no name.
        return None

    def values(self, columns: Sequence[int] | None = None) -> Array:
        """(rows, columns) float64, of all columns or of those chosen; the others may hold anything."""
        rows: list[list[float]] = []
        first, count = self._lines[0][0], len(self._split(self._lines[0][1]))
        for number, line in self._lines:
            where = f"{self._name}, line {number}"
            if not self._decimal_commas and re.search(r"^\s*[,;]|[,;] *[,;]", line.rstrip(",; \t")):
                raise DataError(f"{where}: a cell is empty")
            cells = self._split(line)
            chosen = cells if columns is None or len(cells) <= max(columns) else [cells[k] for k in columns]
            for cell in chosen:
                if not NUMBER.fullmatch(cell):
                    raise DataError(f"{where}: {cell[:40]!r} is not a number")
            if len(cells) != count:
                raise DataError(f"{where}: {len(cells)} numbers, but line {first} has {count}")
            rows.append([float(cell.lower().replace("d", "e")) for cell in chosen])
        return np.array(rows)

    def _split(self, line: str) -> list[str]:
        return _cells(line.replace(",", ".") if self._decimal_commas else line)


def unjoined(name: str) -> str:
    """camelCase as separate words, in lower case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def read_numbers(path: str, limit: int = MAX_TABLE_BYTES) -> Array:
    """Return (rows, columns) float64 from text with any usual separators, or a .npy file, of at most `limit` bytes."""
    check_size(path, limit)
    if container_of(path) == "npy":
        return read_array(path).astype(np.float64)
    return NumberLines(read_text(path), path).values()


def _is_numbering(line: str) -> bool:
    """Whether a line is the header that pandas gives an array of four or more columns, or one with its index."""
    cells = re.split(r"[,;\t ]", line.replace('"', ""))
    numbers = cells[1:] if not cells[0] else cells
    return numbers == list(map(str, range(len(numbers)))) and len(cells) >= 4


def _is_data(cells: list[str]) -> bool:
    """Tell a row of numbers from a title. A row with one spoilt cell must not pass for a title, and be lost."""
    numbers = [bool(NUMBER.fullmatch(cell)) for cell in cells]
    return 2 * sum(numbers) > len(cells) or (numbers[0] and 2 * sum(numbers) == len(cells))


def _bare(line: str, where: str) -> str:
    """Without a comment, brackets or 'H ='; with a plain minus sign, and a point for a quoted decimal comma."""
    line = unicodedata.normalize("NFKC", line)
    if (bracketed := re.search(r"\(\d[\d.]*\)", line)) and _is_data(_cells(line.replace("(", "").replace(")", ""))):
        raise DataError(f"{where}: {bracketed[0]} could be an accountant's negative. Write it with a sign.")
    line = re.sub(r"^\w+ *= *(?=\[)", "", line.partition("#")[0].replace("−", "-"))
    line = re.sub(
        r'"([-+]?\d+,\d+)"', lambda m: m[0] if COULD_BE_THOUSANDS.fullmatch(m[1]) else m[1].replace(",", "."), line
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
    if with_comma and all(COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        number, cell = with_comma[0]
        raise DataError(
            f"{path}, line {number}: {cell!r} could be a decimal or thousands. Write decimals with a point."
        )
    return bool(with_comma)


def as_matrix(values: Array, shape: tuple[int, int], name: str) -> Matrix:
    """A matrix written in its rows, or row by row on one line or in one column."""
    if values.shape != shape and values.squeeze().shape != (shape[0] * shape[1],):
        found = " x ".join(map(str, values.shape))
        raise DataError(f"{name}: expected {shape[0]} rows of {shape[1]} numbers, got {found}")
    return values.reshape(shape)


def read_matrix(path: str, shape: tuple[int, int]) -> Matrix:
    """Return a small matrix of that shape, written in its rows, on one line or in one column."""
    return as_matrix(read_numbers(path, MAX_MATRIX_BYTES), shape, path)


def read_homography(path: str) -> Matrix:
    with reading(path):
        return checked_matrix(read_matrix(path, (3, 3)), "the homography")
