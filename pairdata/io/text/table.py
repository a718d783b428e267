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


def read_table(path: str, required: Sequence[str], renames: Renames, seen: set[str] | None = None) -> Iterator[Record]:
    """Yield the rows under the header that has the `required` columns. Empty cells and rows are left out.

    The names of all columns, as they are written, are added to `seen`, also those of columns that are empty.
    """
    text = read_text(path)
    if seen is None:
        seen = set()
    is_json = text.startswith("{", _skip_between_objects(text, 0))
    if is_json:
        for line, members in _json_rows(path, text):
            cells = list(_flattened(members, renames, ""))
            seen.update(name for name, _ in cells)
            record = _record(cells, renames, f"{path}, line {line}")
            if record:
                yield line, record
    else:
        yield from _csv_rows(path, text, required, renames, seen)
    renamed = {name for name, meaning in renames.items() if meaning}
    absent = renamed - {plain_name(name) for name in seen}
    if seen and absent:
        raise DataError(f"{path}: `columns` names {min(absent)!r}, but the table has no such column")


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Return a column's name without its letter case, spaces and dashes."""
    return re.sub(r"[\s_\-#\ufeff]", "", name).lower()


def _flattened(cells: Iterable[tuple[str, Any]], renames: Renames, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the members of a JSON object. Those of a nested object are named 'outer/inner'."""
    for name, value in cells:
        if isinstance(value, tuple) and plain_name(prefix + name) not in renames:
            yield from _flattened(value, renames, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def _renamed(name: str, renames: Renames) -> str | None:
    return renames.get(plain_name(name), name.strip())


def _record(cells: Iterable[tuple[str, Any]], renames: Renames, where: str) -> dict[str, Any]:
    """Return the cells that are not empty by the names of their columns, after renaming."""
    by_plain_name: dict[str, tuple[str, Any]] = {}
    for written_name, value in cells:
        if isinstance(value, str):
            value = value.strip()
        if value is None or value == "":
            continue
        name = _renamed(written_name, renames)
        if name is None:
            continue
        key = plain_name(name)
        if not key:  # Columns with no name are kept apart by different numbers of spaces.
            name = " " * len(by_plain_name) + name
            key = name
        _, first_value = by_plain_name.setdefault(key, (name, value))
        if first_value != value:
            raise DataError(f"{where}: the column {name[:40]!r} is there twice, with different values")
    return dict(by_plain_name.values())


def _skip_between_objects(text: str, position: int) -> int:
    """Return the position after any spaces, commas, square brackets and comments."""
    between = _BETWEEN.match(text, position)
    return between.end() if between else position


def _json_rows(path: str, text: str) -> Iterator[tuple[int, Sequence[tuple[str, Any]]]]:
    # Objects are read one after another, which also serves a JSON array and objects that span lines.
    decoder = json.JSONDecoder(object_pairs_hook=tuple)
    line = 1
    counted_up_to = 0
    position = _skip_between_objects(text, 0)
    while position < len(text):
        line += text.count("\n", counted_up_to, position)
        counted_up_to = position
        try:
            cells, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep or too long")
            raise DataError(f"{path}, line {line}: not valid JSON ({cause})") from error
        if not isinstance(cells, tuple):
            raise DataError(f'{path}, line {line}: expected an object such as {{"img1": ..., "img2": ...}}')
        yield line, cells
        position = _skip_between_objects(text, position)


def _csv_rows(path: str, text: str, required: Sequence[str], renames: Renames, seen: set[str]) -> Iterator[Record]:
    """Yield the rows under the header. If there are any, add the header's names to `seen`."""
    lines: Iterator[str] = io.StringIO(text)
    header_line, delimiter, header = _find_header(path, lines, required, renames)
    plain_header = [plain_name(name) for name in header]
    names = [_renamed(name, renames) for name in header]
    are_distinct = _are_distinct(names)

    # The reader is strict, or a quotation mark that is never closed would swallow the rows after it. Spaces after a
    # closing mark are harmless, so they are removed first.
    if '"' in text:
        lines = (re.sub(rf'" +(?=[{delimiter}\n])', '"', line) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)

    line = header_line + 1
    has_warned = False
    try:
        for cells in reader:
            if are_distinct and len(cells) == len(names) and _is_plainly_data(cells[0], plain_header[0]):
                record = _plain_record(names, cells)
            elif _is_comment(cells) or _repeats(cells, plain_header):
                record = {}
            elif any(cell.strip() for cell in cells[len(header) :]):
                raise DataError(
                    f"{path}, line {line}: more cells than the header has. Quote a path that has {delimiter!r} in it."
                )
            else:
                record = _record(zip(header, cells, strict=False), renames, f"{path}, line {line}")
                lost = [name for name in names[len(cells) :] if name]
                if record and lost and not has_warned:
                    # A row that has lost its ground truth would pass for an aligned pair.
                    warn(f"{path}, line {line}: it ends before {lost[0]!r}, which counts as empty")
                    has_warned = True
            if record:
                if not seen:
                    seen.update(header)
                yield line, record
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: {error}. Check its quotation marks.") from error


def _are_distinct(names: list[str | None]) -> bool:
    """Return whether each column that is not left out has a name, and a name of its own."""
    plain_names = [plain_name(name) for name in names if name is not None]
    return "" not in plain_names and len(set(plain_names)) == len(plain_names)


def _plain_record(names: list[str | None], cells: list[str]) -> dict[str, Any]:
    """Return what `_record` would, but faster, for a full row under distinct names."""
    record = {}
    for name, cell in zip(names, cells):  # noqa: B905 (the caller has compared the lengths, and `strict` is slow)
        value = cell.strip()
        if name and value:
            record[name] = value
    return record


def _is_plainly_data(cell: str, plain_heading: str) -> bool:
    """Return whether a row's first cell rules out a comment and a repeated header, as it does for nearly all rows."""
    last = cell[-1:]
    return last.isalnum() and last.lower() != plain_heading[-1:] and cell[0] != "#"


def _is_comment(cells: list[str]) -> bool:
    return bool(cells) and cells[0].startswith("# ")


def _repeats(cells: list[str], plain_header: list[str]) -> bool:
    """Return whether a row is the header again, as where two tables were joined."""
    return len(cells) == len(plain_header) and all(
        plain_name(cell) == name for cell, name in zip(cells, plain_header, strict=True)
    )


def _find_header(
    path: str, lines: Iterator[str], required: Sequence[str], renames: Renames
) -> tuple[int, str, list[str]]:
    """Read up to the header. Return its line number, its delimiter and its columns."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            reader = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            header = next(reader, [])
            plain_names = {plain_name(_renamed(name, renames) or "") for name in header}
            if plain_names.issuperset(required):
                return number, delimiter, header
    raise DataError(
        f"{path}: none of lines 1 to {_TITLE_LINES} is a header with the columns {' and '.join(required)}. "
        f"If they have other names, pass columns={{'name': {required[0]!r}, ...}}."
    )
