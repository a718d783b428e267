"""Tables of text with named columns: CSV as spreadsheets save it, or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from ...errors import DataError, warn
from .lines import read_text

Record = tuple[int, dict[str, Any]]  # A line number, and that row's cells by the names of their columns.
Renames = Mapping[str, str | None]  # From a plain name to another name, or to None for a column to leave out.

_BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]++|(?:#|//).*+)*+")  # What may stand around JSON objects, comments included.
_TITLE_LINES = 50
_DELIMITERS = ",;\t| "


def read_table(path: str, required: Sequence[str], renames: Renames) -> Iterator[Record]:
    """Yield the rows under the header that has the `required` columns. Empty cells and rows are left out."""
    text, seen = read_text(path), set[str]()
    is_json = text.startswith("{", _BETWEEN.match(text).end())  # type: ignore[union-attr]
    if is_json:
        for line, members in _json_rows(path, text):
            cells = list(_flattened(members, renames, ""))
            seen.update(name for name, _ in cells)
            if record := _record(cells, renames, f"{path}, line {line}"):
                yield line, record
    else:
        yield from _csv_rows(path, text, required, renames, seen)
    absent = {name for name, meaning in renames.items() if meaning} - set(map(plain_name, seen))
    if seen and absent:
        raise DataError(f"{path}: `columns` names {min(absent)!r}, but the table has no such column")


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """A column's name without its letter case, spaces and dashes."""
    return re.sub(r"[\s_\-#\ufeff]", "", name).lower()


def _flattened(cells: Iterable[tuple[str, Any]], renames: Renames, prefix: str) -> Iterator[tuple[str, Any]]:
    """The members of a JSON object, with those of an object within it as 'outer/inner'."""
    for name, value in cells:
        if isinstance(value, tuple) and plain_name(prefix + name) not in renames:
            yield from _flattened(value, renames, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def _renamed(name: str, renames: Renames) -> str | None:
    return renames.get(plain_name(name), name.strip())


def _record(cells: Iterable[tuple[str, Any]], renames: Renames, where: str) -> dict[str, Any]:
    record: dict[str, tuple[str, Any]] = {}
    for written, value in cells:
        value = value.strip() if isinstance(value, str) else value
        if value is None or value == "" or (name := _renamed(written, renames)) is None:
            continue
        name = " " * len(record) + name if not plain_name(name) else name  # Columns with no name stay apart.
        if record.setdefault(plain_name(name) or name, (name, value))[1] != value:
            raise DataError(f"{where}: the column {name[:40]!r} is there twice, with different values")
    return dict(record.values())


def _json_rows(path: str, text: str) -> Iterator[tuple[int, Sequence[tuple[str, Any]]]]:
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
        yield line, cells


def _csv_rows(path: str, text: str, required: Sequence[str], renames: Renames, seen: set[str]) -> Iterator[Record]:
    lines = io.StringIO(text)
    skipped, delimiter, header = _find_header(path, lines, required, renames)
    plain_header = list(map(plain_name, header))
    # Strict, or a quotation mark that is never closed would swallow the rows after it. Spaces after one are harmless.
    tidied = (re.sub(rf'" +(?=[{delimiter}\n])', '"', line) for line in lines)
    reader = csv.reader(tidied if '"' in text else lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line, names, has_warned = skipped + 1, [_renamed(name, renames) for name in header], False
    are_distinct = len({plain_name(name) for name in names if name} - {""}) == len(names) - names.count(None)
    try:
        for cells in reader:
            if are_distinct and len(cells) == len(names) and _is_plainly_data(cells[0], plain_header[0]):
                record = {name: text for name, cell in zip(names, cells) if name and (text := cell.strip())}  # noqa: B905
            elif (cells and cells[0].startswith("# ")) or _repeats(cells, plain_header):
                record = {}
            elif any(cell.strip() for cell in cells[len(header) :]):
                raise DataError(
                    f"{path}, line {line}: more cells than the header has. Quote a path that has {delimiter!r} in it."
                )
            else:
                record = _record(zip(header, cells, strict=False), renames, f"{path}, line {line}")
                if record and not has_warned and (lost := next(filter(None, names[len(cells) :]), None)):
                    has_warned = True  # Had it lost its truth, it would pass for an aligned pair.
                    warn(f"{path}, line {line}: it ends before {lost!r}, which counts as empty")
            if record:
                seen.update(() if seen else header)
                yield line, record
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _is_plainly_data(cell: str, plain_heading: str) -> bool:
    """A quick look at a row's first cell, which rules out a comment and a repeated header for nearly all rows."""
    return cell[-1:].isalnum() and cell[-1].lower() != plain_heading[-1:] and cell[0] != "#"


def _repeats(cells: list[str], plain_header: list[str]) -> bool:
    """Whether a row is the header again, as where two tables were joined."""
    return len(cells) == len(plain_header) and all(
        plain_name(cell) == name for cell, name in zip(cells, plain_header, strict=True)
    )


def _find_header(
    path: str, lines: Iterator[str], required: Sequence[str], renames: Renames
) -> tuple[int, str, list[str]]:
    """Read up to the header. Return its line number, its delimiter and its columns."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            header = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if set(required) <= {plain_name(_renamed(name, renames) or "") for name in header}:
                return number, delimiter, header
    raise DataError(
        f"{path}: none of lines 1 to {_TITLE_LINES} is a header with the columns {' and '.join(required)}. "
        f"If they have other names, pass columns={{'name': {required[0]!r}, ...}}."
    )
