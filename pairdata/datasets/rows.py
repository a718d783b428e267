"""Rows of file names, packed so that workers can share them."""

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..io.listing import Names
from ..io.reader_names import reader_name
from ..io.store import Reader

Row = dict[str, Any]


class Rows:
    """Dicts held as text. A cell may be a (path, reader) pair: each reader is kept once, and named by number."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._readers: list[Reader] = []
        numbers: dict[str | int, int] = {}

        def number_of(reader: Reader) -> int:
            if known := [number for number, own in enumerate(self._readers[:16]) if own is reader]:
                return known[0]
            if (number := numbers.setdefault(reader_name(reader) or id(reader), len(numbers))) == len(self._readers):
                self._readers.append(reader)
            return number

        def packed(cell: Any) -> Any:
            is_read = isinstance(cell, tuple) and len(cell) == 2 and callable(cell[1])
            return {"path": cell[0], "reader": number_of(cell[1])} if is_read else cell

        encode = json.JSONEncoder(separators=(",", ":"), default=_as_json).encode
        self._texts = Names(encode({key: packed(cell) for key, cell in row.items()}) for row in rows)

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, i: int) -> Row:
        return {
            key: (cell["path"], self._readers[cell["reader"]]) if type(cell) is dict else cell
            for key, cell in json.loads(self._texts[i]).items()
        }


def _as_json(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else os.fspath(cell)


def path_and_reader(cell: Any, default: Reader) -> tuple[str, Reader]:
    return cell if isinstance(cell, tuple) else (cell, default)
