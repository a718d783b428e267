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
_DEFAULT_GAP = 10
_PIECE = 1 << 15  # An index can have hundreds of millions of rows, so it is processed this many rows at a time.


class ScanNet(PosedPairs):
    """ScanNet: RGB-D scans of rooms, as its Python tool exports them from the `.sens` files.

    The ground truth follows from depth and poses, in metres. It is accurate to a few pixels, and not to a fraction of a
    pixel. No pip extra is needed. The expected layout is:

    ```text
    scene0000_00/color/0.jpg
    scene0000_00/depth/0.png                        in millimetres
    scene0000_00/pose/0.txt                         camera to world
    scene0000_00/intrinsic/intrinsic_color.txt
    scene0000_00/intrinsic/intrinsic_depth.txt
    ```

    Pairs are chosen by `gap`, or taken from an `index`. Frames that lack a pose or a file are left out, with a warning.
    If the images were exported at another size, the intrinsics are scaled to them. Depth is taken as aligned with
    colour, so the files `extrinsic_*.txt` are not applied.

    Args:
        root: One scan, or a folder of scans at any depth. It may be a zip file or a URL.
        index: LoFTR's `.npz` list of pairs, or a folder of such lists. The path may be relative to `root`. With None,
            the pairs are chosen by `gap`.
        gap: The distance between the two frames of a pair, in exported frames. With 10, the pairs are frames (0, 10),
            (10, 20) and so on. In a short scan, the gap is reduced to a quarter of the scan's length. It cannot be
            combined with `index`.
        overlap: The range `(low, high)` of the overlap score that a pair must have in the `index`, as fractions from 0
            to 1. With None, all pairs of the index are used.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        cache: A folder or a `Cache` that keeps the scenes and their pairs, so that a second start reads no pose file.
        step: The former name of `gap`, for older programs.

    Example:
        >>> from pairdata import PairLoader, ScanNet
        >>> pairs = ScanNet("scannet/scans", gap=20)
        >>> sample = PairLoader(pairs, crop=(240, 320), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 240, 320), (4, 4))
    """

    layout = "scene<id>/ with color/<n>.jpg, depth/<n>.png, pose/<n>.txt and intrinsic/intrinsic_{color,depth}.txt"
    harmless_folders: tuple[str, ...] = ("label*", "instance*", "*_2d-label*", "*_2d-instance*", "intrinsic", "tasks")
    skips_missing = True

    def __init__(
        self,
        root: StrPath,
        index: StrPath | None = None,
        *,
        gap: int = _DEFAULT_GAP,
        overlap: tuple[float, float] | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
        cache: Cache | StrPath | None = None,
        step: int = _DEFAULT_GAP,
    ) -> None:
        # `_passed_names` lacks the arguments that a subclass supplies, so the values are compared as well.
        if {"gap", "step"} <= set(self._passed_names) or _DEFAULT_GAP not in (gap, step):
            raise TypeError("ScanNet got both `gap` and `step`, which is the former name of `gap`. Pass only `gap`.")
        name, value = ("gap", gap) if step == _DEFAULT_GAP else ("step", step)
        self._index, self._gap = index, whole_number(name, value, 1)
        if index is not None and self._gap != _DEFAULT_GAP:
            raise ValueError(f"{name} would have no effect, since `index` lists the pairs. Pass only one of the two.")
        if index is None and overlap is not None:
            raise ValueError("overlap filters the pairs of an `index`, and there is none. Pass `index`, or use `gap`.")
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
        scans: dict[str, str] = {}  # If a scan has several copies, the copy nearest to the root is used.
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
        missing = sorted(self._indexed.keys() - scans.keys())
        if missing:
            raise DataError(f"{self.root}: the index names {missing[0]}, which is not there. Expected {self.layout}.")
        for name in sorted(scans.keys() - self._indexed.keys()):
            folder.notes.leave_out("scene", name, "are not in the index", is_expected=True)
        return [f"{scans[name]}pose" for name in sorted(self._indexed)]

    def read_scene(self, folder: Folder, name: str) -> Iterator[Scene]:
        scan = _Scan(folder, parts(name, 1)[0])
        scan.note_extrinsics()
        if self._index is None:
            yield scan.with_gap(self._gap)
            return
        files, pieces = self._indexed[scan.name]
        for path in files:
            folder.watched(path)
            folder.watched(os.path.dirname(path))  # A further file there may list more pairs.
        yield scan.listed(pieces)

    def calibrated_size(self, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[int, int]:
        # The exporter can resize the images, but writes their original K. Its principal point implies their size.
        implied = round(2 * intrinsics[0, 2] + 1), round(2 * intrinsics[1, 2] + 1)
        if min(implied) < 16:
            raise ValueError(
                f"its intrinsics are not in pixels: the principal point is {intrinsics[:2, 2]}. "
                "Use the files in intrinsic/ as ScanNet's exporter writes them."
            )

        def relative_difference(known: tuple[int, int]) -> float:
            return float(np.abs(np.divide(implied, known) - 1).max())

        nearest = min((size, *_SENSOR_SIZES), key=relative_difference)
        return nearest if relative_difference(nearest) < 0.1 else implied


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
                    "an extrinsic matrix is not the identity, but is not applied: depth must be aligned with colour",
                    name,
                )

    def with_gap(self, gap: int) -> Scene:
        """Return a scene that pairs frames `gap` apart. An unusable frame is replaced by the frame after it."""
        numbers = self._numbers_in("pose", ".txt")
        posed = set(numbers)
        for number in self._numbers_in("color", ".jpg"):
            if number not in posed:
                self._folder.notes.leave_out("frame", f"{self._top}color/{number}.jpg", "have no camera file")

        gap = min(gap, max(1, len(numbers) // 4))
        frames: list[PosedFrame] = []
        usable = []
        place = 0
        while place < len(numbers):
            frame = self.frame(numbers[place])
            if is_complete(self._folder, frame):
                usable.append(len(frames))
                place += gap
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
        """Return a scene with the pairs in these (M, 2) arrays of frame numbers. The list is emptied to save memory."""
        numbers = np.unique(np.concatenate([np.unique(piece) for piece in pieces]))
        for k, piece in enumerate(pieces):
            pieces[k] = np.searchsorted(numbers, piece).astype(np.min_scalar_type(len(numbers)))
        pairs = np.concatenate(pieces)
        pieces.clear()
        self._folder.watched(f"{self._top}pose")
        return Scene([self.frame(str(number)) for number in numbers.tolist()], pairs, is_ordered=True)

    def frame(self, number: str) -> PosedFrame:
        if not self._intrinsics:
            paths = (f"{self._top}intrinsic/intrinsic_{camera}.txt" for camera in ("color", "depth"))
            self._intrinsics = [read_matrix(self._folder.watched(path), (4, 4))[:3, :3] for path in paths]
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
    """Read one of LoFTR's lists in pieces. Yield a scan's name with an (M, 2) array of frame numbers."""
    index = read_index(path, ["name"] if overlap is None else ["name", "score"])
    rows = np.asarray(index.get("name"))
    if rows.shape[1:] != (4,) or rows.dtype.kind not in "iuf" or rows.min(initial=0) < 0:
        raise DataError(
            f"{path}: expected an array 'name' with rows of scene, scan and two frames. "
            "Pass one of LoFTR's lists of pairs as `index`."
        )
    is_kept = np.ones(len(rows), bool)
    if overlap is not None:
        if np.shape(index.get("score", 0)) != (len(rows),):
            raise DataError(
                f"{path}: it has no 'score' for each pair, so `overlap` cannot be applied. Remove `overlap`."
            )
        is_kept &= index["score"] >= overlap[0]
        is_kept &= index.pop("score") <= overlap[1]
    for start in range(0, len(rows), _PIECE):
        piece = rows[start : start + _PIECE][is_kept[start : start + _PIECE]].astype(np.int64)
        scans = piece[:, 0] << 32 | piece[:, 1]  # The scene and scan numbers, packed into one key.
        for scan in np.unique(scans).tolist():
            pairs = piece[scans == scan, 2:]
            yield f"scene{scan >> 32:04d}_{scan & 0xFFFFFFFF:02d}", pairs.astype(np.min_scalar_type(pairs.max()))
