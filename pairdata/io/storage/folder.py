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
    """A dataset's folder, on disk, in a zip file or at a URL. An adapter lists its files through this class.

    Names are relative to `root` and have forward slashes. Listings are sorted, so that they are the same on every
    machine, and they skip hidden files.

    Args:
        root: The folder, a zip file, or a URL.

    Attributes:
        root: The folder's path.
        notes: The `Notes` in which an adapter records what it assumes and leaves out.

    Example:
        >>> from pairdata.extend import Folder
        >>> folder = Folder("rgbd")
        >>> folder.subfolders()
        ['depth', 'rgb']
        >>> folder.find("depth/*.png")
        ['depth/0.png', 'depth/1.png', 'depth/2.png']
    """

    def __init__(self, root: StrPath) -> None:
        self.root = os.path.expanduser(root)
        self.notes = Notes()

    def path(self, name: StrPath) -> str:
        """Turn a name into a path that `open_file` and the readers take.

        Args:
            name: A name within the folder.

        Returns:
            The name joined to `root`. An absolute path or a URL is returned as it is.
        """
        return joined(self.root, name)

    def watched(self, name: StrPath) -> str:
        """Like `path`, for a file that describes a scene. If the file changes, a cached scene is read again.

        Args:
            name: The name of the file within the folder.

        Returns:
            The name joined to `root`.
        """
        return self.path(name)

    def kind(self, name: StrPath) -> Literal["file", "folder"] | None:
        """Check whether a file or folder exists.

        Args:
            name: A name within the folder.

        Returns:
            'file', 'folder', or None if there is nothing of that name.
        """
        return kind_of(self.path(name))

    def files(self, name: StrPath = "", endings: tuple[str, ...] = ("",), recursive: bool = False) -> list[str]:
        """List the files of a subfolder.

        Args:
            name: The subfolder, which must exist. By default it is the root.
            endings: The endings to keep, in lower case, such as `(".png", ".jpg")`. They match in any letter case. By
                default, all files are kept.
            recursive: Whether deeper folders are searched too.

        Returns:
            The sorted names, relative to the subfolder.
        """
        return sorted(self._walk(self.path(name), "", endings, recursive, frozenset()))

    def find(self, *patterns: str, depth: int = 4) -> list[str]:
        """Find files or folders by glob patterns, even if the user has named a folder above the dataset.

        The patterns are tried in the root, then one level down, and so on. The search stops at the first match.

        Args:
            *patterns: Glob patterns such as 'training/flow/*', in order of preference.
            depth: The number of levels to try. With 1, the patterns are tried only in the root.

        Returns:
            The sorted names that match the first successful pattern, relative to the root. It is empty if none match.
        """
        for below in range(depth):
            for pattern in patterns:
                found = sorted(self._matches("", ["*"] * below + pattern.split("/")))
                if found:
                    return found
        return []

    def find_all(self, *patterns: str, depth: int = 4, accept: Callable[[str], bool] | None = None) -> list[str]:
        """Find matches of glob patterns throughout the directory tree, such as the description of each scene.

        In each folder, only the first pattern that matches counts, and the search goes no deeper there. A folder that
        cannot be read for lack of permission is noted as left out.

        Args:
            *patterns: Glob patterns such as 'transforms.json', in order of preference.
            depth: The number of levels to search. With 1, only the root is searched.
            accept: A function that gets the name of a match, and returns False to ignore it. With None, all count.

        Returns:
            The sorted names of the matches, relative to the root.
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
        """List the folders within a subfolder.

        Args:
            name: The subfolder. By default it is the root.

        Returns:
            The sorted names, relative to the subfolder. The list is empty if the subfolder is missing or unreadable.
        """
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
