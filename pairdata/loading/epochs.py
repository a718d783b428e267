"""How a loader that is read by a bare index learns the epoch, wherever a user's dataset keeps that loader."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[int | None] = ContextVar("pairdata_epoch", default=None)
_of_batches_being_built: list[int] = []


def current_epoch() -> int | None:
    """Return the epoch of the sample or batch that is being built, if there is one."""
    epoch = _current.get()
    if epoch is None and threading.current_thread() is not threading.main_thread():
        # A thread that the user's dataset has started does not inherit the context of its batch.
        return next(reversed(_of_batches_being_built.copy()), None)
    return epoch


@contextmanager
def building_sample(epoch: int) -> Iterator[None]:
    token = _current.set(epoch)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def building_batch(epoch: int) -> Iterator[None]:
    _of_batches_being_built.append(epoch)
    try:
        with building_sample(epoch):
            yield
    finally:
        _of_batches_being_built.remove(epoch)
