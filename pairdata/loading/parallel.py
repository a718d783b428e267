"""One job over many indices, in worker processes, with a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ..transforms.core.torch_modes import on_cpu
from .base import prepare_worker


class _Calls(Dataset[Any]):
    def __init__(self, job: Callable[[int], Any]) -> None:
        self._job = job

    def __getitem__(self, index: int) -> Any:
        prepare_worker()
        with on_cpu():
            return self._job(index)


def unchanged(result: Any) -> Any:
    return result


def started(loader: DataLoader[Any]) -> Iterator[Any]:
    with on_cpu():  # torch draws a seed here, and forked workers inherit the default device.
        return iter(loader)


def in_parallel(job: Callable[[int], Any], indices: Sequence[int], workers: int, title: str | None) -> Iterator[Any]:
    """Yield the results in order. Without a `title` there is no bar."""
    workers = min(workers, len(indices)) if len(indices) > 1 else 0
    results = DataLoader(_Calls(job), None, sampler=indices, num_workers=workers, collate_fn=unchanged)
    yield from tqdm(started(results), title, len(indices), unit="pair", leave=False, disable=title is None, delay=0.5)
