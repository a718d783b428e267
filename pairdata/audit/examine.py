"""The verdict on one pair."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..datasets.pairs import identify, provenance
from ..datasets.posed.misread import Mistake, spread_over
from ..errors import READ_ERRORS, SizeError
from ..loading.loader import PairLoader
from ..planning.probes import evidence
from ..planning.windows import whole_overlap
from ..transforms.core.user_code import is_users_bug
from ..truth.pair import Pair
from . import masks, mistakes
from .alignment import Evidence, is_posed
from .cameras import Cameras, CorrectionScore
from .epipolar import Features
from .finding import ALIGNED, SIDES_SWAPPED, Finding, Guess, blame, is_clearly_better
from .fixes import corrected_pair, planned
from .offset import LEAST_OFFSET, best_offset, off_by

MISALIGNED = "misaligned"
_WEAK = 0.45  # Under this alignment, the images may be of two kinds of sensor, or the mask may be to blame.
_LEAST_GAIN = 0.02


class Examined(NamedTuple):
    finding: Finding
    suspects: list[tuple[Mistake, CorrectionScore]]  # Mistakes with cameras and depth, which one pair seldom proves.


def examine(loader: PairLoader, index: int) -> Examined:
    """Judge a pair of a loader that has no crop. A bad pair is the finding, so nothing stands in for it."""
    finding = Finding(index, identify(loader.dataset, index).name)
    try:
        pair, seen = looked_at(loader, index)
    except SizeError as error:
        finding.cause, finding.detail = "size mismatch", f"{error}{_size_hint(error)}"
        return Examined(finding, [])
    except READ_ERRORS as error:
        if is_users_bug(error):
            raise
        finding.cause, finding.detail = "unreadable", str(error)
        return Examined(finding, [])
    finding = _by_features(finding, pair, seen) if isinstance(seen, Features) else _by_pixels(finding, pair, seen)
    if isinstance(seen, Evidence) and not seen.is_posed and (finding.alignment or 0) < _WEAK:
        _blame_the_mask(finding, loader, seen)
    if finding.alignment is None or not is_posed(pair):
        return Examined(finding, [])
    cameras = Cameras(pair, provenance(loader.dataset, index), seen)
    trials = [(mistake, tried(cameras, mistake)) for mistake in cameras.mistakes()]
    return Examined(finding, [(m, t) for m, t in trials if t and t.gain > _LEAST_GAIN and t.score > 0.75 * ALIGNED])


def looked_at(loader: PairLoader, index: int) -> tuple[Pair, Evidence | Features]:
    pair = planned(loader, index).pair
    return pair, Features(pair) if pair.has_only_cameras else Evidence(pair, np.random.default_rng(index))


def tried(cameras: Cameras, mistake: Mistake) -> CorrectionScore | None:
    try:
        return cameras.trial(mistake.correction)
    except READ_ERRORS:
        if mistake.cause != "frames shifted":
            raise
        return None  # Another frame's file is bad, which is the finding of that frame's own pairs.


def _size_hint(error: SizeError) -> str:
    if len(error.found) == 2 and min(error.found) > 4:
        if error.found == error.expected[::-1]:
            return SIDES_SWAPPED
        if math.isclose(error.found[0] / error.expected[0], error.found[1] / error.expected[1], rel_tol=0.02):
            return " Likely cause: flow at another scale."
    return ""


def _by_features(finding: Finding, pair: Pair, seen: Features) -> Finding:
    if not seen.are_enough or pair.frames is None:
        return replace(finding, detail="not judged: too few features match")
    if np.isnan(distances := seen.distances(pair.frames)).all():
        return replace(finding, detail="not judged: the cameras are in one place")
    finding.alignment = seen.score(pair.frames)
    if finding.alignment < 0.5 * ALIGNED:
        detail = f"features that match lie {np.nanmedian(distances):.1f} px from their epipolar lines, at the median"
        return replace(finding, cause=MISALIGNED, detail=detail)
    return finding


def _by_pixels(finding: Finding, pair: Pair, seen: Evidence) -> Finding:
    if not len(seen.x):
        return replace(finding, cause="empty mask", detail="no pixel has truth")
    finding.overlap = whole_overlap(pair)
    anchors = evidence(pair).anchors(pair.view1.size, 8, np.random.default_rng(finding.index))
    if scales := [anchor.scale for anchor in anchors if anchor.scale > 0]:
        finding.scale = float(np.median(scales))
    if seen.is_textured():
        verdicts = [_judged(finding, seen)]
        if not seen.frames and _best_score(verdicts[0]) < _WEAK:
            verdicts.append(_judged(finding, seen.of_edges()))
        finding = max(verdicts, key=_best_score)
    if finding.cause is None and not seen.lands().any():
        return replace(finding, cause="no overlap", detail="no pixel lands inside image 2")
    if finding.cause is None and finding.alignment is None:
        finding.detail = "not judged: too little texture or truth"
    return finding


def _best_score(finding: Finding) -> float:
    return finding.corrected or finding.alignment or 0


def _judged(finding: Finding, seen: Evidence) -> Finding:
    given = seen.score(seen.x2, seen.y2)
    finding, best = replace(finding, alignment=given), Guess(Mistake("", "", ()), -1)
    is_of_depth = seen.frames and not seen.truth.is_listed  # It holds no flow that could have been misread.
    for guess in [mistakes.best_orientation(seen)] if is_of_depth else mistakes.guesses(seen):
        best = guess if guess.score > best.score + 0.01 else best
    shift = best_offset(seen, wide=given < 0.6)
    length, shifted = math.hypot(shift.x, shift.y), seen.score(seen.x2 + shift.x, seen.y2 + shift.y)
    part = max(masks.guesses(seen), key=lambda guess: guess.score, default=None)

    if part is not None and part.score > max(best.score, shifted) - 0.05:
        blame(finding, *part)
    elif is_clearly_better(best.score, given) and best.score > max(shifted - 0.01, given + seen.chance):
        blame(finding, *best)
    elif max(given, shifted) < max(0.75 * ALIGNED, seen.chance):
        if seen.chance > 0.5 * ALIGNED and (seen.chance > ALIGNED or not seen.is_textured(least=0.7)):
            finding.alignment = None  # So few points would not show it if they were right.
        elif seen.lands().any():
            finding.cause = MISALIGNED
            finding.detail = "the truth does not align the images, and no usual mistake explains it"
    else:
        # Two kinds of sensor do not put an edge in quite the same place, and a few faint points cannot place one.
        doubt = 4 if seen.is_of_edges else 3 * seen.chance / max(given, shifted)
        if doubt < 1 and shift.scatter < max(0.8 * seen.pixel, length / 2):
            finding.offset = -shift.x, -shift.y
        # Measured poses are noisy, and move each pair by a few pixels of its own. Only a shared offset is a mistake.
        least = 10 if seen.frames else max(doubt, LEAST_OFFSET) * seen.pixel
        if length >= least and length > 1.15 * shift.scatter and shifted > given + (doubt > 1) * seen.chance:
            blame(finding, off_by(-shift.x, -shift.y), shifted)
    return finding


def _blame_the_mask(finding: Finding, loader: PairLoader, seen: Evidence) -> None:
    """If what a mask leaves out aligns far better than what it keeps, it means the opposite."""
    if seen.truth.is_whole or (pair := corrected_pair(loader, finding.index, ("mask",))) is None:
        return
    known = np.isfinite(pair.truth.probe(*spread_over(seen.sizes[0], 64))[0])
    if not pair.truth.is_listed and (known.all() or not known.any()):  # A blank mask says nothing of its meaning.
        return
    other = Evidence(pair, np.random.default_rng(finding.index))
    if masks.is_far_better(score := other.score(other.x2, other.y2), finding.alignment or 0):
        blame(
            finding, Mistake(masks.INVERTED, "what it leaves out aligns, and what it keeps does not", ("mask",)), score
        )
