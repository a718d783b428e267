"""Lists of file names: found in the same order on every machine, and held without one object per name."""

import os
import warnings
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, overload

from ..errors import MissingError, StrPath
from .images import EXTENSIONS, OTHER_EXTENSIONS, UNREAD_EXTENSIONS


class Names(Sequence[str]):
    """Strings packed in one buffer. Reading a list touches its reference counts, which copies it into each worker."""

    def __init__(self, names: Iterable[str]) -> None:
        self._bytes, self._ends = bytearray(), array("q", [0])
        encoded = (name.encode("utf-8", "surrogatepass") for name in names)
        while batch := list(islice(encoded, 4096)):
            self._ends.extend(accumulate(map(len, batch), initial=self._ends.pop()))
            self._bytes += b"".join(batch)

    def __len__(self) -> int:
        return len(self._ends) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        i = range(len(self))[index]
        return self._bytes[self._ends[i] : self._ends[i + 1]].decode("utf-8", "surrogatepass")

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Names | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:10]) + (f" and {len(self) - 10:,} more" if len(self) > 10 else "")


def existing_folder(path: StrPath, expected: str = "") -> str:
    folder = os.path.expanduser(os.fspath(path))
    if not os.path.isdir(folder):
        cause = "is a file, not a folder" if os.path.exists(folder) else "no such folder"
        raise MissingError(f"{folder}: {cause}" + (f". Expected {expected}." if expected else ""))
    return folder


def list_files(folder: str, extensions: tuple[str, ...], recursive: bool = False) -> list[str]:
    """Sorted paths relative to `folder`, with forward slashes. Extensions have any case; hidden names are left out."""
    return sorted(_walk(folder, "", extensions, recursive, frozenset()))


def list_images(folder: str, recursive: bool = False) -> list[str]:
    """`list_files` for the usual kinds of image, with a warning if pictures of other kinds are left out."""
    found = list_files(folder, EXTENSIONS + OTHER_EXTENSIONS + UNREAD_EXTENSIONS, recursive)
    names = [name for name in found if name.lower().endswith(EXTENSIONS)]
    if len(names) < len(found):
        stems = {os.path.splitext(name)[0] for name in names}  # A camera's raw file beside its JPEG is no loss.
        if others := [name for name in found if os.path.splitext(name)[0] not in stems]:
            endings = sorted({os.path.splitext(name)[1].lower() for name in others})
            readable = [ending for ending in endings if ending in OTHER_EXTENSIONS]
            remedy = f"ImgFolder reads {' '.join(readable)} if `exts` names it." if readable else "Convert them."
            warnings.warn(
                f"{folder}: {len(others)} pictures ({' '.join(endings)}) are left out, such as {others[0]}. {remedy}",
                stacklevel=3,
            )
    return names


def _walk(
    folder: str, prefix: str, extensions: tuple[str, ...], recursive: bool, above: frozenset[str]
) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # A link that leads back up.
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not entry.name.startswith(".")]
    for entry in entries:
        if not entry.is_dir():
            if entry.name.lower().endswith(extensions):
                yield prefix + entry.name
        elif recursive:
            yield from _walk(entry.path, f"{prefix}{entry.name}/", extensions, True, above | {real})
