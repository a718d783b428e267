"""A folder that is listed once, and then answers every question about its files from that listing."""

import os
import unicodedata
import zlib
from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from typing import Literal, NamedTuple

from ...errors import StrPath
from ...transforms.core.plain import lazy
from .access import storage_of
from .folder import Folder
from .names import Child
from .paths import is_url

Stamp = list[int] | None  # Numbers that change with a file, or with the list of a folder's files. None if it is absent.


class _Listing:
    def __init__(self, children: list[Child]) -> None:
        self.children = {child.name: child for child in children}

    @lazy
    def folded_names(self) -> set[str]:
        return set(map(_folded, self.children))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class _Seen(NamedTuple):
    stamp: Stamp
    listing: _Listing | OSError


class ListedFolder(Folder):
    """The `Folder` that an adapter gets while a dataset is listed.

    With `keeps_stamps`, `stamps` records the version of all that was looked at, so that a cache can detect changes.
    """

    def __init__(self, root: StrPath, keeps_stamps: bool = False) -> None:
        super().__init__(root)
        self.stamps: dict[str, Stamp] = {}
        self.read_folders: set[str] = set()  # Those that the adapter has taken files from, as paths.
        self._keeps_stamps = keeps_stamps
        self._seen: MutableMapping[str, _Seen] = {}
        self._unreadable: set[str] = set()

    def for_one_scene(self) -> "ListedFolder":
        """Return the same folder with notes and stamps of its own. What it lists is forgotten with it."""
        folder = ListedFolder(self.root, self._keeps_stamps)
        folder._seen = ChainMap({}, self._seen)
        return folder

    def watched(self, name: StrPath) -> str:
        path = self.path(name)
        self.read_folders.add(os.path.dirname(path))
        self.watch(path)
        return path

    def watch(self, path: str) -> None:
        """Keep the stamp of a file or folder."""
        if self._keeps_stamps and path not in self.stamps:
            self.stamps[path] = self.current_stamp(path)

    def current_stamp(self, path: str) -> Stamp:
        seen = self._seen.get(path)
        return stamp_of(path) if seen is None else seen.stamp

    def files(self, name: StrPath = "", endings: tuple[str, ...] = ("",), recursive: bool = False) -> list[str]:
        self.read_folders.add(self.path(name))
        return super().files(name, endings, recursive)

    def kind(self, name: StrPath) -> Literal["file", "folder"] | None:
        parent, own_name = os.path.split(self.path(name).rstrip("/"))
        if own_name in ("", ".", "..") or own_name.lower().endswith(".zip"):
            return super().kind(name)
        if is_url(parent):  # Remote storage keeps a listing of its own.
            self.watch(parent)
            return super().kind(name)
        listing = self._listing(parent)
        if isinstance(listing, FileNotFoundError | NotADirectoryError):
            return None
        if isinstance(listing, OSError):  # A folder that may not be listed may still be entered.
            return super().kind(name)
        child = listing.children.get(own_name)
        if child is None:  # Some filesystems ignore letter case, or the way in which an accent is written.
            return super().kind(name) if _folded(own_name) in listing.folded_names else None
        if child.is_broken:
            return None
        return "folder" if child.is_folder else "file"

    def _children(self, path: str) -> list[Child]:
        listing = self._listing(path)
        if isinstance(listing, OSError):
            raise listing
        return [child for child in listing.children.values() if not child.name.startswith(".")]

    def _listing(self, path: str) -> _Listing | OSError:
        path = path.rstrip("/") or path
        seen = self._seen.get(path)
        if seen is None:
            stamp = stamp_of(path) if self._keeps_stamps else None  # Taken first, so that no change can slip between.
            try:
                seen = _Seen(stamp, _Listing(storage_of(path).entries(path or ".")))
            except OSError as error:
                seen = _Seen(stamp, error)
            self._seen[path] = seen
        if self._keeps_stamps:
            self.stamps[path] = seen.stamp
        return seen.listing

    def _note_unreadable(self, path: str) -> None:
        if path not in self._unreadable:
            self._unreadable.add(path)
            super()._note_unreadable(path)

    def unused_neighbours(self, used: Iterable[str], also_within: Iterable[str] = ()) -> tuple[list[str], list[str]]:
        """Return the folders, and the files, that lie beside the `used` folders or beside a folder above those.

        Folders that hold a used one are not among them. The arguments are paths, and the result has names relative to
        the root.
        """
        needed, parents = set[str](), {""}
        parents.update(name for name in map(self._relative, also_within) if name is not None)
        for name in map(self._relative, used):
            while name and name not in needed:
                needed.add(name)
                name = name.rpartition("/")[0]
                parents.add(name)
        folders, files = [], []
        for parent in sorted(parents):
            for child in sorted(self._readable_children(parent)):
                name = f"{parent}/{child.name}".lstrip("/")
                if name in needed:
                    continue
                if not child.is_folder:
                    files.append(name)
                elif self.path(f"{name}/") not in self._unreadable:
                    folders.append(name)
        return folders, files

    def _relative(self, path: str) -> str | None:
        """Return a path's name within the root, or None if it lies elsewhere."""
        top = os.path.join(self.root, "")
        if not f"{path}/".startswith(top):
            return None
        name = os.path.normpath(path[len(top) :] or ".").replace(os.sep, "/")
        if name.startswith(".."):
            return None
        return "" if name == "." else name


def stamp_of(path: str) -> Stamp:
    storage = storage_of(path)
    try:
        return storage.stamp(path or ".")
    except OSError:
        if storage.kind(path) != "folder":
            return None
    # A folder in a zip file or at a URL has no stamp, but those of its files are known without a request.
    children = storage.entries(path)
    stamps = [(name, is_folder or storage.stamp(f"{path}/{name}")) for name, is_folder, _ in children]
    return [zlib.crc32(ascii(stamps).encode())]
