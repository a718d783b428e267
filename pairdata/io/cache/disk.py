"""`Cache`: finds, builds and writes entries, within a budget that all processes share."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from ...errors import DataError, Notices, StrPath, warn
from ...transforms.core.arguments import number
from ...transforms.core.arrays import Array
from ...transforms.core.plain import lazy
from ...transforms.core.printing import PrintsAsSpec
from ...transforms.rendering.pixels import Box, Plane, read_reduced
from ..images.decoding import Header
from ..images.file import ImageFile, ImageOptions
from ..storage.access import storage_of
from ..storage.paths import absolute, is_url
from ..storage.remote import ChangedError, confirming_versions
from ..store import Store
from .entry import Entry, encode

_LEVELS = 4
_PATIENCE = 200  # After a failed write, the cache waits this many times as long as that took before it tries again.
_ENOUGH_ENTRIES = 2000  # To estimate the size of a large cache from.
_FOLDERS = 256  # Entries are spread evenly over these, by the first two digits of their hash.
Build = Callable[[], tuple[dict[str, Any], Sequence[Array]]]


class Found(NamedTuple):
    facts: dict[str, Any]
    plane: Callable[[int], Plane]  # Gives an array by its number.


class Cache(Store, PrintsAsSpec):
    """A cache of decoded images, flow and depth on local disk, which speeds up loading from the second epoch on.

    Pass it as the `cache` of a loader, or of a posed dataset. It fills as files are first read, and workers, ranks and
    runs can share it. A file that changes is decoded again. Samples are the same with or without a cache.

    Args:
        folder: A folder on local disk. Only its subfolder `pairdata-cache` is written to.
        max_gb: The largest size of the cache, in units of 10^9 bytes, or None for no limit. Once the cache or the disk
            is full, there is one warning, and files that are not cached are decoded each time. Nothing is evicted.

    Example:
        >>> from pairdata import Cache, PairList, PairLoader
        >>> cache = Cache("cache", max_gb=50)
        >>> sample = PairLoader(PairList("pairs.csv"), crop=(96, 128), cache=cache)[0]
        >>> cache.size() > 0
        True
    """

    def __init__(self, folder: StrPath, max_gb: float | None = None) -> None:
        if is_url(folder):
            raise DataError(f"{folder}: the cache must be a folder on local disk")
        self.folder = os.path.abspath(os.path.expanduser(folder))
        self.max_gb = None if max_gb is None else number("max_gb", max_gb)
        if os.path.exists(self.folder) and not os.path.isdir(self.folder):
            raise DataError(f"{self.folder}: the cache must be a folder, but this is a file")
        self._home = os.path.join(self.folder, "pairdata-cache")  # Nothing outside it is ever written or replaced.

    @lazy
    def notices(self) -> Notices:
        """Internal. The warnings that this cache has given."""
        return Notices(warn)

    @lazy
    def _next_try(self) -> list[float]:
        """The time until which nothing is written, since the cache was full. Someone may make room meanwhile."""
        return [-math.inf]

    def __repr__(self) -> str:
        return f"Cache({self.folder!r}, max_gb={self.max_gb})"

    def image_source(self, path: str, options: ImageOptions) -> ImageFile:
        return _CachedImage(path, options, self)

    def map_plane(self, path: str, kind: str, read: Callable[[], Array]) -> Plane:
        found = self.fetch_entry(path, kind, lambda: ({}, [read()]))
        return read() if found is None else found.plane(0)

    def fetch_entry(self, path: str, kind: str, build: Build) -> Found | None:
        """Internal. Return the entry for one way of reading a file, and build it if needed. None if it cannot be."""
        name = _name_of(f"{kind}\0{absolute(path)}")
        try:
            stamp = [name, *storage_of(path).stamp(path)]
        except OSError:
            return None  # The plain reader will say what is wrong, or the loader will replace the pair.
        return self._stored(name, stamp, build) or self._built(name, stamp, build)

    def fetch_listing(self, key: str, build: Build, is_current: Callable[[dict[str, Any]], bool]) -> Found | None:
        """Internal. Like `fetch_entry`, for a result of many files. Processes that need it together build it once."""
        name = _name_of(key)
        found = self._stored(name, [name], build)
        if found is not None and is_current(found.facts):
            return found
        with ExitStack() as stack:
            with suppress(OSError):  # A cache that cannot be written needs no lock, and `_write` reports it.
                os.makedirs(self._home, exist_ok=True)
                stack.enter_context(FileLock(os.path.join(self._home, f"lock-{name[:2]}")))
            found = self._stored(name, [name], build)
            return found if found is not None and is_current(found.facts) else self._built(name, [name], build)

    def _target(self, name: str) -> str:
        return f"{self._home}/{name[:2]}/{name[2:]}.entry"

    def _stored(self, name: str, stamp: list[Any], build: Build) -> Found | None:
        """Return the entry if it exists with that stamp. `build` is called if a later read finds the entry damaged."""
        try:
            entry = Entry(self._target(name))
        except (OSError, ValueError):  # Missing, damaged or of another version: all mean "build it".
            return None
        if entry.facts.get("stamp") != stamp:
            entry.close()  # Windows cannot replace a file that is open.
            return None
        return Found(entry.facts, partial(entry.plane, rebuild=lambda: self._rebuild(name, stamp, build)[1]))

    def _built(self, name: str, stamp: list[Any], build: Build) -> Found | None:
        if time.monotonic() < self._next_try[0]:
            return None
        facts, arrays = self._rebuild(name, stamp, build)
        return Found(facts, arrays.__getitem__)

    def _rebuild(self, name: str, stamp: list[Any], build: Build) -> tuple[dict[str, Any], Sequence[Array]]:
        started = time.monotonic()
        try:
            with confirming_versions():
                facts, arrays = build()
        except ChangedError:  # The stamp is out of date. The next read caches the file under its new one.
            return build()
        if not self._write(self._target(name), list(encode({**facts, "stamp": stamp}, arrays))):
            self._next_try[0] = started + (time.monotonic() - started) * _PATIENCE
        return facts, arrays

    def _write(self, target: str, pieces: Sequence[Any]) -> bool:
        """Write an entry, and return whether that was possible."""
        try:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with FileLock(os.path.join(self._home, "lock")):
                replaced = os.path.getsize(target) if os.path.isfile(target) else 0
                usage = self._usage_after(sum(map(len, pieces)) - replaced)
                # Writers take turns, so one staging name serves all, and a killed run leaves at most that file.
                staging = Path(self._home, "staging")
                try:
                    with open(staging, "wb") as file:
                        file.writelines(pieces)
                    os.replace(staging, target)
                finally:
                    staging.unlink(missing_ok=True)
                self._record_usage(usage)
        except OSError as error:
            cause = error.strerror or error
            self.notices.record(
                0,
                f"Cannot write to the cache in {self.folder} ({cause}). Files that are not cached will be decoded each "
                "time.",
            )
            return False
        return True

    def _usage_after(self, growth: int) -> int:
        """Return the cache's size once it has grown by that many bytes. Raise `OSError` if that is over its budget."""
        budget = math.inf if self.max_gb is None else self.max_gb * 1e9
        usage = self._recorded_usage()
        if growth > 0 and usage + growth > budget:
            if self._has_lost_entries(usage):
                usage = self.size()
                self._record_usage(usage)
            if usage + growth > budget:
                raise OSError(f"it has reached max_gb={self.max_gb:g}")
        return usage + growth

    def _recorded_usage(self) -> int:
        """Return the size as the last writer noted it, which spares adding up all entries."""
        note = Path(self._home, "usage")
        recorded = note.read_bytes() if note.exists() else b""
        return int(recorded) if len(recorded) == 21 and recorded.strip().isdigit() else self.size()

    def _record_usage(self, usage: int) -> None:
        Path(self._home, "usage").write_bytes(b"%20d\n" % usage)

    def _has_lost_entries(self, recorded: int) -> bool:
        """Whether something else, such as a cleaner of scratch files, has removed entries. A large cache is sampled."""
        sizes: list[int] = []
        for folder in range(_FOLDERS):
            sizes += [path.stat().st_size for path in Path(self._home, f"{folder:02x}").glob("*.entry")]
            if len(sizes) >= _ENOUGH_ENTRIES:
                return sum(sizes) * _FOLDERS / (folder + 1) < 0.8 * recorded
        return sum(sizes) < recorded

    def size(self) -> int:
        """Measure the cache on disk.

        Returns:
            The total size of its entries, in bytes.
        """
        return sum(path.stat().st_size for path in Path(self._home).glob("??/*.entry"))


def _name_of(key: str) -> str:
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:32]


class _CachedImage(ImageFile):
    """An image whose header and first levels come from the cache, or from the file if the cache has no room."""

    def __init__(self, path: str, options: ImageOptions, cache: Cache) -> None:
        super().__init__(path, options)
        self._cache = cache

    @lazy
    def _found(self) -> Found | None:
        kind = f"image {self.options.intensity_range}"
        if self.options.bands is not None:
            kind += f" bands {self.options.bands}"
        return self._cache.fetch_entry(self.path, kind, partial(_build, self.path, self.options))

    @lazy
    def _levels(self) -> dict[int, Plane]:
        return {}

    @lazy
    def header(self) -> Header:
        if self._found is None:
            return super().header
        size, *rest = self._found.facts["header"]
        return Header((size[0], size[1]), *rest)

    @lazy
    def usable(self) -> Plane | None:
        if self._found is None:
            return super().usable
        return self._found.plane(_LEVELS) if self._found.facts["has_holes"] else None

    def read(self, level: int, box: Box) -> Array:
        if self._found is None:
            return super().read(level, box)
        stored = min(level, _LEVELS - 1)
        if stored not in self._levels:
            self._levels[stored] = self._found.plane(stored)
        return read_reduced(self._levels[stored], level - stored, box)


def _build(path: str, options: ImageOptions) -> tuple[dict[str, Any], Sequence[Array]]:
    file = ImageFile(path, options)
    sizes = ([-(-side >> level) for side in file.size] for level in range(_LEVELS))
    levels = [file.read(level, (0, 0, width, height)) for level, (width, height) in enumerate(sizes)]
    masks = [] if file.usable is None else [file.usable[:]]
    return {"header": file.header, "has_holes": bool(masks)}, levels + masks
