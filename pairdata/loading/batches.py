"""`threaded_loader`: a DataLoader that keeps track of epochs, with workers as processes or threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, Generic, Literal, Protocol, TypedDict, Unpack, get_args, overload
from weakref import WeakKeyDictionary

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from ..errors import warn
from ..samples.collation import collate
from ..samples.sealed import SealedBatch
from ..seeding import draw_seed, entropy_from
from ..transforms.core.arguments import one_of, whole_number
from . import resume
from .base import BatchT, Loader, is_loader
from .frameworks import load_pending_lightning_state
from .image_budget import ImageBudgetSampler, StepBatches
from .jobs import LocalJobs, Orders, WorkerJobs, all_notices
from .memory import Pool, pool_of
from .mix import Mix, check_one_crop, has_epochs_that_differ
from .packing import PackedBatch
from .parallel import started, unchanged
from .passes import BatchKeys, Passes
from .sampler import EpochSampler
from .transfer import Device, checked_device, prefetched
from .wrapped import WithEpochs, loaders_in, unwrapped

Backend = Literal["process", "thread"]

_PROCESS_OPTIONS = ("multiprocessing_context", "timeout", "worker_init_fn")
_TORCH_OPTIONS = (
    "generator in_order multiprocessing_context num_workers persistent_workers pin_memory pin_memory_device "
    "prefetch_factor timeout"
)
_DEFAULT_PREFETCH = 2  # Batches in flight for each worker, as in torch.
_BATCHES_IN_USE = 3  # Besides those in flight: the current batch, the next, and one being copied to the device.

# A loader keeps its pool alive, for scripts that call threaded_loader anew for each epoch.
_kept_pools: WeakKeyDictionary[Loader, Pool] = WeakKeyDictionary()


class _DefaultCount(int):
    """A default that prints as a number, but that `is` can tell from the same number when a user passes it."""


_NOT_GIVEN = _DefaultCount(0)


class MapStyleDataset(Protocol):
    """Any dataset that is read by index."""

    def __getitem__(self, index: Any, /) -> Any: ...


class DataLoaderOptions(TypedDict, total=False):
    """The arguments of torch's DataLoader that `threaded_loader` passes on."""

    sampler: Iterable[Any] | None
    batch_sampler: Iterable[Any] | None
    collate_fn: Callable[[Any], Any] | None
    num_workers: int
    pin_memory: bool
    pin_memory_device: str
    timeout: float
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: Any
    generator: torch.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    in_order: bool


@overload
def threaded_loader(
    loader: Loader[Any, BatchT] | Mix[Any, BatchT],
    iscuda: bool = False,
    threads: int = _NOT_GIVEN,
    batch_size: int = 1,
    shuffle: bool = True,
    *,
    workers: int = _NOT_GIVEN,
    device: Device | None = None,
    backend: Backend = "process",
    drop_last: bool = False,
    keep_float32: bool = False,
    images_per_batch: int | None = None,
    **dataloader_options: Unpack[DataLoaderOptions],
) -> "Batches[BatchT]": ...
@overload
def threaded_loader(
    loader: MapStyleDataset,
    iscuda: bool = False,
    threads: int = _NOT_GIVEN,
    batch_size: int = 1,
    shuffle: bool = True,
    *,
    workers: int = _NOT_GIVEN,
    device: Device | None = None,
    backend: Backend = "process",
    drop_last: bool = False,
    keep_float32: bool = False,
    images_per_batch: int | None = None,
    **dataloader_options: Unpack[DataLoaderOptions],
) -> "Batches[Any]": ...
def threaded_loader(
    loader: Any,
    iscuda: bool = False,
    threads: int = _NOT_GIVEN,
    batch_size: int = 1,
    shuffle: bool = True,
    *,
    workers: int = _NOT_GIVEN,
    device: Device | None = None,
    backend: Backend = "process",
    drop_last: bool = False,
    keep_float32: bool = False,
    images_per_batch: int | None = None,
    **dataloader_options: Any,
) -> "Batches[Any]":
    """Make a torch `DataLoader` that shuffles, batches and keeps track of epochs.

    Each pass over the result is the next epoch. In a distributed run, it yields only this rank's batches. Despite the
    function's name, the workers are processes by default.

    Args:
        loader: A `PairLoader`, a `MultiViewLoader`, a `Mix` of loaders, or any other map-style dataset, such as a
            `Subset` of a loader.
        iscuda: Whether to pin the batches' memory, if there is a GPU. This does not move the batches: `device` does.
        threads: The former name of `workers`, for older programs.
        batch_size: The number of samples in a batch, on each rank.
        shuffle: Whether each epoch has a new random order.
        workers: The number of workers that make batches in parallel. They are processes, unless `backend="thread"`.
            With 0, batches are made in the calling thread.
        device: The device on which to yield the batches, such as "cuda". Workers then send uint8 crops, and the device
            does the floating-point work. By default the workers finish the batches, on the CPU.
        backend: Whether each worker is a "process" or a "thread". Threads need no shared memory.
        drop_last: Whether to leave out an epoch's last batch if it is incomplete.
        keep_float32: Whether to wrap each batch in an object that is read like a dict, but that Lightning, FSDP and
            DeepSpeed do not cast to half precision. The labels then stay exact, and your model casts the images itself.
        images_per_batch: For a `MultiViewLoader`, a number of images that replaces `batch_size`. Each batch has as
            many samples as fit in this many images on each rank, and at least one sample.
        **dataloader_options: Further arguments of torch's `DataLoader`, such as `persistent_workers` or `collate_fn`.

    Returns:
        A `DataLoader` that also has `set_epoch`, and `state_dict` and `load_state_dict` to resume within an epoch. Each
        batch is a dict of tensors, which `pairdata.types.Batch` or `pairdata.types.MultiViewBatch` describes.

    Example:
        >>> from pairdata import DemoImages, PairLoader, auto_pairs, threaded_loader
        >>> loader = PairLoader(auto_pairs(DemoImages(3)), crop=(48, 64), seed=0)
        >>> batches = threaded_loader(loader, workers=1, batch_size=2)
        >>> [tuple(batch["aflow"].shape) for batch in batches]
        [(2, 2, 48, 64), (1, 2, 48, 64)]
    """
    options = dataloader_options
    workers = _worker_count(workers, threads, options.pop("num_workers", _NOT_GIVEN))
    in_threads = one_of("backend", backend, get_args(Backend)) == "thread"
    if not hasattr(loader, "__getitem__") and hasattr(loader, "get_pair"):
        raise TypeError(
            f"threaded_loader takes a loader, but {loader} is a dataset. Pass PairLoader(dataset, crop=...) instead."
        )
    if type(iscuda) is int and iscuda > 1:
        warn(f"threaded_loader's second argument is `iscuda`, but it got {iscuda}. Name `workers=` and `batch_size=`.")
    if not len(loader):
        raise ValueError(
            f"{loader} has no pairs, so there is nothing to batch. Check its dataset's folder and filters."
        )
    target = None
    if device is not None:
        target = checked_device(device)
        iscuda = iscuda or target.type == "cuda"

    loaders = loaders_in(loader)
    if options.get("batch_sampler") is None:
        options.update(batch_size=whole_number("batch_size", batch_size, 1), drop_last=drop_last)
        if options.get("sampler") is None:
            options["sampler"] = _default_sampler(loader, loaders, shuffle)
        sampler = options["sampler"]
        if isinstance(sampler, EpochSampler):
            sampler.batch_size = batch_size
            sampler.drop_last = drop_last
    if images_per_batch is not None:
        options["sampler"] = _budget_sampler(options, loaders, images_per_batch)
    options.setdefault("pin_memory", bool(iscuda) and torch.cuda.is_available())
    options["collate_fn"] = options.get("collate_fn") or collate

    depth = options.get("prefetch_factor") or _DEFAULT_PREFETCH
    if in_threads:
        _refuse_process_options(options)
    if in_threads or not workers:
        options.update(prefetch_factor=None, persistent_workers=False)
    wraps_loaders = bool(loaders) and not is_loader(loader)
    return Batches(
        WithEpochs(loader) if wraps_loaders else loader,
        device=target,
        threads=workers if in_threads else 0,
        depth=depth,
        keep_float32=bool(keep_float32),
        num_workers=0 if in_threads else workers,
        **options,
    )


def _worker_count(workers: int, threads: int, num_workers: int) -> int:
    """Return the number of workers, under whichever of its three names it was given. The default is 0."""
    for name, count in (("num_workers", num_workers), ("threads", threads)):
        if count is _NOT_GIVEN:
            continue
        if workers is not _NOT_GIVEN:
            raise TypeError(
                f"threaded_loader got both `workers` and `{name}`, which mean the same. Pass only `workers`."
            )
        return whole_number("workers", count)
    return whole_number("workers", workers)


def _default_sampler(dataset: Any, loaders: list[Loader], shuffle: bool) -> EpochSampler:
    """Return the sampler for a dataset, given the `loaders` that the dataset is or holds."""
    if is_loader(dataset):
        return dataset.sampler(shuffle)
    if loaders:
        return EpochSampler(len(dataset), shuffle, loaders[0].seed)
    return EpochSampler(len(dataset), shuffle, seed=None, keyed=False)


def _budget_sampler(options: Mapping[str, Any], loaders: list[Loader], images: int) -> ImageBudgetSampler:
    if not loaders or not isinstance(options.get("sampler"), EpochSampler) or options["batch_size"] != 1:
        raise ValueError(
            "images_per_batch needs a pairdata loader, and takes the place of batch_size and of a sampler. "
            "Leave out batch_size, sampler and batch_sampler."
        )
    return ImageBudgetSampler(options["sampler"], whole_number("images_per_batch", images, 1), loaders[0].shape_at)


def _refuse_process_options(options: Mapping[str, Any]) -> None:
    for name in _PROCESS_OPTIONS:
        if options.get(name):
            raise ValueError(f"{name} needs backend='process'. Leave it out, or use worker processes.")


class Batches(DataLoader[Any], Generic[BatchT]):
    """The `DataLoader` that `threaded_loader` returns. Each pass over it is the next epoch, and can be resumed.

    Do not construct this class yourself: call `threaded_loader`.

    Args:
        dataset: The loader, or any other map-style dataset.
        device: The device on which batches are finished, or None to finish them in the workers.
        threads: The number of worker threads. It is 0 if the workers are processes.
        depth: The number of batches in flight for each worker thread.
        keep_float32: Whether each batch is wrapped, so that trainers do not cast it to half precision.
        **options: The arguments of torch's `DataLoader`.

    Example:
        >>> from pairdata import DemoImages, PairLoader, auto_pairs, threaded_loader
        >>> loader = PairLoader(auto_pairs(DemoImages(3)), crop=32, what="index", seed=0)
        >>> batches = threaded_loader(loader, shuffle=False)
        >>> for batch in batches:
        ...     state = batches.state_dict()  # Save this with the model.
        ...     break
        >>> resumed = threaded_loader(loader, shuffle=False)
        >>> resumed.load_state_dict(state)
        >>> [batch["index"].item() for batch in resumed]
        [1, 2]
    """

    # Frameworks rebuild a DataLoader from its public attributes. So `dataset`, `sampler` and `collate_fn` must give
    # finished batches by themselves, and each other argument is kept in an attribute of the same name.
    _kept_fingerprint: tuple[list[int], int] | None = None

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
        super().__init__(dataset, **options)
        if isinstance(self.sampler, ImageBudgetSampler):
            # A DataLoader takes no sampler beside a batch sampler, but frameworks must find ours in its usual place.
            vars(self)["batch_sampler"] = StepBatches(self.sampler)
        self.device = device
        self.threads = threads
        self.depth = depth
        self.keep_float32 = keep_float32
        self._source = dataset  # The dataset that the workers read.
        self._loaders = loaders_in(dataset)
        self._length = len(dataset)
        self._revisions: list[int] | None = None
        self._follow_options()
        epochs_differ = any(map(has_epochs_that_differ, self._loaders))
        self._passes = Passes(self.batch_sampler or (), self._epoch_sampler, epochs_differ)
        self._pool: Pool | None = None

    def __iter__(self) -> Iterator[BatchT]:  # type: ignore[override]
        load_pending_lightning_state()
        self._follow_options()
        current = self._passes.begin()
        try:
            with closing(self._load()) as loaded:
                for batch in self._on_device(loaded):
                    self._passes.count_batch(current)
                    if self.keep_float32:
                        batch = SealedBatch(batch)
                    yield batch
        finally:
            self._passes.end(current)

    def _follow_options(self) -> None:
        """Make the workers read the loaders as they are now, in case an option has been assigned."""
        for loader in self._loaders:
            loader.prepare_pass()
        revisions = self._current_revisions()
        if revisions == self._revisions:
            return
        self._revisions = revisions
        self._persistent: DataLoader[Any] | None = None
        if not is_loader(self.dataset):
            return
        if self._epoch_sampler is not None and self._length != len(self.dataset):
            raise ValueError("The loader's dataset now has another length. Call threaded_loader again.")
        stacks_samples = (self.batch_size or 1) > 1 or isinstance(self.sampler, ImageBudgetSampler)
        if self.collate_fn is collate and stacks_samples and None not in self.dataset.shapes.crops:
            check_one_crop(self.dataset)
        self._source = self.dataset if self.device is None else self.dataset.compact()

    def _current_revisions(self) -> list[int]:
        return [loader.revision for loader in self._loaders]

    def _load(self) -> Generator[Any]:
        if self.threads:
            return self._from_threads()
        if self.num_workers:
            return self._from_workers()
        return self._from_calling_thread()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. Without this call, the passes are epochs 0, 1, 2 and so on.

        Args:
            epoch: The epoch, counted from 0.
        """
        self._passes.next_epoch = whole_number("epoch", epoch)
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """Record how many samples the training loop has consumed, for a checkpoint.

        Returns:
            A dict of a few integers, which is the same on every rank. "epoch" is the epoch in which training goes on,
            and "consumed" is the number of its samples that are done. With a sampler that is not pairdata's, the dict
            holds only the number of passes.
        """
        if self._epoch_sampler is None:
            return {"version": resume.VERSION, "passes": self._passes.next_epoch}
        if not self._epoch_sampler.is_counted:
            raise ValueError(
                "Accelerate reads these batches through a loader of its own, so pairdata cannot count them. "
                "Save the epoch and the step, and resume with set_epoch and accelerator.skip_first_batches."
            )
        return self._state(self._epoch_sampler)

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Resume: make the next pass yield the samples that had not been consumed when the state was saved.

        The number of workers, the batch size and the world size may have changed since then. The dataset, the seed and
        `shuffle` must be the same. The state does not hold the loader's options.

        Args:
            state: A result of `state_dict`.
        """
        if self._epoch_sampler is not None:
            resume.restore(self._epoch_sampler, state, self._state(self._epoch_sampler))
        elif isinstance(state, Mapping) and "passes" in state:
            self._passes.next_epoch = whole_number("the state's 'passes'", state["passes"])
        else:
            raise ValueError(
                "Resuming within an epoch needs pairdata's sampler. "
                "Give threaded_loader no sampler, or sampler=loader.sampler()."
            )

    def _state(self, sampler: EpochSampler) -> dict[str, int]:
        seed = getattr(unwrapped(self.dataset), "seed", None)
        return resume.save(sampler, self._fingerprint, seed)

    @property
    def _fingerprint(self) -> int:
        """The dataset's fingerprint. It is kept until an option of a loader is assigned, which may be its dataset."""
        revisions = self._current_revisions()
        if self._kept_fingerprint is None or self._kept_fingerprint[0] != revisions:
            self._kept_fingerprint = revisions, resume.fingerprint(unwrapped(self.dataset))
        return self._kept_fingerprint[1]

    @property
    def _epoch_sampler(self) -> EpochSampler | None:
        """The sampler if it is pairdata's own, and otherwise None."""
        return self.sampler if isinstance(self.sampler, EpochSampler) else None

    def _on_device(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Move the batches to the device and finish them there, if a device was asked for."""
        if self.device is None:
            return batches
        return map(self._finished, prefetched(batches, self.device))

    def _finished(self, batch: Any) -> Any:
        if is_loader(self.dataset):
            return self._source.finish(batch)
        return batch

    def _use_pool(self, shared: bool, in_flight: int) -> Pool:
        """Return the process's pool of blocks, enlarged for `in_flight` batches, and keep that pool alive."""
        pool = self._pool = pool_of(shared)
        pool.capacity = max(pool.capacity, in_flight + _BATCHES_IN_USE)
        if is_loader(self.dataset):
            _kept_pools[self.dataset] = pool
        return pool

    def _inner_dataloader(self, jobs: Any, orders: Any, **more: Any) -> DataLoader[Any]:
        """Return a DataLoader with the same options as `self`, whose items are whole batches."""
        options = {name: getattr(self, name) for name in _TORCH_OPTIONS.split()}
        return DataLoader(jobs, batch_size=None, sampler=orders, collate_fn=unchanged, **options, **more)

    def _from_calling_thread(self) -> Generator[Any]:
        self._use_pool(shared=False, in_flight=0)
        jobs = LocalJobs(self._source, self.collate_fn)
        yield from started(self._inner_dataloader(jobs, self._passes))

    def _from_workers(self) -> Generator[Any]:
        in_flight = self.num_workers * (self.prefetch_factor or _DEFAULT_PREFETCH)
        pool = self._use_pool(shared=True, in_flight=in_flight)
        # Persistent workers serve one pass at a time. A nested pass gets new workers, or it would reset the outer pass.
        may_persist = self.persistent_workers and not self._passes.are_nested
        workers = self._persistent if may_persist else None
        if workers is None:
            jobs = WorkerJobs(self._source, self.collate_fn, self.worker_init_fn, pool.capacity)
            orders = Orders(self._passes, pool, in_flight)
            workers = self._inner_dataloader(jobs, orders, worker_init_fn=jobs.start)
            if may_persist:
                self._persistent = workers
        own_notices = all_notices(self._source)
        for batch, worker_notices in started(workers):
            for notices, causes in zip(own_notices, worker_notices, strict=True):
                for index, cause in causes.items():
                    notices.record(index, cause)
            if isinstance(batch, PackedBatch):
                yield batch.open()
            else:  # Pinning has already opened the packed batch.
                yield batch

    def _from_threads(self) -> Generator[Any]:
        self._use_pool(shared=False, in_flight=self.threads * self.depth)
        seed = draw_seed()
        jobs = LocalJobs(self._source, self.collate_fn)

        def load(number: int, keys: BatchKeys) -> Any:
            revisions = None
            while revisions != self._current_revisions():  # A new option must not split a batch.
                revisions = self._current_revisions()
                with entropy_from(seed, number):
                    batch = jobs[keys]
            if self.pin_memory and torch.cuda.is_available():
                return pin_memory(batch)
            return batch

        pending: deque[Future[Any]] = deque()
        executor = ThreadPoolExecutor(self.threads, thread_name_prefix="pairdata")
        try:
            for number, keys in enumerate(self._passes):
                pending.append(executor.submit(load, number, keys))
                if len(pending) > self.threads * self.depth:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)
