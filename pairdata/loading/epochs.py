"""How a loader that is read by a bare index learns the epoch, wherever a user's dataset keeps that loader."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[int | None] = ContextVar("pairdata_epoch", default=None)
_epochs_of_open_batches: list[int] = []  # The epoch of each batch that is being built, the newest last.


def current_epoch() -> int | None:
    """Return the epoch of the sample or batch that is being built, if there is one."""
    epoch = _current.get()
    if epoch is None and threading.current_thread() is not threading.main_thread():
        # A thread that the user's dataset has started does not inherit the context of its batch.
        epochs = _epochs_of_open_batches.copy()  # Other threads may change the list meanwhile.
        return epochs[-1] if epochs else None
    return epoch


@contextmanager
def building_sample(epoch: int) -> Iterator[None]:
    """Set the current epoch for this thread."""
    token = _current.set(epoch)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def building_batch(epoch: int) -> Iterator[None]:
    """Set the current epoch for this thread, and for any threads that a user's dataset starts."""
    _epochs_of_open_batches.append(epoch)
    try:
        with building_sample(epoch):
            yield
    finally:
        _epochs_of_open_batches.remove(epoch)
