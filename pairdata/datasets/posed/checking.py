"""From an adapter's scene to one that can be stored: its frames are checked, and all that is lost is noted."""

import os
from collections.abc import Callable, Collection, Iterable

import numpy as np

from ...io.notes import Notes
from ...io.storage.listed_folder import ListedFolder
from ...transforms.core.arrays import Array
from ..scenes.checks import check_stated_intrinsics, uniform_scale
from ..scenes.frame import PosedFrame, files_of, standardised
from ..scenes.frame_table import FrameTable
from ..scenes.saved import ReadScenes
from ..scenes.scene import Scene, checked_edges, checked_overlaps

NO_POSE, LACK_A_FILE = "have no pose", "are listed, but lack a file,"

# Given usable frames, it returns their pairs and overlaps, and if there are none, why not.
PairFinder = Callable[[list[PosedFrame]], tuple[Array, Array, str]]


def checked_scenes(
    scenes: Iterable[Scene], folder: ListedFolder, find_pairs: PairFinder, skips_missing: bool, passed: Collection[str]
) -> ReadScenes:
    """Check scenes, and give each its edges. `passed` names the arguments that the user gave to the dataset."""
    checked, used_folders = [], set[str]()
    for scene in scenes:
        _note_conventions(scene.frames, folder.notes, passed)
        frames = list(map(standardised, scene.frames))
        is_usable = np.array([_is_usable(frame, folder, skips_missing) for frame in frames], bool)
        _check_cameras(frames, folder)
        own_folders = {folder.path(name) for name in {os.path.dirname(name) for f in frames for name in files_of(f)}}
        for path in own_folders:
            folder.watch(path.rstrip("/"))
        used_folders |= own_folders

        edges, overlaps, reason = _edges(scene, frames, is_usable, find_pairs)
        if len(edges):
            _note_frames_in_no_pair(frames, edges, is_usable, folder.notes)
        elif is_usable.any():
            place = os.path.dirname(folder.path(frames[int(is_usable.argmax())].image))
            folder.notes.leave_out("scene", place, reason)
        checked.append(Scene(FrameTable.of(frames), edges, overlaps, scene.is_ordered))
    return ReadScenes(checked, folder.notes.rows(), sorted(used_folders | folder.read_folders))


def _is_usable(frame: PosedFrame, folder: ListedFolder, skips_missing: bool) -> bool:
    if frame.pose is None:
        folder.notes.leave_out("frame", frame.image, NO_POSE)
        return False
    missing = [name for name in files_of(frame) if not folder.kind(name)] if skips_missing else []
    if missing:
        folder.notes.leave_out("frame", missing[0], LACK_A_FILE)
    return not missing


def _check_cameras(frames: list[PosedFrame], folder: ListedFolder) -> None:
    """Check each distinct camera that states its size. The others are checked when their image's header is read."""
    seen = set()
    for frame in frames:
        if frame.pose is None or frame.size is None or frame.intrinsics_size is not None:
            continue
        camera = frame.intrinsics.tobytes(), *frame.size
        if camera not in seen and frame.size[0] > 1:
            seen.add(camera)
            if doubt := check_stated_intrinsics(folder.path(frame.image), frame.intrinsics, frame.size):
                folder.notes.caution("some intrinsics may not be those of their images", f"{frame.image}: {doubt}")


def _edges(
    scene: Scene, frames: list[PosedFrame], is_usable: Array, find_pairs: PairFinder
) -> tuple[Array, Array | None, str]:
    """Return the edges between usable frames, their overlaps if those are known, and why there may be none."""
    if scene.edges is None:
        numbers = np.flatnonzero(is_usable).astype(np.int32)
        if len(numbers) < 2:
            return np.zeros((0, 2), np.int32), None, "have only one usable frame"
        found, shares, reason = find_pairs([frames[number] for number in numbers])
        return numbers[found], shares, reason
    edges = checked_edges(scene.edges, len(frames))
    overlaps = checked_overlaps(scene.overlaps, len(edges))
    if not is_usable.all():
        is_kept = is_usable[edges].all(axis=1)
        edges, overlaps = edges[is_kept], None if overlaps is None else overlaps[is_kept]
    return edges, overlaps, "list no usable pair"


def _note_frames_in_no_pair(frames: list[PosedFrame], edges: Array, is_usable: Array, notes: Notes) -> None:
    is_alone = is_usable.copy()
    is_alone[edges] = False
    for number in np.flatnonzero(is_alone).tolist():
        notes.leave_out("frame", frames[number].image, "are in no pair", is_expected=True)


def _note_conventions(frames: Iterable[PosedFrame], notes: Notes, passed: Collection[str]) -> None:
    """Note how the frames say that they are to be read, where the adapter has not said so itself."""
    values: dict[tuple[str, str, str], None] = {}  # A convention's name and value, and the argument that sets it.
    for frame in frames:
        if frame.pose is None:
            continue
        values["pose direction", "camera to world" if frame.to_world else "world to camera", "pose"] = None
        values["camera axes", str(frame.axes), "axes"] = None
        centre = "(0.5, 0.5)" if frame.corner_origin else "(0, 0)"
        values["pixel origin", f"the first pixel's centre is at {centre}", "corner_origin"] = None
        values["lens", "none" if frame.lens is None else str(frame.lens[0]), "distortion"] = None
        if frame.depth is not None:
            values["depth unit", f"{frame.depth_scale:.6g} for each unit of the poses", "depth_scale"] = None
            values["depth", "distance along the ray" if frame.is_distance else "z", "depth"] = None
            if frame.has_pose and uniform_scale(np.asarray(frame.pose, np.float64)) != 1:
                notes.caution("a scale was taken out of the poses, and depth is taken in the world's unit", frame.image)
    stated = {name for name, _, _ in values if notes.has_convention(name)}
    for name, value, argument in values:
        if name not in stated:
            notes.convention(name, value, "passed" if argument in passed else "assumed")
