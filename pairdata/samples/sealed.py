"""A batch that trainers move to their device, but do not cast to half precision."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch


class SealedBatch:
    """A batch that is read and written like a dict.

    Lightning, FSDP and DeepSpeed cast every float that they find in a dict, a list or a dataclass. This class is none
    of those, and is deliberately not a `Mapping`, so they leave its tensors alone. They do call its `to` method.
    """

    def __init__(self, batch: Mapping[str, Any]) -> None:
        if not isinstance(batch, Mapping):
            raise TypeError(f"keep_float32 needs batches that are dicts, got a {type(batch).__name__}")
        self._batch = dict(batch)

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "SealedBatch":
        """Return the batch on a device."""
        if isinstance(device, torch.dtype):
            raise TypeError("This batch keeps its labels in float32. Cast only the images: batch['img1'].to(dtype).")

        def moved(value: Any) -> Any:
            if isinstance(value, list):
                return [moved(item) for item in value]
            if isinstance(value, torch.Tensor):
                return value.to(device, non_blocking=non_blocking)
            return value

        return SealedBatch({key: moved(value) for key, value in self.items()})

    def __getitem__(self, key: str) -> Any:
        return self._batch[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._batch[key] = value

    def __contains__(self, key: object) -> bool:
        return key in self._batch

    def __iter__(self) -> Iterator[str]:
        return iter(self._batch)

    def __len__(self) -> int:
        return len(self._batch)

    def __repr__(self) -> str:
        return f"SealedBatch({self._batch!r})"

    def copy(self) -> "SealedBatch":
        return SealedBatch(self._batch)

    def get(self, key: str, default: Any = None) -> Any:
        return self._batch.get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        return self._batch.pop(key, *default)

    def keys(self) -> Any:
        return self._batch.keys()

    def values(self) -> Any:
        return self._batch.values()

    def items(self) -> Any:
        return self._batch.items()
