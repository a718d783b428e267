"""COLMAP's sparse models, read by pycolmap."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...extend import DataError, Folder, open_file, optional

MODEL_FILES = ("cameras", "images", "points3D")

_PARAMETERS = (3, 4, 4, 5, 8, 8, 12, 5, 4, 5, 12, 16, 4, 5, 3, 4, 6, 2)  # By camera model.


def read_model(folder: Folder, model: str) -> Any:
    pycolmap = optional("pycolmap", "reading a COLMAP model")
    for name in MODEL_FILES:
        if folder.kind(binary := os.path.join(model, f"{name}.bin")):
            _check_length(folder.path(binary), name)
    with _on_disk(Folder(folder.path(model))) as path:
        try:
            return pycolmap.Reconstruction(path)
        except (ValueError, IndexError, RuntimeError) as error:
            raise DataError(f"{folder.path(model)}: {' '.join(str(error).split())}") from error


@contextmanager
def _on_disk(model: Folder) -> Iterator[str]:
    """pycolmap reads only from a real folder. A model that is elsewhere is copied to one while it is read."""
    if os.path.isdir(model.root):
        yield model.root
        return
    with tempfile.TemporaryDirectory(prefix="pairdata-") as scratch:
        names = [stem + ending for stem in (*MODEL_FILES, "rigs", "frames") for ending in (".bin", ".txt")]
        for name in filter(model.kind, names):
            with open_file(model.path(name)) as file, open(os.path.join(scratch, name), "wb") as copy:
                shutil.copyfileobj(file, copy)
        yield scratch


def _check_length(path: str, name: str) -> None:
    """pycolmap reads past the end of a short file, and believes any count. Step through the records first."""
    with open_file(path) as file:
        data = file.read()

        def number(code: str, at: int) -> int:
            if at + struct.calcsize(code) > len(data):
                raise ValueError("the file is truncated: it ends before its last record")
            return struct.unpack_from(code, data, at)[0]

        # After the count: a camera is 24 bytes and its parameters. An image is 64 bytes, a name that ends in a zero,
        # and a count of keypoints of 24 bytes each. A point is 43 bytes, and a count of observations of 8 each.
        end = 8
        for _ in range(number("<Q", 0)):
            if name == "cameras":
                if (model := number("<I", end + 4)) >= len(_PARAMETERS):
                    raise ValueError(f"unknown camera model {model}")
                end += 24 + 8 * _PARAMETERS[model]
            elif name == "images":
                end = data.find(b"\0", min(end + 64, len(data))) + 1 or len(data)
                end += 8 + 24 * number("<Q", end)
            else:
                end += 51 + 8 * number("<Q", end + 43)
        number("B", end - 1)
