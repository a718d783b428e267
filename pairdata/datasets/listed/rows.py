"""Rows of file names, packed so that workers can share them."""

import json
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...io.cache.reader_names import reader_name
from ...io.storage.folder import Names
from ...io.store import Reader

Row = dict[str, Any]

_TEXT, _JSON = -1, -2  # How a cell is held. From 0 on: as a path, for the reader of that number.


class Alike(NamedTuple):
    """A row with the keys and readers of the `model`, and other names. Such rows are quick to make by the million."""

    model: Row
    names: str  # One for each key, joined by "\0".


class Rows:
    """Dicts held as text. Keys and readers are kept once: a row has the number of its form, and then its cells."""

    def __init__(self, rows: Iterable[Row | Alike]) -> None:
        self._readers: list[Reader] = []
        forms, numbers, models = dict[Any, int](), dict[str | int, int](), dict[int, tuple[Row, str]]()
        encode = json.JSONEncoder(separators=(",", ":"), default=_as_json).encode

        def number_of(reader: Reader) -> int:
            if known := [number for number, own in enumerate(self._readers[:16]) if own is reader]:
                return known[0]
            if (number := numbers.setdefault(reader_name(reader) or id(reader), len(numbers))) == len(self._readers):
                self._readers.append(reader)
            return number

        def held(cell: Any) -> tuple[int, str]:
            if isinstance(cell, tuple) and len(cell) == 2 and callable(cell[1]):
                return number_of(cell[1]), os.fspath(cell[0]).replace("\0", "\ufffd")  # No file has that in its name.
            return (_TEXT, cell) if type(cell) is str and "\0" not in cell else (_JSON, encode(cell))

        def packed(row: Row | Alike) -> str:
            if isinstance(row, Alike):
                if id(row.model) not in models:
                    models[id(row.model)] = row.model, packed(row.model).partition("\0")[0]
                return f"{models[id(row.model)][1]}\0{row.names}"
            kinds, texts = zip(*map(held, row.values()), strict=True)
            return "\0".join([str(forms.setdefault((tuple(row), kinds), len(forms))), *texts])

        self._texts = Names(map(packed, rows))
        self._forms = list(forms)

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, i: int) -> Row:
        form, *texts = self._texts[i].split("\0")
        return {
            key: text if kind == _TEXT else json.loads(text) if kind == _JSON else (text, self._readers[kind])
            for key, kind, text in zip(*self._forms[int(form)], texts, strict=True)
        }

    def texts(self, i: int, *keys: str) -> list[str]:
        """Only those cells of a row, as text. That is quicker than reading it all."""
        form, *texts = self._texts[i].split("\0")
        own, kinds = self._forms[int(form)]
        return ["" if kinds[k] == _JSON and texts[k] == "null" else texts[k] for k in map(own.index, keys)]


def _as_json(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else os.fspath(cell)


def path_and_reader(cell: Any, default: Reader) -> tuple[str, Reader]:
    return cell if isinstance(cell, tuple) else (cell, default)
