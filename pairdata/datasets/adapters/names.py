"""Helpers for file names, and the options that several adapters share."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, get_args

from ...extend import DataError, Folder, StrPath, one_of

Split = Literal["train", "test"]
PassName = Literal["clean", "final", "both"]
Side = Literal["left", "right", "both"]
Direction = Literal["forward", "backward", "both"]


def parts(path: str, count: int) -> list[str]:
    """Split off the last `count` components of a path.

    The result is the folder above those components, which ends in a slash or is empty, followed by the components.
    For example, `parts("a/b/c.png", 2)` is `["a/", "b", "c.png"]`.
    """
    pieces = path.split("/")
    return ["".join(f"{piece}/" for piece in pieces[:-count]), *pieces[-count:]]


def numbered(path: str, step: int) -> str:
    """Return the path of the frame that is `step` later. The frame's number comes just before the extension."""

    def advanced(digits: re.Match[str]) -> str:
        number, width = int(digits[0]), len(digits[0])
        return f"{number + step:0{width}d}"

    return re.sub(r"\d+(?=\.\w+$)", advanced, path)


def first_of(folder: Folder, *names: str) -> str:
    """Return the first name that exists. If none exists, return the last, so that an error can name a file."""
    return next((name for name in names if folder.kind(name)), names[-1])


def file_of(cell: str | tuple[str, Any]) -> str:
    """Return the file's name from an entry that is either a name or `(name, reader)`."""
    return cell[0] if isinstance(cell, tuple) else cell


def present(folder: Folder, **cells: Any) -> dict[str, Any]:
    """Return the entries whose files exist, for the optional ground truth of a pair."""
    return {key: cell for key, cell in cells.items() if folder.kind(file_of(cell))}


def with_images(folder: Folder, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the pairs whose two images exist, and note the other pairs as left out."""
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
        raise DataError(
            f"{first_missing}: this image is missing, and none of the pairs has both its images. "
            "Unpack the images into the same folder as the ground truth."
        )


def has_partner(folder: Folder, image: str, step: int) -> bool:
    """Return whether the frame that is `step` after `image` exists. If not, note the flow as left out."""
    if folder.kind(numbered(image, step)):
        return True
    if folder.kind(image) and not folder.kind(numbered(image, 2 * step)):
        folder.notes.leave_out("flow", image, "begin at the end of a sequence", is_expected=True)
    else:
        folder.notes.leave_out("pair", numbered(image, step), "lack an image")
    return False


def by_stem(folder: Folder, name: str, endings: tuple[str, ...]) -> dict[str, str]:
    """Map each stem in a subfolder to its file. If two files have one stem, the earlier of `endings` is used."""
    files = [os.path.splitext(file) for file in folder.files(name, endings)] if folder.kind(name) == "folder" else []
    files.sort(key=lambda file: -endings.index(file[1].lower()))
    return {stem: name + stem + ending for stem, ending in files}


def files_at(folder: Folder, path: StrPath, endings: tuple[str, ...]) -> list[str]:
    """Return `[path]` for a file, or the files within a folder. `path` may be relative to the dataset's folder."""
    base = Folder("") if Folder("").kind(path) else folder
    if base.kind(path) != "folder":
        return [base.path(path)]
    return [os.path.join(base.path(path), name) for name in base.files(path, endings)]


def choices(name: str, value: str, options: Any) -> tuple[str, ...]:
    """Check an argument against its `Literal` type, and return the values that it selects.

    "both" selects the first two values of the type.
    """
    known = get_args(options)
    if one_of(name, value, known) == "both":
        return known[:2]
    return (value,)


def sides_and_steps(side: Side, direction: Direction) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Return the chosen cameras of a stereo video, and the steps in time from image 1 to image 2: 1, -1 or both."""
    sides = choices("side", side, Side)
    steps = tuple(1 if each == "forward" else -1 for each in choices("direction", direction, Direction))
    return sides, steps
