"""From an adapter's scene to one that can be stored: its frames are checked, and all that is lost is noted."""

import os
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from ...errors import DataError
from ...io.notes import Notes
from ...io.storage.listed_folder import ListedFolder
from ...transforms.core.arrays import Array
from ..scenes.checks import check_stated_intrinsics
from ..scenes.frame import PosedFrame, files_of, standardised
from ..scenes.frame_table import FrameTable
from ..scenes.saved import ReadScenes
from ..scenes.scene import Scene, checked_edges, checked_overlaps
from .conventions import note_conventions
from .doubts import note_doubtful_poses, note_missing_depth, with_one_handedness

NO_POSE = "have no pose"
LACK_A_FILE = "are listed, but lack a file,"


class FoundPairs(NamedTuple):
    """The pairs of a scene."""

    edges: Array
    overlaps: Array | None
    why_none: str  # If there are no edges, this gives the reason, as words that follow '3 scenes'.
    without_depth: Collection[str] = ()  # The images whose depth map was read, and holds no depth at all.


class SceneChecks(NamedTuple):
    """How a dataset wants its scenes to be checked."""

    find_pairs: Callable[[list[PosedFrame], Notes], FoundPairs]  # It is given a scene's usable frames.
    skips_missing: bool
    passed: Collection[str]  # The names of the arguments that the user gave to the dataset.
    reads_lenses: bool  # Whether a frame's lens comes from the dataset's files.


def checked_scenes(scenes: Iterable[Scene], folder: ListedFolder, checks: SceneChecks, name: str = "") -> ReadScenes:
    """Check scenes, and give each its edges. `name` is what `find_scenes` has called them, if it was used."""
    checked = []
    used_folders: set[str] = set()
    for scene in scenes:
        note_conventions(scene.frames, folder.notes, checks.passed, checks.reads_lenses)
        frames = _standardised_frames(scene, folder, name)
        if not frames:
            folder.notes.leave_out("scene", folder.path(name), "have no frames")
        is_usable = np.array([_is_usable(frame, folder, checks.skips_missing) for frame in frames], bool)
        is_usable = with_one_handedness(frames, is_usable, folder.notes)
        usable = [frames[number] for number in np.flatnonzero(is_usable)]
        note_doubtful_poses(usable, folder.notes)
        note_missing_depth(usable, folder.notes)
        _check_cameras(frames, folder)
        used_folders |= _watch_folders(frames, folder)

        pairs = _pairs(scene, frames, is_usable, checks, folder.notes)
        if len(pairs.edges):
            _note_frames_in_no_pair(frames, pairs, is_usable, folder.notes)
        elif usable:
            folder.notes.leave_out("scene", os.path.dirname(folder.path(usable[0].image)), pairs.why_none)
        checked.append(Scene(FrameTable.of(frames), pairs.edges, pairs.overlaps, scene.is_ordered))
    return ReadScenes(checked, folder.notes.rows(), sorted(used_folders | folder.read_folders))


def _standardised_frames(scene: Scene, folder: ListedFolder, name: str) -> list[PosedFrame]:
    """Standardise the frames. An error about a camera also names the scene's description, which is the file to fix."""
    try:
        return [standardised(frame) for frame in scene.frames]
    except DataError as error:
        if not name:
            raise
        raise DataError(f"{error} (in the scene of {folder.path(name)})") from error


def _is_usable(frame: PosedFrame, folder: ListedFolder, skips_missing: bool) -> bool:
    if frame.pose is None:
        folder.notes.leave_out("frame", frame.image, NO_POSE)
        return False
    if skips_missing:
        for name in files_of(frame):
            if not folder.kind(name):
                folder.notes.leave_out("frame", name, LACK_A_FILE)
                return False
    return True


def _check_cameras(frames: list[PosedFrame], folder: ListedFolder) -> None:
    """Check each distinct camera that states its size. The others are checked when their image's header is read."""
    seen = set()
    for frame in frames:
        if frame.pose is None or frame.size is None or frame.intrinsics_size is not None:
            continue
        camera = frame.intrinsics.tobytes(), *frame.size
        if camera not in seen and frame.size[0] > 1:
            seen.add(camera)
            doubt = check_stated_intrinsics(folder.path(frame.image), frame.intrinsics, frame.size)
            if doubt:
                folder.notes.caution("some intrinsics may not be those of their images", f"{frame.image}: {doubt}")


def _watch_folders(frames: list[PosedFrame], folder: ListedFolder) -> set[str]:
    """Have the cache watch the folders that hold the frames' files, and return their paths."""
    names = {os.path.dirname(name) for frame in frames for name in files_of(frame)}
    paths = {folder.path(name) for name in names}
    for path in paths:
        folder.watch(path.rstrip("/"))
    return paths


def _pairs(scene: Scene, frames: list[PosedFrame], is_usable: Array, checks: SceneChecks, notes: Notes) -> FoundPairs:
    """Return the pairs between usable frames: those that the scene lists, or else those that are found."""
    if scene.edges is None:
        numbers = np.flatnonzero(is_usable).astype(np.int32)
        if len(numbers) < 2:
            return FoundPairs(np.zeros((0, 2), np.int32), None, "have only one usable frame")
        found = checks.find_pairs([frames[number] for number in numbers], notes)
        return found._replace(edges=numbers[found.edges])
    edges = checked_edges(scene.edges, len(frames))
    overlaps = checked_overlaps(scene.overlaps, len(edges))
    if not is_usable.all():
        is_kept = is_usable[edges].all(axis=1)
        edges = edges[is_kept]
        if overlaps is not None:
            overlaps = overlaps[is_kept]
    return FoundPairs(edges, overlaps, "list no usable pair")


def _note_frames_in_no_pair(frames: list[PosedFrame], pairs: FoundPairs, is_usable: Array, notes: Notes) -> None:
    is_alone = is_usable.copy()
    is_alone[pairs.edges] = False
    for number in np.flatnonzero(is_alone).tolist():
        image = frames[number].image
        if image in pairs.without_depth:
            notes.leave_out("frame", image, "have an empty depth map")
        else:
            notes.leave_out("frame", image, "are in no pair", is_expected=True)
