"""`threaded_loader`: a DataLoader that keeps track of epochs, with workers as processes or threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

import torch
from torch.utils.data import DataLoader, get_worker_info
from torch.utils.data._utils.pin_memory import pin_memory

from .collation import collate
from .device.placement import Device, checked_device, prefetched
from .recovery import Ledger
from .sampler import EpochSampler
from .seeding import draw_seed, entropy_from
from .source import SampleSource
from .transforms.arguments import one_of, whole_number

_PROCESS_OPTIONS = ("multiprocessing_context", "timeout", "worker_init_fn")


def threaded_loader(
    loader: Any,
    iscuda: bool = False,
    threads: int = 0,
    batch_size: int = 1,
    shuffle: bool = True,
    *,
    device: Device | None = None,
    backend: str = "process",
    drop_last: bool = False,
    **dataloader_options: Any,
) -> "Batches":
    """Return a `torch.utils.data.DataLoader` over `loader` that moves to the next epoch on each pass.

    Args:
        iscuda: pin the batches' memory, where there is a GPU.
        threads: the number of workers; 0 loads in the calling thread.
        device: yield finished batches there. Workers then ship compact samples, and the device does the float work.
        backend: 'process', or 'thread', which needs no shared memory.
        dataloader_options: passed to the DataLoader.
    """
    options = dataloader_options
    workers = whole_number("threads", options.pop("num_workers", threads))
    in_threads = one_of("backend", backend, ("process", "thread")) == "thread"
    if not len(loader):
        raise ValueError(f"{loader!r} has no pairs")
    target = None if device is None else checked_device(device)
    if target is not None:
        iscuda = iscuda or target.type == "cuda"
        loader = loader.compact() if isinstance(loader, SampleSource) else loader
    if options.get("batch_sampler") is None:
        options.update(batch_size=whole_number("batch_size", batch_size, 1), drop_last=drop_last)
        if options.get("sampler") is None:
            ours = isinstance(loader, SampleSource)
            options["sampler"] = (
                loader.sampler(shuffle) if ours else EpochSampler(len(loader), shuffle, None, keyed=False)
            )
        if isinstance(sampler := options["sampler"], EpochSampler):
            sampler.batch_size, sampler.drop_last = batch_size, drop_last
    options.setdefault("pin_memory", bool(iscuda) and torch.cuda.is_available())
    options["collate_fn"] = _Collate(options.get("collate_fn") or collate)

    depth = options.get("prefetch_factor") or 2
    if in_threads and (unusable := [name for name in _PROCESS_OPTIONS if options.get(name)]):
        raise ValueError(f"{unusable[0]} needs backend='process'")
    if in_threads or not workers:
        options.update(prefetch_factor=None, persistent_workers=False)
    if not in_threads and workers:
        options["worker_init_fn"] = _StartWorker(options.get("worker_init_fn"))
    batches = Batches(loader, num_workers=0 if in_threads else workers, **options)
    batches._threads, batches._depth = workers if in_threads else 0, depth
    batches._device = target
    return batches


class Batches(DataLoader[Any]):
    """What `threaded_loader` returns."""

    _device: torch.device | None = None
    _threads = 0
    _depth = 2  # Batches in flight per thread.

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        with closing(self._from_threads() if self._threads else self._from_torch()) as batches:
            yield from batches if self._device is None else map(self._finished, prefetched(batches, self._device))

    def _finished(self, batch: Any) -> Any:
        return self.dataset.finish(batch) if isinstance(self.dataset, SampleSource) else batch

    def _from_torch(self) -> Generator[Any]:
        for batch in super().__iter__():
            if self.num_workers:
                batch, replaced = batch
                for ledger, causes in zip(_ledgers(self.dataset), replaced, strict=True):
                    for index, cause in causes.items():
                        ledger.record(index, cause)
            yield batch

    def _from_threads(self) -> Generator[Any]:
        seed = draw_seed()

        def load(number: int, keys: list[Any]) -> Any:
            with entropy_from(seed, number):
                batch = self.collate_fn([self.dataset[key] for key in keys])
            return pin_memory(batch) if self.pin_memory and torch.cuda.is_available() else batch

        pending: deque[Future[Any]] = deque()
        pool = ThreadPoolExecutor(self._threads, "pairdata")
        try:
            for number, keys in enumerate(self.batch_sampler or ()):
                pending.append(pool.submit(load, number, keys))
                if len(pending) > self._threads * self._depth:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _ledgers(dataset: Any) -> list[Ledger]:
    return dataset._ledgers() if isinstance(dataset, SampleSource) else []


class _StartWorker:
    def __init__(self, then: Callable[[int], None] | None) -> None:
        self._then = then

    def __call__(self, worker_id: int) -> None:
        for ledger in _ledgers(get_worker_info().dataset):  # type: ignore[union-attr]
            ledger.unsent = {}
        if self._then is not None:
            self._then(worker_id)


class _Collate:
    """In a worker process, sends the pairs it has replaced along with the batch, so that the parent logs each once."""

    def __init__(self, collate_fn: Callable[[Any], Any]) -> None:
        self._collate = collate_fn

    def __call__(self, samples: list[Any]) -> Any:
        if (worker := get_worker_info()) is None:
            return self._collate(samples)
        replaced = []
        for ledger in _ledgers(worker.dataset):
            replaced.append(ledger.unsent)
            ledger.unsent = {}
        return self._collate(samples), replaced
