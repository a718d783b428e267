"""Running one job for many indices, in worker processes, with a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ..transforms.core.torch_modes import on_cpu
from .base import prepare_worker


class _Calls(Dataset[Any]):
    """A dataset whose item i is `job(i)`."""

    def __init__(self, job: Callable[[int], Any]) -> None:
        self._job = job

    def __getitem__(self, index: int) -> Any:
        prepare_worker()
        with on_cpu():
            return self._job(index)


def unchanged(result: Any) -> Any:
    """Return the argument. As a `collate_fn`, this keeps a DataLoader from converting arrays to tensors."""
    return result


def started(loader: DataLoader[Any]) -> Iterator[Any]:
    """Start a pass over a DataLoader, with the CPU as the default device."""
    with on_cpu():  # torch draws a seed here, and forked workers inherit the default device.
        return iter(loader)


def in_parallel(job: Callable[[int], Any], indices: Sequence[int], workers: int, title: str | None) -> Iterator[Any]:
    """Yield `job(index)` for each index, in order. Without a `title` there is no progress bar."""
    workers = min(workers, len(indices)) if len(indices) > 1 else 0
    results = DataLoader(_Calls(job), batch_size=None, sampler=indices, num_workers=workers, collate_fn=unchanged)
    yield from tqdm(
        started(results), desc=title, total=len(indices), unit="pair", leave=False, disable=title is None, delay=0.5
    )
