"""Rows of file names, packed so that workers can share them."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...io.storage.folder import Names
from ...io.store import Reader, Readers

Row = dict[str, Any]

_TEXT, _JSON = -1, -2  # How a cell is stored. A number from 0 up means a path, and is the index of its reader.


class RowOfSameForm(NamedTuple):
    """A row with the same keys and readers as `model`, but other file names. Millions of these are quick to make."""

    model: Row
    names: str  # One for each key, joined by "\0".


class Rows:
    """Dicts stored as text. Each form (keys and readers) is stored once, and a row is its form's number and cells."""

    def __init__(self, rows: Iterable[Row | RowOfSameForm]) -> None:
        readers, forms, models = Readers(), dict[Any, int](), dict[int, tuple[Row, str]]()
        encode = json.JSONEncoder(separators=(",", ":"), default=_as_json).encode

        def held(cell: Any) -> tuple[int, str]:
            if isinstance(cell, tuple) and len(cell) == 2 and callable(cell[1]):
                name = os.fspath(cell[0]).replace("\0", "\ufffd")  # NUL separates cells, and is in no file's name.
                return readers.number_of(cell[1]), name
            if type(cell) is str and "\0" not in cell:
                return _TEXT, cell
            return _JSON, encode(cell)

        def packed(row: Row | RowOfSameForm) -> str:
            if isinstance(row, RowOfSameForm):
                if id(row.model) not in models:
                    models[id(row.model)] = row.model, packed(row.model).partition("\0")[0]
                return f"{models[id(row.model)][1]}\0{row.names}"
            kinds, texts = zip(*map(held, row.values()), strict=True)
            form = forms.setdefault((tuple(row), kinds), len(forms))
            return "\0".join([str(form), *texts])

        self._texts = Names(map(packed, rows))
        self._forms, self._readers = list(forms), readers.listed

    @property
    def npairs(self) -> int:
        return len(self._texts)

    def __getitem__(self, i: int) -> Row:
        form, *texts = self._texts[i].split("\0")
        keys, kinds = self._forms[int(form)]
        return {key: self._cell(kind, text) for key, kind, text in zip(keys, kinds, texts, strict=True)}

    def names_of_pair(self, i: int) -> tuple[str, str, str]:
        """Return the names of both images, and that of the scene, which may be empty."""
        row = self[i]
        scene = row.get("scene")
        return row["img1"], row["img2"], "" if scene is None else str(scene)

    def key_counts(self) -> list[tuple[tuple[str, ...], int]]:
        """Return each set of keys that rows have, and how many have it."""
        counts = Counter(text.partition("\0")[0] for text in self._texts)
        return [(self._forms[int(form)][0], count) for form, count in counts.items()]

    def _cell(self, kind: int, text: str) -> Any:
        if kind == _TEXT:
            return text
        return json.loads(text) if kind == _JSON else (text, self._readers[kind])


def _as_json(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else os.fspath(cell)


def path_and_reader(cell: Any, default: Reader) -> tuple[str, Reader]:
    return cell if isinstance(cell, tuple) else (cell, default)
