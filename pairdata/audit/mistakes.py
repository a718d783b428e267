"""The usual mistakes with flow and homographies. Each is undone in turn, to see whether the images align better."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..datasets.posed.misread import Mistake
from ..io.images.file import oriented
from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import Points, invert, project, scaling
from ..transforms.rendering.pixels import Blank
from ..transforms.rendering.view import View
from ..truth.base import Truth
from .alignment import Evidence
from .finding import Guess

_QUICK = slice(2000)
_SCALE = "flow at another scale"

# Where a point at (x, y) lands once the truth, which moves it by (u, v), is corrected.
_MOVES: dict[str, Callable[..., Points]] = {
    "stretch": lambda x, y, u, v, across, down: (x + across * u, y + down * v),
    "shift": lambda x, y, u, v, across, down: (x + u + across, y + v + down),
    "swap displacements": lambda x, y, u, v: (x + v, y + u),
    "swap positions": lambda x, y, u, v: (y + v, x + u),
    "as positions": lambda x, y, u, v: (u, v),
    "as displacements": lambda x, y, u, v: (2 * x + u, 2 * y + v),
}


def moved(truth: Truth, correction: tuple[Any, ...], x: Array, y: Array, x2: Array, y2: Array) -> Points:
    """Where points land with a correction, given where they land without."""
    name, *values = correction
    if name == "invert":
        return project(invert(np.asarray(truth.homography)), x, y)
    if name == "transpose":
        return project(np.asarray(truth.homography).T, x, y)
    if name == "swap axes":
        return project(np.asarray(truth.homography), y, x)[::-1]
    if name == "resize":
        (factor,) = values
        return project(scaling(factor, factor) @ np.asarray(truth.homography) @ scaling(1 / factor, 1 / factor), x, y)
    return _MOVES[name](x, y, x2 - x, y2 - y, *values)


def guesses(seen: Evidence) -> Iterator[Guess]:
    """Every mistake but a constant offset, the likelier of two that look alike first."""
    for mistake in _plain_mistakes(seen):
        yield Guess(mistake, _score(seen, mistake.correction))
    yield from _other_view(seen)
    yield _best_scale(seen)
    yield best_orientation(seen)


def _score(
    seen: Evidence, correction: tuple[Any, ...], bands: tuple[int, ...] = (0, 1), part: slice = slice(None)
) -> float:
    points = (axis[part] for axis in (seen.x, seen.y, seen.x2, seen.y2))  # The first so many, as `score` takes them.
    return seen.score(*moved(seen.truth, correction, *points), bands, part)


def _plain_mistakes(seen: Evidence) -> Iterator[Mistake]:
    if seen.truth.homography is not None:
        yield Mistake("homography inverted", "it maps image 2 to image 1", ("invert",))
        yield Mistake("homography transposed", "it is stored column by column", ("transpose",))
        yield Mistake("x and y swapped", "the homography is for (row, column)", ("swap axes",))
    yield Mistake("flow negated", "it points the other way, or the images are in the other order", ("stretch", -1, -1))
    yield Mistake("flow negated", "in x only", ("stretch", -1, 1))
    yield Mistake("flow negated", "in y only", ("stretch", 1, -1))
    yield Mistake("x and y swapped", "in the displacements", ("swap displacements",))
    yield Mistake("x and y swapped", "in the positions", ("swap positions",))
    positions = "it holds positions: subtract each pixel's own, or have get_pair give it as 'aflow'"
    yield Mistake("absolute flow given as relative", positions, ("as positions",))
    yield Mistake("relative flow given as absolute", "it holds displacements: give it as 'flow'", ("as displacements",))
    width, height = seen.sizes[0]
    for share in (1, 2):
        yield Mistake(_SCALE, "it is in units of the image's size", ("stretch", width / share, height / share))


def _other_view(seen: Evidence) -> Iterator[Guess]:
    """Truth that lies on image 2: the flow back to image 1, or the right image's disparity, whose sign is the other."""
    if seen.truth.homography is None and (seen.truth.is_listed or seen.sizes[0] == seen.sizes[1]):
        for sign, detail in ((1, "it leads from image 2 to image 1"), (-1, "it lies on the pixels of image 2")):
            start = moved(seen.truth, ("stretch", sign, sign), seen.x, seen.y, seen.x2, seen.y2)
            mistake = Mistake("truth of the other view", detail, ("other view", sign))
            yield Guess(mistake, seen.score(seen.x, seen.y, start=start))


def _best_scale(seen: Evidence) -> Guess:
    def search(correction: Callable[[float], tuple[Any, ...]]) -> Guess:
        factors = np.append(2 ** np.arange(-3, 3.1, 1 / 8), [2.0**power for power in (-8, -6, -5, -4, 4, 5, 6, 8)])
        best = max([*factors, 20, 1 / 20], key=lambda factor: _score(seen, correction(factor), (1, 2), _QUICK))
        finer = best * 2 ** np.linspace(-1 / 8, 1 / 8, 17)
        best = float(max(finer, key=lambda factor: _score(seen, correction(factor), part=_QUICK)))
        detail = f"it fits when multiplied by {best:.3g}"
        if correction(best)[0] == "resize":
            detail = f"it is for images {1 / best:.3g} times as large"
        mistake = Mistake(_SCALE, detail, correction(best))
        # A few percent is noise in the truth, not a wrong unit.
        return Guess(mistake, -1 if 0.9 < best < 1.11 else _score(seen, mistake.correction))

    found = [search(lambda factor: ("stretch", factor, factor))]
    if seen.truth.homography is not None:
        found.append(search(lambda factor: ("resize", factor)))
    return max(found, key=lambda guess: guess.score)


def turned(size: Size, orientation: int) -> View:
    """A blank image of that size in an EXIF orientation."""
    blank = View.of(Blank(size))
    return blank if orientation == 1 else oriented(blank, orientation)


def best_orientation(seen: Evidence) -> Guess:
    def stored(size: Size, orientation: int, x: Array, y: Array) -> Points:
        return (x, y) if orientation == 1 else turned(size, orientation).view_from_source.inverse()(x, y)

    def score(turns: tuple[int, int], part: slice = slice(None)) -> float:
        start = stored(seen.sizes[0], turns[0], seen.x, seen.y)
        return seen.score(*stored(seen.sizes[1], turns[1], seen.x2, seen.y2), part=part, start=start)

    options = [turns for turn in range(2, 9) for turns in ((1, turn), (turn, 1), (turn, turn))]
    best = max(options, key=lambda turns: score(turns, _QUICK))
    which = "both images" if min(best) > 1 else "image 1" if best[0] > 1 else "image 2"
    detail = f"the truth fits {which} in orientation {max(best)}; try the other `exif`"
    return Guess(Mistake("EXIF rotation", detail, ("turn", *best)), score(best))
