"""The base of adapters: a table of file names, and a reader for each column of truth."""

import glob
import json
import os
import re
from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError, MissingError, SizeError, StrPath
from ..files.listing import Names, existing_folder
from ..files.store import Reader
from ..lazy import lazy
from ..pair import Pair
from ..transforms.matrices import Size, resizing
from ..transforms.pixels import Levels
from ..transforms.view import View
from .base import Request, checked_index, view_of
from .fit import NOT_ALIGNED, check_not_turned
from .meta import assemble
from .pairs import Identity, PairDataset

Row = dict[str, Any]

_ON_IMAGE = {"flow": 0, "mask": 0, "occluded": 0, "mask2": 1, "flow21": 1, "occluded21": 1}


def parts(path: str, count: int) -> list[str]:
    """The folders above a path's last `count` parts, with a closing slash or empty, and then those parts."""
    pieces = path.split("/")
    return ["".join(f"{piece}/" for piece in pieces[:-count]), *pieces[-count:]]


def numbered(path: str, step: int) -> str:
    """The path of the frame `step` later, whose number comes just before the extension."""
    return re.sub(r"\d+(?=\.\w+$)", lambda number: f"{int(number[0]) + step:0{len(number[0])}d}", path)


class Rows:
    """Dicts held as packed text, which workers can read without copying."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._texts = Names(json.dumps(row, separators=(",", ":")) for row in rows)

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, i: int) -> Row:
        return json.loads(self._texts[i])


class ListedPairs(PairDataset):
    """Pairs given as rows: `img1`, `img2`, perhaps `scene`, and a path for each part of the truth in `_readers`.

    Paths are relative to `root`. A row with no truth is an aligned pair. Pair i has images 2i and 2i + 1.
    """

    _expected = ""  # What the root must hold, for errors.
    _readers: Mapping[str, Reader] = {}
    _is_lazy = False  # List at first use, and not at construction.
    _flow_grid = 1  # Flow samples per pixel, along each axis.

    def __init__(self, root: StrPath, *, exif: bool = False, levels: Levels = None) -> None:
        self.root = os.path.expanduser(root)
        self._configure(exif, levels)
        if not self._is_lazy:
            self.npairs = len(self._rows)

    def _list(self) -> Iterable[Row]:
        raise NotImplementedError

    def _table(self) -> Any:
        return Rows(self._list())

    def _readers_for(self, row: Row) -> Mapping[str, Reader]:
        return self._readers

    @lazy
    def _rows(self) -> Rows:
        existing_folder(self.root, self._expected)
        rows = self._table()
        if not rows:
            raise DataError(f"{self.root}: no pairs found. Expected {self._expected}.")
        # One missing file is for the loader's policy. If none of a sample is there, a download is missing.
        for key in ("img1", "img2"):
            paths = [self._path(rows[i][key]) for i in range(0, len(rows), len(rows) // 20 + 1)]
            if not any(map(os.path.exists, paths)):
                raise MissingError(f"{paths[0]}: no such file. Expected {self._expected}.")
        return rows

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return len(self._rows)

    @lazy
    def nimg(self) -> int:  # type: ignore[override]
        return 2 * self.npairs

    def get_key(self, i: int) -> str:
        pair, side = divmod(checked_index(i, self.nimg), 2)
        return self._rows[pair][f"img{side + 1}"]

    def _path(self, *names: str) -> str:
        return os.path.join(self.root, *names)

    def _given(self, path: StrPath) -> str:
        """A path from the user, which may be relative to `root`."""
        return os.fspath(path) if os.path.exists(path) else self._path(os.fspath(path))

    def _find(self, *patterns: str, depth: int = 4) -> list[str]:
        """Sorted matches of the first glob pattern that has any, in `root` or as few folders below it as need be."""
        for level in range(depth):
            for pattern in patterns:
                if found := glob.glob("*/" * level + pattern, root_dir=self.root):
                    return sorted(path.replace(os.sep, "/") for path in found)
        return []

    def _first(self, *paths: str) -> str:
        """The first path that exists, or else the last, for an error to name."""
        return next((path for path in paths if os.path.exists(self._path(path))), paths[-1])

    def _present(self, **paths: str) -> Row:
        return {key: path for key, path in paths.items() if os.path.exists(self._path(path))}

    def _identify(self, i: int, epoch: int) -> Identity:
        row = self._rows[i]
        return Identity(type(self).__name__, f"{row['img1']} -> {row['img2']}", row.get("scene") or row["img1"])

    def _images_of(self, i: int) -> Iterable[Hashable]:
        row = self._rows[i]
        return [os.path.abspath(self._path(row[key])) for key in ("img1", "img2")]

    def _describe(self, i: int, request: Request) -> Pair:
        return self._pair(self._rows[i], view_of(self, 2 * i, request), view_of(self, 2 * i + 1, request), request)

    def _pair(self, row: Row, view1: View, view2: View, request: Request) -> Pair:
        sizes = view1.size, view2.size
        truth: dict[str, Any] = {
            key: partial(self._part, key, reader, self._path(row[key]), sizes, request)
            for key, reader in self._readers_for(row).items()
            if key in row
        }
        if "matrix" in row:
            truth["homography"] = partial(np.array, row["matrix"])
        if not truth.keys() & {"flow", "homography", "corres"}:
            check_not_turned(self._path(row["img2"]), sizes[1], sizes[0], NOT_ALIGNED)
            truth["homography"] = partial(resizing, *sizes)
        return assemble(view1, view2, truth)

    def _part(self, key: str, reader: Reader, path: str, sizes: tuple[Size, Size], request: Request) -> Any:
        if key not in _ON_IMAGE:
            return reader(path)
        plane, (width, height) = request.store._plane(reader, path), sizes[_ON_IMAGE[key]]
        grid = self._flow_grid if key.startswith("flow") else 1
        if plane.shape[:2] not in ((height, width), (grid * height, grid * width)):
            sizes_differ = f"{plane.shape[1]} x {plane.shape[0]}, but image {_ON_IMAGE[key] + 1} is {width} x {height}"
            raise SizeError(f"{path}: its size is {sizes_differ}", plane.shape[1::-1], (width, height))
        return plane
