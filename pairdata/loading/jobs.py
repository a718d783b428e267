"""Building one batch in reused memory, either in this process or in a worker that is sent a block with the keys."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import current_process
from typing import Any

import torch
from torch.utils.data import Dataset, get_worker_info

from ..errors import Notices
from ..samples.collation import collate, collate_into
from ..transforms.core.torch_modes import on_cpu
from .base import Loader
from .epochs import building_batch
from .memory import Pool, Space, can_lend, can_reuse_shared_memory, new_block, pool_of
from .packing import SHORTAGE, PackedBatch, is_shortage, pack
from .passes import BatchKeys
from .wrapped import loaders_in, unwrapped

Order = tuple[BatchKeys, torch.Tensor | None]  # The keys of a batch, and a shared block to write it in.
_MAPPED_AT_ONCE = 1 << 16  # On a read, Linux maps this many bytes of shared memory; on a write, only one page.
_pid_of_process: dict[object, int] = {}  # For each multiprocessing process object, the pid that first sent blocks.


def all_notices(dataset: Any) -> list[Notices]:
    """Return the records of warnings of every loader that the dataset is or holds."""
    return [notices for loader in loaders_in(dataset) for notices in loader.all_notices()]


def _fetches_one_by_one(dataset: Any) -> bool:
    return getattr(type(dataset), "__getitems__", None) is Loader.__getitems__


class _Jobs(Dataset[Any]):
    """A dataset whose items are whole batches of another dataset."""

    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any]) -> None:
        self._dataset = dataset
        self._collate = collate_fn

    def _batch(self, batch_keys: BatchKeys, space: Space) -> Any:
        """Build and collate one batch. Only pairdata's own `collate` writes the batch into `space`."""
        epoch, keys, step = batch_keys
        fetch_all = getattr(self._dataset, "__getitems__", None)  # This is torch's protocol for a whole batch at once.
        with on_cpu(), building_batch(epoch, step):
            if fetch_all and not _fetches_one_by_one(self._dataset):
                samples = fetch_all(keys)
                if self._collate is collate:
                    return collate_into(samples, len(samples), space.empty)
                return self._collate(samples)
            one_by_one = (self._dataset[key] for key in keys)
            if self._collate is collate:
                return collate_into(one_by_one, len(keys), space.empty)
            return self._collate(list(one_by_one))


class LocalJobs(_Jobs):
    """Builds the batch for the given keys in this process. Several threads can share one instance."""

    def __getitem__(self, keys: BatchKeys) -> Any:
        pool = pool_of(shared=False)
        memory = None
        if pool.block_size and can_lend():
            block = pool.take()
            if block is None:
                block = new_block(pool.block_size)
            memory = pool.lend(block)
        space = Space(memory)
        batch = self._batch(keys, space)
        pool.block_size = max(pool.block_size, space.needed)
        return batch


class WorkerJobs(_Jobs):
    """Builds one batch in a worker. Returns it packed in shared memory, with warnings for the main process to emit."""

    def __init__(
        self, dataset: Any, collate_fn: Callable[[Any], Any], on_start: Callable[[int], None] | None, blocks: int
    ) -> None:
        super().__init__(dataset, collate_fn)
        self._on_start = on_start
        self._mapped = _MappedBlocks(blocks)

    def start(self, worker_id: int) -> None:
        """Set up a new worker process, and then call the user's `worker_init_fn`."""
        # A user's code expects its own dataset in the worker's info, and not this wrapper. torch offers no setter.
        object.__setattr__(get_worker_info(), "dataset", unwrapped(self._dataset))
        self._notices = all_notices(self._dataset)
        for notices in self._notices:
            notices.unsent = {}
        if self._on_start is not None:
            self._on_start(worker_id)

    def __getitem__(self, order: Order) -> tuple[PackedBatch, list[dict[int, str] | None]]:
        keys, block = order
        if block is not None:
            is_new = self._mapped.keep(block)
            if is_new:
                block[::_MAPPED_AT_ONCE].max()  # Reading the block before writing it saves most of the page faults.
        space = Space(None if block is None else block.numpy())
        try:
            packed = pack(self._batch(keys, space), block, space)
        except RuntimeError as error:
            if is_shortage(error):  # A user's collate_fn can ask for shared memory of its own.
                raise RuntimeError(SHORTAGE) from error
            raise
        if packed.block is not None and can_reuse_shared_memory():
            self._mapped.keep(packed.block)
        unsent = []
        for notices in self._notices:
            unsent.append(notices.unsent)
            notices.unsent = {}
        return packed, unsent


class Orders:
    """Pairs each batch of keys with an idle block of shared memory, in which a worker writes the batch.

    A block returns to the pool only with its packed batch, so the blocks of abandoned batches are freed.
    """

    def __init__(self, batch_sampler: Iterable[BatchKeys], pool: Pool, in_flight: int) -> None:
        self._batch_sampler = batch_sampler
        self._pool = pool
        self._in_flight = in_flight

    def __iter__(self) -> Iterator[Order]:
        # These references keep the blocks mapped in this process until the workers send them back.
        sent: deque[torch.Tensor | None] = deque(maxlen=self._in_flight + 1)

        def order(keys: BatchKeys) -> Order:
            block = self._pool.take() if _can_send_blocks() else None
            sent.append(block)
            return keys, block

        return map(order, self._batch_sampler)


def _can_send_blocks() -> bool:
    """Return whether this process may send shared blocks to its workers.

    The child of a bare `os.fork` may not, because multiprocessing would still hand out the parent's files there. Such
    a child has its parent's process object, but another pid.
    """
    if not can_reuse_shared_memory():
        return False
    first_pid = _pid_of_process.setdefault(current_process(), os.getpid())
    return first_pid == os.getpid()


class _MappedBlocks:
    """Holds a worker's most recent blocks. If a block that is still held arrives again, torch reuses its mapping."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._blocks: dict[int, torch.Tensor] = {}  # They are keyed by address, the least recently used first.

    def keep(self, block: torch.Tensor) -> bool:
        """Keep the block, and return whether it is new."""
        address = block.data_ptr()
        is_new = self._blocks.pop(address, None) is None
        self._blocks[address] = block
        if len(self._blocks) > self._limit:
            oldest = next(iter(self._blocks))
            del self._blocks[oldest]
        return is_new
