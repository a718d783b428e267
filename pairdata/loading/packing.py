"""How a batch travels from a worker process: its large buffers in one shared block, and the rest as a pickle."""

import io
import os
import pickle
import shutil
from dataclasses import dataclass
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from ..errors import warn
from ..samples.collation import is_plain
from ..transforms.core.arrays import Array
from .memory import SMALL, Pool, Space, can_lend, can_reuse_shared_memory, new_block, pool_of, tensor_on

SHORTAGE = (
    "shared memory is too small for the workers' batches. "
    "Pass backend='thread' to threaded_loader, or enlarge /dev/shm (in Docker, with --shm-size)."
)
_SHARED_FOLDER = "/dev/shm"
_KEPT_FREE = 1 << 20  # These bytes are left for the locks of the workers' queues, which live in the same folder.
_PICKLE_PROTOCOL = 5  # From this protocol on, buffers can be left out of the pickle.


@dataclass
class PackedBatch:
    """A batch as a worker sends it. Its large `buffers` are slices of `block`, or bytearrays if there is no block.

    There is no block if shared memory had no room for one, or if the batch needed none.
    """

    pickled: bytes
    buffers: list[Any]
    block: torch.Tensor | None

    def open(self) -> Any:
        """Return the batch. Call this method once, in the process that owns the pool."""
        if self.block is None:
            if self.buffers:
                warn(f"Batches are being copied through a pipe, which is slower, since {SHORTAGE}")
            return pickle.loads(self.pickled, buffers=self.buffers)
        pool = pool_of(shared=True) if can_reuse_shared_memory() else Pool()  # A new pool keeps no block.
        may_stay_in_block = can_lend()  # Ask first, since `lend` adds this block to those in use.
        memory = pool.lend(self.block)
        buffers = [memory[span] for span in self.buffers]
        if not may_stay_in_block:
            buffers = [buffer.copy() for buffer in buffers]
        return pickle.loads(self.pickled, buffers=buffers)

    def pin_memory(self) -> Any:
        """Return the batch in pinned memory. torch's pinning thread calls this method.

        Pinned memory needs no pool: torch reuses it once the copies from it are over.
        """
        return pin_memory(self.open())


def pack(batch: Any, block: torch.Tensor | None, space: Space) -> PackedBatch:
    """Pack a batch for sending. `space` hands out the memory of `block`, and may already hold parts of the batch."""
    large: list[Array] = []

    def keep_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        """Return True for a small buffer. Set a large buffer aside, and return False."""
        if buffer.raw().nbytes < SMALL:
            return True
        large.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    pickled = io.BytesIO()
    fix_imports = True  # This is the default, but ForkingPickler takes no keywords.
    _Pickler(pickled, _PICKLE_PROTOCOL, fix_imports, keep_in_pickle).dump(batch)
    spans = _copy_into(large, space)
    if spans is None:  # The block is missing or too small, so try a new one.
        block = _shared_block(space.needed)
        if block is not None:
            spans = _copy_into(large, Space(block.numpy()))
    if spans is None:
        return PackedBatch(pickled.getvalue(), [bytearray(buffer.data) for buffer in large], None)
    return PackedBatch(pickled.getvalue(), spans, block)


def _copy_into(buffers: list[Array], space: Space) -> list[slice] | None:
    """Copy into the space the buffers that are not there yet. Return each buffer's slice, or None if any do not fit."""
    # Reserve room for all buffers before giving up, so that `space.needed` counts the whole batch.
    places = [buffer if np.may_share_memory(buffer, space.memory) else space.reserve(len(buffer)) for buffer in buffers]
    spans = []
    for buffer, place in zip(buffers, places, strict=True):
        if place is None:
            return None
        if place is not buffer:
            place[:] = buffer
        start = place.ctypes.data - space.memory.ctypes.data
        spans.append(slice(start, start + len(place)))
    return spans


def _shared_block(needed: int) -> torch.Tensor | None:
    """Return a new shared block, or None if there is no room."""
    block = new_block(needed)
    # Some versions of torch crash when shared memory runs out. So check first, with room for another worker's block.
    if os.path.isdir(_SHARED_FOLDER) and shutil.disk_usage(_SHARED_FOLDER).free < 2 * len(block) + _KEPT_FREE:
        return None
    try:
        return block.share_memory_()
    except RuntimeError as error:
        if is_shortage(error):
            return None
        raise


def is_shortage(error: RuntimeError) -> bool:
    """Return whether torch failed for lack of shared memory. torch has no exception class for that failure."""
    return "/torch_" in str(error) and "No space left" in str(error)


class _Pickler(ForkingPickler):
    """Exposes the bytes of tensors to pickle, as NumPy does for arrays, so that they can travel outside the pickle."""

    def reducer_override(self, value: Any) -> Any:
        if not is_plain(value):
            return NotImplemented
        if not value.numel():
            return partial(torch.empty, dtype=value.dtype, device="cpu"), (tuple(value.shape),)
        dense = value if value.is_contiguous() else value.clone()  # A clone closes gaps, and keeps the axes' order.
        resolved = dense.resolve_conj().resolve_neg()
        in_memory_order = resolved.as_strided([dense.numel()], [1])
        data = in_memory_order.view(torch.uint8).numpy()
        return tensor_on, (pickle.PickleBuffer(data), dense.dtype, tuple(dense.shape), dense.stride())
