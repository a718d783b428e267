"""Datasets within datasets, and loaders within wrappers such as torch's `Subset`, which pass on only a bare index."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch.utils.data import Dataset

from .base import Loader, is_loader
from .epochs import building_batch, current_moment
from .keys import step_of

_MAX_OBJECTS = 100_000  # The search for loaders looks at no more objects than this.
_MAX_MEMBERS = 1000  # A longer list holds a dataset's items, and not datasets.


def loaders_in(dataset: Any) -> list[Loader]:
    """Return the loaders that a dataset is, or holds in its attributes, lists and dicts, the nearest first.

    A loader that is not found still gets its epoch from `threaded_loader`. But only a loader that is found can fix the
    order by its seed, and gets its epoch when a framework rebuilds the DataLoader.
    """
    loaders = []
    seen = {id(dataset)}
    waiting = deque([dataset])
    while waiting:
        holder = waiting.popleft()
        if is_loader(holder):
            loaders.append(holder)
            continue
        for part in _parts_of(holder):
            if id(part) not in seen and len(seen) < _MAX_OBJECTS:
                seen.add(id(part))
                waiting.append(part)
    return loaders


def _parts_of(holder: Any) -> Iterable[Any]:
    """Return the items of a short container, or the attributes of an object that can be indexed like a dataset."""
    if isinstance(holder, list | tuple | dict):
        if len(holder) > _MAX_MEMBERS:
            return ()
        return holder.values() if isinstance(holder, dict) else holder
    if hasattr(type(holder), "__getitem__"):
        return getattr(holder, "__dict__", {}).values()
    return ()


class WithEpochs(Dataset[Any]):
    """Takes (epoch, index) keys for a dataset that takes an index, and lets the loaders within it know the epoch."""

    def __init__(self, wrapped: Any) -> None:
        self.wrapped = wrapped

    def __len__(self) -> int:
        return len(self.wrapped)

    def __getattr__(self, name: str) -> Any:
        if name == "__getitems__" and hasattr(self.wrapped, name):  # torch's protocol for a whole batch at once.
            return self._batch
        if name.startswith("__") or name == "wrapped":
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def __getitem__(self, key: Any) -> Any:
        with _epoch_of(key):
            return self.wrapped[_index_of(key)]

    def _batch(self, keys: Sequence[Any]) -> Any:
        with _epoch_of(keys[0]):
            return self.wrapped.__getitems__([_index_of(key) for key in keys])


def _index_of(key: Any) -> Any:
    return key[1] if isinstance(key, tuple) else key


def _epoch_of(key: Any) -> AbstractContextManager[None]:
    """Return a context in which loaders know the key's epoch. A bare index has no epoch, and sets none."""
    return building_batch(key[0], current_moment().step or step_of(key)) if isinstance(key, tuple) else nullcontext()


def unwrapped(dataset: Any) -> Any:
    """Return the user's own dataset, without the `WithEpochs` around it."""
    return dataset.wrapped if isinstance(dataset, WithEpochs) else dataset
