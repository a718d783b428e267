"""MegaDepth, through the scene indexes of D2-Net, Glue Factory, LoFTR or RoMa."""

import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...extend import (
    DataError,
    ExpectedDataError,
    Folder,
    IntensityRange,
    PosedFrame,
    PosedPairs,
    Scene,
    StrPath,
    interval,
    read_array,
    read_index,
    whole_number,
)
from .names import files_at, first_of, parts

_TEST_SCENES = {"0015", "0022"}
_FRAME_KEYS = ("image_paths", "depth_paths", "intrinsics", "poses")
_PAIR_KEYS = ("overlap_matrix", "pair_infos", "pairs", "overlaps")


def _read_depth(path: str) -> np.ndarray:
    depth = read_array(path, "depth")
    if depth.max() <= 2 and 1 < len(values := set(np.unique(depth).tolist()) - {0}) <= 3 and values <= {-1, 1, 2}:
        raise ExpectedDataError(f"{path}: it holds foreground and background labels, not depth")
    return depth


class MegaDepth(PosedPairs):
    """Pairs of MegaDepth whose indexed overlap is within `overlap`. Needs h5py.

    `index` is an index file or a folder of them; by default, the scene_info folder under `root`. `scenes` keeps only
    those named, and `exclude` drops some: MegaDepth-1500 tests on '0015' and '0022'. `pairs_per_scene` keeps a random
    number of each scene's pairs, chosen by `seed`.
    """

    layout = "scene_info/<scene>.npz with pairs in the overlap range, and the images and depth maps that it names"

    def __init__(
        self,
        root: StrPath,
        index: StrPath | None = None,
        *,
        overlap: tuple[float, float] = (0.1, 1.0),
        pairs_per_scene: int | None = None,
        scenes: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        seed: int = 0,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._index, self._overlap, self._seed = index, interval("overlap", overlap, 0, 1), whole_number("seed", seed)
        self._most = None if pairs_per_scene is None else whole_number("pairs_per_scene", pairs_per_scene, 1)
        self._kept, self._excluded = None if scenes is None else _names(scenes), _names(exclude)
        super().__init__(root, exif=exif, levels=levels)

    def _index_files(self, folder: Folder) -> dict[str, list[str]]:
        if self._index is None:
            found = folder.find(
                "scene_info/*.npz", "scene_info_0.1_0.7/*.npz", "prep_scene_info/*.npy", "scene_info*/*.npz"
            )
            paths = [folder.path(name) for name in found]
        else:
            paths = files_at(folder, self._index, (".npz", ".npy"))
        by_scene: dict[str, list[str]] = {}
        for path in paths:  # LoFTR has several files per scene, one for each range of overlap.
            by_scene.setdefault(os.path.basename(path).split("_")[0].split(".")[0], []).append(path)
        if missing := sorted((self._kept or set()) - by_scene.keys()):
            raise DataError(f"{self.root}: there is no index for the scene {missing[0]!r}")
        if self._excluded and by_scene and self._excluded.isdisjoint(by_scene):
            folder.notes.caution(f"exclude names none of the scenes, which are such as {min(by_scene)!r}")
        chosen = (self._kept or by_scene.keys()) - self._excluded
        has_chosen = self._kept is not None or "exclude" in self._passed_names
        if not has_chosen and (tested := sorted(chosen & _TEST_SCENES)) and chosen - _TEST_SCENES:
            folder.notes.caution(
                f"it includes {' and '.join(tested)}, on which MegaDepth-1500 tests. To train, pass "
                "exclude=['0015', '0022']; to keep them, pass exclude=()"
            )
        for scene in sorted(by_scene.keys() - chosen):
            folder.notes.leave_out("scene", scene, "are excluded by `scenes` or `exclude`", is_expected=True)
        return {scene: by_scene[scene] for scene in sorted(chosen)}

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        downloads = folder.find("Undistorted_SfM", "phoenix", "depth_undistorted", depth=3)
        tops = list(dict.fromkeys(["", *(parts(name, 1)[0] for name in downloads)]))
        for scene, paths in self._index_files(folder).items():
            frames, links, scores = list[PosedFrame](), [], []
            for path in paths:
                index = read_index(path, _FRAME_KEYS + _PAIR_KEYS)
                try:
                    listed, overlaps = self._pairs_in(index)
                    used, pairs = np.unique(listed, return_inverse=True)
                    scores.append(overlaps)
                    links.append(pairs.reshape(-1, 2) + len(frames))
                    frames += self._frames_in(folder, tops, index, used.tolist(), scene)
                except (ValueError, IndexError, TypeError) as error:
                    raise DataError(f"{path}: {error}") from error
            pairs, overlaps = np.concatenate(links), np.concatenate(scores)
            if not len(pairs):
                folder.notes.leave_out("scene", scene, f"list no pair whose overlap is within {self._overlap}")
            if self._most is not None:
                rng = np.random.default_rng([self._seed, zlib.crc32(scene.encode())])
                kept = np.sort(rng.permutation(len(pairs))[: self._most])
                pairs, overlaps = pairs[kept], overlaps[kept]
            yield Scene(frames, pairs, overlaps)

    def _pairs_in(self, index: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the usable pairs whose overlap is in range, and their overlaps."""
        low, high = self._overlap
        if missing := [key for key in _FRAME_KEYS if key not in index]:
            raise ValueError(f"not a MegaDepth index: it has no {missing[0]!r}")
        listed: Any
        overlaps: Any
        if "pair_infos" in index:
            entries = [entry for entry in index["pair_infos"] if low <= entry[1] <= high]
            listed, overlaps = [entry[0] for entry in entries], [entry[1] for entry in entries]
        elif "pairs" in index and "overlaps" in index:
            in_range = (index["overlaps"] >= low) & (index["overlaps"] <= high)
            listed, overlaps = index["pairs"][in_range], index["overlaps"][in_range]
        elif "overlap_matrix" in index:
            matrix = index["overlap_matrix"]
            listed = np.argwhere((matrix >= low) & (matrix <= high) & (matrix > 0))
            overlaps = matrix[listed[:, 0], listed[:, 1]]
        else:
            raise ValueError("not a MegaDepth index: it has none of 'overlap_matrix', 'pair_infos' and 'pairs'")
        pairs = np.array(listed, np.int64).reshape(-1, 2)
        usable = np.array(
            [all(value is not None for value in row) for row in zip(*map(index.get, _FRAME_KEYS), strict=True)], bool
        )
        is_kept = usable[pairs].all(axis=1) & (pairs[:, 0] != pairs[:, 1])
        return pairs[is_kept], np.array(overlaps, np.float32).ravel()[is_kept]

    def _frames_in(
        self, folder: Folder, tops: list[str], index: dict[str, Any], used: list[int], scene: str
    ) -> Iterator[PosedFrame]:
        download: list[int] = []
        for k in used:
            image, depth, intrinsics, pose = (index[key][k] for key in _FRAME_KEYS)
            name = os.path.basename(image)
            original, stem = f"phoenix/S6/zl548/MegaDepth_v1/{scene}/dense0", os.path.splitext(name)[0]
            images = [str(image), f"{os.path.dirname(os.path.dirname(depth))}/imgs/{name}", f"{original}/imgs/{name}"]
            depths = [str(depth), f"depth_undistorted/{scene}/{stem}.h5", f"{original}/depths/{stem}.h5"]
            images, depths = ([os.path.join(top, path) for top in tops for path in paths] for paths in (images, depths))
            # The downloads differ in where files are. A scene's first frame tells which one this is.
            download = download or [paths.index(first_of(folder, *paths, paths[0])) for paths in (images, depths)]
            names = images[download[0]], (depths[download[1]], _read_depth)
            yield PosedFrame(*names, intrinsics, pose, scene, corner_origin=True, is_depth_resized=False)


def _names(scenes: Iterable[str]) -> set[str]:
    return {str(scene).zfill(4) for scene in (scenes.replace(",", " ").split() if isinstance(scenes, str) else scenes)}
