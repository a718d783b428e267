"""ScanNet, as its Python tool exports it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..errors import DataError, StrPath
from ..files.listing import list_files
from ..files.numbers import read_matrix
from ..files.pickles import read_index
from ..transforms.arguments import whole_number
from ..transforms.matrices import Array, Size, invert, resizing
from ..transforms.pixels import Levels
from ..truth.depth import Frame
from .base import Request
from .fit import check_not_turned
from .listed import Row, parts
from .posed import PosedPairs, Scene, checked_intrinsics, frame_row, inverse_pose

_SENSOR_SIZES = (640, 480), (1296, 968)


class ScanNet(PosedPairs):
    """ScanNet's exported scenes. Their depth and poses are good to a few pixels, not to a fraction of one.

    Every `step`-th frame is paired with the next such; in a short scan the step shrinks to a quarter of its length.
    `index` instead takes the pairs from LoFTR's .npz file or a folder of them. Frames with no pose are left out.
    """

    _expected = "scene<id>/ with color/<n>.jpg, depth/<n>.png, pose/<n>.txt and intrinsic/intrinsic_{color,depth}.txt"
    _depth_scale = 1000.0

    def __init__(
        self, root: StrPath, index: StrPath | None = None, *, step: int = 10, exif: bool = False, levels: Levels = None
    ) -> None:
        self._index, self._step = index, whole_number("step", step, 1)
        if index is not None and step != 10:
            raise ValueError("step would have no effect, since `index` lists the pairs")
        super().__init__(root, exif=exif, levels=levels)

    def _scenes(self) -> Iterator[Scene]:
        folders = {self._scan(top): top for top in (parts(pose, 1)[0] for pose in self._find("pose"))}
        if self._index is None:
            for top in folders.values():
                yield self._stepped(top)
            return
        for scan, pairs in self._indexed(self._given(self._index)).items():
            if scan not in folders:
                raise DataError(f"{self.root}: the index names {scan}, which is not there. Expected {self._expected}.")
            numbers, places = np.unique(pairs, return_inverse=True)
            yield [self._row_of(folders[scan], str(number)) for number in numbers.tolist()], places

    def _scan(self, top: str) -> str:
        return os.path.basename(os.path.abspath(self._path(top)))

    def _stepped(self, top: str) -> Scene:
        stems = (name[:-4] for name in list_files(self._path(top, "pose"), (".txt",)))
        numbers = sorted((stem for stem in stems if stem.isdecimal()), key=int)
        step, place, frames = min(self._step, max(1, len(numbers) // 4)), 0, []
        while place < len(numbers):
            frames.append(row := self._row_of(top, numbers[place]))
            place += 1 if row["pose"] is None else step
        return frames, list(pairwise(k for k, row in enumerate(frames) if row["pose"] is not None))

    def _indexed(self, index: str) -> dict[str, list[tuple[int, int]]]:
        paths = (
            [os.path.join(index, name) for name in list_files(index, (".npz",))] if os.path.isdir(index) else [index]
        )
        by_scan: dict[str, list[tuple[int, int]]] = {}
        for path in (path for path in paths if os.path.basename(path) != "intrinsics.npz"):
            names = np.asarray(read_index(path, ["name"]).get("name"))
            if names.shape[1:] != (4,):
                raise DataError(f"{path}: expected an array 'name' with rows of scene, scan and two frames")
            for scene, scan, first, second in names.astype(int).tolist():
                by_scan.setdefault(f"scene{scene:04d}_{scan:02d}", []).append((first, second))
        return dict(sorted(by_scan.items()))

    def _row_of(self, top: str, number: str) -> Row:
        pose = read_matrix(path := self._path(top, "pose", f"{number}.txt"), (4, 4))
        if getattr(self, "_calibrated", None) != top:
            self._calibrated, self._colour, self._depth = (
                top,
                self._intrinsics(top, "color"),
                self._intrinsics(top, "depth"),
            )
        image, depth, place = f"{top}color/{number}.jpg", f"{top}depth/{number}.png", self._scan(top).split("_")[0]
        return frame_row(image, depth, self._colour, inverse_pose(pose, path), place, depth_K=self._depth.tolist())

    def _intrinsics(self, top: str, camera: str) -> Array:
        path = self._path(top, "intrinsic", f"intrinsic_{camera}.txt")
        return checked_intrinsics(read_matrix(path, (4, 4))[:3, :3], path)

    def _intrinsics_for(self, row: Row, size: Size) -> Array:
        return _fitted(np.array(row["K"]), size, self._path(row["image"]))

    def _frame(self, row: Row, size: Size, request: Request) -> Frame:
        frame = super()._frame(row, size, request)
        depth = self._nearness(row, size, request)
        depth_intrinsics = _fitted(np.array(row["depth_K"]), (depth.shape[1], depth.shape[0]), self._path(row["depth"]))
        return replace(frame, load=lambda: depth, depth_from_image=depth_intrinsics @ invert(frame.camera.intrinsics))


def _fitted(intrinsics: Array, size: Size, path: str) -> Array:
    """The exporter resizes pictures, but writes their K as it was. The principal point tells for which size."""
    told = round(2 * intrinsics[0, 2] + 1), round(2 * intrinsics[1, 2] + 1)
    nearest = min((size, *_SENSOR_SIZES), key=lambda known: np.abs(np.divide(told, known) - 1).max())
    original = nearest if np.abs(np.divide(told, nearest) - 1).max() < 0.1 else told
    if min(original) < 16:
        raise DataError(f"{path}: its intrinsics are not in pixels: the principal point is {intrinsics[:2, 2]}")
    check_not_turned(path, size, original, "Its intrinsics are for the picture as it was exported.")
    return resizing(original, size) @ intrinsics
