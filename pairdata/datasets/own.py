"""A user's own pairs: two folders of aligned images, or a table of files."""

import difflib
import os
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ..errors import DataError, MissingError, StrPath
from ..files.flow import read_disparity, read_flow
from ..files.images import EXTENSIONS
from ..files.listing import existing_folder, list_files
from ..files.maps import read_mask
from ..files.store import Reader
from ..files.table import read_table
from ..files.text import read_homography, read_matches
from ..transforms.arguments import number
from ..transforms.pixels import Levels
from .listed import ListedPairs, Row

_TRUTH = ("flow", "disparity", "homography", "corres")
_COLUMNS = ("img1", "img2", *_TRUTH, "mask", "mask2", "scene")
_TRUTH_ENDINGS = (".flo", ".flo5", ".pfm", ".npy", ".npz", ".h5", ".dsp5", ".txt", ".csv", ".png")


class PairFolders(ListedPairs):
    """Aligned images in folders `a` and `b`, subfolders included, matched by name whatever their extensions.

    Names that only one folder has are reported in a warning, and listed in `unmatched`.
    """

    def __init__(self, a: StrPath, b: StrPath, *, exif: bool = True, levels: Levels = None) -> None:
        self._folders = [os.path.abspath(existing_folder(folder, "a folder of images")) for folder in (a, b)]
        self._expected = f"images with the same names in {a} and {b}"
        self.unmatched: list[str] = []
        super().__init__(os.path.commonpath(self._folders), exif=exif, levels=levels)
        if self.unmatched:
            shown = ", ".join(self.unmatched[:5]) + (", ..." if len(self.unmatched) > 5 else "")
            warnings.warn(f"{len(self.unmatched)} unmatched images are left out: {shown}", stacklevel=2)

    def _list(self) -> Iterator[Row]:
        by_stem: dict[str, tuple[list[str], list[str]]] = {}
        for side, folder in enumerate(self._folders):
            for name in list_files(folder, EXTENSIONS, recursive=True):
                by_stem.setdefault(unicodedata.normalize("NFC", os.path.splitext(name)[0]), ([], []))[side].append(name)
        top1, top2 = (os.path.relpath(folder, self.root) for folder in self._folders)
        for _, (left, right) in sorted(by_stem.items()):
            # Where one stem has several extensions, only whole names can say which belong together.
            matched = [(left[0], right[0])] if len(left) == len(right) == 1 else [(n, n) for n in left if n in right]
            for folder, names, used in zip(self._folders, (left, right), (0, 1), strict=True):
                self.unmatched += [os.path.join(folder, n) for n in names if all(n != pair[used] for pair in matched)]
            for first, second in matched:
                yield {"img1": f"{top1}/{first}", "img2": f"{top2}/{second}"}


class PairList(ListedPairs):
    """Pairs listed in a CSV or JSON Lines table, as paths relative to the table.

    The columns are `img1`, `img2` and any of `flow`, `homography`, `disparity`, `corres`, `mask` and `mask2`. A row
    with no truth is an aligned pair. A `scene` column guides `split`. `disparity_scale` is the units per pixel of
    disparities stored as whole numbers; for a 16-bit PNG it defaults to 256.
    """

    _readers = {
        "flow": read_flow,
        "homography": read_homography,
        "corres": read_matches,
        "mask": read_mask,
        "mask2": read_mask,
    }

    def __init__(
        self, file: StrPath, *, disparity_scale: float | None = None, exif: bool = False, levels: Levels = None
    ) -> None:
        self._file = os.path.expanduser(file)
        if not os.path.isfile(self._file):
            raise MissingError(f"{self._file}: no such file. Expected a CSV or JSON Lines table with img1 and img2.")
        self._scale = None if disparity_scale is None else number("disparity_scale", disparity_scale, 1e-6)
        self._expected = f"the files named in the rows of {self._file}"
        super().__init__(os.path.dirname(self._file) or ".", exif=exif, levels=levels)

    def _list(self) -> Iterator[Row]:
        for line, cells in read_table(self._file, ("img1", "img2")):
            try:
                yield self._checked(cells)
            except ValueError as error:
                raise DataError(f"{self._file}, line {line}: {error}") from error

    def _checked(self, cells: dict[str, Any]) -> Row:
        has_truth = any(key in cells for key in _TRUTH)
        # Other columns are ignored, unless that would quietly make a pair count as aligned, or lose its mask.
        for key in sorted(cells.keys() - set(_COLUMNS)):
            nearest = difflib.get_close_matches(key[:40], _COLUMNS[:-1], 1, 0.75)
            if nearest or (not has_truth and str(cells[key]).lower().endswith(_TRUTH_ENDINGS)):
                hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Truth goes under one of: {', '.join(_TRUTH)}."
                raise ValueError(f"unknown column {key[:40]!r}. {hint}")
        row: Row = {"scene": str(cells["scene"])} if "scene" in cells else {}
        for key in _COLUMNS[:-1]:
            if key in cells or key in ("img1", "img2"):
                if not isinstance(path := cells.get(key), str) or "\n" in path or len(path) > 2000:
                    raise ValueError(f"{key} must be a path, got {path!r:.80}" if key in cells else f"{key} is empty")
                row[key] = path.replace("\\", "/")
        if "disparity" in row:
            if "flow" in row:
                raise ValueError("a row may have a flow or a disparity, not both")
            row["flow"] = row["disparity"]
        return row

    def _readers_for(self, row: Row) -> Mapping[str, Reader]:
        return (
            {**self._readers, "flow": partial(read_disparity, scale=self._scale)}
            if "disparity" in row
            else self._readers
        )
