"""How a sample's randomness reaches users' code, which may draw from the global generators."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np
import torch

from .plain import Plain

Rng = np.random.Generator

_ambient: ContextVar[Rng | None] = ContextVar("pairdata_rng", default=None)
_globals_lock = threading.RLock()


class SeededRng(np.random.Generator):
    """The generator of a sample that must be reproducible, users' code included."""


class SharedRng(SeededRng):
    """One of two equal generators for images of different sizes. To keep them equal, no draw may depend on a size."""


def ambient_rng() -> Rng | None:
    """The generator of the sample on whose behalf a user's code is running, if any."""
    return _ambient.get()


class Fork(Plain):
    """One draw from a generator. Calling it gives a new generator, which always has the same numbers."""

    def __init__(self, rng: Rng) -> None:
        self.kind, self.seed = type(rng), int(rng.integers(1 << 63))

    def __call__(self) -> Rng:
        return self.kind(np.random.PCG64(self.seed))


@contextmanager
def user_code(rng: Rng | Fork) -> Iterator[None]:
    """Run a user's code for a sample: built-ins that it calls draw from the sample, as do the globals if seeded."""
    with ExitStack() as stack:
        own = (rng if isinstance(rng, Fork) else Fork(rng))()
        stack.callback(_ambient.reset, _ambient.set(own))
        if isinstance(own, SeededRng):
            stack.enter_context(_globals_lock)  # The globals are shared by all threads.
            stack.enter_context(globals_kept())
            seed_globals(own)
        yield


@contextmanager
def globals_kept() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch's CPU back afterwards."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def seed_globals(rng: Rng) -> None:
    python, numpy, pytorch = rng.integers(1 << 32, size=3).tolist()
    random.seed(python)
    np.random.seed(numpy)
    torch.default_generator.manual_seed(pytorch)  # torch.manual_seed would reseed the GPUs too.


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()
