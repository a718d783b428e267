"""`pairdata bench`: how fast a loader is, and where its time goes."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

import cv2
import torch

from ..datasets.base import Request
from ..datasets.pairs import describe
from ..loading.base import Loader
from ..loading.batches import threaded_loader
from ..loading.memory import Space, pool_of
from ..loading.packing import pack
from ..loading.recovery import Attempt, with_retries
from ..loading.transfer import checked_device, to_device
from ..samples.collation import collate_into
from ..samples.sample import Sample
from ..transforms.core.arrays import Array, Size
from ..transforms.rendering.pixels import Box, Source
from ..transforms.rendering.render import resample

_ADVICE = {
    "read and decode": "pass cache=folder to the loader, so that files are decoded once, or add workers.",
    "plan": "lower loader.n_samples, and replace transforms that need whole images by built-in ones.",
    "render": "the cost follows output pixels: use a smaller crop, or add workers.",
    "transport": "pass device= to threaded_loader, which ships uint8 crops, or use backend='thread'.",
    "finish": "pass device='cuda' to threaded_loader, which moves this work to the GPU.",
}


def rate(loader: Loader, pairs: int, workers: int, batch_size: int, device: Any = None, **options: Any) -> float:
    """Pairs per second through `threaded_loader`, without its start-up."""
    # Several batches per worker are ready before the clock starts. As many more are timed as make that negligible.
    warm_up, steps = 3 * max(workers, 1), max(-(-pairs // batch_size), 10 * workers)
    keys = [divmod(k, len(loader)) for k in range((warm_up + steps) * batch_size)]
    batches = iter(threaded_loader(loader, False, workers, batch_size, device=device, sampler=keys, **options))
    for _ in islice(batches, warm_up):
        pass
    return steps * batch_size / timed(lambda: sum(1 for _ in islice(batches, steps)), device)[1]


def timed(job: Callable[[], Any], device: Any = None) -> tuple[Any, float]:
    """Return the job's result and its seconds, including the work that it queued on the device."""

    def now() -> float:
        if device is not None and (target := checked_device(device)).type in ("cuda", "mps"):
            torch.accelerator.synchronize(target)
        return time.perf_counter()

    start = now()
    return job(), now() - start


class _Recorded(Source):
    """Times the reads of another source, and answers a repeated read from memory."""

    def __init__(self, source: Source) -> None:
        self._source, self._patches, self.seconds = source, dict[Any, Array](), 0.0

    @property
    def size(self) -> Size:
        return self._source.size

    def read(self, level: int, box: Box) -> Array:
        if (level, box) not in self._patches:
            self._patches[level, box], seconds = timed(lambda: self._source.read(level, box))
            self.seconds += seconds
        return self._patches[level, box]


def stages(loader: Loader, pairs: int, batch_size: int, device: Any = None) -> dict[str, float]:
    """Seconds per pair in each stage, in one thread. The stages are run apart, so loading itself carries no timers."""
    spent, renderer = defaultdict[str, float](float), loader if device is None else loader.compact()

    def measured(attempt: Attempt) -> Sample:
        plan, planned = timed(attempt.plan)
        # Describing is the part of planning that reads files. It is timed again, with a generator of its own.
        again = replace(attempt.request, rng=Request().rng)
        described = min(planned, timed(lambda: describe(attempt.loader.dataset, attempt.number, again))[1])
        sources = {id(view.source): _Recorded(view.source) for view in plan.views.views}
        recorded = [view.but(source=sources[id(view.source)]) for view in plan.views.views]
        resampled, read = timed(lambda: resample(recorded))[1], sum(source.seconds for source in sources.values())
        sample, built = timed(lambda: renderer.render(replace(plan, views=plan.views.with_views(*recorded))))
        spent["read and decode"] += described + read
        spent["plan"] += planned - described
        spent["render"] += resampled - read if device is None else built
        spent["finish"] += max(0, built - (resampled - read)) if device is None else 0
        return sample

    def sample_at(k: int) -> Sample:
        return with_retries(loader.first_attempt(*divmod(k, len(loader))), measured)

    pool = pool_of(shared=True)
    pool.capacity = max(pool.capacity, 1)
    is_pinned = device is not None and checked_device(device).type == "cuda"

    def ship(samples: list[Sample]) -> Any:
        """The way of a worker's batch: through a reused shared block, and for CUDA through pinned memory."""
        block = pool.take()
        space = Space(None if block is None else block.numpy())
        packed = pack(collate_into(samples, len(samples), space.empty), block, space)
        batch = packed.pin_memory() if is_pinned else packed.open()
        return batch if device is None else to_device(batch, device)

    steps = -(-pairs // batch_size)
    for step in range(steps + 1):
        if step == 1:  # The first batch warms up.
            spent.clear()
        samples = [sample_at(k) for k in range(step * batch_size, (step + 1) * batch_size)]
        batch, seconds = timed(lambda: ship(samples), device)  # noqa: B023
        spent["transport"] += seconds
        if device is not None:
            spent["finish"] += timed(lambda: loader.finish(batch), device)[1]  # noqa: B023
        batch = None  # Its block is free for the next.
    return {stage: spent[stage] / (steps * batch_size) for stage in _ADVICE}


def report(loader: Loader, pairs: int, workers: int, batch_size: int, device: str | None) -> str:
    speed = rate(loader, pairs, workers, batch_size, device)
    threads = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(0)  # As in a worker.
    torch.set_num_threads(1)
    try:
        seconds = stages(loader, pairs, batch_size, device)
    finally:
        cv2.setNumThreads(threads[0])
        torch.set_num_threads(threads[1])
    where = f"on {device}" if device else "by the workers"
    total, largest = sum(seconds.values()), max(seconds, key=lambda stage: seconds[stage])
    return "\n".join(
        [
            f"{speed:.0f} pairs per second ({workers} workers, batches of {batch_size}, finished {where})",
            "",
            f"{'stage':<18}{'ms per pair':>12}{'share':>8}",
            *(f"{stage:<18}{value * 1e3:>12.2f}{value / total:>8.0%}" for stage, value in seconds.items()),
            "",
            f"Advice: most time goes to {largest}; {_ADVICE[largest]}",
        ]
    )
