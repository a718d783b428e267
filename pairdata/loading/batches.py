"""`threaded_loader`: a DataLoader that keeps track of epochs, with workers as processes or threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

import torch
from torch.utils.data import DataLoader, get_worker_info
from torch.utils.data._utils.pin_memory import pin_memory

from ..notices import Notices
from ..samples.collation import collate
from ..transforms.basics.arguments import one_of, whole_number
from ..transforms.basics.lazy import lazy
from ..transforms.basics.seeding import draw_seed, entropy_from
from . import resume
from .base import is_loader
from .sampler import EpochSampler
from .transfer import Device, checked_device, prefetched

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
    options["collate_fn"] = _Collate(options.get("collate_fn") or collate)

    depth = options.get("prefetch_factor") or 2
    if in_threads and (unusable := [name for name in _PROCESS_OPTIONS if options.get(name)]):
        raise ValueError(f"{unusable[0]} needs backend='process'")
    if in_threads or not workers:
        options.update(prefetch_factor=None, persistent_workers=False)
    if not in_threads and workers:
        options["worker_init_fn"] = _StartWorker(options.get("worker_init_fn"))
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

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        sampler = self._epochs
        if sampler is not None:
            sampler.consumed = sampler.epoch, sampler.start
        with closing(self._from_threads() if self._threads else self._from_torch()) as loaded:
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

    def _from_torch(self) -> Generator[Any]:
        for batch in super().__iter__():
            if self.num_workers:
                batch, unsent = batch
                for notices, causes in zip(all_notices(self.dataset), unsent, strict=True):
                    for index, cause in causes.items():
                        notices.record(index, cause)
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


def all_notices(dataset: Any) -> list[Notices]:
    return dataset.all_notices() if is_loader(dataset) else []


class _StartWorker:
    def __init__(self, then: Callable[[int], None] | None) -> None:
        self._then = then

    def __call__(self, worker_id: int) -> None:
        for notices in all_notices(get_worker_info().dataset):  # type: ignore[union-attr]
            notices.unsent = {}
        if self._then is not None:
            self._then(worker_id)


class _Collate:
    """In a worker process, sends its notices along with the batch, so that the parent gives each once."""

    def __init__(self, collate_fn: Callable[[Any], Any]) -> None:
        self._collate = collate_fn

    def __call__(self, samples: list[Any]) -> Any:
        if (worker := get_worker_info()) is None:
            return self._collate(samples)
        unsent = []
        for notices in all_notices(worker.dataset):
            unsent.append(notices.unsent)
            notices.unsent = {}
        return self._collate(samples), unsent
