"""Labelling as a stream. Threads work a few frames ahead, and one writes their results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ..cores import available_memory, cores
from ..errors import DataError
from ..io.storage.paths import absolute, is_url
from ..transforms.core.arrays import Array
from .clips import Clip, find_clips, fingerprint
from .output import LabelFolder, Settings, claimed, flow_bytes, frame_bytes
from .pairs import Outcome, label_pair
from .steps import FlowModel, FlowStep, step_between

# For each pixel of a frame: the bytes that one thread takes with `dis`, and those of each step that a gap holds.
_THREAD_BYTES, _STEP_BYTES = 400, 20
_MOST_MEMORY = 24e9  # More threads than fit in this gain little, and a scheduler may have granted less than is free.


class _Link(NamedTuple):
    """Two frames in a row."""

    last: int  # The number of the second.
    first: Array
    second: Array
    step: FlowStep | None = None


def label(source: str, folder: str, model: FlowModel, gap: int, n: int | None, workers: int | None) -> LabelFolder:
    """Label until the input ends or the folder has `n` pairs, going on from what it holds.

    Without a number of `workers`, each clip gets as many threads as there are cores and as fit in memory.
    """
    if is_url(folder):
        raise DataError(f"{folder}: the labels must be written to a folder on disk")
    source, target = absolute(source), Path(absolute(folder))
    if not is_url(source) and target.resolve().is_relative_to(Path(source).resolve()):
        raise DataError(f"{folder}: lies within the input, so its frames would be labelled too. Name another folder.")
    clips = find_clips(source)
    settings = Settings(model.name, gap, fingerprint(clips))
    with claimed(target, settings, [clip.name for clip in clips]) as output, tqdm(unit="frame") as bar:
        for number, clip in enumerate(clips):
            if n is not None and output.kept >= n:
                break
            progress = output.progress(number)
            if progress["is_done"]:
                continue
            bar.set_description(f"labelling {number + 1} of {len(clips)}", refresh=False)
            stream = _Stream(clip, model, gap, workers)
            with closing(stream.after(len(progress["outcomes"]), bar)) as pairs:
                for outcome, contents in pairs:
                    output.record(number, outcome, contents)
                    bar.set_postfix(pairs=output.kept, refresh=False)
                    bar.update()
                    if output.kept == n:
                        break
                else:
                    output.end(number, stream.problem)
    return output


def threads_for(pixels: int, gap: int) -> int:
    """Return how many threads can label frames of that many pixels in half of the free memory."""
    budget = min(available_memory() / 2, _MOST_MEMORY) - pixels * gap * _STEP_BYTES
    return max(1, min(cores(), int(budget / (pixels * _THREAD_BYTES))))


class _Stream:
    """One clip. If it ends early, `problem` says why."""

    def __init__(self, clip: Clip, model: FlowModel, gap: int, workers: int | None) -> None:
        self._clip, self._model, self._gap, self._workers = clip, model, gap, workers
        self.problem: str | None = None

    def after(self, done: int, bar: "tqdm[Any]") -> Generator[tuple[Outcome, list[bytes]]]:
        """For each frame after number `done`, yield the pair that ends there."""
        start = max(0, done + 1 - self._gap)  # Steps are not stored, so those that the next pair needs are made again.
        with closing(self._frames(start, done, bar)) as frames:
            first = next(frames, None)
            if first is None:
                return
            threads = self._workers or threads_for(first.shape[0] * first.shape[1], self._gap)
            pool = ThreadPoolExecutor(threads, "pairdata")
            try:
                links = (_Link(k, *two) for k, two in enumerate(pairwise(chain([first], frames)), start + 1))
                windows = _windows(_mapped(pool, self._stepped, links, threads), self._gap)
                yield from _mapped(pool, self._pair, (each for each in windows if each[-1].last > done), threads)
            finally:
                pool.shutdown(cancel_futures=True)

    def _frames(self, start: int, done: int, bar: "tqdm[Any]") -> Generator[Array]:
        try:
            with self._clip.opened() as opened:
                bar.total = max(0, opened.announced - 1 - done) or None
                bar.reset()
                yield from opened.frames(start)
        except DataError as error:
            self.problem = str(error)

    def _stepped(self, link: _Link) -> _Link:
        try:
            return link._replace(step=step_between(link.first, link.second, self._model))
        except Exception as error:
            where = f"on frames {link.last - 1} and {link.last} of {self._clip.path}"
            error.add_note(f"({type(error).__name__} with {self._model.name}, {where})")
            raise

    def _pair(self, links: list[_Link]) -> tuple[Outcome, list[bytes]]:
        outcome, flow = label_pair([link.step for link in links], self._gap)
        if flow is None:
            return outcome, []
        return outcome, [frame_bytes(links[0].first), frame_bytes(links[-1].second), flow_bytes(flow)]


def _mapped(
    pool: ThreadPoolExecutor, function: Callable[[Any], Any], items: Iterable[Any], ahead: int
) -> Iterator[Any]:
    """Yield the results in order. Unlike the pool's own `map`, this reads only `ahead` items in advance."""
    pending = deque[Future[Any]]()
    for item in items:
        pending.append(pool.submit(function, item))
        while pending and (len(pending) > ahead or pending[0].done()):
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _windows(links: Iterable[_Link], size: int) -> Iterator[list[_Link]]:
    window = deque[_Link](maxlen=size)
    for link in links:
        window.append(link)
        yield list(window)
