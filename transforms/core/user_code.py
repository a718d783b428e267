"""Running a user's code with the global generators seeded, and telling its exceptions from the errors of bad files."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import TracebackType

import cv2
import numpy as np
import torch

from .randomness import FrozenRng, Rng, SeededRng

_MARK = "_from_users_transform"


class users_bugs:
    """A `with` block around a user's transform, effect or norm. It marks any exception, and lets it propagate."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            vars(error)[_MARK] = True


def is_users_bug(error: BaseException) -> bool:
    """Return whether `error` was raised in a `users_bugs` block, however many datasets it has passed through since."""
    return _MARK in vars(error)


_ambient: ContextVar[Rng | None] = ContextVar("pairdata_rng", default=None)


_globals_lock = threading.RLock()


def ambient_rng() -> Rng | None:
    """Return the generator of the sample for which a user's code is running, or None outside such code."""
    return _ambient.get()


@contextmanager
def user_code(rng: Rng | FrozenRng) -> Iterator[None]:
    """Run a user's code for a sample.

    Built-in transforms that the code calls draw from the sample's generator. If the sample is seeded, the global
    generators are seeded from the sample too.
    """
    with ExitStack() as stack:
        frozen = rng if isinstance(rng, FrozenRng) else FrozenRng(rng)
        generator = frozen()
        token = _ambient.set(generator)
        stack.callback(_ambient.reset, token)
        if isinstance(generator, SeededRng):
            stack.enter_context(_globals_seeded(generator))
        yield


@contextmanager
def seeded_model_call(rng: Rng) -> Iterator[None]:
    """Run a user's model with every generator that it may draw from seeded by `rng`, including the GPUs' generators."""
    with ExitStack() as stack:
        stack.enter_context(_globals_seeded(rng))
        seed = int(rng.integers(1 << 32))
        if torch.cuda.is_initialized():
            for generator in torch.cuda.default_generators:
                stack.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
        # FLANN draws from OpenCV's generator. That generator belongs to this thread, and its state cannot be read,
        # so it is not restored.
        cv2.setRNGSeed(seed >> 1)
        token = _ambient.set(rng)
        stack.callback(_ambient.reset, token)
        yield


@contextmanager
def _globals_seeded(rng: Rng) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch's CPU, and restore their states afterwards.

    All threads share the global generators, so only one thread at a time can be within this block.
    """
    with _globals_lock, ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        python_seed, numpy_seed, torch_seed = rng.integers(1 << 32, size=3).tolist()
        random.seed(python_seed)
        np.random.seed(numpy_seed)
        torch.default_generator.manual_seed(torch_seed)  # torch.manual_seed would reseed the GPUs too.
        yield
