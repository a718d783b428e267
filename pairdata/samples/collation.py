"""From a list of samples to a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, overload

import numpy as np
import torch
from torch.utils.data import default_collate

from ..types import Batch, MultiViewBatch, MultiViewSample, Sample

FIELDS = "_fields"  # Under this key, each compact sample has one row or none. A batch concatenates the rows.
_NEVER_STACKED = "corres"  # This key stays a list, since the number of matches differs from pair to pair.

Stack = Callable[[list[torch.Tensor]], torch.Tensor]
Empty = Callable[[Sequence[int], torch.dtype], torch.Tensor]


@overload
def collate(samples: Sequence[Sample]) -> Batch: ...
@overload
def collate(samples: Sequence[MultiViewSample]) -> MultiViewBatch: ...
@overload
def collate(samples: Sequence[Any]) -> Any: ...
def collate(samples: Sequence[Any]) -> Any:
    """Combine samples into a batch. Use this as the `collate_fn` of a DataLoader of your own.

    Args:
        samples: Dicts that have the same keys. They may hold tensors, arrays, numbers, and further dicts and lists.

    Returns:
        A dict whose tensors, arrays and numbers are stacked as tensors along a new first axis. Strings and None become
        lists. `corres` is always a list of tensors, and so is any key whose shapes differ between the samples.

    Example:
        >>> from pairdata import DemoImages, PairLoader, auto_pairs, collate
        >>> loader = PairLoader(auto_pairs(DemoImages(2)), crop=(48, 64), what="aflow index")
        >>> batch = collate([loader[0], loader[1]])
        >>> batch["aflow"].shape, batch["index"]
        (torch.Size([2, 2, 48, 64]), tensor([0, 1]))
    """
    return _collate(samples, default_collate)  # In a worker, torch's function stacks straight into shared memory.


def collate_into(samples: Iterable[Any], count: int, empty: Empty) -> Any:
    """Collate `count` samples as `collate` does, but stack the values of dicts in tensors from `empty(shape, dtype)`.

    Each sample is copied as it comes and then dropped, so that the next sample is made in the same, warm memory.
    """
    columns: dict[Any, _Column] | None = None
    samples = iter(samples)
    for sample in samples:
        if columns is None:  # The first sample decides the keys.
            if not isinstance(sample, Mapping):
                return _collate([sample, *samples], torch.stack)
            columns = {key: _Column(key, count, empty) for key in sample}
        _check_keys(columns, sample)
        for key, column in columns.items():
            column.add(sample[key])
        del sample
    if columns is None:
        return collate([])  # This raises the error for an empty batch.
    return {key: column.result() for key, column in columns.items()}


class _Column:
    """Collects the values of one key.

    The values are rows of one tensor while they have one shape and type. Once a value differs, all become a list.
    """

    def __init__(self, key: Any, count: int, empty: Empty) -> None:
        self._key = key
        self._count = count
        self._empty = empty
        self._stacked: torch.Tensor | None = None
        self._rows = 0
        self._values: list[Any] = []

    def add(self, value: Any) -> None:
        row = as_tensor(value)
        if not self._values and self._key != _NEVER_STACKED and is_plain(row):
            if self._stacked is None:
                self._stacked = self._empty((self._count, *row.shape), row.dtype)
            if row.shape == self._stacked.shape[1:] and row.dtype == self._stacked.dtype:
                self._stacked[self._rows] = row
                self._rows += 1
                return
        if self._stacked is not None:  # This value does not fit, so the rows so far move into the list.
            self._values = [earlier.clone() for earlier in self._stacked[: self._rows]]
            self._stacked = None
        self._values.append(value)

    def result(self) -> Any:
        if self._stacked is None:
            return _collate_key(self._key, self._values, torch.stack)
        if self._key == FIELDS:
            return self._stacked.flatten(0, 1)
        return self._stacked


def _collate(samples: Sequence[Any], stack: Stack) -> Any:
    if not len(samples):
        raise ValueError("collate needs at least one sample")
    first = samples[0]
    if all(isinstance(sample, Mapping) for sample in samples):
        for sample in samples:
            _check_keys(first, sample)
        batch = {}
        for key in first:
            batch[key] = _collate_key(key, [sample[key] for sample in samples], stack)
        return batch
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
    if key == _NEVER_STACKED:
        return [as_tensor(value) for value in values]
    return _collate(values, stack)


def is_plain(value: Any) -> bool:
    """Return whether the value is a CPU tensor that its type, shape and bytes describe in full."""
    if type(value) is not torch.Tensor or not value.is_cpu or value.layout != torch.strided:
        return False
    return not (value.requires_grad or value.is_quantized or value.is_nested)


def as_tensor(value: Any) -> Any:
    """Return a numeric NumPy array or scalar as a tensor, and any other value unchanged."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        native_dtype = value.dtype.newbyteorder("=")
        return torch.from_numpy(np.require(value, native_dtype, ["C_CONTIGUOUS", "WRITEABLE"]))
    return value
