"""Blocks of memory that are used for one batch after another, since fresh pages cost more than making a sample.

A block is lent as a NumPy array, its *loan*. Every tensor on the block refers to the loan, and every view to its
tensor's storage. So the loan dies with the last of them, and only then does the block go back to its pool.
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
_MAX_LOANS = 32  # A shared block keeps a file open. Those who hold more batches than this get ordinary memory.

_pools: weakref.WeakValueDictionary[bool, "Pool"] = weakref.WeakValueDictionary()
_loans: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
_forks = 0


class Pool:
    """The idle blocks, which are uint8 tensors. It lives as long as a loader refers to it."""

    def __init__(self) -> None:
        self.capacity = 0  # The most blocks to keep.
        self.block_size = 0  # The bytes that batches have needed so far.
        self._idle: deque[torch.Tensor] = deque()  # No lock: a loan can die in any thread, at any moment.

    def take(self) -> torch.Tensor | None:
        """The block used last, if there is one. Blocks that batches have outgrown are dropped."""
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
        """The block as an array. It comes back to the pool when nothing refers to that any more."""
        loan = block.numpy()
        _loans[id(loan)] = loan
        weakref.finalize(loan, _give_back, weakref.ref(self), block, _forks).atexit = False
        return loan


def pool_of(shared: bool) -> Pool:
    """This process's pool of shared or of private blocks. Loaders use the same, so many cost no more than one."""
    return _pools.setdefault(shared, Pool())


def can_lend() -> bool:
    return len(_loans) < _MAX_LOANS


def can_reuse_shared_memory() -> bool:
    """False under torch's 'file_system' sharing, which counts a block's users inside the block and unlinks it at zero.

    A forked worker would drop the idle blocks that it has inherited, and so take off a count that it never added.
    """
    return torch.multiprocessing.get_sharing_strategy() != "file_system"


def _give_back(owner: weakref.ref[Pool], block: torch.Tensor, forks: int) -> None:
    # A process that was forked during the loan may still hold the batch, so such a block is never used again.
    if forks == _forks and (pool := owner()) is not None:
        pool.put(block)


def _count_fork() -> None:
    global _forks
    _forks += 1


def _leave_blocks_to_parent() -> None:
    for pool in _pools.values():
        pool.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_leave_blocks_to_parent)


class Space:
    """Hands out one stretch of a block after another. `needed` also counts those that did not fit."""

    def __init__(self, memory: Array | None) -> None:
        self.memory = np.empty(0, np.uint8) if memory is None else memory
        self.needed = 0

    def reserve(self, size: int) -> Array | None:
        start = self.needed
        self.needed += size + -size % _ALIGNMENT
        return self.memory[start : start + size] if self.needed <= len(self.memory) else None

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        """A tensor to fill: in the block if it is large and fits, and otherwise in ordinary memory."""
        size = math.prod(shape) * dtype.itemsize
        stretch = self.reserve(size) if size >= SMALL else None
        return torch.empty(shape, dtype=dtype, device="cpu") if stretch is None else tensor_on(stretch, dtype, shape)


def tensor_on(buffer: Any, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int] = ()) -> torch.Tensor:
    """A tensor whose storage is this buffer and no more, so that saving or sending it takes nothing else along."""
    storage: Any = torch.frombuffer(buffer, dtype=torch.uint8).untyped_storage()
    # Sending a tensor to another process moves its data, but arrays from `.numpy()` go on reading the buffer.
    storage.first_buffer = buffer
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def new_block(needed: int) -> torch.Tensor:
    """A private block, with room to spare for batches whose size varies."""
    return torch.empty(needed + needed // 8, dtype=torch.uint8, device="cpu")
