"""Gathering the results of all ranks of a distributed run, and keeping the ranks in step."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any

import torch.distributed as dist

from ..seeding import rank_and_world

_CHUNK_LENGTH = 1 << 20  # Texts are sent in chunks, because a store refuses values of over 8 MB.
_rounds = count()  # Each exchange has its own number, which keeps its keys apart in the store.


def from_all_ranks(text: str) -> list[str]:
    """Return every rank's text, in the order of the ranks. All ranks must call this function."""
    rank, world = rank_and_world()
    if dist.is_initialized():
        texts: list[Any] = [None] * world
        dist.all_gather_object(texts, text)
        return texts
    # torchrun's store works without a process group, which the caller may still want to create later.
    store = dist.PrefixStore(f"pairdata/{next(_rounds)}", _store())
    _put_text(store, rank, text)
    texts = [_get_text(store, sender) for sender in range(world)]
    store.set(f"{rank}/done", "")
    if rank == 0:  # Rank 0 may host the store, so it must not leave before the other ranks have read.
        store.wait([f"{other}/done" for other in range(world)])
    return texts


@contextmanager
def in_step(world: int) -> Iterator[None]:
    """Wait at the end of the block until all `world` ranks have reached it. If any rank fails, all raise an error."""
    if world == 1:
        yield
        return
    try:
        yield
    except Exception as error:  # The other ranks must be told, or they would wait for ever.
        from_all_ranks(str(error) or type(error).__name__)
        raise
    for sender, failure in enumerate(from_all_ranks("")):
        if failure:
            raise RuntimeError(f"rank {sender} failed: {failure}")


def _put_text(store: Any, rank: int, text: str) -> None:
    """Store a rank's text in chunks, and then the number of chunks."""
    starts = range(0, len(text), _CHUNK_LENGTH)
    for number, start in enumerate(starts):
        store.set(f"{rank}/{number}", text[start : start + _CHUNK_LENGTH])
    store.set(str(rank), str(len(starts)))


def _get_text(store: Any, rank: int) -> str:
    """Wait for a rank's text, and return it."""
    chunk_count = int(store.get(str(rank)))
    chunks = [store.get(f"{rank}/{number}") for number in range(chunk_count)]
    return b"".join(chunks).decode()


@cache
def _store() -> Any:
    """Connect to the store that torchrun's environment variables name."""
    store, _, _ = next(dist.rendezvous("env://", timeout=timedelta(days=1)))
    return store
