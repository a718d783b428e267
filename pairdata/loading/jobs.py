"""Making one batch in reused memory: in this process, or in a worker that is sent a block with the keys."""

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
from .epochs import building_batch
from .memory import Pool, Space, can_lend, can_reuse_shared_memory, new_block, pool_of
from .packing import SHORTAGE, PackedBatch, is_shortage, pack
from .passes import BatchKeys
from .wrapped import loaders_in, unwrapped

Order = tuple[BatchKeys, torch.Tensor | None]  # The keys of a batch, and a shared block to write it in.
_MAPPED_AT_ONCE = 1 << 16  # On a read, Linux maps this many bytes of shared memory; on a write, only one page.
_senders: dict[object, int] = {}


def all_notices(dataset: Any) -> list[Notices]:
    return [notices for loader in loaders_in(dataset) for notices in loader.all_notices()]


class _Jobs(Dataset[Any]):
    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any]) -> None:
        self._dataset, self._collate = dataset, collate_fn

    def _batch(self, batch_keys: BatchKeys, space: Space) -> Any:
        epoch, keys = batch_keys
        fetch = getattr(self._dataset, "__getitems__", None)  # torch's protocol for a whole batch at once.
        with on_cpu(), building_batch(epoch):
            samples = fetch(keys) if fetch else (self._dataset[key] for key in keys)
            if self._collate is collate:
                return collate_into(samples, len(samples if fetch else keys), space.empty)  # type: ignore[arg-type]
            return self._collate(samples if fetch else list(samples))


class LocalJobs(_Jobs):
    """Keys give their batch. Threads can share it."""

    def __getitem__(self, keys: BatchKeys) -> Any:
        pool, loan = pool_of(shared=False), None
        if pool.block_size and can_lend():
            block = pool.take()
            loan = pool.lend(new_block(pool.block_size) if block is None else block)
        space = Space(loan)
        batch = self._batch(keys, space)
        pool.block_size = max(pool.block_size, space.needed)
        return batch


class WorkerJobs(_Jobs):
    """In a worker process, an order gives a packed, and the notices that the parent is to give once."""

    def __init__(
        self, dataset: Any, collate_fn: Callable[[Any], Any], on_start: Callable[[int], None] | None, blocks: int
    ) -> None:
        super().__init__(dataset, collate_fn)
        self._on_start, self._mapped = on_start, _Mapped(blocks)

    def start(self, worker_id: int) -> None:
        # Users' code expects to find its own dataset there, and not this wrapper. torch offers no setter.
        object.__setattr__(get_worker_info(), "dataset", unwrapped(self._dataset))
        self._notices = all_notices(self._dataset)
        for notices in self._notices:
            notices.unsent = {}
        if self._on_start is not None:
            self._on_start(worker_id)

    def __getitem__(self, order: Order) -> tuple[PackedBatch, list[dict[int, str] | None]]:
        keys, block = order
        if block is not None and self._mapped.keep(block):
            block[::_MAPPED_AT_ONCE].max()  # Reading first saves most of the page faults.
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
    """Pairs each batch of keys with an idle block. Only its packed brings it back, so abandoned ones are freed."""

    def __init__(self, batch_sampler: Iterable[BatchKeys], pool: Pool, in_flight: int) -> None:
        self._batch_sampler, self._pool, self._in_flight = batch_sampler, pool, in_flight

    def __iter__(self) -> Iterator[Order]:
        sent: deque[torch.Tensor | None] = deque(maxlen=self._in_flight + 1)  # Keeps them mapped until they return.

        def order(keys: BatchKeys) -> Order:
            sent.append(self._pool.take() if _can_send_blocks() else None)
            return keys, sent[-1]

        return map(order, self._batch_sampler)


def _can_send_blocks() -> bool:
    """False in the child of a bare `os.fork`, where multiprocessing would still hand out the parent's files."""
    if not can_reuse_shared_memory():
        return False
    return _senders.setdefault(current_process(), os.getpid()) == os.getpid()


class _Mapped:
    """The blocks seen last. While one is referred to, torch finds its mapping again when it arrives once more."""

    def __init__(self, limit: int) -> None:
        self._limit, self._blocks = limit, dict[int, torch.Tensor]()

    def keep(self, block: torch.Tensor) -> bool:
        """Keep the block, and say whether it is new."""
        is_new = self._blocks.pop(block.data_ptr(), None) is None
        self._blocks[block.data_ptr()] = block
        if len(self._blocks) > self._limit:
            del self._blocks[next(iter(self._blocks))]
        return is_new
