"""The state of `threaded_loader`'s batches: a few whole numbers that say where training is in the global order."""

import zlib
from collections.abc import Mapping
from typing import Any

from ..datasets.pairs import identify
from ..transforms.core.arguments import whole_number
from .base import is_loader
from .mix import Mix
from .sampler import EpochSampler, Position

VERSION = 1

_NAMES = 2048  # Pairs whose names stand for the dataset.
_MUST_MATCH = {
    "length": "a different dataset: it has {saved} pairs, and this one {own}",
    "dataset": "a different dataset: its pairs have other names",
    "seed": "a loader with seed {saved}, but this one has {own} (-1 is none)",
    "shuffle": "batches with shuffle={saved}, but these have shuffle={own}",
}


def fingerprint(loader: Any) -> int:
    """A number for the dataset that does not depend on where its folder is."""
    if not is_loader(loader):
        return zlib.crc32(type(loader).__name__.encode())
    dataset = loader.dataset
    sampled = (identify(dataset, i) for i in range(0, dataset.npairs, dataset.npairs // _NAMES + 1))
    names = [(identity.origin, identity.name) for identity in sampled]
    return zlib.crc32(ascii((names, loader.schedule.counts if isinstance(loader, Mix) else None)).encode())


def save(sampler: EpochSampler, dataset: int, seed: int | None) -> dict[str, int]:
    epoch, consumed = sampler.consumed
    position = {"version": VERSION, "epoch": epoch, "consumed": consumed, "order": sampler.seed}
    seed = -1 if seed is None else seed
    return {**position, "length": sampler.length, "dataset": dataset, "seed": seed, "shuffle": int(sampler.shuffle)}


def restore(sampler: EpochSampler, state: Any, own: Mapping[str, int]) -> None:
    """Move the sampler to `state`, if that is of the same data as `own`. Otherwise nothing changes."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("load_state_dict takes what state_dict() returned")
    if state["version"] != VERSION:
        raise ValueError(f"the state has version {state['version']!r}, and this pairdata reads {VERSION}: upgrade it")
    if missing := sorted(own.keys() - state.keys()):
        raise ValueError(f"the state has no {missing[0]!r}")
    for key, message in _MUST_MATCH.items():
        if state[key] != own[key]:
            raise ValueError(f"the state is of {message.format(saved=state[key], own=own[key])}")
    consumed = whole_number("the state's 'consumed'", state["consumed"], 0, sampler.length)
    position = Position(whole_number("the state's 'epoch'", state["epoch"]), consumed)
    sampler.restore(position, whole_number("the state's 'order'", state["order"]))
