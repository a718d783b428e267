"""Lists of file names: found in the same order on every machine."""

import fnmatch
import os
from collections.abc import Iterator
from typing import Literal

from ...errors import MissingError, StrPath
from .access import kind_of, storage_of
from .names import Child
from .names import Names as Names
from .paths import joined


class Folder:
    """A dataset's folder. Names are relative to `root`, with forward slashes, and listings are sorted."""

    def __init__(self, root: StrPath) -> None:
        self.root = os.path.expanduser(root)

    def path(self, name: StrPath) -> str:
        """Return what a reader takes for a name. An absolute one, or a URL, stays as it is."""
        return joined(self.root, name)

    def kind(self, name: StrPath) -> Literal["file", "folder"] | None:
        """Return what is there under that name, if anything."""
        return kind_of(self.path(name))

    def files(self, name: StrPath = "", endings: tuple[str, ...] = ("",), recursive: bool = False) -> list[str]:
        """Return the files of a subfolder, relative to it, that have one of the lower-case `endings` in any case."""
        return sorted(_walk(self.path(name), "", endings, recursive, frozenset()))

    def find(self, *patterns: str, depth: int = 4) -> list[str]:
        """Return the matches of the first glob pattern that has any, here or as few folders further down as need be."""
        for below in range(depth):
            for pattern in patterns:
                if found := sorted(self._matches("", ["*"] * below + pattern.split("/"))):
                    return found
        return []

    def _matches(self, prefix: str, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        if any(wildcard in part for wildcard in "*?["):
            try:
                entries = _visible(self.path(prefix))
            except (FileNotFoundError, NotADirectoryError, PermissionError):  # Nothing matches in there.
                return
            names = fnmatch.filter((name for name, is_folder in entries if is_folder or not rest), part)
        else:
            names = [part] if self.kind(prefix + part) else []
        for name in names:
            yield from self._matches(f"{prefix}{name}/", rest) if rest else [prefix + name]


def existing_folder(path: StrPath, expected: str = "") -> Folder:
    """A dataset's folder as it is now: a remote one is listed here, once for all that follows."""
    folder = Folder(path)
    storage_of(folder.root).refresh(folder.root)
    check_folder(folder.root, expected)
    return folder


def check_folder(path: str, expected: str = "") -> None:
    if (kind := kind_of(path)) != "folder":
        cause = "is a file, not a folder" if kind else "no such folder"
        raise MissingError(f"{path}: {cause}" + (f". Expected {expected}." if expected else ""))


def _visible(folder: str) -> list[Child]:
    return [entry for entry in storage_of(folder).entries(folder or ".") if not entry.name.startswith(".")]


def _walk(folder: str, prefix: str, endings: tuple[str, ...], recursive: bool, above: frozenset[str]) -> Iterator[str]:
    real = storage_of(folder).real_path(folder)
    if real in above:  # A link that leads back up.
        return
    for name, is_folder in _visible(folder):
        if not is_folder:
            if name.lower().endswith(endings):
                yield prefix + name
        elif recursive:
            yield from _walk(os.path.join(folder, name), f"{prefix}{name}/", endings, True, above | {real})
