"""What is to be labelled: videos and folders of frames, read upright and one frame at a time."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..datasets.images import ImgFolder
from ..errors import DataError, MissingError, reading
from ..io.listing import Folder, image_files
from ..transforms.basics.types import Array

VIDEO_ENDINGS = ".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".3gp"
_TRIES = 100  # A damaged frame looks like the end, except that more follow.


class Clip(NamedTuple):
    name: str
    path: Path
    files: Sequence[str] = ()  # A video has none.

    def announced(self) -> int:
        """How many frames to expect; 0 if a video does not say."""
        if self.files:
            return len(self.files)
        with _opened(self.path) as video:
            return _announced(video)

    def frames(self, start: int) -> Iterator[Array]:
        """RGB frames, from that one on. A `DataError` ends them if the rest cannot be read."""
        if self.files:
            images = ImgFolder(self.path, self.files)
            return (np.asarray(images.get_image(i)) for i in range(start, len(images)))
        return _video_frames(self.path, start)


def find_clips(path: Path) -> list[Clip]:
    """Each video, and each folder that has images, at any depth."""
    if path.is_file():
        return [Clip(path.name, path)]
    if not path.is_dir():
        raise MissingError(f"{path}: no such video or folder")
    folder, frames = Folder(path), defaultdict[str, list[str]](list)
    for parent, file in map(os.path.split, image_files(folder, recursive=True)):
        frames[parent].append(file)
    for name, files in frames.items():
        stem, count = Counter(os.path.splitext(file)[0] for file in files).most_common(1)[0]
        if count > 1:
            raise DataError(f"{path / name}: has {count} frames named {stem}. Keep one kind of file in a folder.")
    clips = [Clip(name or path.name, path / name, sorted(files, key=_natural)) for name, files in frames.items()]
    clips += [Clip(name, path / name) for name in folder.files("", VIDEO_ENDINGS, recursive=True)]
    if not clips:
        raise DataError(f"{path}: no images, and no videos ({' '.join(VIDEO_ENDINGS)})")
    return sorted(clips, key=lambda clip: _natural(clip.name))


def fingerprint(clips: Sequence[Clip]) -> str:
    """Changes with any file's name, size or time of change."""
    digest = hashlib.sha256()
    for clip in clips:
        for path in (clip.path / file for file in clip.files or [""]):
            with reading(path):
                status = path.stat()
            digest.update(ascii((clip.name, path.name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _natural(name: str) -> tuple[list[Any], str]:
    """2 before 10."""
    parts = re.split(r"([0-9]+)", name.lower())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], name


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    with reading(path):
        str(path).encode()  # OpenCV crashes on a name that is not valid Unicode.
        video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    try:
        if not video.isOpened():
            raise DataError(f"{path}: cannot be read as a video. It may be damaged or cut short.")
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Not the default in every release.
        yield video
    finally:
        video.release()


def _announced(video: cv2.VideoCapture) -> int:
    return max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT)))


def _video_frames(path: Path, start: int) -> Iterator[Array]:
    with _opened(path) as video:
        count, reached, announced = 0, 0.0, _announced(video)
        while video.grab():  # Seeking is not exact, so earlier frames are decoded too.
            reached = max(reached, video.get(cv2.CAP_PROP_POS_MSEC) / 1000 * video.get(cv2.CAP_PROP_FPS))
            if count >= start:
                is_read, frame = video.retrieve()
                if not is_read:
                    raise DataError(f"{path}: frame {count} cannot be decoded")
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            count += 1
        if any(video.grab() for _ in range(_TRIES)):
            raise DataError(f"{path}: cut short or damaged at frame {count}")
    if not count:
        raise DataError(f"{path}: no frame can be decoded. It may be damaged, or in a codec that OpenCV lacks.")
    # Some containers give only a duration. At a varying rate they have fewer frames, but the last is still on time.
    if max(count, reached + 1) < announced - 1.5 and _packets(path) < announced:
        raise DataError(f"{path}: cut short or damaged, it seems: {count} frames can be read, of {announced} announced")


def _packets(path: Path) -> int:
    """The frames that are in the file, with those that trimming has hidden."""
    with _opened(path) as video:
        video.set(cv2.CAP_PROP_FORMAT, -1)  # Do not decode.
        return sum(iter(video.grab, False))
