"""The files that describe a whole dataset of preprocessed frames: its pairs, and sometimes its cameras."""

import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...extend import read_index

LISTS = "all_metadata.npz", "megadepth_pairs.npz", "waymo_pairs.npz"

_KEYS = "scenes", "images", "frames", "pairs", "sceneids", "intrinsics", "trajectories"


class ListedScene(NamedTuple):
    folder: str
    frames: list[str]
    cameras: list[dict[str, Any]] | None  # None if each frame has its own camera file.
    pairs: np.ndarray


def listed_scenes(path: str) -> Iterator[ListedScene]:
    """Yield each scene of a list of pairs, with only the frames that its pairs use."""
    index = read_index(path, _KEYS)
    names, rows = index["images" if "images" in index else "frames"], index["pairs"]
    columns = [rows[field] for field in rows.dtype.names] if rows.dtype.names else list(rows.T)
    has_cameras = "sceneids" in index
    if has_cameras:
        pairs = _whole(columns[:2], len(names))
        scenes, others = index["sceneids"][pairs.T]
        if (scenes != others).any():
            raise ValueError("its pairs join images of different scenes. Both images of a pair must be in one scene.")
    else:
        scenes = _whole(columns[:1], len(index["scenes"]))[:, 0]
        pairs = _whole(columns[1:3], len(names))
    order = np.argsort(scenes, kind="stable")
    if not len(order):
        return
    scene_starts = np.flatnonzero(np.diff(scenes[order])) + 1
    for own in np.split(order, scene_starts):
        used, places = np.unique(pairs[own], return_inverse=True)
        cameras = [
            {"intrinsics": index["intrinsics"][k], "pose": index["trajectories"][k]} for k in used if has_cameras
        ]
        scene_name = str(index["scenes"][scenes[own[0]]])
        folder = posixpath.join(*scene_name.split())  # MegaDepth's names are "<scene> <subscene>".
        yield ListedScene(folder, [str(name) for name in names[used]], cameras or None, places.reshape(-1, 2))


def _whole(columns: list[np.ndarray], count: int) -> np.ndarray:
    """Stack columns of indices as int32, and check that each index is a whole number below `count`."""
    values = np.stack(columns, axis=1)
    if (values % 1).any() or values.min(initial=0) < 0 or values.max(initial=0) >= count:
        raise ValueError(f"its pairs must hold whole numbers from 0 to {count - 1}")
    return values.astype(np.int32)
