"""The input of labelling: videos and folders of frames, which are read upright and one frame at a time."""

import hashlib
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import cv2
import numpy as np

from ..datasets.images import ImgFolder
from ..errors import DataError, MissingError, reading
from ..io.images.listing import image_files
from ..io.storage.access import kind_of, open_file, storage_of
from ..io.storage.folder import Folder, existing_folder
from ..io.storage.names import natural_order
from ..io.storage.paths import without_credentials
from ..transforms.core.arrays import Array

VIDEO_ENDINGS = ".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".3gp"

# A damaged frame looks like the end of the video, except that more frames follow. This many are tried after the end.
_TRIES_AFTER_END = 100

# These releases of OpenCV cannot read interlaced video.
_CANNOT_READ_INTERLACED = "4.13.", "4.14.", "5.0."


class Clip(NamedTuple):
    """A video, or a folder of frames.

    Attributes:
        name: The clip's name within the input.
        path: The video's or the folder's path, which may lead into a zip file or be a URL.
        files: The names of a folder's frames, in order. A video has none.
    """

    name: str
    path: str
    files: Sequence[str] = ()

    @contextmanager
    def opened(self) -> Iterator["_Frames | _Video"]:
        """Open the clip for reading its frames."""
        if self.files:
            yield _Frames(ImgFolder(self.path, self.files))
        elif os.path.isfile(self.path):
            yield _Video(self.path, self.path)
        else:  # OpenCV needs a file on disk.
            with tempfile.TemporaryDirectory(prefix="pairdata-") as scratch:
                _, extension = os.path.splitext(without_credentials(self.path))
                copy = os.path.join(scratch, "video" + extension)
                with open_file(self.path) as source, open(copy, "wb") as target:
                    shutil.copyfileobj(source, target)
                yield _Video(copy, self.path)


def find_clips(path: str) -> list[Clip]:
    """Return a clip for each video and for each folder that has images, at any depth under `path`."""
    kind = kind_of(path)
    own_name = os.path.basename(without_credentials(path))
    if kind == "file":
        return [Clip(own_name, path)]
    if kind is None:
        raise MissingError(f"{path}: no such video or folder")
    folder = existing_folder(path)
    clips = []
    for name, files in _frames_by_folder(folder).items():
        frames = sorted(files, key=natural_order)
        if name:
            clips.append(Clip(name, folder.path(name), frames))
        else:  # These frames lie directly in the input folder.
            clips.append(Clip(own_name, path, frames))
    clips += [Clip(name, folder.path(name)) for name in folder.files("", VIDEO_ENDINGS, recursive=True)]
    if not clips:
        raise DataError(f"{path}: no images, and no videos ({' '.join(VIDEO_ENDINGS)})")
    return sorted(clips, key=lambda clip: natural_order(clip.name))


def _frames_by_folder(folder: Folder) -> dict[str, list[str]]:
    """Return the names of the images in each subfolder. Refuse images whose names differ only in their extension."""
    frames: defaultdict[str, list[str]] = defaultdict(list)
    for path in image_files(folder, recursive=True):
        parent, file = os.path.split(path)
        frames[parent].append(file)
    for name, files in frames.items():
        stems = Counter(os.path.splitext(file)[0] for file in files)
        stem, count = stems.most_common(1)[0]
        if count > 1:
            raise DataError(f"{folder.path(name)}: has {count} frames named {stem}. Keep one kind of file in a folder.")
    return frames


def fingerprint(clips: Sequence[Clip]) -> str:
    """Return a hash that changes with any file's name, size or version.

    On disk, the version is the time of the last change. A zip file or a bucket has versions of its own.
    """
    digest = hashlib.sha256()
    for clip in clips:
        paths = [os.path.join(clip.path, file) for file in clip.files] if clip.files else [clip.path]
        for path in paths:
            with reading(path):
                size, version = storage_of(path).stamp(path)[:2]
            file_name = os.path.basename(without_credentials(path))
            digest.update(ascii((clip.name, file_name, size, version)).encode())
    return digest.hexdigest()


class _Frames:
    """A folder of frames. `announced` is the number of frames."""

    def __init__(self, images: ImgFolder) -> None:
        self._images = images
        self.announced = len(images)

    def frames(self, start: int) -> Iterator[Array]:
        """Yield RGB frames, from frame number `start` onwards."""
        for index in range(start, len(self._images)):
            yield np.asarray(self._images.get_image(index))


class _Video:
    """A video in a `file` on disk, which errors call by its `name`.

    `announced` is the number of frames that the container declares, or 0 if it declares none.
    """

    def __init__(self, file: str, name: str) -> None:
        self._file = file
        self._name = name
        with self._capture() as video:
            self.announced = max(0, int(video.get(cv2.CAP_PROP_FRAME_COUNT)))
        if cv2.__version__.startswith(_CANNOT_READ_INTERLACED) and self._all_frames_are_equal():
            raise DataError(
                f"{name}: all its frames come out the same. OpenCV {cv2.__version__} does this for interlaced "
                "video. Install OpenCV 5.1 or later, or 4.12, or deinterlace it: ffmpeg -i IN -vf yadif OUT.mp4"
            )

    def frames(self, start: int) -> Iterator[Array]:
        """Yield RGB frames, from frame number `start` onwards. Raise a `DataError` if the rest cannot be read."""
        count = 0
        latest_time = 0.0  # This is the latest timestamp so far, measured in frames at the nominal rate.
        with self._capture() as video:
            while video.grab():  # Seeking is not exact, so the frames before `start` are decoded too.
                seconds = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                latest_time = max(latest_time, seconds * video.get(cv2.CAP_PROP_FPS))
                if count >= start:
                    is_read, frame = video.retrieve()
                    if not is_read:
                        raise DataError(f"{self._name}: frame {count} cannot be decoded")
                    yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                count += 1
            if any(video.grab() for _ in range(_TRIES_AFTER_END)):
                raise DataError(f"{self._name}: cut short or damaged at frame {count}")
        if not count:
            raise DataError(f"{self._name}: no frame can be decoded. It may be damaged, or OpenCV may lack its codec.")
        # Some containers give only a duration. At a variable frame rate, they hold fewer frames than the duration
        # suggests, but their last frame is still on time.
        ends_early = max(count, latest_time + 1) < self.announced - 1.5
        if ends_early and self._count_packets() < self.announced:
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
            video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # This is not the default in every release.
            yield video
        finally:
            video.release()

    def _all_frames_are_equal(self) -> bool:
        """Return whether there are several frames, and all are equal.

        That is a symptom of a failed colour conversion, after which OpenCV returns a buffer that it never wrote to.
        """
        with self._capture() as video:
            _, first = video.read()
            count = 1
            while True:
                _, frame = video.read()
                if frame is None:
                    return count > 1
                if not np.array_equal(frame, first):
                    return False
                count += 1

    def _count_packets(self) -> int:
        """Count the frames in the file, including the frames that were trimmed from playback."""
        with self._capture() as video:
            video.set(cv2.CAP_PROP_FORMAT, -1)  # This makes OpenCV read packets without decoding them.
            count = 0
            while video.grab():
                count += 1
        return count
