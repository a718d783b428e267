"""From a list of samples to a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate

FIELDS = "_fields"  # Of compact samples: each has one row or none, and the rows are joined.


def collate(samples: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first axis, recursing into dicts and lists.

    Strings and None stay as lists. `corres` is always a list of tensors, as is any key whose shapes differ.
    """
    if not len(samples):
        raise ValueError("collate needs at least one sample")
    first = samples[0]
    if all(isinstance(sample, Mapping) for sample in samples):
        for sample in samples:
            if sample.keys() != first.keys():
                raise ValueError(f"samples of one batch must have the same keys, got {list(first)} and {list(sample)}")
        return {key: _collate_key(key, [sample[key] for sample in samples]) for key in first}
    if all(isinstance(sample, list | tuple) and len(sample) == len(first) for sample in samples):
        return [collate(column) for column in zip(*samples, strict=True)]
    if all(isinstance(sample, int | float) for sample in samples):
        return torch.from_numpy(np.array(samples))
    tensors = [as_tensor(sample) for sample in samples]
    if all(isinstance(tensor, torch.Tensor) and tensor.shape == tensors[0].shape for tensor in tensors):
        return default_collate(tensors)  # In a worker, this stacks straight into shared memory.
    return tensors


def _collate_key(key: Any, values: list[Any]) -> Any:
    if key == FIELDS and len({value.shape[1:] for value in values}) == 1:
        return torch.from_numpy(np.concatenate(values))
    return [as_tensor(value) for value in values] if key == "corres" else collate(values)


def as_tensor(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufc":
        return torch.from_numpy(np.require(value, value.dtype.newbyteorder("="), ["C", "W"]))
    return value
