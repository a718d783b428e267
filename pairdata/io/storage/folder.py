"""Lists of file names: found in the same order on every machine."""

import fnmatch
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from ...errors import MissingError, StrPath
from ..notes import Notes
from .access import kind_of, storage_of
from .names import Child
from .names import Names as Names
from .paths import joined
from .unreadable import archive_advice

THREADS = 16  # Requests in flight. On a network filesystem, nearly all the time of each is spent waiting.


class _Place(NamedTuple):
    """A folder that `find_all` looks in."""

    prefix: str  # Its name, with a closing slash, or empty for the root.
    real_parents: tuple[str, ...]  # The real paths of the folders on the way to it.


class Folder:
    """A dataset's folder. Names are relative to `root`, with forward slashes, and listings are sorted.

    `notes` takes the adapter's account of what it leaves out and assumes.
    """

    def __init__(self, root: StrPath) -> None:
        self.root = os.path.expanduser(root)
        self.notes = Notes()

    def path(self, name: StrPath) -> str:
        """Return what a reader takes for a name. An absolute one, or a URL, stays as it is."""
        return joined(self.root, name)

    def watched(self, name: StrPath) -> str:
        """Return the `path` of a file that describes a scene. If the file changes, a cached scene is read anew."""
        return self.path(name)

    def kind(self, name: StrPath) -> Literal["file", "folder"] | None:
        """Return what is there under that name, if anything."""
        return kind_of(self.path(name))

    def files(self, name: StrPath = "", endings: tuple[str, ...] = ("",), recursive: bool = False) -> list[str]:
        """Return the files of a subfolder, relative to it, that have one of the lower-case `endings` in any case."""
        return sorted(self._walk(self.path(name), "", endings, recursive, frozenset()))

    def find(self, *patterns: str, depth: int = 4) -> list[str]:
        """Return the matches of the first glob pattern that has any, here or as few folders further down as need be."""
        for below in range(depth):
            for pattern in patterns:
                if found := sorted(self._matches("", ["*"] * below + pattern.split("/"))):
                    return found
        return []

    def find_all(self, *patterns: str, depth: int = 4, accept: Callable[[str], bool] | None = None) -> list[str]:
        """Return the matches of glob patterns in all folders, down to `depth` levels, such as each scene's description.

        In each folder, the first pattern that has matches counts, and the search then goes no deeper there. A match
        that `accept` refuses is ignored. A folder that may not be read is noted as left out.
        """

        def look(place: _Place) -> tuple[list[str], list[_Place]]:
            for pattern in patterns:
                matches = list(filter(accept, self._matches(place.prefix, pattern.split("/"))))
                if matches:
                    return matches, []
            return [], self._places_within(place)

        found: list[str] = []
        level = [_Place("", ())]
        with ThreadPoolExecutor(THREADS, "pairdata") as pool:
            for _ in range(depth):
                results = list(pool.map(look, level))
                found += [match for matches, _ in results for match in matches]
                level = [place for _, places in results for place in places]
        return sorted(found)

    def _places_within(self, place: _Place) -> list[_Place]:
        """Return the subfolders to search next. There are none in a link that leads back up."""
        names = self.subfolders(place.prefix)
        if not names:
            return []
        path = self.path(place.prefix)
        real_path = os.path.join(storage_of(path).real_path(path), "")
        if any(above.startswith(real_path) for above in place.real_parents):
            return []
        return [_Place(f"{place.prefix}{name}/", (*place.real_parents, real_path)) for name in names]

    def subfolders(self, name: StrPath = "") -> list[str]:
        """Return the names of the folders within a subfolder. There are none if it is missing or may not be read."""
        return sorted(child.name for child in self._readable_children(name) if child.is_folder)

    def _children(self, path: str) -> list[Child]:
        return [child for child in storage_of(path).entries(path or ".") if not child.name.startswith(".")]

    def _readable_children(self, name: StrPath) -> list[Child]:
        try:
            return self._children(self.path(name))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except PermissionError:
            self._note_unreadable(self.path(name))
            return []

    def _note_unreadable(self, path: str) -> None:
        self.notes.leave_out("folder", path, "may not be read")

    def _matches(self, prefix: str, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        if any(wildcard in part for wildcard in "*?["):
            children = self._readable_children(prefix)
            names = fnmatch.filter((child.name for child in children if child.is_folder or not rest), part)
        else:
            names = [part] if self.kind(prefix + part) else []
        for name in names:
            if rest:
                yield from self._matches(f"{prefix}{name}/", rest)
            else:
                yield prefix + name

    def _walk(
        self, folder: str, prefix: str, endings: tuple[str, ...], recursive: bool, above: frozenset[str]
    ) -> Iterator[str]:
        if recursive:
            real = storage_of(folder).real_path(folder)
            if real in above:  # A link that leads back up.
                return
            above |= {real}
        for name, is_folder, _ in self._children(folder):
            if not is_folder and name.lower().endswith(endings):
                yield prefix + name
            elif is_folder and recursive:
                yield from self._walk(os.path.join(folder, name), f"{prefix}{name}/", endings, True, above)


def existing_folder(path: StrPath, expected: str = "") -> Folder:
    """Return a dataset's folder as it is now: a remote one is listed here, once for all that follows."""
    folder = Folder(path)
    storage_of(folder.root).refresh(folder.root)
    check_folder(folder.root, expected)
    return folder


def check_folder(path: str, expected: str = "") -> None:
    kind = kind_of(path)
    if kind != "folder":
        cause = "is a file, not a folder" if kind else "no such folder"
        message = f"{path}: {cause}. Expected {expected}." if expected else f"{path}: {cause}."
        raise MissingError(f"{message} {archive_advice(path)}".strip())
