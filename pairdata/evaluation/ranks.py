"""Bringing together what the ranks of a distributed run have found."""

from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any

import torch.distributed as dist

from ..seeding import rank_and_world

_CHUNK = 1 << 20  # A store refuses values of over 8 MB.
_rounds = count()


def from_all_ranks(text: str) -> list[str]:
    """Each rank's text, on every rank. All must call it."""
    rank, world = rank_and_world()
    if dist.is_initialized():
        texts: list[Any] = [None] * world
        dist.all_gather_object(texts, text)
        return texts
    # torchrun's store serves without a process group, which the caller may still want to make for itself.
    store, starts = dist.PrefixStore(f"pairdata/{next(_rounds)}", _store()), range(0, len(text), _CHUNK)
    for k, start in enumerate(starts):
        store.set(f"{rank}/{k}", text[start : start + _CHUNK])
    store.set(str(rank), str(len(starts)))
    texts = [b"".join(store.get(f"{r}/{k}") for k in range(int(store.get(str(r))))).decode() for r in range(world)]
    store.set(f"{rank}/done", "")
    if rank == 0:  # It may be the store's host, and must not leave before the others have read.
        store.wait([f"{r}/done" for r in range(world)])
    return texts


@cache
def _store() -> Any:
    return next(dist.rendezvous("env://", timeout=timedelta(days=1)))[0]
