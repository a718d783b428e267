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
from ..samples.sealed import SealedBatch
from ..seeding import draw_seed, entropy_from
from ..transforms.core.arguments import one_of, whole_number
from ..transforms.core.plain import lazy
from . import resume
from .base import Loader, is_loader
from .frameworks import load_pending_lightning_state
from .jobs import LocalJobs, Orders, WorkerJobs, all_notices
from .memory import Pool, pool_of
from .mix import has_epochs_that_differ
from .packing import PackedBatch
from .parallel import started, unchanged
from .passes import BatchKeys, Passes
from .sampler import EpochSampler
from .transfer import Device, checked_device, prefetched
from .wrapped import WithEpochs, loaders_in, unwrapped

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
    keep_float32: bool = False,
    **dataloader_options: Any,
) -> "Batches":
    """Return a `torch.utils.data.DataLoader` over `loader` that moves to the next epoch on each pass.

    In a distributed run it yields this rank's share. It has `state_dict`, `load_state_dict` and `set_epoch`.

    Args:
        iscuda: pin the batches' memory, where there is a GPU.
        threads: the number of workers; 0 loads in the calling thread.
        device: yield finished batches there. Workers then ship compact samples, and the device does the float work.
        backend: 'process', or 'thread', which needs no shared memory.
        drop_last: leave out an epoch's last batch if it is incomplete.
        keep_float32: yield each batch in a wrapper that is read like a dict, but that Lightning, FSDP and DeepSpeed do
            not cast to half precision. The labels then stay exact, and the model casts the images itself.
        dataloader_options: passed to the DataLoader.
    """
    options = dataloader_options
    workers = whole_number("threads", options.pop("num_workers", threads))
    in_threads = one_of("backend", backend, ("process", "thread")) == "thread"
    if not len(loader):
        raise ValueError(f"{loader} has no pairs")
    target = None if device is None else checked_device(device)
    if target is not None:
        iscuda = iscuda or target.type == "cuda"
    is_ours = is_loader(loader)
    loaders = loaders_in(loader)
    has_epochs = bool(loaders)
    if options.get("batch_sampler") is None:
        options.update(batch_size=whole_number("batch_size", batch_size, 1), drop_last=drop_last)
        if options.get("sampler") is None:
            if is_ours:
                options["sampler"] = loader.sampler(shuffle)
            else:
                seed = loaders[0].seed if loaders else None
                options["sampler"] = EpochSampler(len(loader), shuffle, seed, keyed=has_epochs)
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
        WithEpochs(loader) if has_epochs and not is_ours else loader,
        device=target,
        threads=workers * in_threads,
        depth=depth,
        keep_float32=bool(keep_float32),
        num_workers=workers * (not in_threads),
        **options,
    )


class Batches(DataLoader[Any]):
    """What `threaded_loader` returns.

    Frameworks rebuild a DataLoader from its public attributes. So `dataset`, `sampler` and `collate_fn` give finished
    batches by themselves, and the other arguments are kept under their own names.
    """

    def __init__(
        self,
        dataset: Any,
        *,
        device: torch.device | None = None,
        threads: int = 0,
        depth: int = 2,
        keep_float32: bool = False,
        **options: Any,
    ) -> None:
        """`depth` is the number of batches in flight for each of the `threads`."""
        super().__init__(dataset, **options)
        self.device, self.threads, self.depth, self.keep_float32 = device, threads, depth, keep_float32
        self._source = dataset.compact() if device is not None and is_loader(dataset) else dataset
        epochs_differ = any(map(has_epochs_that_differ, loaders_in(dataset)))
        self._passes = Passes(self.batch_sampler or (), self._epochs, epochs_differ)
        self._persistent: DataLoader[Any] | None = None
        self._pool: Pool | None = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        load_pending_lightning_state()
        current = self._passes.begin()
        try:
            with closing(self._load()) as loaded:
                for batch in loaded if self.device is None else map(self._finished, prefetched(loaded, self.device)):
                    self._passes.count_batch(current)
                    yield SealedBatch(batch) if self.keep_float32 else batch
        finally:
            self._passes.end(current)

    def _load(self) -> Generator[Any]:
        if self.threads:
            return self._from_threads()
        if self.num_workers:
            return self._from_workers()
        return self._from_here()

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch."""
        self._passes.next_epoch = whole_number("epoch", epoch)
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """Return a few whole numbers that count the batches consumed, the same on every rank.

        With another sampler than pairdata's, only the number of passes is known.
        """
        if self._epochs is None:
            return {"version": resume.VERSION, "passes": self._passes.next_epoch}
        if not self._epochs.is_counted:
            raise ValueError(
                "Accelerate reads these batches through a loader of its own, so their state does not follow it. "
                "Save the epoch and the step, and resume with set_epoch and accelerator.skip_first_batches."
            )
        return self._state(self._epochs)

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass yield what had not been consumed. Workers, batch size and world size may have changed."""
        if self._epochs is not None:
            resume.restore(self._epochs, state, self._state(self._epochs))
        elif isinstance(state, Mapping) and "passes" in state:
            self._passes.next_epoch = whole_number("the state's 'passes'", state["passes"])
        else:
            raise ValueError("resuming within an epoch needs pairdata's sampler: pass no sampler, or loader.sampler()")

    def _state(self, sampler: EpochSampler) -> dict[str, int]:
        return resume.save(sampler, self._fingerprint, getattr(unwrapped(self.dataset), "seed", None))

    @lazy
    def _fingerprint(self) -> int:
        return resume.fingerprint(unwrapped(self.dataset))

    @property
    def _epochs(self) -> EpochSampler | None:
        return self.sampler if isinstance(self.sampler, EpochSampler) else None

    def _finished(self, batch: Any) -> Any:
        return self._source.finish(batch) if is_loader(self.dataset) else batch

    def _use_pool(self, shared: bool, in_flight: int) -> Pool:
        pool = self._pool = pool_of(shared)
        pool.capacity = max(pool.capacity, in_flight + _IN_USE)
        if is_loader(self.dataset):
            _kept_pools[self.dataset] = pool
        return pool

    def _run_by_torch(self, jobs: Any, orders: Any, **more: Any) -> DataLoader[Any]:
        """A DataLoader with this one's options, whose items are whole batches."""
        options = {name: getattr(self, name) for name in _TORCH_OPTIONS.split()}
        return DataLoader(jobs, None, sampler=orders, collate_fn=unchanged, **options, **more)

    def _from_here(self) -> Generator[Any]:
        self._use_pool(shared=False, in_flight=0)
        yield from started(self._run_by_torch(LocalJobs(self._source, self.collate_fn), self._passes))

    def _from_workers(self) -> Generator[Any]:
        in_flight = self.num_workers * (self.prefetch_factor or 2)
        pool = self._use_pool(shared=True, in_flight=in_flight)
        # Persistent workers serve one pass at a time. A pass within another gets its own, or it would reset that one.
        may_persist = self.persistent_workers and not self._passes.are_nested
        workers = self._persistent if may_persist else None
        if workers is None:
            jobs = WorkerJobs(self._source, self.collate_fn, self.worker_init_fn, pool.capacity)
            orders = Orders(self._passes, pool, in_flight)
            workers = self._run_by_torch(jobs, orders, worker_init_fn=jobs.start)
            if may_persist:
                self._persistent = workers
        own_notices = all_notices(self._source)
        for packed, unsent in started(workers):
            for notices, causes in zip(own_notices, unsent, strict=True):
                for index, cause in causes.items():
                    notices.record(index, cause)
            yield packed.open() if isinstance(packed, PackedBatch) else packed  # Pinning has opened it already.

    def _from_threads(self) -> Generator[Any]:
        self._use_pool(shared=False, in_flight=self.threads * self.depth)
        seed, jobs = draw_seed(), LocalJobs(self._source, self.collate_fn)

        def load(number: int, keys: BatchKeys) -> Any:
            with entropy_from(seed, number):
                batch = jobs[keys]
            return pin_memory(batch) if self.pin_memory and torch.cuda.is_available() else batch

        pending: deque[Future[Any]] = deque()
        pool = ThreadPoolExecutor(self.threads, "pairdata")
        try:
            for number, keys in enumerate(self._passes):
                pending.append(pool.submit(load, number, keys))
                if len(pending) > self.threads * self.depth:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
