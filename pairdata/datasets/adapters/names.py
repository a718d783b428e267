"""Taking apart and choosing the names of files, as many layouts need."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...extend import DataError, Folder, StrPath, one_of


def parts(path: str, count: int) -> list[str]:
    """The folders above a path's last `count` parts, with a closing slash or empty, and then those parts."""
    pieces = path.split("/")
    return ["".join(f"{piece}/" for piece in pieces[:-count]), *pieces[-count:]]


def numbered(path: str, step: int) -> str:
    """The path of the frame `step` later, whose number comes just before the extension."""
    return re.sub(r"\d+(?=\.\w+$)", lambda number: f"{int(number[0]) + step:0{len(number[0])}d}", path)


def first_of(folder: Folder, *names: str) -> str:
    """The first name that exists, or else the last, for an error to name."""
    return next((name for name in names if folder.kind(name)), names[-1])


def present(folder: Folder, **cells: Any) -> dict[str, Any]:
    """Those of a row's cells whose files exist."""
    return {key: cell for key, cell in cells.items() if folder.kind(cell[0] if isinstance(cell, tuple) else cell)}


def with_images(folder: Folder, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the rows whose two images exist, and note the rest."""
    has_any, first_missing = False, None
    for row in rows:
        missing = [folder.path(row[key]) for key in ("img1", "img2") if not folder.kind(row[key])]
        if missing:
            first_missing = first_missing or missing[0]
            folder.notes.leave_out("pair", missing[0], "lack an image")
        else:
            has_any = True
            yield row
    if first_missing and not has_any:
        raise DataError(f"none of the pairs has both its images, such as {first_missing}")


def has_partner(folder: Folder, image: str, step: int) -> bool:
    """Whether the frame `step` after a flow's first image exists. If not, the flow is noted as left out."""
    if folder.kind(numbered(image, step)):
        return True
    if folder.kind(image) and not folder.kind(numbered(image, 2 * step)):
        folder.notes.leave_out("flow", image, "begin at the end of a sequence", is_expected=True)
    else:
        folder.notes.leave_out("pair", numbered(image, step), "lack an image")
    return False


def by_stem(folder: Folder, name: str, endings: tuple[str, ...]) -> dict[str, str]:
    """A subfolder's files by their names without the extension. Of two with one stem, the earlier ending wins."""
    files = [os.path.splitext(file) for file in folder.files(name, endings)] if folder.kind(name) == "folder" else []
    files.sort(key=lambda file: -endings.index(file[1].lower()))
    return {stem: name + stem + ending for stem, ending in files}


def files_at(folder: Folder, path: StrPath, endings: tuple[str, ...]) -> list[str]:
    """A user's file, or the files in a user's folder. The path may be relative to the dataset's folder."""
    base = Folder("") if Folder("").kind(path) else folder
    if base.kind(path) != "folder":
        return [base.path(path)]
    return [os.path.join(base.path(path), name) for name in base.files(path, endings)]


_STEPS = {"forward": (1,), "backward": (-1,), "both": (1, -1)}


def choices(name: str, value: str, options: tuple[str, ...]) -> tuple[str, ...]:
    """The one option named, or the first two for 'both'."""
    return options[:2] if one_of(name, value, (*options, "both")) == "both" else (value,)


def sides_and_steps(side: str, direction: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """For stereo video: the cameras, and the steps from a frame to its partner."""
    return choices("side", side, ("left", "right")), _STEPS[one_of("direction", direction, _STEPS)]
