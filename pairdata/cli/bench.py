"""`pairdata bench`: how fast a loader is, and where its time goes."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from ..samples.sample import SampleDict
from ..transforms.core.arrays import Array, Size
from ..transforms.rendering.pixels import Box, Source
from ..transforms.rendering.render import resample

_ADVICE = {
    "read and decode": "pass cache=folder to the loader, so that files are decoded once, or add workers.",
    "plan": "lower loader.n_samples, and replace transforms that need whole images by built-in ones.",
    "render": "the cost grows with the number of output pixels: use a smaller crop, or add workers.",
    "transport": "pass device= to threaded_loader, which sends uint8 crops, or use backend='thread'.",
    "finish": "pass device='cuda' to threaded_loader, which moves this work to the GPU.",
}


def rate(loader: Loader, pairs: int, workers: int, batch_size: int, device: Any = None, **options: Any) -> float:
    """Return the pairs per second that `threaded_loader` delivers, not counting its start-up."""
    warm_up_steps = 3 * max(workers, 1)
    # Several batches per worker are ready before the clock starts. Enough batches are timed to make those negligible.
    steps = max(math.ceil(pairs / batch_size), 10 * workers)
    sample_count = (warm_up_steps + steps) * batch_size
    keys = [_key_at(loader, position) for position in range(sample_count)]
    batches = iter(
        threaded_loader(loader, workers=workers, batch_size=batch_size, device=device, sampler=keys, **options)
    )

    def consume(count: int) -> None:
        for _ in islice(batches, count):
            pass

    consume(warm_up_steps)
    _, seconds = timed(lambda: consume(steps), device)
    return steps * batch_size / seconds


def _key_at(loader: Loader, position: int) -> tuple[int, int]:
    """Return the (epoch, index) of a sample, if the loader is read in order, epoch after epoch."""
    return divmod(position, len(loader))


def timed(job: Callable[[], Any], device: Any = None) -> tuple[Any, float]:
    """Return the job's result and the seconds that it took, including the work that it queued on the device."""
    _wait_for(device)
    start = time.perf_counter()
    result = job()
    _wait_for(device)
    return result, time.perf_counter() - start


def _wait_for(device: Any) -> None:
    if device is None:
        return
    target = checked_device(device)
    if target.type in ("cuda", "mps"):
        torch.accelerator.synchronize(target)


class _Recorded(Source):
    """Times the reads of another source, and answers a repeated read from memory."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._patches: dict[tuple[int, Box], Array] = {}
        self.seconds = 0.0

    @property
    def size(self) -> Size:
        return self._source.size

    def read(self, level: int, box: Box) -> Array:
        if (level, box) not in self._patches:
            patch, seconds = timed(lambda: self._source.read(level, box))
            self._patches[level, box] = patch
            self.seconds += seconds
        return self._patches[level, box]


class _StageTimer:
    """Builds batches in one thread, one stage at a time, and adds up the seconds of each stage in `spent`."""

    def __init__(self, loader: Loader, device: Any) -> None:
        self.spent: defaultdict[str, float] = defaultdict(float)
        self._loader = loader
        self._device = device
        self._renderer = loader if device is None else loader.compact()
        self._pool = pool_of(shared=True)
        self._pool.capacity = max(self._pool.capacity, 1)
        self._is_pinned = device is not None and checked_device(device).type == "cuda"

    def time_batch(self, positions: range) -> None:
        """Build, send and finish one batch. It is dropped on return, which frees its block for the next batch."""
        samples = []
        for position in positions:
            attempt = self._loader.first_attempt(*_key_at(self._loader, position), self._loader.shapes.first)
            samples.append(with_retries(attempt, self._time_sample))
        batch, seconds = timed(lambda: self._transport(samples), self._device)
        self.spent["transport"] += seconds
        if self._device is not None:
            _, seconds = timed(lambda: self._loader.finish(batch), self._device)
            self.spent["finish"] += seconds

    def _time_sample(self, attempt: Attempt) -> SampleDict:
        plan, plan_seconds = timed(attempt.plan)
        # Describing is the part of planning that reads files. It is timed again, with a generator of its own.
        request = replace(attempt.request, rng=Request().rng)
        describe_seconds = timed(lambda: describe(attempt.loader.dataset, attempt.number, request))[1]
        describe_seconds = min(plan_seconds, describe_seconds)

        # Resampling reads the pixels. The sources keep them, so that rendering afterwards reads nothing.
        sources = {id(view.source): _Recorded(view.source) for view in plan.views.views}
        views = [view.but(source=sources[id(view.source)]) for view in plan.views.views]
        read_and_resample_seconds = timed(lambda: resample(views))[1]
        read_seconds = sum(source.seconds for source in sources.values())
        resample_seconds = read_and_resample_seconds - read_seconds
        recorded_plan = replace(plan, views=plan.views.with_views(*views))
        sample, render_seconds = timed(lambda: self._renderer.render(recorded_plan))

        self.spent["read and decode"] += describe_seconds + read_seconds
        self.spent["plan"] += plan_seconds - describe_seconds
        if self._device is None:  # The worker finishes the sample, which is all of rendering but the resampling.
            self.spent["render"] += resample_seconds
            self.spent["finish"] += max(0, render_seconds - resample_seconds)
        else:
            self.spent["render"] += render_seconds
        return sample

    def _transport(self, samples: list[SampleDict]) -> Any:
        """Send a batch as a worker does: through a reused shared block, and for CUDA through pinned memory."""
        block = self._pool.take()
        space = Space(None if block is None else block.numpy())
        packed = pack(collate_into(samples, len(samples), space.empty), block, space)
        batch = packed.pin_memory() if self._is_pinned else packed.open()
        if self._device is None:
            return batch
        return to_device(batch, self._device)


def stages(loader: Loader, pairs: int, batch_size: int, device: Any = None) -> dict[str, float]:
    """Return the seconds per pair in each stage, in one thread.

    The stages are run separately here, so that ordinary loading needs no timers.
    """
    timer = _StageTimer(loader, device)
    timer.time_batch(range(batch_size))  # The first batch only warms up.
    timer.spent.clear()
    steps = math.ceil(pairs / batch_size)
    for step in range(1, steps + 1):
        timer.time_batch(range(step * batch_size, (step + 1) * batch_size))
    return {stage: timer.spent[stage] / (steps * batch_size) for stage in _ADVICE}


def report(loader: Loader, pairs: int, workers: int, batch_size: int, device: str | None) -> str:
    """Return the text that `pairdata bench` prints: the loader's speed, the time of each stage, and advice."""
    speed = rate(loader, pairs, workers, batch_size, device)
    with _single_threaded():
        seconds = stages(loader, pairs, batch_size, device)
    where = f"on {device}" if device else "by the workers"
    lines = [
        f"{speed:.0f} pairs per second ({workers} workers, batches of {batch_size}, finished {where})",
        "",
        f"{'stage':<18}{'ms per pair':>12}{'of total':>10}",
    ]
    total = sum(seconds.values())
    for stage, value in seconds.items():
        lines.append(f"{stage:<18}{value * 1e3:>12.2f}{value / total:>10.0%}")
    slowest = max(seconds, key=lambda stage: seconds[stage])
    lines += ["", f"Advice: most time goes to {slowest}; {_ADVICE[slowest]}"]
    return "\n".join(lines)


@contextmanager
def _single_threaded() -> Iterator[None]:
    """Keep OpenCV and torch to one thread, as they are in a worker."""
    opencv_threads = cv2.getNumThreads()
    torch_threads = torch.get_num_threads()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(opencv_threads)
        torch.set_num_threads(torch_threads)
