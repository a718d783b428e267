"""Reading the scenes of a dataset: several at a time, once on each machine, and from the cache at a second start."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, NamedTuple, TypeVar

from ...io.cache.disk import Cache
from ...io.cache.reader_names import reader_name
from ...io.storage.folder import THREADS
from ...io.storage.listed_folder import ListedFolder
from ...io.store import Reader
from ...transforms.core.arrays import Array
from ..scenes import saved
from ..scenes.saved import ReadScenes

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class SceneJob(NamedTuple):
    """The work of reading one scene description, such as a transforms.json."""

    read: Callable[[ListedFolder], ReadScenes]
    key: str | None  # Its key in the cache, or None if it is not to be cached.
    readers: Sequence[Reader]  # The readers that its frames may name.


def run_job(job: SceneJob, folder: ListedFolder, cache: Cache | None) -> ReadScenes:
    """Return the job's scenes: from the cache, if no folder or description that it looked at has changed."""
    if cache is None or job.key is None:
        return job.read(folder.for_one_scene())
    fresh: list[ReadScenes] = []

    def build() -> tuple[dict[str, Any], Sequence[Array]]:
        own = folder.for_one_scene()
        fresh.append(job.read(own))
        return {"stamps": own.stamps}, [saved.as_bytes(fresh[0])]

    def is_current(facts: dict[str, Any]) -> bool:
        return all(folder.current_stamp(path) == stamp for path, stamp in facts["stamps"].items())

    found = cache.fetch_listing(f"scenes {saved.VERSION} {job.key}", build, is_current)
    if fresh:
        return fresh[0]
    named_readers = {reader_name(reader): reader for reader in job.readers}
    readers = {name: reader for name, reader in named_readers.items() if name is not None}
    listed = None if found is None else saved.from_bytes(found.plane(0)[:], readers)
    return listed or job.read(folder.for_one_scene())


def cache_of_torchrun() -> Cache | None:
    """Return a cache that the ranks of this machine share for one run, if there are several."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE", "")  # It is <the run's own folder>/<rank>/error.json.
    if os.environ.get("LOCAL_WORLD_SIZE", "1") == "1" or os.path.basename(error_file) != "error.json":
        return None
    return Cache(os.path.dirname(os.path.dirname(error_file)))


def in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Like `map`, in order, with a bounded number of calls under way."""
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(THREADS, "pairdata")
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > 2 * THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
