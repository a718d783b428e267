"""From a list of samples to a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

FIELDS = "_fields"  # Of compact samples: each has one row or none, and the rows are joined.
_LISTED = "corres"

Stack = Callable[[list[torch.Tensor]], torch.Tensor]
Empty = Callable[[Sequence[int], torch.dtype], torch.Tensor]


def collate(samples: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first axis, recursing into dicts and lists.

    Strings and None stay as lists. `corres` is always a list of tensors, as is any key whose shapes differ.
    """
    return _collate(samples, default_collate)  # In a worker, that stacks straight into shared memory.


def collate_into(samples: Iterable[Any], count: int, empty: Empty) -> Any:
    """`collate` for `count` samples, with the keys of dicts stacked in tensors from `empty(shape, dtype)`.

    Each sample is copied as it comes and then dropped, so that the next one is made in the same, warm memory.
    """
    columns: dict[Any, _Column] = {}
    samples, done = iter(samples), 0
    for sample in samples:
        if not done and not isinstance(sample, Mapping):
            return _collate([sample, *samples], torch.stack)
        if not done:
            columns = {key: _Column(key, count, empty) for key in sample}
        _check_keys(columns, sample)
        for key, column in columns.items():
            column.add(sample[key])
        done += 1
        del sample
    return {key: column.result() for key, column in columns.items()} if done else collate([])


class _Column:
    """The values of one key: rows of one tensor while they are alike, and a list from the first that is not."""

    def __init__(self, key: Any, count: int, empty: Empty) -> None:
        self._key, self._count, self._empty = key, count, empty
        self._stacked: torch.Tensor | None = None
        self._rows, self._values = 0, list[Any]()

    def add(self, value: Any) -> None:
        row = as_tensor(value)
        if not self._values and self._key != _LISTED and is_plain(row):
            if self._stacked is None:
                self._stacked = self._empty((self._count, *row.shape), row.dtype)
            if row.shape == self._stacked.shape[1:] and row.dtype == self._stacked.dtype:
                self._stacked[self._rows] = row
                self._rows += 1
                return
        if self._stacked is not None:
            self._values, self._stacked = [row.clone() for row in self._stacked[: self._rows]], None
        self._values.append(value)

    def result(self) -> Any:
        if self._stacked is None:
            return _collate_key(self._key, self._values, torch.stack)
        return self._stacked.flatten(0, 1) if self._key == FIELDS else self._stacked


def _collate(samples: Sequence[Any], stack: Stack) -> Any:
    if not len(samples):
        raise ValueError("collate needs at least one sample")
    first = samples[0]
    if all(isinstance(sample, Mapping) for sample in samples):
        for sample in samples:
            _check_keys(first, sample)
        return {key: _collate_key(key, [sample[key] for sample in samples], stack) for key in first}
    if all(isinstance(sample, list | tuple) and len(sample) == len(first) for sample in samples):
        return [_collate(column, stack) for column in zip(*samples, strict=True)]
    if all(isinstance(sample, int | float) for sample in samples):
        return torch.from_numpy(np.array(samples))
    tensors = [as_tensor(sample) for sample in samples]
    if all(isinstance(tensor, torch.Tensor) and tensor.shape == tensors[0].shape for tensor in tensors):
        return stack(tensors)
    return tensors


def _check_keys(first: Mapping[Any, Any], sample: Any) -> None:
    if not isinstance(sample, Mapping) or sample.keys() != first.keys():
        found = list(sample) if isinstance(sample, Mapping) else f"a {type(sample).__name__}"
        raise ValueError(f"samples of one batch must have the same keys, got {list(first)} and {found}")


def _collate_key(key: Any, values: list[Any], stack: Stack) -> Any:
    if key == FIELDS and len({value.shape[1:] for value in values}) == 1:
        return torch.from_numpy(np.concatenate(values))
    return [as_tensor(value) for value in values] if key == _LISTED else _collate(values, stack)


def is_plain(value: Any) -> bool:
    """Whether this is a tensor that its type, shape and bytes describe in full."""
    if type(value) is not torch.Tensor or not value.is_cpu or value.layout != torch.strided:
        return False
    return not (value.requires_grad or value.is_quantized or value.is_nested)


def as_tensor(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        return torch.from_numpy(np.require(value, value.dtype.newbyteorder("="), ["C", "W"]))
    return value
