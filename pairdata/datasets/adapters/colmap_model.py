"""COLMAP's sparse models, read by pycolmap."""

import io
import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...extend import DataError, Folder, open_file, optional, pose_from_quaternion

MODEL_FILES = ("cameras", "images", "points3D")

# The number of parameters of each camera model, by the model's id.
_PARAMETERS = (3, 4, 4, 5, 8, 8, 12, 5, 4, 5, 12, 16, 4, 5, 3, 4, 6, 2)


class ListedImage(NamedTuple):
    """One image's entry in `images.bin` or `images.txt`, read without pycolmap."""

    name: str
    pose: np.ndarray  # qw qx qy qz tx ty tz.


def read_model(folder: Folder, model: str) -> tuple[Any, dict[int, str]]:
    """Return the reconstruction, and each image's name by its id.

    The names are read separately, because pycolmap cuts a name in a text model at its first space.
    """
    own = Folder(folder.path(model))
    is_binary = all(own.kind(f"{name}.bin") for name in MODEL_FILES)
    images: dict[int, ListedImage] = {}
    for name in MODEL_FILES:
        if own.kind(f"{name}.bin"):
            images |= _checked_records(own.path(f"{name}.bin"), name)
    if not is_binary and own.kind("images.txt"):
        images = _images_in_text(own.path("images.txt"))

    ending = "bin" if is_binary else "txt"
    try:
        reconstruction = _loaded(own, (*MODEL_FILES, "rigs", "frames"))
    except DataError as error:
        if images or not own.kind(f"images.{ending}"):
            raise
        path = own.path(f"images.{ending}")
        raise DataError(
            f"{path}: it lists no image, and may be truncated. Copy or export the model again. ({error})"
        ) from error
    if _has_other_poses(reconstruction, images):
        without_frames = _loaded(own, MODEL_FILES)
        if _reprojection_error(reconstruction) < _reprojection_error(without_frames):
            used = f"frames.{ending}"
        else:
            reconstruction, used = without_frames, f"images.{ending}"
        folder.notes.caution(
            f"images.{ending} and frames.{ending} hold different poses; those of {used} are used", model
        )
    return reconstruction, {number: image.name for number, image in images.items()}


def _loaded(model: Folder, stems: tuple[str, ...]) -> Any:
    pycolmap = optional("pycolmap", "reading a COLMAP model")
    with _on_disk(model, stems) as path:
        try:
            return pycolmap.Reconstruction(path)
        except (ValueError, IndexError, RuntimeError) as error:
            raise DataError(f"{model.root}: {' '.join(str(error).split())}") from error


@contextmanager
def _on_disk(model: Folder, stems: tuple[str, ...]) -> Iterator[str]:
    """Yield a local folder that holds the model's files with these stems.

    pycolmap reads only local folders, and reads every model file in them. A remote or zipped model, or a part of a
    model, is therefore copied to a temporary folder.
    """
    if os.path.isdir(model.root) and "frames" in stems:
        yield model.root
        return
    with tempfile.TemporaryDirectory(prefix="pairdata-") as scratch:
        for name in filter(model.kind, (stem + ending for stem in stems for ending in (".bin", ".txt"))):
            with open_file(model.path(name)) as file, open(os.path.join(scratch, name), "wb") as copy:
                shutil.copyfileobj(file, copy)
        yield scratch


def _has_other_poses(reconstruction: Any, listed: dict[int, ListedImage]) -> bool:
    """Return whether pycolmap's poses differ from those in the file `images`.

    Since COLMAP 3.12, poses are also stored in the file `frames`, which pycolmap prefers. Older tools update only
    `images`.
    """
    numbers = [number for number, image in reconstruction.images.items() if image.has_pose and number in listed]
    if not numbers:
        return False
    loaded = np.array([reconstruction.images[number].cam_from_world().matrix() for number in numbers])
    rows = np.array([listed[number].pose for number in numbers])
    stated = pose_from_quaternion(rows[:, [4, 5, 6, 1, 2, 3, 0]])[:, :3]  # Reordered to tx ty tz qx qy qz qw.
    tolerance = 1e-4 * np.array([1, 1, 1, np.abs(loaded[:, :, 3]).max()])
    return bool((np.abs(loaded - stated) > tolerance).any())


def _reprojection_error(reconstruction: Any) -> float:
    reconstruction.update_point_3d_errors()
    return float(reconstruction.compute_mean_reprojection_error())


def _images_in_text(path: str) -> dict[int, ListedImage]:
    """Read `images.txt`. An image has a line of nine numbers and a name, and then a line of keypoints."""
    images, is_keypoints = {}, False
    with open_file(path) as file, io.TextIOWrapper(file, "utf-8", "surrogateescape") as lines:
        for line_number, line in enumerate(lines, 1):
            if is_keypoints:
                if _is_line_of_image(line):
                    raise ValueError(
                        f"line {line_number} should list the keypoints of the image above it, but is the next image. "
                        "Each image needs a second line, even if that is empty."
                    )
                is_keypoints = False
            elif line.strip() and not line.lstrip().startswith("#"):
                number, *pose, _, name = line.strip().split(maxsplit=9)
                if len(pose) != 7:
                    raise ValueError(
                        f"line {line_number} should hold an id, a pose of seven numbers, a camera and a name, "
                        f"but is {line[:80]!r}."
                    )
                images[int(number)] = ListedImage(name, np.array(pose, np.float64))
                is_keypoints = True
        if lines.newlines == "\r":
            raise ValueError(
                "its lines end in a bare carriage return, which COLMAP does not read. Save it with Unix line endings."
            )
    return images


def _is_line_of_image(line: str) -> bool:
    """Return whether a line has an image's ten fields and ends in a name. A line of keypoints ends in a number."""
    fields = line.split(maxsplit=9)
    if len(fields) < 10 or line.lstrip().startswith("#"):
        return False
    try:
        float(line.rsplit(maxsplit=1)[-1])
    except ValueError:
        return True
    return False


def _checked_records(path: str, name: str) -> dict[int, ListedImage]:
    """Check that a binary model file is complete, and return the images that it lists, if any.

    pycolmap trusts the counts in the file, and would read past the end of a truncated file.
    """
    images = {}
    with open_file(path) as file:
        data = file.read()

        def number(code: str, at: int) -> int:
            if at + struct.calcsize(code) > len(data):
                raise ValueError("the file is truncated: it ends before its last record. Copy it again.")
            return struct.unpack_from(code, data, at)[0]

        # After the count: a camera is 24 bytes and its parameters. An image is 64 bytes, a name that ends in a zero,
        # and a count of keypoints of 24 bytes each. A point is 43 bytes, and a count of observations of 8 each.
        end = 8
        for _ in range(number("<Q", 0)):
            if name == "cameras":
                model = number("<I", end + 4)
                if model >= len(_PARAMETERS):
                    raise ValueError(
                        f"it has the unknown camera model {model}. The file is damaged, or comes from a newer COLMAP."
                    )
                end += 24 + 8 * _PARAMETERS[model]
            elif name == "images":
                start = end
                terminator = data.find(b"\0", min(start + 64, len(data)))
                end = len(data) if terminator < 0 else terminator + 1
                keypoints = number("<Q", end)
                pose = np.frombuffer(data, "<f8", 7, start + 4).copy()
                images[number("<I", start)] = ListedImage(os.fsdecode(data[start + 64 : end - 1]), pose)
                end += 8 + 24 * keypoints
            else:
                end += 51 + 8 * number("<Q", end + 43)
        number("B", end - 1)  # This fails if the last record is incomplete.
    return images
