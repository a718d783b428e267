"""`pairdata cache`: filling a cache ahead of training."""

from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info

from ..datasets.base import Request
from ..datasets.pairs import describe
from ..errors import READ_ERRORS
from ..io.cache.disk import Cache
from ..io.storage.paths import without_credentials
from ..seeding import seeded_rng
from ..transforms.core.user_code import is_users_bug
from .parallel import in_parallel


def fill(dataset: Any, cache: Cache, workers: int) -> list[str]:
    """Cache every file of every pair. Return a line for each pair that cannot be read."""
    cache_pair = partial(_cache_pair, dataset, cache)
    failures = []
    for failure, notices in in_parallel(cache_pair, range(dataset.npairs), workers, "caching"):
        if failure:
            failures.append(failure)
        for subject, cause in notices.items():
            cache.notices.record(subject, cause)
    return failures


def _cache_pair(dataset: Any, cache: Cache, index: int) -> tuple[str | None, dict[int, str]]:
    """Read one pair through the cache. Return why it failed (or None), and the cache's warnings so far."""
    failure = None
    point = np.zeros(1)
    if get_worker_info() is not None:
        cache.notices.unsent = {}  # A worker leaves its warnings for the main process to emit.
    try:
        pair = describe(dataset, index, Request(seeded_rng(0, 0, index), cache))
        # Masks, depth and backward flow are read only on demand, so ask each of them about one point.
        for truth in (pair.truth, pair.truth.inverse()):
            truth.occluded(point, point, *truth.probe(point, point))
        for view in pair.views:
            view.real(point, point)
    except READ_ERRORS as error:
        if is_users_bug(error):
            raise
        failure = without_credentials(f"pair {index}: {error}")
    return failure, cache.notices.causes
