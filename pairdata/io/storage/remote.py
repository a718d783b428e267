"""URLs, through fsspec. A dataset's folder is listed once, and all but a file's bytes is answered from that."""

import errno
import io
import os
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, BinaryIO, TypeVar

from ...errors import DataError, OutageError, as_cause
from ...transforms.core.messages import optional
from .names import Child, Kind, Tree
from .paths import without_credentials
from .recent import RECENT_FILES

_T = TypeVar("_T")
_LIBRARIES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
_OPTIONS = {"s3fs": {"max_concurrency": 1}}  # Otherwise it asks for a file's size before it asks for the file.
_VERSIONS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "last_modified", "created")
_PAUSES = (0.2, 1.0)  # Seconds between tries, for a library that makes only one.
_NO_VERSION = zlib.crc32(b"")

_is_confirming = ContextVar("pairdata_confirming", default=False)


class ChangedError(Exception):
    """A remote file is not the version that its listing gave. It is no `OSError`, since the file is not bad."""


@contextmanager
def confirming_versions() -> Iterator[None]:
    """Within this block, a remote file that was replaced since it was listed raises `ChangedError` when it is read.

    That costs one more request for each file, so it is only for what is to be kept under the file's version.
    """
    token = _is_confirming.set(True)
    try:
        yield
    finally:
        _is_confirming.reset(token)


class Remote:
    """The `Storage` of all URLs, which must be in the form that `absolute` gives them."""

    def __init__(self) -> None:
        self.listings: dict[str, Tree] = {}  # A file's own listing has one name, the empty one.

    def refresh(self, url: str) -> None:
        tree = _ask(url, _listing)
        RECENT_FILES.clear()  # A file that was replaced and then rolled back has its old stamp again.
        self.listings = {top: old for top, old in self.listings.items() if not f"{top}/".startswith(f"{url}/")}
        if tree is not None:
            self.listings[url] = tree

    def _listed(self, url: str) -> tuple[Tree, str] | None:
        """The deepest listing that covers a URL, which is also the newest, and the name in it."""
        top, listings = url, self.listings
        while top and top not in listings:
            top = top.rpartition("/")[0]
        return (listings[top], url[len(top) + 1 :]) if top else None

    def open(self, path: str) -> BinaryIO:
        stamp = self.stamp(path)
        must_confirm = _is_confirming.get() and stamp[1] != _NO_VERSION

        def fetch() -> bytes:
            data = _found(path, _ask(path, lambda system, name: system.cat_file(name)))
            if must_confirm:
                self._confirm(path, stamp)
            return data

        return io.BytesIO(RECENT_FILES.get((path, *stamp, must_confirm), fetch))

    def _confirm(self, path: str, stamp: list[int]) -> None:
        current = _stamp(_found(path, _ask(path, _fresh_info)))
        if current != stamp:
            self.listings[path] = Tree({"": current})
            raise ChangedError(path)

    def open_range(self, path: str, start: int, end: int) -> BinaryIO:
        data = _found(path, _ask(path, lambda system, name: system.cat_file(name, start=start, end=end)))
        if len(data) != end - start:
            raise OutageError(
                f"{path}: asked for {end - start:,} bytes, the server sent {len(data):,}. "
                "The file has changed, or the server does not serve ranges."
            )
        return io.BytesIO(data)

    def kind(self, path: str) -> Kind:
        if listed := self._listed(path):
            return listed[0].kind(listed[1])
        info = _ask(path, _info)
        return None if info is None else "folder" if info["type"] == "directory" else "file"

    def entries(self, folder: str) -> list[Child]:
        if not self._listed(folder):
            self.refresh(folder)
        tree, name = _found(folder, self._listed(folder))
        return tree.entries(name)

    def stamp(self, path: str) -> list[int]:
        if (listed := self._listed(path)) and (stamp := listed[0].numbers(listed[1])):
            return stamp
        if (info := _found(path, _ask(path, _info)))["type"] == "directory":
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        return _stamp(info)


def _info(system: Any, name: str) -> dict[str, Any]:
    return system.info(name)


def _fresh_info(system: Any, name: str) -> dict[str, Any]:
    system.invalidate_cache()
    return system.info(name)


def _stamp(info: dict[str, Any]) -> list[int]:
    version = next((info[key] for key in _VERSIONS if info.get(key)), "")
    return [info["size"] or 0, zlib.crc32(str(version).encode())]


def _listing(system: Any, name: str) -> Tree:
    if (info := system.info(name))["type"] != "directory":
        return Tree({"": _stamp(info)})
    # fsspec's general `find` walks, and by default leaves out a folder that fails. Object stores have their own.
    walks = getattr(type(system), "_find", type(system).find).__module__ in ("fsspec.spec", "fsspec.asyn")
    files = system.find(name, detail=True, **({"on_error": "raise"} if walks else {}))
    system.invalidate_cache()  # The library's own copy is far larger, and would hide later changes.
    start = len(name.rstrip("/")) + 1
    return Tree({path[start:]: _stamp(info) for path, info in files.items() if path[start:]})


def _found(url: str, answer: _T | None) -> _T:
    if answer is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), without_credentials(url))
    return answer


def _ask(url: str, request: Callable[[Any, str], _T]) -> _T | None:
    """The answer to a request, or None if the server says there is no such thing. Any other failure is an outage."""
    scheme, shown = url.partition("://")[0], without_credentials(url)
    library = _LIBRARIES.get(scheme, "fsspec")
    optional(library, f"reading {shown}")
    fsspec = optional("fsspec", f"reading {shown}")
    try:
        retries_itself = hasattr(fsspec.get_filesystem_class(scheme), "retries")
    except ValueError as error:
        raise DataError(f"{shown}: fsspec knows no {scheme}://") from error
    pauses = [] if retries_itself else list(_PAUSES)
    while True:
        try:  # fsspec keeps one connection for each process, so none is carried across a fork.
            return request(*fsspec.url_to_fs(url, **_OPTIONS.get(library, {})))
        except Exception as error:  # Each library has errors of its own, with no common base.
            if (failure := _failure(error)) is None:
                return None
            if not pauses:
                # A library may quote any part of the URL, in any spelling.
                words = " ".join(str(failure).split()) if shown == url else getattr(failure, "status", "")
                cause = f"{type(failure).__name__} {words}".strip()
                message = f"{shown}: the storage is unreachable or refuses access ({cause})"
                raise OutageError(message) from as_cause(error, url)
        time.sleep(pauses.pop(0))


def _failure(error: BaseException) -> BaseException | None:
    """What went wrong, unless the file is simply not there. Over HTTP, fsspec calls every failure "not found"."""
    if not isinstance(error, FileNotFoundError):
        return error
    cause = error.__cause__
    is_network = isinstance(cause, TimeoutError) or type(cause).__module__.startswith("aiohttp")
    return cause if is_network and getattr(cause, "status", None) != 404 else None
