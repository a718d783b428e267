"""ScanNet, as its Python tool exports it."""

import os
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...extend import (
    Cache,
    DataError,
    Folder,
    IntensityRange,
    PosedFrame,
    PosedPairs,
    Scene,
    StrPath,
    absolute,
    interval,
    read_index,
    read_matrix,
    whole_number,
)
from .names import files_at, parts
from .posed_layouts import ANY_DEPTH, is_complete

_SENSOR_SIZES = (640, 480), (1296, 968)
_PIECE = 1 << 15  # Rows of an index that are worked on at a time: it can have hundreds of millions.


class ScanNet(PosedPairs):
    """ScanNet's exported scenes. Their depth and poses are good to a few pixels, not to a fraction of one.

    Every `step`-th frame is paired with the next such; in a short scan the step shrinks to a quarter of its length.
    `index` instead takes the pairs from LoFTR's .npz file or a folder of them, and `overlap` keeps those whose
    score there is within that range. Frames that lack a pose or a file are left out. With a `cache`, a second start
    reads no pose.
    """

    layout = "scene<id>/ with color/<n>.jpg, depth/<n>.png, pose/<n>.txt and intrinsic/intrinsic_{color,depth}.txt"
    harmless_folders: tuple[str, ...] = ("label*", "instance*", "*_2d-label*", "*_2d-instance*", "intrinsic", "tasks")
    skips_missing = True

    def __init__(
        self,
        root: StrPath,
        index: StrPath | None = None,
        *,
        step: int = 10,
        overlap: tuple[float, float] | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
        cache: Cache | StrPath | None = None,
    ) -> None:
        self._index, self._step = index, whole_number("step", step, 1)
        if index is not None and step != 10:
            raise ValueError("step would have no effect, since `index` lists the pairs")
        if index is None and overlap is not None:
            raise ValueError("overlap filters the pairs of an `index`, and there is none")
        self._overlap = None if overlap is None else interval("overlap", overlap, 0, 1)
        self._indexed: dict[str, tuple[set[str], list[np.ndarray]]] = {}  # For each scan, its index files and pairs.
        if index is not None:
            self.harmless_folders = (*self.harmless_folders, "scene*", "*index*", "*indices*", os.path.basename(index))
        super().__init__(root, exif=exif, levels=levels, cache=cache)
        self._indexed = {}

    def find_scenes(self, folder: Folder) -> list[str]:
        found = folder.find_all("pose", depth=ANY_DEPTH)
        if self._index is None:
            return found
        scans: dict[str, str] = {}  # Of several copies of a scan, the index means the one nearest to the root.
        for poses in sorted(found, key=lambda name: name.count("/")):
            top = parts(poses, 1)[0]
            scans.setdefault(_Scan(folder, top).name, top)
        self._indexed = {}
        for path in files_at(folder, self._index, (".npz",)):
            if os.path.basename(path) != "intrinsics.npz":
                for name, piece in _indexed(path, self._overlap):
                    files, pieces = self._indexed.setdefault(name, (set(), []))
                    files.add(absolute(path))
                    pieces.append(piece)
        if missing := sorted(self._indexed.keys() - scans.keys()):
            raise DataError(f"{self.root}: the index names {missing[0]}, which is not there. Expected {self.layout}.")
        for name in sorted(scans.keys() - self._indexed.keys()):
            folder.notes.leave_out("scene", name, "are not in the index", is_expected=True)
        return [f"{scans[name]}pose" for name in sorted(self._indexed)]

    def read_scene(self, folder: Folder, name: str) -> Iterator[Scene]:
        scan = _Scan(folder, parts(name, 1)[0])
        scan.note_extrinsics()
        if self._index is None:
            yield scan.stepped(self._step)
            return
        files, pieces = self._indexed[scan.name]
        for path in files:
            folder.watched(path)
            folder.watched(os.path.dirname(path))  # A further file there may list more pairs.
        yield scan.listed(pieces)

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

    def note_extrinsics(self) -> None:
        """Note a transform between the two sensors. It is not applied, since ScanNet aligns depth with colour."""
        for camera in ("color", "depth"):
            name = f"{self._top}intrinsic/extrinsic_{camera}.txt"
            if not self._folder.kind(name):
                continue
            try:
                is_identity = np.allclose(read_matrix(self._folder.watched(name), (4, 4)), np.eye(4), atol=1e-4)
            except DataError:
                is_identity = False
            if not is_identity:
                self._folder.notes.caution(
                    "an extrinsic matrix is no identity, and is not applied: depth is taken as aligned with colour",
                    name,
                )

    def stepped(self, step: int) -> Scene:
        """Return every `step`-th frame, paired with the next. After an unusable frame, the very next one is tried."""
        numbers = self._numbers_in("pose", ".txt")
        posed = set(numbers)
        for number in self._numbers_in("color", ".jpg"):
            if number not in posed:
                self._folder.notes.leave_out("frame", f"{self._top}color/{number}.jpg", "have no camera file")

        step = min(step, max(1, len(numbers) // 4))
        frames: list[PosedFrame] = []
        usable = []
        place = 0
        while place < len(numbers):
            frame = self.frame(numbers[place])
            if is_complete(self._folder, frame):
                usable.append(len(frames))
                place += step
            else:
                place += 1
            frames.append(frame)
        return Scene(frames, list(pairwise(usable)), is_ordered=True)

    def _numbers_in(self, subfolder: str, ending: str) -> list[str]:
        """Return the numbers of the frames that have a file there, in their order."""
        if not self._folder.kind(self._top + subfolder):
            return []
        stems = (name[: -len(ending)] for name in self._folder.files(self._top + subfolder, (ending,)))
        return sorted((stem for stem in stems if stem.isdecimal()), key=int)

    def listed(self, pieces: list[np.ndarray]) -> Scene:
        """From (M, 2) arrays of frame numbers, which are used up."""
        numbers = np.unique(np.concatenate([np.unique(piece) for piece in pieces]))
        for k, piece in enumerate(pieces):
            pieces[k] = np.searchsorted(numbers, piece).astype(np.min_scalar_type(len(numbers)))
        pairs = np.concatenate(pieces)
        pieces.clear()
        self._folder.watched(f"{self._top}pose")
        return Scene([self.frame(str(number)) for number in numbers.tolist()], pairs, is_ordered=True)

    def frame(self, number: str) -> PosedFrame:
        names = (f"intrinsic/intrinsic_{camera}.txt" for camera in ("color", "depth"))
        self._intrinsics = self._intrinsics or [
            read_matrix(self._folder.watched(self._top + name), (4, 4))[:3, :3] for name in names
        ]
        return PosedFrame(
            f"{self._top}color/{number}.jpg",
            f"{self._top}depth/{number}.png",
            self._intrinsics[0],
            read_matrix(self._folder.path(f"{self._top}pose/{number}.txt"), (4, 4)),
            self.name.split("_")[0],
            to_world=True,
            depth_scale=1000.0,
            depth_intrinsics=self._intrinsics[1],
        )


def _indexed(path: str, overlap: tuple[float, float] | None) -> Iterator[tuple[str, np.ndarray]]:
    """Scans, each with some of its pairs of frame numbers."""
    index = read_index(path, ["name"] if overlap is None else ["name", "score"])
    rows = np.asarray(index.get("name"))
    if rows.shape[1:] != (4,) or rows.dtype.kind not in "iuf" or rows.min(initial=0) < 0:
        raise DataError(f"{path}: expected an array 'name' with rows of scene, scan and two frames")
    is_kept = np.ones(len(rows), bool)
    if overlap is not None:
        if np.shape(index.get("score", 0)) != (len(rows),):
            raise DataError(f"{path}: it has no 'score' for each pair, so `overlap` cannot be applied")
        is_kept &= index["score"] >= overlap[0]
        is_kept &= index.pop("score") <= overlap[1]
    for start in range(0, len(rows), _PIECE):
        piece = rows[start : start + _PIECE][is_kept[start : start + _PIECE]].astype(np.int64)
        scans = piece[:, 0] << 32 | piece[:, 1]
        for scan in np.unique(scans).tolist():
            pairs = piece[scans == scan, 2:]
            yield f"scene{scan >> 32:04d}_{scan & 0xFFFFFFFF:02d}", pairs.astype(np.min_scalar_type(pairs.max()))
