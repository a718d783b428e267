"""A user's own pairs, listed in a table."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError, MissingError, StrPath
from ..files.flow import ENCODINGS, read_flow
from ..files.maps import read_disparity
from ..files.masks import MASK_ENCODINGS, read_inverted_mask, read_mask
from ..files.matches import read_matches
from ..files.numbers import read_homography
from ..files.store import Reader
from ..files.table import read_table
from ..transforms.arguments import number, numbers, one_of
from ..transforms.pixels import Levels
from .columns import PATHS, checked_columns, sort_cells
from .listed import ListedPairs, Row


class PairList(ListedPairs):
    """Pairs listed in a CSV or JSON Lines table, as paths relative to the table.

    The columns are `img1`, `img2` and any of `flow`, `homography` (or its entries `h11` to `h33`), `disparity`,
    `corres`, `mask`, `invalid`, `occluded` and `mask2`. A row with no truth is an aligned pair. `scene` guides `split`.

    Args:
        columns: what other names mean, as in {'H': 'homography', 'preview': None}; None ignores a column. It also
            names the columns of files of matches, as 'x1', 'y1', 'x2' and 'y2'.
        disparity_scale: stored units per pixel; by default 256 for a 16-bit PNG and 1 for floats.
        no_data: the stored value, or values, that mean unknown in the disparities, in place of the usual ones.
        flow_encoding: the `encoding` of `read_flow`.
        mask_encoding: which pixels of a mask are set: 'nonzero', 'bright', 'alpha' or 'index'.
    """

    def __init__(
        self,
        file: StrPath,
        *,
        disparity_scale: float | None = None,
        exif: bool = False,
        levels: Levels = None,
        columns: Mapping[str, str | None] | None = None,
        no_data: float | Iterable[float] | None = None,
        flow_encoding: str | None = None,
        mask_encoding: str | None = None,
    ) -> None:
        self._file = os.path.expanduser(file)
        if not os.path.isfile(self._file):
            raise MissingError(f"{self._file}: no such file. Expected a CSV or JSON Lines table with img1 and img2.")
        if disparity_scale is not None:
            number("disparity_scale, without its sign,", abs(number("disparity_scale", disparity_scale, -np.inf)), 1e-6)
        self._columns, self._match_columns = checked_columns({} if columns is None else columns)
        self._disparity: dict[str, Any] = {
            "scale": None if disparity_scale is None else float(disparity_scale),
            "markers": None if no_data is None else numbers("no_data", no_data),
        }
        self._flow_encoding = None if flow_encoding is None else one_of("flow_encoding", flow_encoding, ENCODINGS)
        self._mask_encoding = None if mask_encoding is None else one_of("mask_encoding", mask_encoding, MASK_ENCODINGS)
        self._expected = f"the files named in the rows of {self._file}"
        super().__init__(os.path.dirname(self._file) or ".", exif=exif, levels=levels)

    def _list(self) -> Iterator[Row]:
        used, disparity_endings = set[str](), set[str]()
        for line, cells in read_table(self._file, ("img1", "img2"), self._columns):
            try:
                row = _checked(sort_cells(cells, self.root))
            except ValueError as error:
                raise DataError(f"{self._file}, line {line}: {error}") from error
            used |= row.keys() - {"flow"} if "disparity" in row else row.keys()
            disparity_endings.add(os.path.splitext(row.get("disparity", ""))[1].lower())
            yield row
        self._check_options(used)
        if (
            self._disparity["scale"] not in (None, 1)
            and ".png" in disparity_endings
            and disparity_endings - {".png", ""}
        ):
            self._disparity["scales_floats"] = False
            warnings.warn(
                f"{self._file} has disparities of several kinds: disparity_scale is applied to whole numbers only, "
                "and floats are taken as pixels. To scale those too, list them in a table of their own.",
                stacklevel=2,
            )

    def _check_options(self, used: set[str]) -> None:
        for name, is_given, columns in (
            ("disparity_scale", self._disparity["scale"] is not None, ["disparity"]),
            ("no_data", self._disparity["markers"] is not None, ["disparity"]),
            ("flow_encoding", self._flow_encoding, ["flow"]),
            ("mask_encoding", self._mask_encoding, ["mask", "occluded", "mask2"]),
            ("columns", self._match_columns, ["corres"]),
        ):
            if used and is_given and not used & set(columns):
                raise DataError(f"{self._file}: {name} would have no effect, since no row has a {columns[0]}")

    def _readers_for(self, row: Row) -> Mapping[str, Reader]:
        mask = partial(read_mask, encoding=self._mask_encoding)
        flow = partial(read_flow, encoding=self._flow_encoding)
        return {
            "flow": partial(read_disparity, **self._disparity) if "disparity" in row else flow,
            "homography": read_homography,
            "corres": partial(read_matches, columns=self._match_columns),
            "mask": partial(read_inverted_mask, encoding=self._mask_encoding) if "invalid" in row else mask,
            "occluded": mask,
            "mask2": mask,
        }


def _checked(cells: dict[str, Any]) -> Row:
    row: Row = {"scene": str(cells["scene"])} if "scene" in cells else {}
    for key in PATHS:
        if key in cells or key in ("img1", "img2"):
            if not isinstance(path := cells.get(key), str) or "\n" in path or len(path) > 2000:
                raise ValueError(f"{key} must be a path, got {path!r:.80}" if key in cells else f"{key} is empty")
            row[key] = path.replace("\\", "/")
    for key, stands_for in (("disparity", "flow"), ("invalid", "mask")):
        if key in row:
            if stands_for in row:
                raise ValueError(f"a row may have {stands_for!r} or {key!r}, not both")
            row[stands_for] = row[key]
    return {**row, "matrix": cells["matrix"]} if "matrix" in cells else row
