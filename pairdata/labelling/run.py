"""Labelling as a stream. Threads work a few frames ahead, and one writes their results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ..errors import DataError
from ..transforms.basics.types import Array
from .clips import Clip, find_clips, fingerprint
from .output import Output, Settings, claimed, flow_bytes, frame_bytes
from .pairs import Outcome, label_pair
from .steps import FlowModel, Step, step_between


class _Link(NamedTuple):
    """Two frames in a row."""

    last: int  # The number of the second.
    first: Array
    second: Array
    step: Step | None = None


def label(source: str, folder: str, model: FlowModel, gap: int, n: int | None, workers: int) -> Output:
    """Label until the input ends or the folder has `n` pairs, going on from what it holds."""
    source_path, folder_path = (Path(os.path.abspath(os.path.expanduser(path))) for path in (source, folder))
    if folder_path.resolve().is_relative_to(source_path.resolve()):
        raise DataError(f"{folder}: lies within the input, so its frames would be labelled too. Name another folder.")
    clips = find_clips(source_path)
    settings = Settings(model.name, gap, fingerprint(clips))
    with claimed(folder_path, settings, [clip.name for clip in clips]) as output, ExitStack() as stack:
        pool = ThreadPoolExecutor(workers, "pairdata")
        stack.callback(pool.shutdown, cancel_futures=True)
        bar = stack.enter_context(tqdm(unit="frame"))
        for number, clip in enumerate(clips):
            if n is not None and output.kept >= n:
                break
            if (progress := output.progress(number))["is_done"]:
                continue
            bar.set_description(f"labelling {number + 1} of {len(clips)}", refresh=False)
            stream = _Stream(clip, model, gap, pool, workers)
            for outcome, contents in stream.after(len(progress["outcomes"]), bar):
                output.record(number, outcome, contents)
                bar.set_postfix(pairs=output.kept, refresh=False)
                bar.update()
                if output.kept == n:
                    break
            else:
                output.end(number, stream.problem)
    return output


class _Stream:
    """One clip. If it ends early, `problem` says why."""

    def __init__(self, clip: Clip, model: FlowModel, gap: int, pool: ThreadPoolExecutor, ahead: int) -> None:
        self._clip, self._model, self._gap, self._pool, self._ahead = clip, model, gap, pool, ahead
        self.problem: str | None = None

    def after(self, done: int, bar: "tqdm[Any]") -> Iterator[tuple[Outcome, list[bytes]]]:
        """For each frame after number `done`, the pair that ends there."""
        start = max(0, done + 1 - self._gap)  # Steps are not stored, so those that the next pair needs are made again.
        links = (_Link(k, *two) for k, two in enumerate(pairwise(self._frames(start, done, bar)), start + 1))
        windows = _windows(self._mapped(self._stepped, links), self._gap)
        return self._mapped(self._pair, (window for window in windows if window[-1].last > done))

    def _frames(self, start: int, done: int, bar: "tqdm[Any]") -> Iterator[Array]:
        try:
            bar.total = max(0, self._clip.announced() - 1 - done) or None
            bar.reset()
            yield from self._clip.frames(start)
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

    def _mapped(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Unlike the pool's own `map`, this does not read all items first."""
        pending = deque[Future[Any]]()
        for item in items:
            pending.append(self._pool.submit(function, item))
            while pending and (len(pending) > self._ahead or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _windows(links: Iterable[_Link], size: int) -> Iterator[list[_Link]]:
    window = deque[_Link](maxlen=size)
    for link in links:
        window.append(link)
        yield list(window)
