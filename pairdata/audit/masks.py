"""Mistakes in which pixels have truth: holes that are filled with a number, and masks that mean the opposite."""

from collections.abc import Iterator

import numpy as np

from ..datasets.posed.misread import Mistake
from ..transforms.core.arrays import Array
from ..truth.base import Truth
from ..truth.frame import Frame
from .alignment import Evidence
from .finding import Guess

INVERTED = "mask inverted"
_LEAST_POINTS = 100  # Of a part whose alignment is compared with that of the rest.


def stored_values(truth: Truth, with_depth: Frame | None, x: Array, y: Array) -> Array:
    """Return what the truth's map holds at points: a frame's depth in its own units, or a flow as a complex number."""
    if with_depth is not None:
        inverse_depth = with_depth.inverse_depth_at(x, y, interpolated=False).astype(float)
        return np.round(with_depth.depth_scale / inverse_depth, 2) + 0j
    x2, y2 = truth.probe(x, y)
    return np.round((x2 - x) + 1j * (y2 - y).astype(float), 2) + 0


def guesses(seen: Evidence) -> Iterator[Guess]:
    """Each is a part of the points that does not align, with the score of the rest, which does."""
    if seen.truth.is_listed or seen.truth.is_whole:
        return
    stored = stored_values(seen.truth, seen.frames[0] if seen.frames and seen.is_posed else None, seen.x, seen.y)
    values, counts = np.unique(stored[np.isfinite(stored)], return_counts=True)
    # A marker is commoner than any real value, or it is zero. It stands apart, where a flat surface has values like it.
    for value in {*values[counts.argsort()[-1:]].tolist(), 0j}:
        holes = stored == value
        alike = np.abs(stored - value) < max(0.02 * abs(value), 0 if seen.is_posed else 0.3)
        if (value == 0 or holes.sum() > 0.9 * alike.sum()) and (score := _score_without(seen, holes)):
            shown = f"{value.real:g}" if seen.is_posed else f"({value.real:g}, {value.imag:g})"
            detail = f"{holes.mean():.0%} of the labels hold {shown}, and do not align while the others do"
            yield Guess(Mistake("holes are labelled", detail, ("holes", value.real, value.imag)), score)
    hidden = None if seen.frames else seen.truth.occluded(seen.x, seen.y, seen.x2, seen.y2)
    if hidden is not None and hidden.mean() > 0.5 and (score := _score_without(seen, ~hidden)):
        detail = "the pixels that are called occluded align, and the others do not"
        yield Guess(Mistake(INVERTED, detail, ("occlusion",)), score)


def _score_without(seen: Evidence, part: Array) -> float | None:
    """The score of the other points, if it is far better than that of this part."""
    if min(part.sum(), (~part).sum()) < _LEAST_POINTS or not seen.is_textured(part):
        return None
    own, rest = (seen.score(seen.x2, seen.y2, part=each) for each in (part, ~part))
    return rest if is_far_better(rest, own) else None


def is_far_better(score: float, other: float) -> bool:
    return score > 0.35 and other < 0.5 * score
