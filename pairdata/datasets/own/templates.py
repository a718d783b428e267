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
        """Return a template for rows with these columns, or None if such rows need more checks than `names_in` does."""
        by_name = {plain_name(column): column for column in columns}
        own = [by_name.pop(name) for name in (*TEXTS, *PATHS) if name in by_name]
        if "matrix" in known or "maps" in known or "truth" in by_name:
            return None
        disparity = next((column for column in own if plain_name(column) == "disparity"), None)
        homography = next((column for column in own if plain_name(column) == "homography"), None)
        return cls(row, own, list(by_name.values()), disparity, homography)

    def names_in(self, cells: Mapping[str, Any]) -> str | None:
        """Return the row's file names, joined for `RowOfSameForm`, or None if the row needs the full checks."""
        try:
            names = "\0".join([cells[column] for column in self.columns])
        except TypeError:  # A JSON cell may be a number or a list.
            return None
        if not names.isascii() or "\\" in names or "\n" in names or len(names) > _LONGEST:
            return None
        if names.count("\0") >= len(self.columns) or (self.homography and not is_file_name(cells[self.homography])):
            return None
        for column in self.ignored:
            if _FILE_ENDING.search(str(cells[column])):
                return None
        return names
