"""Signs that a scene's poses or depth maps are wrong, where seeing them takes no further reading."""

import math
from typing import Any

import numpy as np

from ...io.notes import Notes
from ...transforms.core.arrays import Array
from ...truth.frame import Frame
from ..scenes.frame import PosedFrame, file_of

_MOST_STRETCH = 1.05  # Networks round the sides of their depth maps, which changes the aspect ratio by less than this.

_ALL_MIRRORED = (
    "the poses are mirrored (their determinant is -1), which is right in a left-handed world, and wrong if one "
    "of the cameras' axes was negated: run `pairdata check`"
)


def with_one_handedness(frames: list[PosedFrame], is_usable: Array, notes: Notes) -> Array:
    """Leave out the frames whose pose has the opposite handedness to most others. Return which frames stay usable.

    No motion of a camera leads from a right-handed pose to a left-handed one, so a pair of the two has wrong labels.
    """
    numbers = np.flatnonzero(is_usable)
    if not len(numbers):
        return is_usable
    rotations = np.array([frames[number].pose[:3, :3] for number in numbers])
    is_mirrored = np.linalg.det(rotations) < 0
    are_most_mirrored = is_mirrored.mean() > 0.5
    if are_most_mirrored:
        notes.caution(_ALL_MIRRORED, frames[numbers[is_mirrored][0]].image)
    is_kept = is_usable.copy()
    for number in numbers[is_mirrored != are_most_mirrored]:
        notes.leave_out("frame", frames[number].image, "have a pose that is mirrored against the rest of their scene")
        is_kept[number] = False
    return is_kept


def note_missing_depth(frames: list[PosedFrame], notes: Notes) -> None:
    """Note the frames that have no depth map although others of their scene have one, as after a run that failed."""
    lacking = [frame.image for frame in frames if frame.depth is None]
    if len(lacking) < len(frames):
        for image in lacking:
            notes.caution("frames lack the depth map that others of their scene have, so get no dense labels", image)


def note_doubtful_poses(frames: list[PosedFrame], notes: Notes) -> None:
    """Note a scene whose frames all have one pose, and each image that has several poses."""
    if len(frames) > 1 and all(np.array_equal(frame.pose, frames[0].pose) for frame in frames[1:]):
        notes.caution("all frames of a scene have the same pose, so its labels show no motion", frames[0].image)
    first_poses: dict[str, Array] = {}
    for frame in frames:
        first_pose = first_poses.setdefault(frame.image, frame.pose)
        if first_pose is not frame.pose and not np.allclose(first_pose, frame.pose, rtol=0, atol=1e-5):
            notes.caution("an image is listed more than once, with different poses", frame.image)


def note_stretched_depth(listed: PosedFrame, opened: Frame, notes: Notes) -> None:
    """Note a depth map that is taken for a resized copy of its image, but has another aspect ratio."""
    if opened.inverse_depth is None or opened.depth_from_image is not None:
        return
    height, width = opened.inverse_depth.shape[:2]
    stretch = (width / height) / (opened.size[0] / opened.size[1])
    if abs(math.log(stretch)) > math.log(_MOST_STRETCH):
        notes.caution(
            "some depth maps have another aspect ratio than their images, and are stretched over them",
            f"{file_of(listed.depth)}: {width} x {height} for {opened.size[0]} x {opened.size[1]}",
        )


def has_empty_depth(opened: Frame) -> bool:
    """Return whether a frame has a depth map in which no pixel is known."""
    stored: Any = opened.inverse_depth
    if stored is None:
        return False
    values = stored[:]
    # A coarse grid of pixels finds a known depth in nearly all maps, and is much quicker.
    return bool(np.isnan(values[::16, ::16]).all() and np.isnan(values).all())
