"""What is to be labelled: videos and folders of frames, read upright and one frame at a time."""

import hashlib
import os
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..datasets.images import ImgFolder
from ..errors import DataError, MissingError, reading
from ..io.images.listing import image_files
from ..io.storage.access import kind_of, open_file, storage_of
from ..io.storage.folder import Folder, existing_folder
from ..io.storage.paths import without_credentials
from ..transforms.core.arrays import Array

VIDEO_ENDINGS = ".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".3gp"
_TRIES = 100  # A damaged frame looks like the end, except that more follow.
_CANNOT_READ_INTERLACED = "4.13.", "4.14.", "5.0."  # Releases of OpenCV.


class Clip(NamedTuple):
    """A video, or a folder of frames. Its `path` may lead into a zip file, or be a URL."""

    name: str
    path: str
    files: Sequence[str] = ()  # A video has none.

    @contextmanager
    def opened(self) -> Iterator["_Frames | _Video"]:
        if self.files:
            yield _Frames(ImgFolder(self.path, self.files))
        elif os.path.isfile(self.path):
            yield _Video(self.path, self.path)
        else:  # OpenCV needs a file on disk.
            with tempfile.TemporaryDirectory(prefix="pairdata-") as scratch:
                copy = os.path.join(scratch, "video" + os.path.splitext(without_credentials(self.path))[1])
                with open_file(self.path) as source, open(copy, "wb") as target:
                    shutil.copyfileobj(source, target)
                yield _Video(copy, self.path)


def find_clips(path: str) -> list[Clip]:
    """Return each video, and each folder that has images, at any depth."""
    kind, own_name = kind_of(path), os.path.basename(without_credentials(path))
    if kind == "file":
        return [Clip(own_name, path)]
    if kind is None:
        raise MissingError(f"{path}: no such video or folder")
    folder = existing_folder(path)
    clips = [
        Clip(name or own_name, folder.path(name) if name else path, sorted(files, key=_natural))
        for name, files in _frames_by_folder(folder).items()
    ]
    clips += [Clip(name, folder.path(name)) for name in folder.files("", VIDEO_ENDINGS, recursive=True)]
    if not clips:
        raise DataError(f"{path}: no images, and no videos ({' '.join(VIDEO_ENDINGS)})")
    return sorted(clips, key=lambda clip: _natural(clip.name))


def _frames_by_folder(folder: Folder) -> dict[str, list[str]]:
    frames = defaultdict[str, list[str]](list)
    for parent, file in map(os.path.split, image_files(folder, recursive=True)):
        frames[parent].append(file)
    for name, files in frames.items():
        stem, count = Counter(os.path.splitext(file)[0] for file in files).most_common(1)[0]
        if count > 1:
            raise DataError(f"{folder.path(name)}: has {count} frames named {stem}. Keep one kind of file in a folder.")
    return frames


def fingerprint(clips: Sequence[Clip]) -> str:
    """Return a hash that changes with any file's name, size, or time of change (in a zip file or a bucket, version)."""
    digest = hashlib.sha256()
    for clip in clips:
        for path in [os.path.join(clip.path, file) for file in clip.files] or [clip.path]:
            with reading(path):
                size, version = storage_of(path).stamp(path)[:2]
            digest.update(ascii((clip.name, os.path.basename(without_credentials(path)), size, version)).encode())
    return digest.hexdigest()


def _natural(name: str) -> tuple[list[Any], str]:
    """2 before 10."""
    parts = re.split(r"([0-9]+)", name.lower())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], name


class _Frames:
    """A folder of frames."""

    def __init__(self, images: ImgFolder) -> None:
        self._images, self.announced = images, len(images)

    def frames(self, start: int) -> Iterator[Array]:
        return (np.asarray(self._images.get_image(i)) for i in range(start, len(self._images)))


class _Video:
    """A video in a `file` on disk. Errors call it by its `name`. `announced` is its number of frames, or 0."""

    def __init__(self, file: str, name: str) -> None:
        self._file, self._name = file, name
        with self._capture() as video:
            self.announced = max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT)))
        if cv2.__version__.startswith(_CANNOT_READ_INTERLACED) and self._is_one_picture():
            raise DataError(
                f"{name}: all its frames come out the same. OpenCV {cv2.__version__} gives such junk for interlaced "
                "video. Install OpenCV 5.1 or later, or 4.12, or deinterlace it: ffmpeg -i IN -vf yadif OUT.mp4"
            )

    def frames(self, start: int) -> Iterator[Array]:
        """Yield RGB frames, from that one on. A `DataError` ends them if the rest cannot be read."""
        with self._capture() as video:
            count, reached = 0, 0.0
            while video.grab():  # Seeking is not exact, so earlier frames are decoded too.
                reached = max(reached, video.get(cv2.CAP_PROP_POS_MSEC) / 1000 * video.get(cv2.CAP_PROP_FPS))
                if count >= start:
                    is_read, frame = video.retrieve()
                    if not is_read:
                        raise DataError(f"{self._name}: frame {count} cannot be decoded")
                    yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                count += 1
            if any(video.grab() for _ in range(_TRIES)):
                raise DataError(f"{self._name}: cut short or damaged at frame {count}")
        if not count:
            raise DataError(f"{self._name}: no frame can be decoded. It may be damaged, or OpenCV may lack its codec.")
        # Some containers give only a duration. At a varying rate they have fewer frames, but the last is still on time.
        if max(count, reached + 1) < self.announced - 1.5 and self._count_packets() < self.announced:
            raise DataError(
                f"{self._name}: cut short or damaged, it seems: "
                f"{count} frames can be read, of {self.announced} announced"
            )

    @contextmanager
    def _capture(self) -> Iterator[cv2.VideoCapture]:
        with reading(self._name):
            self._file.encode()  # OpenCV crashes on a name that is not valid Unicode.
            video = cv2.VideoCapture(self._file, cv2.CAP_FFMPEG)
        try:
            if not video.isOpened():
                raise DataError(f"{self._name}: cannot be read as a video. It may be damaged or cut short.")
            video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Not the default in every release.
            yield video
        finally:
            video.release()

    def _is_one_picture(self) -> bool:
        """Whether all frames are equal. When its colour conversion fails, OpenCV returns a buffer it never wrote to."""
        with self._capture() as video:
            first, count = video.read()[1], 1
            while (frame := video.read()[1]) is not None:
                if not np.array_equal(frame, first):
                    return False
                count += 1
        return count > 1

    def _count_packets(self) -> int:
        """Count the frames that are in the file, with those that trimming has hidden."""
        with self._capture() as video:
            video.set(cv2.CAP_PROP_FORMAT, -1)  # Do not decode.
            return sum(iter(video.grab, False))
