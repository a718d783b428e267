"""`threaded_loader`: a DataLoader that keeps track of epochs, with workers as processes or threads."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from ..samples.collation import collate
from ..transforms.basics.arguments import one_of, whole_number
from ..transforms.basics.lazy import lazy
from ..transforms.basics.seeding import draw_seed, entropy_from
from . import resume
from .base import Loader, is_loader
from .jobs import LocalJobs, Orders, WorkerJobs, all_notices
from .memory import Pool, pool_of
from .parcel import Parcel
from .sampler import EpochSampler
from .transfer import Device, checked_device, prefetched

_PROCESS_OPTIONS = ("multiprocessing_context", "timeout", "worker_init_fn")
_TORCH_OPTIONS = (
    "generator in_order multiprocessing_context num_workers persistent_workers pin_memory pin_memory_device "
    "prefetch_factor timeout"
)
_IN_USE = 3  # Batches beside those in flight: the one in training, the next, and one on its way to the device.

# A loader keeps its pool alive, for scripts that call threaded_loader anew for each epoch.
_kept_pools: WeakKeyDictionary[Loader, Pool] = WeakKeyDictionary()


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

    In a distributed run it yields this rank's share. It has `state_dict`, `load_state_dict` and `set_epoch`.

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
        loader = loader.compact() if is_loader(loader) else loader
    if options.get("batch_sampler") is None:
        options.update(batch_size=whole_number("batch_size", batch_size, 1), drop_last=drop_last)
        if options.get("sampler") is None:
            ours = is_loader(loader)
            options["sampler"] = (
                loader.sampler(shuffle) if ours else EpochSampler(len(loader), shuffle, None, keyed=False)
            )
        if isinstance(sampler := options["sampler"], EpochSampler):
            sampler.batch_size, sampler.drop_last = batch_size, drop_last
    options.setdefault("pin_memory", bool(iscuda) and torch.cuda.is_available())
    options["collate_fn"] = options.get("collate_fn") or collate

    depth = options.get("prefetch_factor") or 2
    if in_threads and (unusable := [name for name in _PROCESS_OPTIONS if options.get(name)]):
        raise ValueError(f"{unusable[0]} needs backend='process'")
    if in_threads or not workers:
        options.update(prefetch_factor=None, persistent_workers=False)
    return Batches(
        loader,
        device=target,
        threads=workers * in_threads,
        depth=depth,
        num_workers=workers * (not in_threads),
        **options,
    )


class Batches(DataLoader[Any]):
    """What `threaded_loader` returns."""

    def __init__(
        self, dataset: Any, *, device: torch.device | None = None, threads: int = 0, depth: int = 2, **options: Any
    ) -> None:
        """`depth` is the number of batches in flight for each of the `threads`."""
        super().__init__(dataset, **options)
        self._device, self._threads, self._depth = device, threads, depth
        self._persistent: DataLoader[Any] | None = None
        self._pool: Pool | None = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        sampler = self._epochs
        if sampler is not None:
            sampler.consumed = sampler.epoch, sampler.start
        load = self._from_threads if self._threads else self._from_workers if self.num_workers else self._from_here
        with closing(load()) as loaded:
            for batch in loaded if self._device is None else map(self._finished, prefetched(loaded, self._device)):
                if sampler is not None:
                    sampler.consume_batch()
                yield batch

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch."""
        self._own_sampler().set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """Return a few whole numbers that count the batches consumed, the same on every rank."""
        return resume.save(self._own_sampler(), self._fingerprint, getattr(self.dataset, "seed", None))

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass yield what had not been consumed. Workers, batch size and world size may have changed."""
        resume.restore(self._own_sampler(), state, self.state_dict())

    @lazy
    def _fingerprint(self) -> int:
        return resume.fingerprint(self.dataset)

    @property
    def _epochs(self) -> EpochSampler | None:
        return self.sampler if isinstance(self.sampler, EpochSampler) else None

    def _own_sampler(self) -> EpochSampler:
        if self._epochs is None:
            raise ValueError("epochs and resuming need pairdata's sampler: pass no sampler, or loader.sampler()")
        return self._epochs

    def _finished(self, batch: Any) -> Any:
        return self.dataset.finish(batch) if is_loader(self.dataset) else batch

    def _use_pool(self, shared: bool, in_flight: int) -> Pool:
        pool = self._pool = pool_of(shared)
        pool.capacity = max(pool.capacity, in_flight + _IN_USE)
        if is_loader(self.dataset):
            _kept_pools[self.dataset] = pool
        return pool

    def _run_by_torch(self, jobs: Any, orders: Any, **more: Any) -> DataLoader[Any]:
        """A DataLoader with this one's options, whose items are whole batches."""
        options = {name: getattr(self, name) for name in _TORCH_OPTIONS.split()}
        return DataLoader(jobs, None, sampler=orders, collate_fn=_unchanged, **options, **more)

    def _from_here(self) -> Generator[Any]:
        self._use_pool(shared=False, in_flight=0)
        yield from self._run_by_torch(LocalJobs(self.dataset, self.collate_fn), self.batch_sampler)

    def _from_workers(self) -> Generator[Any]:
        in_flight = self.num_workers * (self.prefetch_factor or 2)
        pool, workers = self._use_pool(shared=True, in_flight=in_flight), self._persistent
        if workers is None:
            jobs = WorkerJobs(self.dataset, self.collate_fn, self.worker_init_fn, pool.capacity)
            orders = Orders(self.batch_sampler or (), pool, in_flight)
            workers = self._run_by_torch(jobs, orders, worker_init_fn=jobs.start)
            self._persistent = workers if self.persistent_workers else None
        for parcel, unsent in workers:
            for notices, causes in zip(all_notices(self.dataset), unsent, strict=True):
                for index, cause in causes.items():
                    notices.record(index, cause)
            yield parcel.open() if isinstance(parcel, Parcel) else parcel  # Pinning has opened it already.

    def _from_threads(self) -> Generator[Any]:
        self._use_pool(shared=False, in_flight=self._threads * self._depth)
        seed, jobs = draw_seed(), LocalJobs(self.dataset, self.collate_fn)

        def load(number: int, keys: list[Any]) -> Any:
            with entropy_from(seed, number):
                batch = jobs[keys]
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


def _unchanged(batch: Any) -> Any:
    return batch
