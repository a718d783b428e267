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

_QUICK = slice(2000)  # These points suffice for a rough score.
_OTHER_SCALE = "flow at another scale"
_UPRIGHT = 1  # This EXIF orientation changes nothing. The others are 2 to 8.

# The search for a flow's scale tries eight factors per octave from 1/8 to 8, then further powers of two, and 20.
_COARSE_FACTORS = [*2 ** np.arange(-3, 3.1, 1 / 8), *2.0 ** np.array([-8, -6, -5, -4, 4, 5, 6, 8]), 20, 1 / 20]

# Each function returns where the point (x, y) lands once its flow (u, v) is corrected.
_FLOW_CORRECTIONS: dict[str, Callable[..., Points]] = {
    "stretch": lambda x, y, u, v, scale_x, scale_y: (x + scale_x * u, y + scale_y * v),
    "shift": lambda x, y, u, v, shift_x, shift_y: (x + u + shift_x, y + v + shift_y),
    "swap displacements": lambda x, y, u, v: (x + v, y + u),
    "swap positions": lambda x, y, u, v: (y + v, x + u),
    "as positions": lambda x, y, u, v: (u, v),
    "as displacements": lambda x, y, u, v: (2 * x + u, 2 * y + v),
}


def corrected_matches(truth: Truth, correction: tuple[Any, ...], x: Array, y: Array, x2: Array, y2: Array) -> Points:
    """Return where the points (x, y) land after a correction, given that they land at (x2, y2) without it."""
    name, *values = correction
    if name in _FLOW_CORRECTIONS:
        return _FLOW_CORRECTIONS[name](x, y, x2 - x, y2 - y, *values)

    homography = np.asarray(truth.homography)
    if name == "invert":
        return project(invert(homography), x, y)
    if name == "transpose":
        return project(homography.T, x, y)
    if name == "swap axes":
        rows, columns = project(homography, y, x)
        return columns, rows
    if name == "resize":
        (factor,) = values
        return project(scaling(factor, factor) @ homography @ scaling(1 / factor, 1 / factor), x, y)
    raise KeyError(name)


def guesses(evidence: Evidence) -> Iterator[Guess]:
    """Yield a scored guess for every mistake but a constant offset. Of two that look alike, the likelier is first."""
    for mistake in _plain_mistakes(evidence):
        yield Guess(mistake, _score(evidence, mistake.correction))
    yield from _other_view(evidence)
    yield _best_scale(evidence)
    yield best_orientation(evidence)


def _score(
    evidence: Evidence, correction: tuple[Any, ...], bands: tuple[int, ...] = (0, 1), part: slice = slice(None)
) -> float:
    """Return the alignment after a correction.

    `part` must start at the first point, because `Evidence.score` applies the same slice to the result again.
    """
    x, y, x2, y2 = (axis[part] for axis in (evidence.x, evidence.y, evidence.x2, evidence.y2))
    x2, y2 = corrected_matches(evidence.truth, correction, x, y, x2, y2)
    return evidence.score(x2, y2, bands, part)


def _plain_mistakes(evidence: Evidence) -> Iterator[Mistake]:
    """Yield the mistakes whose correction needs no search."""
    if evidence.truth.homography is not None:
        yield Mistake("homography inverted", "it maps image 2 to image 1", ("invert",))
        yield Mistake("homography transposed", "it is stored column by column", ("transpose",))
        yield Mistake("x and y swapped", "the homography is for (row, column)", ("swap axes",))
    yield Mistake("flow negated", "it points the other way, or the images are in the other order", ("stretch", -1, -1))
    yield Mistake("flow negated", "in x only", ("stretch", -1, 1))
    yield Mistake("flow negated", "in y only", ("stretch", 1, -1))
    yield Mistake("x and y swapped", "in the displacements", ("swap displacements",))
    yield Mistake("x and y swapped", "in the positions", ("swap positions",))
    holds_positions = "it holds positions: subtract each pixel's own, or have get_pair give it as 'aflow'"
    yield Mistake("absolute flow given as relative", holds_positions, ("as positions",))
    yield Mistake("relative flow given as absolute", "it holds displacements: give it as 'flow'", ("as displacements",))
    width, height = evidence.sizes[0]
    for span in (1, 2):  # Normalised coordinates run from 0 to 1, or from -1 to 1.
        yield Mistake(_OTHER_SCALE, "it is in units of the image's size", ("stretch", width / span, height / span))


def _other_view(evidence: Evidence) -> Iterator[Guess]:
    """Yield the guesses that the ground truth lies on image 2.

    It is then the backward flow, or the right image's disparity, which has the opposite sign.
    """
    truth = evidence.truth
    fits_image2 = truth.is_listed or evidence.sizes[0] == evidence.sizes[1]
    if truth.homography is not None or not fits_image2:
        return
    for sign, detail in ((1, "it leads from image 2 to image 1"), (-1, "it lies on the pixels of image 2")):
        start = corrected_matches(truth, ("stretch", sign, sign), evidence.x, evidence.y, evidence.x2, evidence.y2)
        mistake = Mistake("truth of the other view", detail, ("other view", sign))
        yield Guess(mistake, evidence.score(evidence.x, evidence.y, start=start))


def _best_scale(evidence: Evidence) -> Guess:
    """Return the best guess that the flow has another unit, or that the homography is for images of another size."""
    found = [_search_factor(evidence, lambda factor: ("stretch", factor, factor))]
    if evidence.truth.homography is not None:
        found.append(_search_factor(evidence, lambda factor: ("resize", factor)))
    return max(found, key=lambda guess: guess.score)


def _search_factor(evidence: Evidence, correction_for: Callable[[float], tuple[Any, ...]]) -> Guess:
    """Search from coarse to fine for the factor whose correction aligns best, and return it as a guess."""
    coarse = max(_COARSE_FACTORS, key=lambda factor: _score(evidence, correction_for(factor), (1, 2), _QUICK))
    fine_factors = coarse * 2 ** np.linspace(-1 / 8, 1 / 8, 17)
    best = float(max(fine_factors, key=lambda factor: _score(evidence, correction_for(factor), part=_QUICK)))

    correction = correction_for(best)
    if correction[0] == "resize":
        detail = f"it is for images {1 / best:.3g} times as large"
    else:
        detail = f"it fits when multiplied by {best:.3g}"
    mistake = Mistake(_OTHER_SCALE, detail, correction)
    if 0.9 < best < 1.11:  # A few percent is noise in the ground truth, not a wrong unit.
        return Guess(mistake, -1)
    return Guess(mistake, _score(evidence, correction))


def is_searched_scale(mistake: Mistake) -> bool:
    """Return whether a mistake is a scale whose factor was searched for, so that it can imitate other mistakes."""
    if mistake.cause != _OTHER_SCALE:
        return False
    _, *factors = mistake.correction
    return len(set(factors)) == 1


def typical_move(evidence: Evidence, correction: tuple[Any, ...]) -> Array:
    """Return the median (x, y) by which a correction moves the points in image 2."""
    x2, y2 = corrected_matches(evidence.truth, correction, evidence.x, evidence.y, evidence.x2, evidence.y2)
    return np.nanmedian([x2 - evidence.x2, y2 - evidence.y2], axis=1)


def could_be_a_unit(evidence: Evidence, factor: float) -> bool:
    """Return whether a factor is about a whole number or the inverse of one, and leaves over a pixel of motion."""
    ratio = max(factor, 1 / factor)
    motion = np.nanmedian(np.hypot(evidence.x2 - evidence.x, evidence.y2 - evidence.y))
    return bool(abs(ratio / round(ratio) - 1) < 0.03 and factor * motion > 1)


def blank_in_orientation(size: Size, orientation: int) -> View:
    """Return a view that shows a blank image of the given size in an EXIF orientation."""
    blank = View.of(Blank(size))
    return blank if orientation == _UPRIGHT else oriented(blank, orientation)


def _before_turning(size: Size, orientation: int, x: Array, y: Array) -> Points:
    """Map points of an image that is shown in an EXIF orientation back to the image as it was given."""
    if orientation == _UPRIGHT:
        return x, y
    source_from_view = blank_in_orientation(size, orientation).view_from_source.inverse()
    return source_from_view(x, y)


def best_orientation(evidence: Evidence) -> Guess:
    """Return the best guess that the ground truth is for one or both images in another EXIF orientation."""

    def score(orientations: tuple[int, int], part: slice = slice(None)) -> float:
        start = _before_turning(evidence.sizes[0], orientations[0], evidence.x, evidence.y)
        x2, y2 = _before_turning(evidence.sizes[1], orientations[1], evidence.x2, evidence.y2)
        return evidence.score(x2, y2, part=part, start=start)

    candidates = []
    for orientation in range(2, 9):
        candidates += [(_UPRIGHT, orientation), (orientation, _UPRIGHT), (orientation, orientation)]
    best = max(candidates, key=lambda orientations: score(orientations, _QUICK))

    if best[0] == _UPRIGHT:
        which = "image 2"
    elif best[1] == _UPRIGHT:
        which = "image 1"
    else:
        which = "both images"
    detail = f"the ground truth fits {which} in orientation {max(best)}; try the other `exif`"
    return Guess(Mistake("EXIF rotation", detail, ("turn", *best)), score(best))
