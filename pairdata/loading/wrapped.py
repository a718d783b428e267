"""Loaders within other datasets, such as torch's `Subset` and `ConcatDataset`, which pass on only a bare index."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch.utils.data import Dataset

from .base import AMBIENT_EPOCH, Loader, is_loader

_DEEPEST = 8
_MOST_MEMBERS = 1000  # A longer list holds a dataset's items, and not datasets.


def loaders_in(dataset: Any, depth: int = _DEEPEST) -> list[Loader]:
    """The loaders that a dataset is, or holds as attributes or in lists, directly or through other datasets."""
    if is_loader(dataset):
        return [dataset]
    if isinstance(dataset, list | tuple):
        parts = dataset if len(dataset) <= _MOST_MEMBERS else []
    else:
        parts = list(getattr(dataset, "__dict__", {}).values()) if hasattr(type(dataset), "__getitem__") else []
    found = {id(loader): loader for part in (parts if depth else []) for loader in loaders_in(part, depth - 1)}
    return list(found.values())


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


@contextmanager
def _epoch_of(key: Any) -> Iterator[None]:
    token = AMBIENT_EPOCH.set(key[0] if isinstance(key, tuple) else None)
    try:
        yield
    finally:
        AMBIENT_EPOCH.reset(token)


def unwrapped(dataset: Any) -> Any:
    return dataset.wrapped if isinstance(dataset, WithEpochs) else dataset
