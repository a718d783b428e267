"""URLs, through fsspec. A dataset's folder is listed once, and only the files' bytes cost further requests."""

import errno
import inspect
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
from .advice import TAR_URL_ADVICE, is_tar_url
from .names import Child, Kind, Tree
from .paths import without_credentials
from .recent import RECENT_FILES

_T = TypeVar("_T")
_LIBRARIES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs"}
_OPTIONS = {"s3fs": {"max_concurrency": 1}}  # Otherwise it asks for a file's size before it asks for the file.
_VERSIONS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "last_modified", "created")
_PAUSES = (0.2, 1.0)  # Seconds between tries, for a library that does not retry by itself.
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
        if tree is not None and is_tar_url(url) and tree.kind("") == "folder":
            # The names would be appended to the tar file's own path, so none of the listed files could be read.
            raise DataError(f"{url}: {TAR_URL_ADVICE}")
        RECENT_FILES.clear()  # A file that was replaced and then rolled back has its old stamp again.
        self.listings = {top: old for top, old in self.listings.items() if not f"{top}/".startswith(f"{url}/")}
        if tree is not None:
            self.listings[url] = tree

    def _listed(self, url: str) -> tuple[Tree, str] | None:
        """Return the deepest listing that covers a URL, which is also the newest, and the URL's name in it."""
        listings = self.listings  # Another thread's `refresh` may replace the attribute.
        top = url
        while top and top not in listings:
            top = top.rpartition("/")[0]
        if not top:
            return None
        return listings[top], url[len(top) + 1 :]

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

    def read_range(self, path: str, start: int, end: int) -> bytes:
        data = _found(path, _ask(path, lambda system, name: system.cat_file(name, start=start, end=end)))
        if len(data) != end - start:
            raise OutageError(
                f"{path}: asked for {end - start:,} bytes, the server sent {len(data):,}. "
                "The file has changed, or the server does not serve ranges."
            )
        return data

    def kind(self, path: str) -> Kind:
        listed = self._listed(path)
        if listed:
            tree, name = listed
            return tree.kind(name)
        info = _ask(path, _info)
        if info is None:
            return None
        return "folder" if info["type"] == "directory" else "file"

    def entries(self, folder: str) -> list[Child]:
        if not self._listed(folder):
            self.refresh(folder)
        tree, name = _found(folder, self._listed(folder))
        return tree.entries(name)

    def stamp(self, path: str) -> list[int]:
        listed = self._listed(path)
        if listed:
            tree, name = listed
            stamp = tree.numbers(name)
            if stamp:
                return stamp
        info = _found(path, _ask(path, _info))
        if info["type"] == "directory":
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
    info = system.info(name)
    if info["type"] != "directory":
        return Tree({"": _stamp(info)})
    # fsspec's general `find` walks, and by default leaves out a folder that fails. Object stores have their own `find`.
    find = getattr(type(system), "_find", type(system).find)
    if find.__module__ in ("fsspec.spec", "fsspec.asyn"):
        files = system.find(name, detail=True, on_error="raise")
    else:
        files = system.find(name, detail=True)
    system.invalidate_cache()  # The library's own copy is far larger, and would hide later changes.
    start = len(name.rstrip("/")) + 1
    return Tree({path[start:]: _stamp(info) for path, info in files.items() if path[start:]})


def _found(url: str, answer: _T | None) -> _T:
    if answer is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), without_credentials(url))
    return answer


def _ask(url: str, request: Callable[[Any, str], _T]) -> _T | None:
    """Return the answer to a request, or None if the server has no such thing. Any other failure is an outage."""
    scheme = url.partition("://")[0]
    shown = without_credentials(url)
    library = _LIBRARIES.get(scheme, "fsspec")
    optional(library, f"reading {shown}")
    fsspec = optional("fsspec", f"reading {shown}")
    try:
        system_class = fsspec.get_filesystem_class(scheme)
    except ValueError as error:
        raise DataError(f"{shown}: fsspec knows no {scheme}://. Check the spelling of the URL.") from error
    retries_itself = hasattr(system_class, "retries")
    pauses = [] if retries_itself else list(_PAUSES)
    while True:
        try:
            system, name = _connect(fsspec, system_class, url, _OPTIONS.get(library, {}))
            return request(system, name)
        except Exception as error:  # Each library has errors of its own, with no common base.
            failure = _failure(error)
            if failure is None:
                return None
            if is_tar_url(url):
                raise DataError(f"{shown}: {TAR_URL_ADVICE}") from as_cause(error, url)
            if not pauses:
                raise _outage(url, failure) from as_cause(error, url)
        time.sleep(pauses.pop(0))


def _connect(fsspec: Any, system_class: Any, url: str, options: dict[str, Any]) -> tuple[Any, str]:
    """Return the file system of a URL, and the URL's name in it.

    fsspec keeps one connection for each process, so none is carried across a fork.
    """
    if "::" not in url or _wraps_another_url(system_class):
        return fsspec.url_to_fs(url, **options)
    # `url_to_fs` would split the name at '::' into a chain of URLs. These are its steps for a single URL.
    options = system_class._get_kwargs_from_urls(url) | options  # noqa: SLF001
    # Some file systems leave a name with '::' as it is, so a character that no name has takes its place meanwhile.
    name = system_class._strip_protocol(url.replace("::", "\0")).replace("\0", "::")  # noqa: SLF001
    return system_class(**options), name


def _wraps_another_url(system_class: Any) -> bool:
    """Return whether a file system takes the URL that follows '::', as those for archives and caches do."""
    for base in system_class.__mro__:
        parameters = inspect.signature(base.__init__).parameters
        if "fo" in parameters or "target_protocol" in parameters:
            return True
    return False


def _outage(url: str, failure: BaseException) -> OutageError:
    shown = without_credentials(url)
    if shown == url:
        words = " ".join(str(failure).split())
    else:  # The library's message may quote any part of the URL, in any spelling, and so give credentials away.
        words = getattr(failure, "status", "")
    cause = f"{type(failure).__name__} {words}".strip()
    return OutageError(f"{shown}: the storage is unreachable or refuses access ({cause})")


def _failure(error: BaseException) -> BaseException | None:
    """Return what went wrong, or None if the file is simply absent. Over HTTP, fsspec calls all failures not found."""
    if not isinstance(error, FileNotFoundError):
        return error
    cause = error.__cause__
    is_network = isinstance(cause, TimeoutError) or type(cause).__module__.startswith("aiohttp")
    if is_network and getattr(cause, "status", None) != 404:
        return cause
    return None
