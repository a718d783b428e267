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

_MAX_NAMES = 2048  # A dataset's fingerprint is made from the names of at most this many pairs.
_MUST_MATCH = {
    "length": "a different dataset: it has {saved} pairs, and this dataset has {own}",
    "dataset": "a different dataset: its pairs have other names",
    "seed": "a loader with seed {saved}, but this loader has seed {own} (-1 means no seed)",
    "shuffle": "batches with shuffle={saved}, but these have shuffle={own}",
}


def fingerprint(loader: Any) -> int:
    """Return a checksum that identifies the loader's dataset, wherever the dataset's folder is."""
    if not is_loader(loader):
        return zlib.crc32(type(loader).__name__.encode())
    dataset = loader.dataset
    step = dataset.npairs // _MAX_NAMES + 1
    identities = (identify(dataset, index) for index in range(0, dataset.npairs, step))
    names = [(identity.origin, identity.name) for identity in identities]
    mix_counts = loader.schedule.counts if isinstance(loader, Mix) else None
    return zlib.crc32(ascii((names, mix_counts)).encode())


def save(sampler: EpochSampler, dataset: int, seed: int | None) -> dict[str, int]:
    """Return the state to save. `dataset` is the dataset's fingerprint, and `seed` is the loader's seed."""
    epoch, consumed = sampler.consumed
    return {
        "version": VERSION,
        "epoch": epoch,
        "consumed": consumed,
        "order": sampler.seed,
        "length": sampler.length,
        "dataset": dataset,
        "seed": -1 if seed is None else seed,
        "shuffle": int(sampler.shuffle),
    }


def restore(sampler: EpochSampler, state: Any, own: Mapping[str, int]) -> None:
    """Move the sampler to a saved `state`.

    `own` is the current state. If the state was saved for other data, raise an error and change nothing.
    """
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("load_state_dict takes what state_dict() returned: a dict with a 'version'.")
    if state["version"] != VERSION:
        raise ValueError(
            f"The state has version {state['version']!r}, but this pairdata reads version {VERSION}. Upgrade pairdata."
        )
    missing = sorted(own.keys() - state.keys())
    if missing:
        raise ValueError(f"The state has no {missing[0]!r}. Pass the whole dict that state_dict() returned.")
    for key, message in _MUST_MATCH.items():
        if state[key] != own[key]:
            difference = message.format(saved=state[key], own=own[key])
            raise ValueError(
                f"The state was saved for {difference}. Resume with the same settings. To start the state's epoch "
                "with these settings instead, call set_epoch(state['epoch']) in place of load_state_dict."
            )
    consumed = whole_number("the state's 'consumed'", state["consumed"], 0, sampler.length)
    epoch = whole_number("the state's 'epoch'", state["epoch"])
    order_seed = whole_number("the state's 'order'", state["order"])
    sampler.restore(Position(epoch, consumed), order_seed)
