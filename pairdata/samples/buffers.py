"""Several arrays in one buffer of bytes, so that a batch crosses between processes and devices in one piece."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch

from ..transforms.core.arrays import Array

Slot = tuple[torch.dtype, tuple[int, ...]]  # An array's type and shape.
_ALIGNMENT = 4  # A float32 view must start at a multiple of this many bytes.


class BufferLayout:
    """Says where each named array lies in a buffer. Each array starts at a multiple of 4 bytes."""

    def __init__(self, slots: Mapping[Any, Slot]) -> None:
        self._slots: list[tuple[Hashable, torch.dtype, tuple[int, ...], slice]] = []
        self.length = 0
        for name, (dtype, shape) in slots.items():
            end = self.length + dtype.itemsize * math.prod(shape)
            self._slots.append((name, dtype, shape, slice(self.length, end)))
            padding = -end % _ALIGNMENT
            self.length = end + padding

    def join(self, arrays: Mapping[Any, Array]) -> Array:
        """Return one buffer that holds the bytes of one sample's arrays."""
        buffer = np.empty(self.length, np.uint8)
        for name, _, _, span in self._slots:
            # Zero the padding. If there is less of it, the next array overwrites these bytes.
            buffer[span.stop : span.stop + _ALIGNMENT - 1] = 0
            buffer[span] = arrays[name].ravel().view(np.uint8)
        return buffer

    def split(self, buffers: torch.Tensor) -> dict[Any, torch.Tensor]:
        """Return views of the arrays in a batch of such buffers, (B, length)."""
        return {name: buffers[:, span].view(dtype).reshape(-1, *shape) for name, dtype, shape, span in self._slots}
