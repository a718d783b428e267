"""Labelling as a stream. Threads work a few frames ahead, and the main thread writes their results in order."""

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

_THREAD_BYTES_PER_PIXEL = 400  # One thread that runs `dis` takes this much memory for each pixel of a frame.
_STEP_BYTES_PER_PIXEL = 20  # Each of the `gap` steps that are held for a pair takes this much.

# More threads than fit in this many bytes gain little, and a scheduler may have granted less memory than is free.
_MOST_MEMORY = 24e9


class _Transition(NamedTuple):
    """Two successive frames. `step` is the flow between them, or None at a cut and until it has been computed."""

    second_number: int
    first: Array
    second: Array
    step: FlowStep | None = None


def label(source: str, folder: str, model: FlowModel, gap: int, n: int | None, workers: int | None) -> LabelFolder:
    """Label clips until the input ends or the folder has `n` pairs. A run that the folder already holds is continued.

    Args:
        source: A video, or a folder with videos or frames at any depth.
        folder: The folder on disk to write to.
        model: The model that estimates the flow between successive frames.
        gap: How many frames apart the two images of a pair are.
        n: The number of pairs at which to stop, or None for no limit.
        workers: The number of threads. With None, each clip gets one per core, as far as they fit in memory.

    Returns:
        The output folder, with the counts of the pairs that were kept and left out.
    """
    if is_url(folder):
        raise DataError(f"{folder}: the labels must be written to a folder on disk")
    source = absolute(source)
    target = Path(absolute(folder))
    if not is_url(source) and target.resolve().is_relative_to(Path(source).resolve()):
        raise DataError(f"{folder}: lies within the input, so its frames would be labelled too. Name another folder.")
    clips = find_clips(source)
    settings = Settings(model.name, gap, fingerprint(clips))
    with claimed(target, settings, [clip.name for clip in clips]) as output, tqdm(unit="frame") as bar:
        for number, clip in enumerate(clips):
            if n is not None and output.kept >= n:
                break
            if output.progress(number)["is_done"]:
                continue
            bar.set_description(f"labelling {number + 1} of {len(clips)}", refresh=False)
            stream = _Stream(clip, model, gap, workers)
            _record_clip(stream, number, output, n, bar)
    return output


def _record_clip(stream: "_Stream", number: int, output: LabelFolder, limit: int | None, bar: "tqdm[Any]") -> None:
    """Record a clip's remaining pairs, until the clip ends or the folder has `limit` pairs."""
    last_done = len(output.progress(number)["outcomes"])
    with closing(stream.pairs_after(last_done, bar)) as pairs:
        for outcome, contents in pairs:
            output.record(number, outcome, contents)
            bar.set_postfix(pairs=output.kept, refresh=False)
            bar.update()
            if output.kept == limit:
                return
        output.end(number, stream.problem)


def threads_for(pixels: int, gap: int) -> int:
    """Return how many threads can label frames of that many pixels in half of the free memory."""
    budget = min(available_memory() / 2, _MOST_MEMORY) - pixels * gap * _STEP_BYTES_PER_PIXEL
    fitting = int(budget / (pixels * _THREAD_BYTES_PER_PIXEL))
    return max(1, min(cores(), fitting))


class _Stream:
    """The pairs of one clip. If the clip ends early, `problem` says why."""

    def __init__(self, clip: Clip, model: FlowModel, gap: int, workers: int | None) -> None:
        self._clip = clip
        self._model = model
        self._gap = gap
        self._workers = workers
        self.problem: str | None = None

    def pairs_after(self, last_done: int, bar: "tqdm[Any]") -> Generator[tuple[Outcome, list[bytes]]]:
        """For each frame after number `last_done`, yield the outcome and the files of the pair that ends there."""
        # Steps are not stored, so the steps that the next pair needs are computed again.
        start = max(0, last_done + 1 - self._gap)
        with closing(self._frames(start, last_done, bar)) as frames:
            first = next(frames, None)
            if first is None:
                return
            height, width = first.shape[:2]
            threads = self._workers or threads_for(height * width, self._gap)
            pool = ThreadPoolExecutor(threads, "pairdata")
            try:
                transitions = _transitions(chain([first], frames), start)
                with_steps = _map_ahead(pool, self._with_step, transitions, threads)
                windows = _sliding_windows(with_steps, self._gap)
                new_windows = (window for window in windows if window[-1].second_number > last_done)
                yield from _map_ahead(pool, self._encoded_pair, new_windows, threads)
            finally:
                pool.shutdown(cancel_futures=True)

    def _frames(self, start: int, last_done: int, bar: "tqdm[Any]") -> Generator[Array]:
        """Yield the frames from number `start` onwards. If the rest cannot be read, stop and set `problem`."""
        try:
            with self._clip.opened() as opened:
                remaining = opened.announced - 1 - last_done
                bar.total = remaining if remaining > 0 else None
                bar.reset()
                yield from opened.frames(start)
        except DataError as error:
            self.problem = str(error)

    def _with_step(self, transition: _Transition) -> _Transition:
        """Run the model on a transition's two frames."""
        try:
            step = step_between(transition.first, transition.second, self._model)
        except Exception as error:
            number = transition.second_number
            where = f"on frames {number - 1} and {number} of {self._clip.path}"
            error.add_note(f"({type(error).__name__} with {self._model.name}, {where})")
            raise
        return transition._replace(step=step)

    def _encoded_pair(self, window: list[_Transition]) -> tuple[Outcome, list[bytes]]:
        """Return the outcome of the pair that spans a window, and the contents of its files if it is kept."""
        outcome, flow = label_pair([transition.step for transition in window], self._gap)
        if flow is None:
            return outcome, []
        return outcome, [frame_bytes(window[0].first), frame_bytes(window[-1].second), flow_bytes(flow)]


def _transitions(frames: Iterable[Array], start: int) -> Iterator[_Transition]:
    """Yield each two successive frames. The first frame has the number `start`."""
    for number, (first, second) in enumerate(pairwise(frames), start + 1):
        yield _Transition(number, first, second)


def _map_ahead(
    pool: ThreadPoolExecutor, function: Callable[[Any], Any], items: Iterable[Any], ahead: int
) -> Iterator[Any]:
    """Yield `function(item)` for the items in order. Unlike the pool's `map`, read only `ahead` items in advance."""
    pending: deque[Future[Any]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        while pending and (len(pending) > ahead or pending[0].done()):
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _sliding_windows(transitions: Iterable[_Transition], size: int) -> Iterator[list[_Transition]]:
    """For each transition, yield the last `size` transitions up to it, or fewer at the start."""
    window: deque[_Transition] = deque(maxlen=size)
    for transition in transitions:
        window.append(transition)
        yield list(window)
