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
_EMPTY_CELL = re.compile(r"^\s*[,;]|[,;] *[,;]")
_SEPARATORS_AND_QUOTES = ",;\"' \t"


class NumberLines:
    """The rows of numbers in a text, and the lines above them. `name` is what errors call the text."""

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._lines: list[tuple[int, str]] = []
        self.above: list[str] = []
        for number, line in lines_of(text):
            bare = _bare(line, f"{name}, line {number}")
            if not line.strip(_SEPARATORS_AND_QUOTES):
                continue
            if not self._lines and not _is_data(_cells(bare)):
                self.above.append(line)
            elif bare.strip(_SEPARATORS_AND_QUOTES):
                self._lines.append((number, bare))
        if not self._lines:
            raise DataError(f"{name}: there are no numbers in it")
        self._decimal_commas = _has_decimal_commas(name, self._lines)
        _, first_row = self._lines[0]
        if len(self._lines) > 1 and _is_numbering(first_row) and self.header() is None:
            self.above.append(first_row)
            del self._lines[0]

    def header(self) -> list[str] | None:
        """Return the names in the nearest line above the numbers, even a comment, that has one for each column."""
        _, first_row = self._lines[0]
        count = len(self._split(first_row))
        for line in reversed(self.above):
            names = _column_names(line)
            if names is None:
                continue
            if len(names) == count:
                return names
            if len(names) == count - 1 and len(names) >= 4:
                return ["", *names]  # R, and pandas with spaces, give the index no name.
        return None

    def values(self, columns: Sequence[int] | None = None) -> Array:
        """Return (rows, columns) float64, of all columns or of the chosen ones. The others may hold anything."""
        rows: list[list[float]] = []
        first, first_row = self._lines[0]
        count = len(self._split(first_row))
        for number, line in self._lines:
            where = f"{self._name}, line {number}"
            if not self._decimal_commas and _EMPTY_CELL.search(line.rstrip(",; \t")):
                raise DataError(f"{where}: a cell is empty")
            cells = self._split(line)
            chosen = cells
            if columns is not None and max(columns) < len(cells):
                chosen = [cells[k] for k in columns]
            for cell in chosen:
                if not NUMBER.fullmatch(cell):
                    raise DataError(f"{where}: {cell[:40]!r} is not a number")
            if len(cells) != count:
                cause = _ambiguity_in(line) or _ambiguity_in(first_row)
                raise DataError(f"{where}: {len(cells)} numbers, but line {first} has {count}{cause}")
            rows.append([float(cell.lower().replace("d", "e")) for cell in chosen])
        return np.array(rows)

    def _split(self, line: str) -> list[str]:
        return _cells(line.replace(",", ".") if self._decimal_commas else line)


def _ambiguity_in(line: str) -> str:
    """Return a sentence about a cell such as "12,125" that has been taken for two numbers, or ''."""
    for cell in re.findall(r"[^;\"\s]+", line):
        if COULD_BE_THOUSANDS.fullmatch(cell):
            return f". {cell!r} could be a decimal, thousands or two numbers. Write decimals with a point."
    return ""


def _column_names(line: str) -> list[str] | None:
    """Return the names in a line above the numbers, or None if the line cannot be a header."""
    line = unicodedata.normalize("NFKC", line).lstrip("#%/ ")
    line = line.rpartition(":")[2]  # A label such as 'columns:' may come first.
    line = line.rstrip(",; \t")
    names = [name.strip(' "') for name in re.split("[,;\t]", line)]
    if len(names) == 1:
        names = line.replace('"', " ").split()
        names_coordinates = len(_COORDINATE.findall(unjoined(line))) >= 2
        has_long_word = any(len(name) > 4 for name in names)
        if has_long_word and not names_coordinates:
            return None  # A title may happen to have as many words as the rows have numbers.
    filled = [name for name in names if name]
    if filled and _is_data(filled) and not _is_numbering(line):
        return None  # This is a comment of numbers, or a row that a spreadsheet's #N/A has turned into a comment.
    return names


def unjoined(name: str) -> str:
    """Return a name in lower case, with the parts of camelCase as separate words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def read_numbers(path: str, limit: int = MAX_TABLE_BYTES) -> Array:
    """Read a table of numbers from a text file or a .npy file.

    The numbers may be separated by spaces, tabs, commas or semicolons. A header, brackets and # comments are skipped.

    Args:
        path: The file. It may be in a zip file, or at a URL.
        limit: The largest size of file to accept, in bytes. The default is 250 MB.

    Returns:
        A float64 array. It is (rows, columns) for a text file, and has the stored shape for a .npy file.

    Example:
        >>> from pairdata.extend import read_numbers
        >>> read_numbers("rgbd/poses.txt").shape
        (3, 7)
    """
    check_size(path, limit)
    if container_of(path) == "npy":
        return read_array(path).astype(np.float64)
    return NumberLines(read_text(path), path).values()


def _is_numbering(line: str) -> bool:
    """Return whether a line is the header that pandas gives an array: four or more cells, counting any index."""
    cells = re.split(r"[,;\t ]", line.replace('"', ""))
    numbers = cells if cells[0] else cells[1:]
    return len(cells) >= 4 and numbers == [str(k) for k in range(len(numbers))]


def _is_data(cells: list[str]) -> bool:
    """Tell a row of numbers from a title. A row with one spoilt cell must not pass for a title, and be lost."""
    is_number = [bool(NUMBER.fullmatch(cell)) for cell in cells]
    numbers = sum(is_number)
    others = len(cells) - numbers
    if numbers == others:
        return is_number[0]
    return numbers > others


def _bare(line: str, where: str) -> str:
    """Return a line without a comment, brackets or 'H =', and with plain minus signs and unquoted decimals."""
    line = unicodedata.normalize("NFKC", line)
    bracketed = re.search(r"\(\d[\d.]*\)", line)
    if bracketed:
        without_brackets = line.replace("(", "").replace(")", "")
        if _is_data(_cells(without_brackets)):
            raise DataError(f"{where}: {bracketed[0]} could be an accountant's negative. Write it with a sign.")
    line = line.partition("#")[0].replace("−", "-")
    line = re.sub(r"^\w+ *= *(?=\[)", "", line)
    line = re.sub(r'"([-+]?\d+,\d+)"', _with_decimal_point, line)
    return re.sub(r"[][(){}]", " ", line).strip()


def _with_decimal_point(quoted: re.Match[str]) -> str:
    """Return a quoted number with a point for its comma, unless the comma could separate thousands."""
    if COULD_BE_THOUSANDS.fullmatch(quoted[1]):
        return quoted[0]
    return quoted[1].replace(",", ".")


def _cells(line: str) -> list[str]:
    return re.findall(r"[^,;\"'\s]+", line) or [""]


def _has_decimal_commas(path: str, lines: list[tuple[int, str]]) -> bool:
    """Return whether something else separates the numbers, and each comma stands inside a number."""
    with_comma: list[tuple[int, str]] = []
    for number, line in lines:
        cells = re.findall(r"[^;\"\s]+", line)
        if len(cells) < 2 or not all(_WITH_DECIMAL_COMMA.fullmatch(cell) for cell in cells):
            return False
        with_comma.extend((number, cell) for cell in cells if "," in cell)
    if with_comma and all(COULD_BE_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        number, cell = with_comma[0]
        raise DataError(
            f"{path}, line {number}: {cell!r} could be a decimal or thousands. Write decimals with a point."
        )
    return bool(with_comma)


def as_matrix(values: Array, shape: tuple[int, int], name: str) -> Matrix:
    """Return a matrix that was written in its rows, or row by row on one line or in one column."""
    if values.shape != shape and values.squeeze().shape != (shape[0] * shape[1],):
        found = " x ".join(map(str, values.shape))
        raise DataError(f"{name}: expected {shape[0]} rows of {shape[1]} numbers, got {found}")
    return values.reshape(shape)


def read_matrix(path: str, shape: tuple[int, int]) -> Matrix:
    """Read a small matrix, such as a pose or intrinsics, from a text file or a .npy file.

    Args:
        path: A file of at most 64 KB. The numbers may stand in rows, or row by row on one line or in one column.
        shape: The (rows, columns) that the matrix must have.

    Returns:
        A float64 array of that shape.

    Example:
        >>> from pathlib import Path
        >>> from pairdata.extend import read_matrix
        >>> _ = Path("K.txt").write_text("500 0 320  0 500 240  0 0 1")
        >>> read_matrix("K.txt", (3, 3))[1].tolist()
        [0.0, 500.0, 240.0]
    """
    return as_matrix(read_numbers(path, MAX_MATRIX_BYTES), shape, path)


def read_homography(path: str) -> Matrix:
    with reading(path):
        return checked_matrix(read_matrix(path, (3, 3)), "the homography")
