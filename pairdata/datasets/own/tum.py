"""TUM RGB-D's lists of times, files and poses."""

import numpy as np

from ...errors import DataError, StrPath, reading
from ...io.notes import Notes
from ...io.storage.folder import Folder, existing_folder
from ...io.text.lines import read_lines
from ...io.text.numbers import read_numbers
from ...transforms.core.arrays import Array
from ...transforms.geometry.camera import pose_from_quaternion
from ..scenes.checks import has_pose

_USUAL_LOSS = 0.1


def read_tum(root: StrPath, max_delay: float, notes: Notes) -> list[tuple[str, str, Array]]:
    """Return each image with its depth map and its pose (tx ty tz qx qy qz qw), within `max_delay` seconds."""
    folder = existing_folder(root, "rgb.txt, depth.txt and groundtruth.txt")
    found = folder.find_all("rgb.txt", depth=3)
    if len(found) > 1:
        example = found[0].removesuffix("/rgb.txt")
        raise DataError(f"{root} holds {len(found)} sequences, such as {example}: name one of their folders as root")
    if found and found != ["rgb.txt"]:
        folder = Folder(folder.path(found[0].removesuffix("/rgb.txt")))
    times, images = _timed_files(folder, "rgb.txt")
    depth_times, depths = _timed_files(folder, "depth.txt")
    path = folder.path("groundtruth.txt")
    track = read_numbers(path)
    if track.shape[1:] != (8,):
        raise DataError(f"{path}: expected rows of a time and tx ty tz qx qy qz qw, got {track.shape[-1]} numbers")
    is_posed = np.array([has_pose(pose) for pose in pose_from_quaternion(track[:, 1:])])
    depth_times, track_times = _real_times(depth_times), _real_times(track[:, 0])
    frames, late = [], []
    for time, image in zip(_real_times(times), images, strict=True):
        if np.isinf(time):
            frames.append((image, depths[0], np.full(7, np.nan)))
            continue
        depth_delays, delays = np.abs(depth_times - time), np.abs(track_times - time)
        # The nearest row that has a pose, if one is near enough. Otherwise the frame is reported as having none.
        penalties = np.where(is_posed, 0, 2 * max_delay)
        pose = int((delays + penalties).argmin())
        if max(depth_delays.min(), delays[pose]) <= max_delay:
            frames.append((image, depths[int(depth_delays.argmin())], track[pose, 1:]))
        else:
            late.append(image)
    if not frames:
        raise DataError(
            f"{root}: no image has both a depth map and a pose within max_delay={max_delay} s. Raise max_delay."
        )
    for image in late:  # The sensor drops a few frames in every sequence.
        reason = f"have no depth map or pose within max_delay={max_delay} s"
        notes.leave_out("image", image, reason, is_expected=len(late) < _USUAL_LOSS * len(images))
    return frames


def _real_times(times: Array) -> Array:
    """Replace each missing time by inf. A missing time is NaN, -9999, or a 0 or -1 that occurs more than once."""
    repeated = [marker for marker in (0, -1) if (times == marker).sum() > 1]
    return np.where(np.isfinite(times) & ~np.isin(times, [-9999, *repeated]), times, np.inf)


def _timed_files(folder: Folder, name: str) -> tuple[Array, list[str]]:
    path, times, files = folder.path(name), [], []
    for number, line in read_lines(path):
        with reading(f"{path}, line {number} (expected a time and a file name)"):
            time, file = line.split(maxsplit=1)
            times.append(float(time))
        files.append(folder.path(file))
    if not files:
        raise DataError(f"{path}: it lists no file")
    return np.array(times), files
