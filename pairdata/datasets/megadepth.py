"""MegaDepth, through the scene indexes of D2-Net, Glue Factory, LoFTR or RoMa."""

import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..errors import DataError, ExpectedDataError, SizeError, StrPath, reading
from ..files.containers import read_plane
from ..files.listing import list_files
from ..files.maps import nearness
from ..files.pickles import read_index
from ..transforms.arguments import interval, whole_number
from ..transforms.matrices import Array, Size
from ..transforms.pixels import Levels, Plane
from .base import Request
from .listed import Row
from .posed import PosedPairs, Scene, centred, frame_row

_FRAME_KEYS = ("image_paths", "depth_paths", "intrinsics", "poses")
_PAIR_KEYS = ("overlap_matrix", "pair_infos", "pairs", "overlaps")


def _read_depth(path: str) -> Array:
    depth = read_plane(path, "depth")
    if depth.max() <= 2 and 1 < len(values := set(np.unique(depth).tolist()) - {0}) <= 3 and values <= {-1, 1, 2}:
        raise ExpectedDataError(f"{path}: it holds foreground and background labels, not depth")
    return nearness(depth)


class MegaDepth(PosedPairs):
    """Pairs of MegaDepth whose indexed overlap is within `overlap`. Needs h5py.

    `index` is an index file or a folder of them; by default, the scene_info folder under `root`. `scenes` keeps only
    those named, and `exclude` drops some: MegaDepth-1500 tests on '0015' and '0022'. `pairs_per_scene` keeps a random
    number of each scene's pairs, chosen by `seed`.
    """

    _expected = "scene_info/<scene>.npz with pairs in the overlap range, and the images and depth maps that it names"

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
        levels: Levels = None,
    ) -> None:
        self._index, self._overlap, self._seed = index, interval("overlap", overlap, 0, 1), whole_number("seed", seed)
        self._most = None if pairs_per_scene is None else whole_number("pairs_per_scene", pairs_per_scene, 1)
        self._kept, self._excluded = None if scenes is None else _names(scenes), _names(exclude)
        super().__init__(root, exif=exif, levels=levels)

    def _index_files(self) -> dict[str, list[str]]:
        if self._index is None:
            found = self._find(
                "scene_info/*.npz", "scene_info_0.1_0.7/*.npz", "prep_scene_info/*.npy", "scene_info*/*.npz"
            )
            paths = [self._path(name) for name in found]
        elif os.path.isdir(index := self._given(self._index)):
            paths = [os.path.join(index, name) for name in list_files(index, (".npz", ".npy"))]
        else:
            paths = [index]
        by_scene: dict[str, list[str]] = {}
        for path in paths:  # LoFTR has several files per scene, one for each range of overlap.
            by_scene.setdefault(os.path.basename(path).split("_")[0].split(".")[0], []).append(path)
        if missing := sorted((self._kept or set()) - by_scene.keys()):
            raise DataError(f"{self.root}: there is no index for the scene {missing[0]!r}")
        return {scene: by_scene[scene] for scene in sorted((self._kept or by_scene.keys()) - self._excluded)}

    def _scenes(self) -> Iterator[Scene]:
        for scene, paths in self._index_files().items():
            frames, links = list[Row](), []
            for path in paths:
                index = read_index(path, _FRAME_KEYS + _PAIR_KEYS)
                with reading(path, also=(IndexError, TypeError)):
                    used, pairs = np.unique(self._pairs_in(index), return_inverse=True)
                    links.append(pairs.reshape(-1, 2) + len(frames))
                    frames += self._frames_in(index, used.tolist(), scene)
            pairs = np.concatenate(links)
            if self._most is not None:
                rng = np.random.default_rng([self._seed, zlib.crc32(scene.encode())])
                pairs = pairs[np.sort(rng.permutation(len(pairs))[: self._most])]
            yield frames, pairs

    def _pairs_in(self, index: dict[str, Any]) -> Array:
        low, high = self._overlap
        if missing := [key for key in _FRAME_KEYS if key not in index]:
            raise ValueError(f"not a MegaDepth index: it has no {missing[0]!r}")
        listed: Any
        if "pair_infos" in index:
            listed = [entry[0] for entry in index["pair_infos"] if low <= entry[1] <= high]
        elif "pairs" in index and "overlaps" in index:
            listed = index["pairs"][(index["overlaps"] >= low) & (index["overlaps"] <= high)]
        elif "overlap_matrix" in index:
            matrix = index["overlap_matrix"]
            listed = np.argwhere((matrix >= low) & (matrix <= high) & (matrix > 0))
        else:
            raise ValueError("not a MegaDepth index: it has none of 'overlap_matrix', 'pair_infos' and 'pairs'")
        pairs = np.array(listed, np.int64).reshape(-1, 2)
        usable = np.array(
            [all(value is not None for value in row) for row in zip(*map(index.get, _FRAME_KEYS), strict=True)], bool
        )
        return pairs[usable[pairs].all(axis=1) & (pairs[:, 0] != pairs[:, 1])]

    def _frames_in(self, index: dict[str, Any], used: list[int], scene: str) -> Iterator[Row]:
        layout: list[int] = []
        for k in used:
            image, depth, intrinsics, pose = (index[key][k] for key in _FRAME_KEYS)
            name = os.path.basename(image)
            original, stem = f"phoenix/S6/zl548/MegaDepth_v1/{scene}/dense0", os.path.splitext(name)[0]
            images = [str(image), f"{os.path.dirname(os.path.dirname(depth))}/imgs/{name}", f"{original}/imgs/{name}"]
            depths = [str(depth), f"depth_undistorted/{scene}/{stem}.h5", f"{original}/depths/{stem}.h5"]
            # The downloads differ in where files are. A scene's first frame tells which one this is.
            layout = layout or [paths.index(self._first(*paths, paths[0])) for paths in (images, depths)]
            yield frame_row(images[layout[0]], depths[layout[1]], centred(intrinsics), pose, scene)

    def _nearness(self, row: Row, size: Size, request: Request) -> Plane:
        plane = request.store._plane(_read_depth, self._path(row["depth"]))
        if plane.shape != size[::-1]:
            sizes = f"{plane.shape[1]} x {plane.shape[0]}, but its image is {size[0]} x {size[1]}"
            raise SizeError(f"{self._path(row['depth'])}: the depth is {sizes}. Use the undistorted images.")
        return plane


def _names(scenes: Iterable[str]) -> set[str]:
    return {str(scene).zfill(4) for scene in (scenes.split() if isinstance(scenes, str) else scenes)}
