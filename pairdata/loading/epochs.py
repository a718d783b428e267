"""How a loader that is read by a bare index learns the epoch and the step, wherever a user's dataset keeps it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from .keys import BatchStep


class Moment(NamedTuple):
    """The epoch and the step of the sample or batch that is being built, if they are known."""

    epoch: int | None = None
    step: BatchStep | None = None


_current: ContextVar[Moment | None] = ContextVar("pairdata_moment", default=None)
_open_batches: list[Moment] = []  # One for each batch that is being built, the newest last.


def current_moment() -> Moment:
    moment = _current.get()
    if moment is None and threading.current_thread() is not threading.main_thread():
        # A thread that the user's dataset has started does not inherit the context of its batch.
        moments = _open_batches.copy()  # Other threads may change the list meanwhile.
        moment = moments[-1] if moments else None
    return moment or Moment()


@contextmanager
def building_sample(epoch: int | None, step: BatchStep | None = None) -> Iterator[None]:
    """Set the current epoch and step for this thread."""
    token = _current.set(Moment(epoch, step))
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def building_batch(epoch: int | None, step: BatchStep | None) -> Iterator[None]:
    """Set the current epoch and step for this thread, and for any threads that a user's dataset starts."""
    moment = Moment(epoch, step)
    _open_batches.append(moment)
    try:
        with building_sample(epoch, step):
            yield
    finally:
        _open_batches.remove(moment)
