"""The files fetched or unpacked last. Readers open a file several times, which must not cost several fetches."""

import os
import threading
from collections.abc import Callable, Hashable

_MOST_FILES = 64
_MOST_BYTES = 256_000_000

_files: dict[Hashable, bytes] = {}
_lock = threading.Lock()


def recent(key: Hashable, fetch: Callable[[], bytes]) -> bytes:
    """What `fetch` gives, or gave a moment ago for this key, which must change whenever the file does."""
    data = _files.get(key)
    if data is None:
        data = fetch()
    with _lock:
        _files.pop(key, None)
        _files[key] = data
        while len(_files) > _MOST_FILES or (len(_files) > 1 and sum(map(len, _files.values())) > _MOST_BYTES):
            del _files[next(iter(_files))]
    return data


def forget_recent() -> None:
    """Start afresh, with a new lock: at a fork, another thread may hold the old one."""
    global _files, _lock
    _files, _lock = {}, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_recent)
