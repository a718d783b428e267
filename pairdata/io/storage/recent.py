"""Results that are kept in this process's memory for a while, within a budget of bytes."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

_T = TypeVar("_T")


class Recent(Generic[_T]):
    """The results that were used last. Threads can share it, and a forked child starts with none."""

    def __init__(self, most_bytes: int, size_of: Callable[[_T], int]) -> None:
        self._most_bytes = most_bytes
        self._size_of = size_of
        self.clear()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.clear)

    def clear(self) -> None:
        """Start afresh, with a new lock: at a fork, another thread may hold the old one."""
        self._lock = threading.Lock()
        # A result that is larger than the whole budget is kept alone.
        self._results: LRUCache[Hashable, _T] = LRUCache(
            self._most_bytes, lambda result: min(self._size_of(result), self._most_bytes)
        )

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Return the result kept under `key`, or else call `make`. The key must change whenever the result would."""
        with self._lock:
            result = self._results.get(key)
        if result is None:
            result = make()
            with self._lock:
                self._results[key] = result
        return result


# Readers open a file several times, which must not cost several downloads. Each file counts as at least 4 MB, so
# that no more than 64 are kept.
RECENT_FILES = Recent[bytes](256_000_000, lambda data: max(len(data), 4_000_000))
