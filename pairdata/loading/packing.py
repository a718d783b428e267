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
_KEPT_FREE = 1 << 20  # For the locks of the workers' queues, which live there too.


@dataclass
class PackedBatch:
    """A packed batch. Its large `buffers` are slices of `block`, or bytearrays if there was no room for one."""

    pickled: bytes
    buffers: list[Any]
    block: torch.Tensor | None

    def open(self) -> Any:
        """Return the batch. Call it once, in the process that owns the pool."""
        if self.block is None:
            if self.buffers:
                warn(f"batches are taking a slower way, since {SHORTAGE}")
            return pickle.loads(self.pickled, buffers=self.buffers)
        pool = pool_of(shared=True) if can_reuse_shared_memory() else Pool()  # A new pool keeps no block.
        keep, loan = can_lend(), pool.lend(self.block)
        return pickle.loads(self.pickled, buffers=[loan[span] if keep else loan[span].copy() for span in self.buffers])

    def pin_memory(self) -> Any:
        """Called by torch's pinning thread. torch reuses pinned memory itself, once the copies from it are over."""
        return pin_memory(self.open())


def pack(batch: Any, block: torch.Tensor | None, space: Space) -> PackedBatch:
    """Pack a batch, parts of which may already lie in `space`, which is on `block`."""
    large: list[Array] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < SMALL:
            return True
        large.append(np.frombuffer(buffer.raw(), np.uint8))
        return False

    pickled = io.BytesIO()
    _Pickler(pickled, 5, True, is_small).dump(batch)  # From protocol 5 on, buffers can be left out of the pickle.
    spans = _placed(large, space)
    if spans is None:
        block = _shared_block(space.needed)
        spans = None if block is None else _placed(large, Space(block.numpy()))
    if spans is None:
        return PackedBatch(pickled.getvalue(), [bytearray(buffer.data) for buffer in large], None)
    return PackedBatch(pickled.getvalue(), spans, block)


def _placed(buffers: list[Array], space: Space) -> list[slice] | None:
    """Copy into the space the buffers that are not there yet, and say where each is. None if they do not fit."""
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
    """A new shared block, or None if there is no room."""
    block = new_block(needed)
    # Ask first, leaving room for another worker's: some versions of torch find out by crashing.
    if os.path.isdir(_SHARED_FOLDER) and shutil.disk_usage(_SHARED_FOLDER).free < 2 * len(block) + _KEPT_FREE:
        return None
    try:
        return block.share_memory_()
    except RuntimeError as error:
        if is_shortage(error):
            return None
        raise


def is_shortage(error: RuntimeError) -> bool:
    """Whether torch failed for lack of shared memory. It has no class for that."""
    return "/torch_" in str(error) and "No space left" in str(error)


class _Pickler(ForkingPickler):
    """Gives pickle the bytes of tensors as NumPy does those of arrays, so that they can travel apart."""

    def reducer_override(self, value: Any) -> Any:
        if not is_plain(value):
            return NotImplemented
        if not value.numel():
            return partial(torch.empty, dtype=value.dtype, device="cpu"), (tuple(value.shape),)
        dense = value if value.is_contiguous() else value.clone()  # A clone closes gaps, and keeps the axes' order.
        data = dense.resolve_conj().resolve_neg().as_strided([dense.numel()], [1]).view(torch.uint8).numpy()
        return tensor_on, (pickle.PickleBuffer(data), dense.dtype, tuple(dense.shape), dense.stride())
