"""The base of adapters: a table of file names, and a reader for each column of truth."""

import json
import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from ..errors import DataError, StrPath
from ..files.listing import Names, existing_folder
from ..files.store import Reader
from ..lazy import lazy
from ..pair import Pair
from ..transforms.matrices import Size
from ..transforms.pixels import Levels
from ..transforms.view import View
from .base import Request, checked_index, view_of
from .meta import assemble
from .pairs import Identity, PairDataset
from .synthetic import aligned

Row = dict[str, Any]

_ON_IMAGE = {"flow": 0, "mask": 0, "occluded": 0, "mask2": 1, "flow21": 1, "occluded21": 1}


class ListedPairs(PairDataset):
    """Pairs given as rows: `img1`, `img2`, perhaps `scene`, and a path for each part of the truth in `_readers`.

    Paths are relative to `root`. A row with no truth is an aligned pair. Pair i has images 2i and 2i + 1.
    """

    _expected = ""  # What the root must hold, for errors.
    _readers: Mapping[str, Reader] = {}
    _flow_grid = 1  # Flow samples per pixel, along each axis.

    def __init__(self, root: StrPath, *, exif: bool = False, levels: Levels = None, lazy: bool = False) -> None:
        self.root = os.path.expanduser(root)
        self._configure(exif, levels)
        if not lazy:
            self.npairs = len(self._rows)

    def _list(self) -> Iterable[Row]:
        raise NotImplementedError

    @lazy
    def _rows(self) -> Names:
        existing_folder(self.root, self._expected)
        rows = Names(json.dumps(row, separators=(",", ":")) for row in self._list())
        if not rows:
            raise DataError(f"{self.root}: no pairs found. Expected {self._expected}.")
        return rows

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return len(self._rows)

    @lazy
    def nimg(self) -> int:  # type: ignore[override]
        return 2 * self.npairs

    def get_key(self, i: int) -> str:
        pair, side = divmod(checked_index(i, self.nimg), 2)
        return self._row(pair)[f"img{side + 1}"]

    def _row(self, i: int) -> Row:
        return json.loads(self._rows[i])

    def _path(self, *names: str) -> str:
        return os.path.join(self.root, *names)

    def _identify(self, i: int, epoch: int) -> Identity:
        row = self._row(i)
        return Identity(type(self).__name__, f"{row['img1']} -> {row['img2']}", row.get("scene") or row["img1"])

    def _describe(self, i: int, request: Request) -> Pair:
        return self._pair(self._row(i), view_of(self, 2 * i, request), view_of(self, 2 * i + 1, request), request)

    def _pair(self, row: Row, view1: View, view2: View, request: Request) -> Pair:
        sizes = view1.size, view2.size
        parts: dict[str, Any] = {
            key: partial(self._part, key, reader, self._path(row[key]), sizes, request)
            for key, reader in self._readers.items()
            if key in row
        }
        if not parts.keys() & {"flow", "homography", "corres"}:
            parts["homography"] = lambda: aligned(view1, view2).truth.homography
        return assemble(view1, view2, parts)

    def _part(self, key: str, reader: Reader, path: str, sizes: tuple[Size, Size], request: Request) -> Any:
        if key not in _ON_IMAGE:
            return reader(path)
        plane, (width, height) = request.store.plane(reader, path), sizes[_ON_IMAGE[key]]
        grid = self._flow_grid if key.startswith("flow") else 1
        if plane.shape[:2] not in ((height, width), (grid * height, grid * width)):
            found = f"{plane.shape[1]} x {plane.shape[0]}"
            raise DataError(f"{path}: its size is {found}, but image {_ON_IMAGE[key] + 1} is {width} x {height}")
        return plane
