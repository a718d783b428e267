"""ScanNet, as its Python tool exports it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..errors import DataError, StrPath, reading
from ..files.listing import list_files
from ..files.pickles import read_index
from ..files.text import read_matrix
from ..transforms.arguments import whole_number
from ..transforms.matrices import Array, Size, invert, resizing
from ..transforms.pixels import Levels
from ..truth.depth import Frame
from .base import Request
from .listed import Row, parts
from .posed import PosedPairs, Scene, frame_row


class ScanNet(PosedPairs):
    """ScanNet's exported scenes. Their depth and poses are good to a few pixels, not to a fraction of one.

    Every `step`-th frame is paired with the next such; in a short scan the step shrinks to a quarter of its length.
    `index` instead takes the pairs from LoFTR's .npz file or a folder of them. Frames with no pose are dropped.
    """

    _expected = "scene<id>/ with color/<n>.jpg, depth/<n>.png, pose/<n>.txt and intrinsic/intrinsic_{color,depth}.txt"
    _depth_scale = 1000.0

    def __init__(
        self, root: StrPath, index: StrPath | None = None, *, step: int = 10, exif: bool = False, levels: Levels = None
    ) -> None:
        self._index, self._step = index, whole_number("step", step, 1)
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
            rows = {number: self._row_of(folders[scan], str(number)) for number in np.unique(pairs).tolist()}
            places = {number: k for k, number in enumerate(number for number, row in rows.items() if row)}
            yield (
                [row for row in rows.values() if row],
                [(places[a], places[b]) for a, b in pairs if rows[a] and rows[b]],
            )

    def _scan(self, top: str) -> str:
        return os.path.basename(os.path.abspath(self._path(top)))

    def _stepped(self, top: str) -> Scene:
        stems = (name[:-4] for name in list_files(self._path(top, "pose"), (".txt",)))
        numbers = sorted((stem for stem in stems if stem.isdecimal()), key=int)
        step, place, frames = min(self._step, max(1, len(numbers) // 4)), 0, []
        while place < len(numbers):
            row = self._row_of(top, numbers[place])
            frames += [row] if row else []
            place += step if row else 1
        return frames, list(pairwise(range(len(frames))))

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

    def _row_of(self, top: str, number: str) -> Row | None:
        pose = read_matrix(path := self._path(top, "pose", f"{number}.txt"), (4, 4))
        if not np.isfinite(pose).all():  # Tracking was lost.
            return None
        if getattr(self, "_calibrated", None) != top:
            self._calibrated, self._colour, self._depth = (
                top,
                self._intrinsics(top, "color"),
                self._intrinsics(top, "depth"),
            )
        with reading(path):
            image, depth, place = f"{top}color/{number}.jpg", f"{top}depth/{number}.png", self._scan(top).split("_")[0]
            return frame_row(image, depth, self._colour, np.linalg.inv(pose), place, depth_K=self._depth.tolist())

    def _intrinsics(self, top: str, camera: str) -> Array:
        return read_matrix(self._path(top, "intrinsic", f"intrinsic_{camera}.txt"), (4, 4))[:3, :3]

    def _frame(self, row: Row, size: Size, request: Request) -> Frame:
        frame, depth_intrinsics = super()._frame(row, size, request), np.array(row["depth_K"])
        if abs(row["K"][0][2] / size[0] - 0.5) < 0.1:
            return replace(frame, depth_from_image=depth_intrinsics @ invert(frame.camera.intrinsics))
        # The principal point is far from the middle, so the colour images have been resized, as is common.
        depth = frame.load()  # type: ignore[misc]
        intrinsics = resizing((depth.shape[1], depth.shape[0]), size) @ depth_intrinsics
        return replace(frame, camera=replace(frame.camera, intrinsics=intrinsics), load=lambda: depth)
