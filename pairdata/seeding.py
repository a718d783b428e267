"""Where each sample's generator comes from."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.random.bit_generator import ISeedSequence

from .transforms.core.randomness import Rng, SeededRng

_entropy: ContextVar[Rng | None] = ContextVar("pairdata_entropy", default=None)


class _Hashed(ISeedSequence):
    """A generator's state as a hash of a few numbers: as well mixed as by `SeedSequence`, in a tenth of the time."""

    def __init__(self, *numbers: int) -> None:
        self._text = b" ".join(b"%d" % number for number in numbers)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(hashlib.blake2b(self._text).digest(), dtype, n_words)


def seeded_rng(seed: int, epoch: int, index: int) -> Rng:
    return SeededRng(np.random.PCG64(_Hashed(seed, epoch, index)))  # type: ignore[arg-type]


def fresh_rng(*mixed_in: int) -> Rng:
    """A new generator at each call, which `torch.manual_seed` repeats."""
    return Rng(np.random.PCG64(_Hashed(draw_seed(), *mixed_in)))  # type: ignore[arg-type]


def draw_seed() -> int:
    if (rng := _entropy.get()) is not None:
        return int(rng.integers(1 << 63))
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_())


@contextmanager
def entropy_from(*seeds: int) -> Iterator[None]:
    """Stand in for torch's generator in this thread: threads would draw from it in no fixed order."""
    token = _entropy.set(np.random.default_rng(seeds))
    try:
        yield
    finally:
        _entropy.reset(token)


def rank_and_world() -> tuple[int, int]:
    """This process's place in a distributed run: by the process group, or by what torchrun set before there is one."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
