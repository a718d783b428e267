"""Reading a long table quickly: a row that has the columns of an earlier one, and plain cells, needs few checks."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...io.text.table import plain_name
from ..listed.rows import Row
from .columns import PATHS, TEXTS, is_file_name

_FILE_ENDING = re.compile(r"\.[a-zA-Z]")
_LONGEST = 2000


class RowTemplate(NamedTuple):
    """A row that has passed all checks."""

    row: Row
    columns: list[str]  # Where each of its cells came from.
    ignored: list[str]
    disparity: str | None
    homography: str | None

    @classmethod
    def of(cls, row: Row, columns: tuple[str, ...], known: Mapping[str, Any]) -> "RowTemplate | None":
        """None if a row with those columns can be wrong in more ways than `names_in` looks for."""
        by_name = {plain_name(column): column for column in columns}
        own = [by_name.pop(name) for name in (*TEXTS, *PATHS) if name in by_name]
        if "matrix" in known or "maps" in known or "truth" in by_name:
            return None
        special = ({plain_name(column): column for column in own}.get(name) for name in ("disparity", "homography"))
        return cls(row, own, list(by_name.values()), *special)

    def names_in(self, cells: Mapping[str, Any]) -> str | None:
        """The row's names, joined for `RowOfSameForm`; None if it needs the full checks."""
        try:
            names = "\0".join([cells[column] for column in self.columns])
        except TypeError:  # JSON has other things than text.
            return None
        if not names.isascii() or "\\" in names or "\n" in names or len(names) > _LONGEST:
            return None
        if names.count("\0") >= len(self.columns) or (self.homography and not is_file_name(cells[self.homography])):
            return None
        for column in self.ignored:
            if _FILE_ENDING.search(str(cells[column])):
                return None
        return names
