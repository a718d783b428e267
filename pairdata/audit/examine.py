"""The verdict on one pair."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..datasets.pairs import identify, provenance
from ..datasets.posed.misread import Mistake, spread_over
from ..errors import READ_ERRORS, SizeError
from ..loading.loader import PairLoader
from ..planning import probes
from ..planning.windows import whole_overlap
from ..transforms.core.user_code import is_users_bug
from ..transforms.rendering.render import resample
from ..truth.pair import Pair
from . import masks, mistakes
from .alignment import Evidence, is_posed
from .cameras import Cameras, CorrectionScore
from .epipolar import Features
from .finding import ALIGNED, NO_GROUND_TRUTH, SIDES_SWAPPED, Finding, Guess, blame, is_clearly_better
from .fixes import corrected_pair, planned
from .offset import LEAST_OFFSET, Offset, best_offset, off_by, offset_near

MISALIGNED = "misaligned"
_WEAK = 0.45  # Under this alignment, the images may come from two kinds of sensor, or the mask may be to blame.
_LEAST_GAIN = 0.02  # A mistake with the cameras is suspected only if its correction gains more than this.
_NEAR_TIE = 0.02  # Two corrections whose scores differ by less align equally well.
_LONGEST_DECODED_SIDE = 512  # Images that are only read, and not compared, are read at this size.

Suspect = tuple[Mistake, CorrectionScore]


class Examined(NamedTuple):
    """A pair's finding, and the mistakes with cameras and depth that the pair suggests but can seldom prove alone."""

    finding: Finding
    suspects: list[Suspect]


def examine(loader: PairLoader, index: int) -> Examined:
    """Judge one pair of a loader that has no crop. An unreadable pair is a finding, so it gets no replacement."""
    finding = Finding(index, identify(loader.dataset, index).name)
    try:
        pair = planned(loader, index).pair
        if pair.frames is None and not pair.truth.is_known:
            resample([view.original(_LONGEST_DECODED_SIDE) for view in pair.views])  # A damaged image fails here.
            return Examined(replace(finding, detail=NO_GROUND_TRUTH), [])
        evidence = _evidence_of(pair, index)
    except SizeError as error:
        finding.cause = "size mismatch"
        finding.detail = f"{error}{_size_hint(error)}"
        return Examined(finding, [])
    except READ_ERRORS as error:
        if is_users_bug(error):
            raise
        finding.cause = "unreadable"
        finding.detail = str(error)
        return Examined(finding, [])

    if isinstance(evidence, Features):
        finding = _judge_by_features(finding, pair, evidence)
    else:
        finding = _judge_by_pixels(finding, pair, evidence)
        if not evidence.is_posed and (finding.alignment or 0) < _WEAK:
            _blame_the_mask(finding, loader, evidence)
    if finding.alignment is None or not is_posed(pair):
        return Examined(finding, [])
    cameras = Cameras(pair, provenance(loader.dataset, index), evidence)
    return Examined(finding, _suspects(cameras))


def gather_evidence(loader: PairLoader, index: int) -> tuple[Pair, Evidence | Features]:
    """Return a pair and the means to score it: matched features if it has only cameras, and otherwise its labels."""
    pair = planned(loader, index).pair
    return pair, _evidence_of(pair, index)


def _evidence_of(pair: Pair, index: int) -> Evidence | Features:
    if pair.has_only_cameras:
        return Features(pair)
    return Evidence(pair, np.random.default_rng(index))


def try_correction(cameras: Cameras, mistake: Mistake) -> CorrectionScore | None:
    """Return the score with a mistake undone, or None if that needs another frame which is missing or unreadable."""
    try:
        return cameras.score_correction(mistake.correction)
    except READ_ERRORS:
        if mistake.cause != "frames shifted":
            raise
        return None  # Another frame's file is bad. That frame's own pairs will report it.


def _suspects(cameras: Cameras) -> list[Suspect]:
    """Return the mistakes with cameras and depth whose correction helps this pair."""
    suspects = []
    for mistake in cameras.mistakes():
        result = try_correction(cameras, mistake)
        if result is not None and result.gain > _LEAST_GAIN and result.score > 0.75 * ALIGNED:
            suspects.append((mistake, result))
    return suspects


def _size_hint(error: SizeError) -> str:
    """Return a sentence on the likely cause of a size mismatch, or '' if the sizes suggest none."""
    found, expected = error.found, error.expected
    if len(found) != 2 or min(found) <= 4:
        return ""
    if found == expected[::-1]:
        return SIDES_SWAPPED
    if math.isclose(found[0] / expected[0], found[1] / expected[1], rel_tol=0.02):
        return " Likely cause: flow at another scale."
    return ""


def _judge_by_features(finding: Finding, pair: Pair, features: Features) -> Finding:
    """Judge a pair that has cameras but no depth."""
    if not features.are_enough or pair.frames is None:
        return replace(finding, detail="not judged: too few features match")
    distances = features.distances(pair.frames)
    if np.isnan(distances).all():
        return replace(finding, detail="not judged: the cameras are in one place")
    finding.alignment = features.score(pair.frames)
    if finding.alignment < 0.5 * ALIGNED:
        detail = f"features that match lie {np.nanmedian(distances):.1f} px from their epipolar lines, at the median"
        return replace(finding, cause=MISALIGNED, detail=detail)
    return finding


def _judge_by_pixels(finding: Finding, pair: Pair, evidence: Evidence) -> Finding:
    """Judge a pair whose ground truth says where points land."""
    if not len(evidence.x):
        return replace(finding, cause="empty mask", detail="no pixel has ground truth")
    finding.overlap = whole_overlap(pair)
    anchors = probes.evidence(pair).anchors(pair.view1.size, 8, np.random.default_rng(finding.index))
    scales = [anchor.scale for anchor in anchors if anchor.scale > 0]
    if scales:
        finding.scale = float(np.median(scales))

    if evidence.is_textured():
        verdicts = [_judge_alignment(finding, evidence)]
        if not evidence.frames and _best_score(verdicts[0]) < _WEAK:
            verdicts.append(_judge_alignment(finding, evidence.using_edges()))
        finding = max(verdicts, key=_best_score)
    if finding.cause is None and not evidence.lands().any():
        return replace(finding, cause="no overlap", detail="no pixel lands inside image 2")
    if finding.cause is None and finding.alignment is None:
        finding.detail = "not judged: too little texture or ground truth"
    return finding


def _best_score(finding: Finding) -> float:
    return finding.corrected or finding.alignment or 0


def _judge_alignment(finding: Finding, evidence: Evidence) -> Finding:
    """Return a copy of the finding with its alignment, and with the cause whose correction aligns clearly better."""
    given = evidence.score(evidence.x2, evidence.y2)
    finding = replace(finding, alignment=given)
    flow_guess = _best_flow_guess(evidence)
    shift = best_offset(evidence, wide=given < 0.6)
    # Scaling a flow that is nearly the same everywhere only shifts it, so that shift must be tried as well.
    is_scale = mistakes.is_searched_scale(flow_guess.mistake) and is_clearly_better(flow_guess.score, given)
    if is_scale:
        alike = offset_near(evidence, mistakes.typical_move(evidence, flow_guess.mistake.correction))
        shift = max(shift, alike, key=lambda offset: _score_with(evidence, offset))
    shifted = _score_with(evidence, shift)
    is_only_a_shift = is_scale and _offset_explains_it(evidence, flow_guess, shifted)
    is_flow_better = is_clearly_better(flow_guess.score, given) and not is_only_a_shift
    mask_guess = max(masks.guesses(evidence), key=lambda guess: guess.score, default=None)

    if mask_guess is not None and mask_guess.score > max(flow_guess.score, shifted) - 0.05:
        blame(finding, mask_guess.mistake, mask_guess.score)
    elif is_flow_better and flow_guess.score > max(shifted - 0.01, given + evidence.chance):
        blame(finding, flow_guess.mistake, flow_guess.score)
    elif max(given, shifted) < max(0.75 * ALIGNED, evidence.chance):
        _judge_unaligned(finding, evidence)
    else:
        _judge_offset(finding, evidence, shift, given, shifted)
    return finding


def _score_with(evidence: Evidence, shift: Offset) -> float:
    return evidence.score(evidence.x2 + shift.x, evidence.y2 + shift.y)


def _offset_explains_it(evidence: Evidence, scale_guess: Guess, shifted: float) -> bool:
    """Return whether an offset that scores `shifted` is a likelier mistake than a scale of the flow.

    Where both align about equally well, the scale is named only if it is sharply measured and looks like a unit.
    """
    if scale_guess.score > shifted + _NEAR_TIE:
        return False
    factor = scale_guess.mistake.correction[1]
    return scale_guess.score < _WEAK or not mistakes.could_be_a_unit(evidence, factor)


def _best_flow_guess(evidence: Evidence) -> Guess:
    """Return the usual mistake whose correction aligns best. A near tie goes to the earlier, likelier guess."""
    if evidence.frames and not evidence.truth.is_listed:
        # Ground truth that follows from depth holds no flow that could have been misread.
        guesses = [mistakes.best_orientation(evidence)]
    else:
        guesses = list(mistakes.guesses(evidence))
    best = Guess(Mistake("", "", ()), -1)
    for guess in guesses:
        if guess.score > best.score + 0.01:
            best = guess
    return best


def _judge_unaligned(finding: Finding, evidence: Evidence) -> None:
    """Mark a pair that nothing aligns as misaligned, or as not judged if its points are too few to tell."""
    are_few = evidence.chance > 0.5 * ALIGNED
    are_very_few = evidence.chance > ALIGNED
    if are_very_few or (are_few and not evidence.is_textured(least=0.7)):
        finding.alignment = None  # So few points would show no alignment even if they were right.
    elif evidence.lands().any():
        finding.cause = MISALIGNED
        finding.detail = "the ground truth does not align the images, and no usual mistake explains it"


def _judge_offset(finding: Finding, evidence: Evidence, shift: Offset, given: float, shifted: float) -> None:
    """Record the offset of an aligned pair if it is clear, and blame it if it is large.

    `given` and `shifted` are the scores without and with the `shift`.
    """
    length = math.hypot(shift.x, shift.y)
    if evidence.uses_edges:
        uncertainty = 4.0  # Two kinds of sensor do not put an edge in quite the same place.
    else:
        uncertainty = 3 * evidence.chance / max(given, shifted)  # A few faint points cannot locate an edge.
    if uncertainty < 1 and shift.scatter < max(0.8 * evidence.pixel, length / 2):
        finding.offset = -shift.x, -shift.y

    if evidence.frames:
        # Measured poses are noisy, and move each pair by a few pixels of its own. A small offset is a mistake only if
        # the pairs share it.
        least_length = 10.0
    else:
        least_length = max(uncertainty, LEAST_OFFSET) * evidence.pixel
    least_gain = evidence.chance if uncertainty > 1 else 0
    if length >= least_length and length > 1.15 * shift.scatter and shifted > given + least_gain:
        blame(finding, off_by(-shift.x, -shift.y), shifted)


def _blame_the_mask(finding: Finding, loader: PairLoader, evidence: Evidence) -> None:
    """Blame the mask as inverted if the pixels that it leaves out align far better than the pixels that it keeps."""
    if evidence.truth.is_whole:
        return
    inverted = corrected_pair(loader, finding.index, ("mask",))
    if inverted is None:
        return
    x2, _ = inverted.truth.probe(*spread_over(evidence.sizes[0], 64))
    is_known = np.isfinite(x2)
    is_blank = is_known.all() or not is_known.any()
    if is_blank and not inverted.truth.is_listed:  # A blank mask says nothing about its meaning.
        return
    left_out = Evidence(inverted, np.random.default_rng(finding.index))
    score = left_out.score(left_out.x2, left_out.y2)
    if masks.is_far_better(score, finding.alignment or 0):
        detail = "the pixels that the mask leaves out align, and the pixels that it keeps do not"
        mistake = Mistake(masks.INVERTED, detail, ("mask",))
        blame(finding, mistake, score)
