"""ScanNet, as its Python tool exports it."""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ...extend import (
    DataError,
    Folder,
    PosedFrame,
    PosedPairs,
    StrPath,
    Tones,
    absolute,
    read_index,
    read_matrix,
    whole_number,
)
from .names import files_at, parts

_SENSOR_SIZES = (640, 480), (1296, 968)


class ScanNet(PosedPairs):
    """ScanNet's exported scenes. Their depth and poses are good to a few pixels, not to a fraction of one.

    Every `step`-th frame is paired with the next such; in a short scan the step shrinks to a quarter of its length.
    `index` instead takes the pairs from LoFTR's .npz file or a folder of them. Frames with no pose are left out.
    """

    layout = "scene<id>/ with color/<n>.jpg, depth/<n>.png, pose/<n>.txt and intrinsic/intrinsic_{color,depth}.txt"

    def __init__(
        self, root: StrPath, index: StrPath | None = None, *, step: int = 10, exif: bool = False, levels: Tones = None
    ) -> None:
        self._index, self._step = index, whole_number("step", step, 1)
        if index is not None and step != 10:
            raise ValueError("step would have no effect, since `index` lists the pairs")
        super().__init__(root, exif=exif, levels=levels)

    def list_scenes(self, folder: Folder) -> Iterator[tuple[list[PosedFrame], Any]]:
        tops = (parts(poses, 1)[0] for poses in folder.find("pose"))
        scans = {scan.name: scan for scan in (_Scan(folder, top) for top in tops)}
        if self._index is None:
            yield from (scan.stepped(self._step) for scan in scans.values())
            return
        for name, pairs in _indexed(files_at(folder, self._index, (".npz",))).items():
            if name not in scans:
                raise DataError(f"{self.root}: the index names {name}, which is not there. Expected {self.layout}.")
            numbers, places = np.unique(pairs, return_inverse=True)
            yield [scans[name].frame(str(number)) for number in numbers.tolist()], places

    def calibrated_size(self, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[int, int]:
        """The exporter resizes pictures, but writes their K as it was. The principal point tells for which size."""
        told = round(2 * intrinsics[0, 2] + 1), round(2 * intrinsics[1, 2] + 1)
        if min(told) < 16:
            raise ValueError(f"its intrinsics are not in pixels: the principal point is {intrinsics[:2, 2]}")
        nearest = min((size, *_SENSOR_SIZES), key=lambda known: np.abs(np.divide(told, known) - 1).max())
        return nearest if np.abs(np.divide(told, nearest) - 1).max() < 0.1 else told


class _Scan:
    def __init__(self, folder: Folder, top: str) -> None:
        self._folder, self._top, self.name = folder, top, os.path.basename(absolute(folder.path(top)))
        self._intrinsics: list[np.ndarray] = []

    def stepped(self, step: int) -> tuple[list[PosedFrame], Any]:
        stems = (name[:-4] for name in self._folder.files(f"{self._top}pose", (".txt",)))
        numbers = sorted((stem for stem in stems if stem.isdecimal()), key=int)
        step, place, frames = min(step, max(1, len(numbers) // 4)), 0, []
        while place < len(numbers):
            frames.append(frame := self.frame(numbers[place]))
            place += step if frame.has_pose else 1
        return frames, list(pairwise(k for k, frame in enumerate(frames) if frame.has_pose))

    def frame(self, number: str) -> PosedFrame:
        names = (f"intrinsic/intrinsic_{camera}.txt" for camera in ("color", "depth"))
        self._intrinsics = self._intrinsics or [self._matrix(name)[:3, :3] for name in names]
        return PosedFrame(
            f"{self._top}color/{number}.jpg",
            f"{self._top}depth/{number}.png",
            self._intrinsics[0],
            self._matrix(f"pose/{number}.txt"),
            self.name.split("_")[0],
            to_world=True,
            depth_scale=1000.0,
            depth_intrinsics=self._intrinsics[1],
        )

    def _matrix(self, name: str) -> np.ndarray:
        return read_matrix(self._folder.path(self._top + name), (4, 4))


def _indexed(paths: list[str]) -> dict[str, list[tuple[int, int]]]:
    by_scan: dict[str, list[tuple[int, int]]] = {}
    for path in (path for path in paths if os.path.basename(path) != "intrinsics.npz"):
        names = np.asarray(read_index(path, ["name"]).get("name"))
        if names.shape[1:] != (4,):
            raise DataError(f"{path}: expected an array 'name' with rows of scene, scan and two frames")
        for scene, scan, first, second in names.astype(int).tolist():
            by_scan.setdefault(f"scene{scene:04d}_{scan:02d}", []).append((first, second))
    return dict(sorted(by_scan.items()))
