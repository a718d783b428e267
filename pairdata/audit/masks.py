"""Mistakes about which pixels have ground truth: holes that are filled with a number, and inverted masks."""

from collections.abc import Iterator

import numpy as np

from ..datasets.posed.misread import Mistake
from ..transforms.core.arrays import Array
from ..truth.base import Truth
from ..truth.frame import Frame
from .alignment import Evidence
from .finding import Guess

INVERTED = "mask inverted"
STORED_DECIMALS = 2  # The values of a map are rounded to this many decimals before they are compared.
_LEAST_POINTS = 100  # The alignments of two groups of points are compared only if each group has this many.


def stored_values(truth: Truth, depth_frame: Frame | None, x: Array, y: Array) -> Array:
    """Return the values that the ground truth's map holds at points, as rounded complex numbers.

    With a `depth_frame` these are its depths, in the file's own units. Otherwise they are the flow, as u + iv.
    """
    if depth_frame is not None:
        inverse_depth = depth_frame.inverse_depth_at(x, y, interpolated=False).astype(float)
        return np.round(depth_frame.depth_scale / inverse_depth, STORED_DECIMALS) + 0j
    x2, y2 = truth.probe(x, y)
    flow = (x2 - x) + 1j * (y2 - y).astype(float)
    return np.round(flow, STORED_DECIMALS) + 0  # Adding zero turns -0.0 into 0.0.


def guesses(evidence: Evidence) -> Iterator[Guess]:
    """Yield a guess for each group of points that does not align while the rest does, with the score of the rest."""
    if evidence.truth.is_listed or evidence.truth.is_whole:
        return
    yield from _labelled_holes(evidence)
    yield from _inverted_occlusion(evidence)


def _labelled_holes(evidence: Evidence) -> Iterator[Guess]:
    """Yield a guess for each stored value that seems to mark missing labels."""
    depth_frame = evidence.frames[0] if evidence.frames and evidence.is_posed else None
    stored = stored_values(evidence.truth, depth_frame, evidence.x, evidence.y)
    values, counts = np.unique(stored[np.isfinite(stored)], return_counts=True)
    commonest = values[counts.argsort()[-1:]].tolist()  # This list is empty if no value is known.
    least_tolerance = 0 if evidence.is_posed else 0.3
    outlying = [] if evidence.is_posed else _outlying_flow(values)

    # Three values may be markers: the commonest value, a flow that is far longer than all others, and zero.
    for marker in {*commonest, *outlying, 0j}:
        is_hole = stored == marker
        is_similar = np.abs(stored - marker) < max(0.02 * abs(marker), least_tolerance)
        # A marker stands apart from all other values, whereas a flat surface also has many similar values.
        stands_apart = is_hole.sum() > 0.9 * is_similar.sum()
        if marker != 0 and not stands_apart:
            continue
        if not evidence.is_posed and _may_be_leaving_the_view(evidence, is_hole, marker):
            continue
        score = _score_without(evidence, is_hole)
        if score is None:
            continue
        printed = f"{marker.real:g}" if evidence.is_posed else f"({marker.real:g}, {marker.imag:g})"
        detail = f"{is_hole.mean():.0%} of the labels hold {printed}, and do not align while the others do"
        yield Guess(Mistake("holes are labelled", detail, ("holes", marker.real, marker.imag)), score)


def _may_be_leaving_the_view(evidence: Evidence, part: Array, flow: complex) -> bool:
    """Return whether points that share one flow could be a real object that moves out of image 2.

    Too few of such points land in image 2 to measure their alignment, so a poor score does not show that they are
    holes. A real object is assumed to move by less than half the image's width and height.
    """
    width, height = np.max(evidence.sizes, axis=0)
    is_believable = abs(flow.real) < width / 2 and abs(flow.imag) < height / 2
    return bool(is_believable and (part & evidence.lands()).sum() < _LEAST_POINTS)


def _outlying_flow(values: Array) -> list[complex]:
    """Find the flow vector that is over twice as long as every other vector in `values`, which has no repeats.

    The result is a list that holds this vector, or an empty list if there is no such vector.
    """
    by_length = values[np.abs(values).argsort()]
    if len(by_length) > 1 and abs(by_length[-1]) > 2 * abs(by_length[-2]):
        return [complex(by_length[-1])]
    return []


def _inverted_occlusion(evidence: Evidence) -> Iterator[Guess]:
    """Yield a guess if most points are marked as occluded, and only those points align."""
    if evidence.frames:
        return
    occluded = evidence.truth.occluded(evidence.x, evidence.y, evidence.x2, evidence.y2)
    if occluded is None or occluded.mean() <= 0.5:
        return
    score = _score_without(evidence, ~occluded)
    if score is not None:
        detail = "the pixels that are called occluded align, and the others do not"
        yield Guess(Mistake(INVERTED, detail, ("occlusion",)), score)


def _score_without(evidence: Evidence, part: Array) -> float | None:
    """Return the score of the points outside `part` if it is far better than the score of `part`, and else None."""
    if min(part.sum(), (~part).sum()) < _LEAST_POINTS or not evidence.is_textured(part):
        return None
    part_score = evidence.score(evidence.x2, evidence.y2, part=part)
    rest_score = evidence.score(evidence.x2, evidence.y2, part=~part)
    return rest_score if is_far_better(rest_score, part_score) else None


def is_far_better(score: float, other: float) -> bool:
    """Return whether `score` is a good alignment, and more than twice `other`."""
    return score > 0.35 and other < 0.5 * score
