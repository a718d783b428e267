"""Blocks of memory that are reused from batch to batch, since fresh pages cost more than making a sample.

A block that is in use is wrapped in one NumPy array. Every tensor on the block refers to that array, and every view of
a tensor refers to the tensor's storage. So the array is freed with the last tensor or view, and only then does the
block go back to its pool.
"""

import math
import os
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..transforms.core.arrays import Array

SMALL = 1 << 16  # Tensors of fewer bytes stay out of blocks, so that keeping an index does not keep a whole batch.
_ALIGNMENT = 64
# Each shared block keeps a file open. If a user holds more batches than this, further batches get ordinary memory.
_MAX_BLOCKS_IN_USE = 32

_pools: weakref.WeakValueDictionary[bool, "Pool"] = weakref.WeakValueDictionary()
_arrays_in_use: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
_fork_count = 0


class Pool:
    """The idle blocks, which are uint8 tensors. A pool lives as long as a loader refers to it."""

    def __init__(self) -> None:
        self.capacity = 0  # The pool keeps at most this many idle blocks.
        self.block_size = 0  # The largest batch so far needed this many bytes.
        # There must be no lock here: a finaliser can return a block in any thread, at any moment.
        self._idle: deque[torch.Tensor] = deque()

    def take(self) -> torch.Tensor | None:
        """Remove and return the most recently used block, or None. Blocks that have become too small are dropped."""
        while True:
            try:
                block = self._idle.pop()
            except IndexError:
                return None
            if len(block) >= self.block_size:
                return block

    def put(self, block: torch.Tensor) -> None:
        if len(self._idle) < self.capacity:
            self._idle.append(block)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, ()  # Copying or pickling a loader takes no blocks along.

    def clear(self) -> None:
        self._idle.clear()

    def lend(self, block: torch.Tensor) -> Array:
        """Return the block as an array. The block comes back to the pool when nothing refers to the array any more."""
        array = block.numpy()
        _arrays_in_use[id(array)] = array
        finalizer = weakref.finalize(array, _return_to_pool, weakref.ref(self), block, _fork_count)
        finalizer.atexit = False
        return array


def pool_of(shared: bool) -> Pool:
    """Return this process's pool of shared or of private blocks.

    All loaders use the same pools, so many loaders cost no more memory than one.
    """
    return _pools.setdefault(shared, Pool())


def can_lend() -> bool:
    """Return whether one more block may be in use."""
    return len(_arrays_in_use) < _MAX_BLOCKS_IN_USE


def can_reuse_shared_memory() -> bool:
    """Return whether shared blocks can be reused, which they cannot under torch's 'file_system' sharing strategy.

    That strategy keeps a reference count inside each block, and unlinks the block at zero. A forked worker would drop
    the idle blocks that it has inherited, and so decrement counts that it never incremented.
    """
    return torch.multiprocessing.get_sharing_strategy() != "file_system"


def _return_to_pool(owner: weakref.ref[Pool], block: torch.Tensor, earlier_fork_count: int) -> None:
    if earlier_fork_count != _fork_count:
        # A process was forked while the block was in use. It may still hold the batch, so the block is never reused.
        return
    pool = owner()
    if pool is not None:
        pool.put(block)


def _count_fork() -> None:
    global _fork_count
    _fork_count += 1


def _leave_blocks_to_parent() -> None:
    for pool in _pools.values():
        pool.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_leave_blocks_to_parent)


class Space:
    """Hands out consecutive slices of a block. `needed` counts all bytes asked for, even those that did not fit."""

    def __init__(self, memory: Array | None) -> None:
        self.memory = np.empty(0, np.uint8) if memory is None else memory
        self.needed = 0

    def reserve(self, size: int) -> Array | None:
        """Return the next `size` bytes of the block, or None if they do not fit."""
        start = self.needed
        padding = -size % _ALIGNMENT
        self.needed += size + padding
        if self.needed > len(self.memory):
            return None
        return self.memory[start : start + size]

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        """Return an uninitialised tensor: in the block if it is large and fits, and otherwise in ordinary memory."""
        size = math.prod(shape) * dtype.itemsize
        if size >= SMALL:
            buffer = self.reserve(size)
            if buffer is not None:
                return tensor_on(buffer, dtype, shape)
        return torch.empty(shape, dtype=dtype, device="cpu")


def tensor_on(buffer: Any, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int] = ()) -> torch.Tensor:
    """Return a tensor whose storage is exactly this buffer, so that saving or sending it takes nothing else along."""
    storage: Any = torch.frombuffer(buffer, dtype=torch.uint8).untyped_storage()
    # Sending a tensor to another process moves its data, but arrays from `.numpy()` go on reading the buffer.
    # This attribute keeps the buffer alive for those arrays.
    storage.first_buffer = buffer
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def new_block(needed: int) -> torch.Tensor:
    """Return a new private block, with room to spare for batches whose size varies."""
    return torch.empty(needed + needed // 8, dtype=torch.uint8, device="cpu")
