"""Tables of text with named columns: CSV as spreadsheets save it, or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from ..errors import DataError
from .text import read_text

Record = tuple[int, dict[str, Any]]  # A line number, and that row's cells by column.

_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]++|(?:#|//).*+)*+")  # What may stand around JSON objects, comments included.
_TITLE_LINES = 50
_DELIMITERS = ",;\t| "


def read_table(path: str, required: Sequence[str]) -> Iterator[Record]:
    """Yield the rows under the header that has the `required` columns. Empty cells and rows are left out."""
    text = read_text(path)
    is_json = text.startswith("{", _BETWEEN.match(text).end())  # type: ignore[union-attr]
    return _json_records(path, text) if is_json else _csv_records(path, text, required)


def _column(name: str) -> str:
    return re.sub(r"[\s_\-#\ufeff]", "", name).lower()


def _record(path: str, line: int, cells: Any) -> Record:
    record: dict[str, Any] = {}
    for name, value in cells:
        value = value.strip() if isinstance(value, str) else value
        if value is None or value == "":
            continue
        if record.setdefault(_column(name), value) != value and _column(name):
            raise DataError(
                f"{path}, line {line}: the column {name.strip()[:40]!r} is there twice, with different values"
            )
    return line, record


def _json_records(path: str, text: str) -> Iterator[Record]:
    # Objects are read one after another, which also serves a JSON array and objects that span lines.
    decoder = json.JSONDecoder(object_pairs_hook=tuple)
    line, counted, position = 1, 0, 0
    while (position := _BETWEEN.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        try:
            cells, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long")
            raise DataError(f"{path}, line {line}: not valid JSON ({cause})") from error
        if not isinstance(cells, tuple):
            raise DataError(f'{path}, line {line}: expected an object such as {{"img1": ..., "img2": ...}}')
        if (record := _record(path, line, cells))[1]:
            yield record


def _csv_records(path: str, text: str, required: Sequence[str]) -> Iterator[Record]:
    lines = io.StringIO(text)
    skipped, delimiter, header = _find_header(path, lines, required)
    # Strict, or a quotation mark that is never closed would swallow the rows after it. Spaces after one are harmless.
    tidied = (re.sub(rf'" +(?=[{delimiter}\n])', '"', line) for line in lines)
    reader = csv.reader(tidied, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            where = f"{path}, line {line}"
            is_comment = cells and cells[0].startswith("# ")
            if not is_comment and [_column(cell) for cell in cells] != header:
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise DataError(
                        f"{where}: more cells than the header has. Quote a path that has {delimiter!r} in it."
                    )
                if (record := _record(path, line, zip(header, cells, strict=False)))[1]:
                    yield record
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _find_header(path: str, lines: Iterator[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """Read up to the header. Return its line number, its delimiter and its columns."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if set(required) <= set(header := [_column(cell) for cell in cells]):
                return number, delimiter, header
    raise DataError(f"{path}: none of lines 1 to {_TITLE_LINES} is a header with the columns {' and '.join(required)}")
