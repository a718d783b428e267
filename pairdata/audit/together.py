"""Mistakes of a whole dataset, which are judged over its pairs together."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..datasets.pairs import provenance
from ..datasets.posed.base import PosedPairs
from ..datasets.posed.misread import Mistake
from ..loading.loader import PairLoader
from ..loading.parallel import in_parallel
from .cameras import Cameras, CorrectionScore
from .examine import MISALIGNED, Examined, looked_at, tried
from .finding import ALIGNED, UNREAD, Finding, blame
from .offset import LEAST_OFFSET, OFFSET, off_by

_POOL = 5  # Pairs needed to speak of an offset that they share.
_JURY = 12  # Pairs on which each suspected mistake is tried.
_AMOUNTS = 4  # Of one cause, the most that are tried.
_LEAST_GAIN = 0.06
_PROOF = 0.4  # The gain by which one pair proves a mistake that the others do not have.


def judge_together(loader: PairLoader, examined: Sequence[Examined], workers: int) -> None:
    """Revise the findings, for each dataset that they come from."""
    groups: dict[int, list[Examined]] = {}
    for each in examined:
        groups.setdefault(id(provenance(loader.dataset, each.finding.index).dataset), []).append(each)
    for group in groups.values():
        findings = [each.finding for each in group]
        own = provenance(loader.dataset, findings[0].index).dataset
        # A user's own text for a dataset may be huge, or secret.
        root = str(getattr(own, "root", ""))
        name = type(own).__name__ + f" in {root}" * bool(root)
        if not _blame_the_cameras(loader, group, workers, name):
            for finding, suspects in group:
                if suspects and (best := _best(suspects))[1].gain > _PROOF and finding.cause:
                    blame(finding, best[0], best[1].score)
            _blame_a_shared_offset([finding for finding in findings if finding.offset], name)
            _mark_what_most_share(findings, name)
            if isinstance(own, PosedPairs):
                _doubt_unlike_offsets(findings)


def _best(suspects: Sequence[tuple[Mistake, CorrectionScore]]) -> tuple[Mistake, CorrectionScore]:
    """The first that gains about as much as any."""
    most = max(trial.gain for _, trial in suspects)
    return next(suspect for suspect in suspects if suspect[1].gain > most - 0.01)


def _blame_the_cameras(loader: PairLoader, group: Sequence[Examined], workers: int, name: str) -> bool:
    """Try what some pairs suspect on a jury of them, and blame the one mistake that serves the jury as a whole."""
    judged = [each.finding for each in group if each.finding.alignment is not None]
    if not (mistakes := _suspected(group, len(judged))):
        return False
    jury = [finding.index for finding in judged[:: -(-len(judged) // _JURY)]]
    trials = dict(zip(jury, in_parallel(partial(_try, loader, mistakes), jury, workers, None), strict=True))
    verdicts = []
    for mistake, column in zip(mistakes, zip(*trials.values(), strict=True), strict=True):
        if own := [trial for trial in column if trial is not None]:
            scores, gains = np.array(own).T
            # A correction that is right harms next to no pair, though it cannot help those that share no view.
            helped, harmed = (gains > 0.02).mean(), (gains < -0.03).mean()
            if gains.mean() > _LEAST_GAIN and scores.max() > ALIGNED and helped >= 0.4 and harmed < 0.15:
                verdicts.append((mistake, CorrectionScore(float(np.median(scores)), float(gains.mean()))))
    if not verdicts:
        return False
    mistake, usual = _best(verdicts)
    # Where the pairs themselves found a better cause, such as turned images, that stands.
    if np.median([finding.corrected or 0 for finding in judged]) > usual.score + 0.02:
        return False
    for finding, _ in group:
        trial = trials[finding.index][mistakes.index(mistake)] if finding.index in trials else None
        is_affected = trial.gain > 0 if trial else finding.alignment is not None and finding.alignment < usual.score
        if finding.cause not in (*UNREAD, "empty mask") and (finding.cause or is_affected):
            blame(finding, mistake, trial and trial.score)
            finding.shared_by = name
    return True


def _suspected(group: Sequence[Examined], judged: int) -> list[Mistake]:
    """For each cause that a fair share of the pairs suspect, its forms that gained most."""
    gains, voters = dict[Mistake, float](), Counter[str]()
    for _, suspects in group:
        voters.update({mistake.cause for mistake, _ in suspects})
        for mistake, trial in suspects:
            gains[mistake] = gains.get(mistake, 0) + trial.gain
    ranked = sorted(gains, key=gains.__getitem__, reverse=True)
    causes = [cause for cause, count in voters.items() if count >= judged / 5]
    kept = {each for cause in causes for each in [mistake for mistake in ranked if mistake.cause == cause][:_AMOUNTS]}
    return [mistake for mistake in gains if mistake in kept]


def _try(loader: PairLoader, mistakes: Sequence[Mistake], index: int) -> list[CorrectionScore | None]:
    pair, seen = looked_at(loader, index)
    cameras = Cameras(pair, provenance(loader.dataset, index), seen)
    return [tried(cameras, mistake) for mistake in mistakes]


def _blame_a_shared_offset(findings: list[Finding], name: str) -> None:
    """An offset that is lost in the noise of each pair shows when many pairs have it."""
    if len(findings) < _POOL:
        return
    offsets = np.array([finding.offset for finding in findings])
    shared = np.median(offsets, axis=0)
    length, departures = np.hypot(*shared), np.hypot(*(offsets - shared).T)
    if length >= LEAST_OFFSET and np.median(departures) < 0.6 * length:
        mistake = off_by(*shared)
        for finding, departure in zip(findings, departures, strict=True):
            if finding.cause in (None, OFFSET) and departure < length:
                blame(finding, mistake._replace(detail=f"across pairs, {mistake.detail}"), finding.corrected)
                finding.shared_by = name


def _mark_what_most_share(findings: list[Finding], name: str) -> None:
    """A mistake that most pairs found by themselves, in about the same amount, is the dataset's."""
    found = [(each.correction, each) for each in findings if each.correction and not each.shared_by]
    for kind, count in Counter(correction[0] for correction, _ in found).most_common(1):
        alike = sorted((each for each in found if each[0][0] == kind), key=lambda each: each[0])
        usual, middle = alike[count // 2]
        sharing = [finding for correction, finding in alike if _is_about(correction, usual)]
        if len(sharing) > max(1, sum(finding.alignment is not None for finding in findings) / 2):
            for finding in sharing:
                finding.correction, finding.fix, finding.shared_by = usual, middle.fix, name


def _doubt_unlike_offsets(findings: list[Finding]) -> None:
    """Wrong cameras shift each pair in a way of its own, and that is no offset to be subtracted."""
    lone = [finding for finding in findings if finding.cause == OFFSET and not finding.shared_by]
    for finding in lone if len(lone) > 1 else ():
        finding.cause, finding.corrected, finding.correction = MISALIGNED, None, None
        finding.detail += ", and other pairs in other ways: suspect the focal length or the poses"


def _is_about(correction: tuple[Any, ...], usual: tuple[Any, ...]) -> bool:
    if not any(isinstance(value, float) for value in usual):
        return correction == usual
    return math.dist(correction[1:], usual[1:]) <= 0.1 * math.hypot(*usual[1:])
