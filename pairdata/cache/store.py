"""`Cache`: finds, builds and writes entries, within a budget that all processes share."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import DataError, StrPath
from ..files.images import Header, ImageFile, ImageOptions
from ..files.store import Reader, Store
from ..recovery import Notices
from ..transforms.arguments import number
from ..transforms.matrices import Array
from ..transforms.pixels import Box, Plane, read_reduced
from ..transforms.view import View
from .entry import Entry, encode

_LEVELS = 4
Build = Callable[[], tuple[dict[str, Any], Sequence[Array]]]


class Cache(Store):
    """Decoded images, flow and depth in `folder`, filled on first use and shared by workers, ranks and runs.

    `max_gb` bounds its size, in units of 10^9 bytes. Past that, or on a full disk, loading goes on from the files.
    Samples are the same with or without it. It needs Linux or macOS.
    """

    def __init__(self, folder: StrPath, max_gb: float | None = None) -> None:
        self.folder = os.path.abspath(os.path.expanduser(folder))
        self.max_gb = None if max_gb is None else number("max_gb", max_gb)
        if os.path.exists(self.folder) and not os.path.isdir(self.folder):
            raise DataError(f"{self.folder}: the cache must be a folder, but this is a file")
        self._home = os.path.join(self.folder, "pairdata-cache")  # Nothing outside it is ever written or replaced.
        self.notices = Notices(warnings.warn)

    def __repr__(self) -> str:
        return f"Cache({self.folder!r}, max_gb={self.max_gb})"

    def _image(self, path: str, options: ImageOptions) -> View:
        def build() -> tuple[dict[str, Any], Sequence[Array]]:
            file = ImageFile(path, options)
            sizes = ([-(-side >> level) for side in file.size] for level in range(_LEVELS))
            levels = [file.read(level, (0, 0, w, h)) for level, (w, h) in enumerate(sizes)]
            masks = [] if file.usable is None else [file.usable[:]]
            return {"header": file.header, "has_holes": bool(masks)}, levels + masks

        found = self._fetch(path, f"image {options.levels}", build)
        return super()._image(path, options) if found is None else _CachedImage(path, options, *found).view()

    def _plane(self, reader: Reader, path: str) -> Plane:
        function, keywords = (reader.func, reader.keywords) if isinstance(reader, partial) else (reader, {})
        kind = f"{function.__module__}.{function.__qualname__} {keywords}"
        found = self._fetch(path, kind, lambda: ({}, [reader(path)]))
        return reader(path) if found is None else found[1](0)

    def _fetch(self, path: str, kind: str, build: Build) -> tuple[dict[str, Any], Callable[[int], Plane]] | None:
        """An entry's facts, and a getter of its arrays; None if there is no entry and no room for one."""
        name = hashlib.sha256(os.fsencode(f"{kind}\0{os.path.abspath(path)}")).hexdigest()[:32]
        target = f"{self._home}/{name[:2]}/{name[2:]}.entry"
        try:
            status = os.stat(path)
        except OSError:
            return None  # The plain reader will say what is wrong, or find a stand-in.
        stamp = [name, status.st_size, status.st_mtime_ns, status.st_ctime_ns]

        def rebuild() -> tuple[dict[str, Any], Sequence[Array]]:
            facts, arrays = build()
            self._write(target, list(encode({**facts, "source": stamp}, arrays)))
            return facts, arrays

        try:
            entry = Entry(target)
        except (OSError, ValueError):  # Missing, damaged or of another version: all mean "build it".
            entry = None
        if entry is not None and entry.facts["source"] == stamp:
            return entry.facts, partial(entry.plane, rebuild=lambda: rebuild()[1])
        if self.notices.causes:
            return None
        facts, arrays = rebuild()
        return facts, arrays.__getitem__

    def _write(self, target: str, pieces: Sequence[Any]) -> None:
        try:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with self._locked() as lock:
                usage = self._usage(lock)
                total = usage + sum(map(len, pieces)) - (os.path.getsize(target) if os.path.isfile(target) else 0)
                if self.max_gb is not None and total > max(usage, self.max_gb * 1e9):
                    raise OSError(f"it has reached max_gb={self.max_gb:g}")
                # Writers take turns, so one staging name serves all, and a killed run leaves at most that file.
                staging = Path(self._home, "staging")
                try:
                    with open(staging, "wb") as file:
                        file.writelines(pieces)
                    os.replace(staging, target)
                finally:
                    staging.unlink(missing_ok=True)
                os.pwrite(lock, b"%20d\n" % total, 0)
        except OSError as error:
            cause = error.strerror or error
            self.notices.record(
                0, f"the cache in {self.folder} takes no more ({cause}); loading goes on from the files"
            )

    @contextmanager
    def _locked(self) -> Iterator[int]:
        import fcntl  # Not on Windows, where the rest of pairdata must still import.

        lock = os.open(os.path.join(self._home, "usage"), os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would not release it while a forked child has the descriptor.
            os.close(lock)

    def _usage(self, lock: int) -> int:
        recorded = os.pread(lock, 21, 0)
        return int(recorded) if len(recorded) == 21 and recorded.strip().isdigit() else self.size()

    def size(self) -> int:
        """The bytes that the entries take."""
        return sum(path.stat().st_size for path in Path(self._home).glob("??/*.entry"))


class _CachedImage(ImageFile):
    def __init__(self, path: str, options: ImageOptions, facts: dict[str, Any], level: Callable[[int], Plane]) -> None:
        size, *rest = facts["header"]
        self.header = Header((size[0], size[1]), *rest)
        self._level, self._planes = level, dict[int, Plane]()
        self.usable = level(_LEVELS) if facts["has_holes"] else None
        super().__init__(path, options)

    def read(self, level: int, box: Box) -> Array:
        stored = min(level, _LEVELS - 1)
        if stored not in self._planes:
            self._planes[stored] = self._level(stored)
        return read_reduced(self._planes[stored], level - stored, box)
