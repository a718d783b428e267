"""MegaDepth, through the scene indexes of D2-Net, Glue Factory, LoFTR or RoMa."""

import os
import re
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
_INDEX_REMEDY = "Pass the scene indexes of D2-Net, Glue Factory, LoFTR or RoMa as `index`."


def _read_depth(path: str) -> np.ndarray:
    depth = read_array(path, "depth")
    if depth.max() <= 2:
        values = set(np.unique(depth).tolist()) - {0}
        if len(values) > 1 and values <= {-1, 1, 2}:
            raise ExpectedDataError(
                f"{path}: it holds foreground and background labels, not depth, as some of MegaDepth's files do."
            )
    return depth


class MegaDepth(PosedPairs):
    """MegaDepth: wide-baseline pairs of internet photographs of landmarks, with depth maps and cameras.

    The ground truth follows from depth and poses, whose scale is arbitrary in each scene. The pairs come from the scene
    indexes of D2-Net, Glue Factory, LoFTR or RoMa. The depth maps need h5py, from pairdata's `hdf5` extra. The expected
    layout is:

    ```text
    scene_info/<scene>.npz                                         the index of D2-Net or Glue Factory
    scene_info_0.1_0.7/<scene>_<low>_<high>.npz                    or LoFTR's index
    prep_scene_info/<scene>.npy                                    or RoMa's index
    Undistorted_SfM/<scene>/images/<name>.jpg                      the images
    phoenix/S6/zl548/MegaDepth_v1/<scene>/dense0/imgs/<name>.jpg   or the original images
    phoenix/S6/zl548/MegaDepth_v1/<scene>/dense0/depths/<name>.h5  the depth maps
    depth_undistorted/<scene>/<name>.h5                            or Glue Factory's depth maps
    ```

    An index holds `image_paths`, `depth_paths`, `intrinsics` and world-to-camera `poses`, with an entry for each image.
    It gives the pairs as `overlap_matrix`, as `pair_infos`, or as `pairs` with `overlaps`. A depth file holds an (H, W)
    array named `depth`.

    Some of MegaDepth's depth files hold foreground and background labels in place of depth. A loader replaces their
    pairs with other pairs.

    Args:
        root: As in `ListedPairs`.
        index: An index file, or a folder of index files. The path may be relative to `root`. With None, the folders
            that are shown above are searched for.
        overlap: The range `(low, high)` of overlap that a pair must have in the index, as fractions from 0 to 1.
        pairs_per_scene: The largest number of pairs to keep from each scene. They are chosen at random, once. With
            None, all pairs are kept.
        scenes: The names of the scenes to use, such as `["0001", "0003"]`. With None, all scenes are used.
        exclude: The names of scenes to leave out. For training, pass `["0015", "0022"]`, on which MegaDepth-1500 tests.
            If you pass neither `scenes` nor `exclude`, these two give a warning when they are among other scenes.
        seed: The seed of the choice that `pairs_per_scene` makes.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import MegaDepth, PairLoader
        >>> pairs = MegaDepth("megadepth", overlap=(0.3, 0.7), pairs_per_scene=200, scenes=["0001"])
        >>> sample = PairLoader(pairs, crop=(384, 512), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 384, 512), (4, 4))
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
        self._index = index
        self._overlap = interval("overlap", overlap, 0, 1)
        self._seed = whole_number("seed", seed)
        self._most = None if pairs_per_scene is None else whole_number("pairs_per_scene", pairs_per_scene, 1)
        self._kept = None if scenes is None else _names(scenes)
        self._excluded = _names(exclude)
        super().__init__(root, exif=exif, levels=levels)

    def _index_files(self, folder: Folder) -> dict[str, list[str]]:
        if self._index is None:
            found = folder.find(
                "scene_info/*.npz", "scene_info_0.1_0.7/*.npz", "prep_scene_info/*.npy", "scene_info*/*.npz"
            )
            paths = [folder.watched(name) for name in found]
        else:
            paths = files_at(folder, self._index, (".npz", ".npy"))
        by_scene: dict[str, list[str]] = {}
        for path in paths:  # LoFTR has several files per scene, one for each range of overlap.
            scene = re.split(r"[_.]", os.path.basename(path))[0]
            by_scene.setdefault(scene, []).append(path)
        missing = sorted((self._kept or set()) - by_scene.keys())
        if missing:
            raise DataError(
                f"{self.root}: there is no index for the scene {missing[0]!r}. "
                "Remove it from `scenes`, or pass the folder that has its index as `index`."
            )
        if self._excluded and by_scene and self._excluded.isdisjoint(by_scene):
            folder.notes.caution(f"exclude names none of the scenes, whose names look like {min(by_scene)!r}")
        chosen = (self._kept or by_scene.keys()) - self._excluded
        has_chosen = self._kept is not None or "exclude" in self._passed_names
        tested = sorted(chosen & _TEST_SCENES)
        if not has_chosen and tested and chosen - _TEST_SCENES:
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
        missing = [key for key in _FRAME_KEYS if key not in index]
        if missing:
            raise ValueError(f"it is not a MegaDepth index: it has no {missing[0]!r}. {_INDEX_REMEDY}")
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
            raise ValueError(
                f"it is not a MegaDepth index: it has no 'overlap_matrix', 'pair_infos' or 'pairs'. {_INDEX_REMEDY}"
            )
        pairs = np.array(listed, np.int64).reshape(-1, 2)
        frames = zip(*(index[key] for key in _FRAME_KEYS), strict=True)
        usable = np.array([all(value is not None for value in frame) for frame in frames], bool)
        is_kept = usable[pairs].all(axis=1) & (pairs[:, 0] != pairs[:, 1])
        return pairs[is_kept], np.array(overlaps, np.float32).ravel()[is_kept]

    def _frames_in(
        self, folder: Folder, tops: list[str], index: dict[str, Any], used: list[int], scene: str
    ) -> Iterator[PosedFrame]:
        """Yield the frames of an index that have the numbers in `used`. `tops` are the folders of the downloads."""
        image_choice = depth_choice = None
        for k in used:
            image, depth, intrinsics, pose = (index[key][k] for key in _FRAME_KEYS)
            name = os.path.basename(image)
            original, stem = f"phoenix/S6/zl548/MegaDepth_v1/{scene}/dense0", os.path.splitext(name)[0]
            images = [str(image), f"{os.path.dirname(os.path.dirname(depth))}/imgs/{name}", f"{original}/imgs/{name}"]
            depths = [str(depth), f"depth_undistorted/{scene}/{stem}.h5", f"{original}/depths/{stem}.h5"]
            images = [os.path.join(top, path) for top in tops for path in images]
            depths = [os.path.join(top, path) for top in tops for path in depths]
            # The downloads keep their files in different places. The first frame decides for the whole scene.
            if image_choice is None or depth_choice is None:
                image_choice = images.index(first_of(folder, *images, images[0]))
                depth_choice = depths.index(first_of(folder, *depths, depths[0]))
            names = images[image_choice], (depths[depth_choice], _read_depth)
            yield PosedFrame(*names, intrinsics, pose, scene, corner_origin=True, is_depth_resized=False)


def _names(scenes: Iterable[str]) -> set[str]:
    """Return scene names of four digits, from a list or from a string such as '15, 22'."""
    if isinstance(scenes, str):
        scenes = scenes.replace(",", " ").split()
    return {str(scene).zfill(4) for scene in scenes}
