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
from .depth_scale import doubt_about_scale, settled
from .examine import MISALIGNED, Examined, Suspect, gather_evidence, try_correction
from .finding import ALIGNED, UNREAD, Finding, blame
from .offset import LEAST_OFFSET, OFFSET, off_by

_FEWEST_FOR_OFFSET = 5  # It takes this many pairs to show that they share an offset.
_MOST_TEST_PAIRS = 12  # Each suspected mistake is tried on up to this many pairs.
_MOST_VARIANTS = 4  # Up to this many variants of each cause are tried, such as different depth scales.
_LEAST_MEAN_GAIN = 0.06  # A correction must gain more than this on average to be accepted for a whole dataset.
_CONCLUSIVE_GAIN = 0.4  # With a larger gain, one pair proves a mistake that the other pairs do not have.


def judge_together(loader: PairLoader, examined: Sequence[Examined], workers: int) -> None:
    """Revise the findings in place, judging the pairs that come from the same dataset together."""
    groups: dict[int, list[Examined]] = {}
    for pair in examined:
        origin = provenance(loader.dataset, pair.finding.index)
        groups.setdefault(id(origin.dataset), []).append(pair)
    for group in groups.values():
        _judge_dataset(loader, group, workers)


def _judge_dataset(loader: PairLoader, group: Sequence[Examined], workers: int) -> None:
    """Revise the findings of pairs that all come from one dataset."""
    findings = [pair.finding for pair in group]
    dataset = provenance(loader.dataset, findings[0].index).dataset
    dataset_name = _name_of(dataset)
    if _blame_the_cameras(loader, group, workers, dataset_name):
        return
    for finding, suspects in group:
        if finding.cause and suspects:
            mistake, result = _best(suspects)
            if result.gain > _CONCLUSIVE_GAIN:
                mistake = settled(loader, mistake, [finding.index], 0)
                (corrected,) = _try_corrections(loader, [mistake], finding.index)
                blame(finding, mistake, (corrected or result).score)
    _blame_a_shared_offset([finding for finding in findings if finding.offset], dataset_name)
    _mark_what_most_share(findings, dataset_name)
    if isinstance(dataset, PosedPairs):
        _doubt_differing_offsets(findings)
        _doubt_the_depth_scale(loader, findings, workers)


def _name_of(dataset: Any) -> str:
    """Return a dataset's class and root. Its `repr` is avoided, since a user's own may be huge or hold secrets."""
    name = type(dataset).__name__
    root = str(getattr(dataset, "root", ""))
    return f"{name} in {root}" if root else name


def _best(suspects: Sequence[Suspect]) -> Suspect:
    """Return the first suspect that gains about as much as any other."""
    highest_gain = max(result.gain for _, result in suspects)
    return next((mistake, result) for mistake, result in suspects if result.gain > highest_gain - 0.01)


def _blame_the_cameras(loader: PairLoader, group: Sequence[Examined], workers: int, dataset_name: str) -> bool:
    """Try the suspected mistakes on a sample of the pairs, and blame the one whose correction helps them as a whole.

    Return whether such a mistake was found.
    """
    judged = [finding for finding, _ in group if finding.alignment is not None]
    mistakes = _widely_suspected(group, len(judged))
    if not mistakes:
        return False
    tested = _some_indices(judged)
    # Each row belongs to a tested pair, and has one result for each mistake.
    rows = list(in_parallel(partial(_try_corrections, loader, mistakes), tested, workers, None))

    confirmed = []
    for column, mistake in enumerate(mistakes):
        overall = _overall_score([row[column] for row in rows])
        if overall is not None:
            confirmed.append((mistake, overall))
    if not confirmed:
        return False
    mistake, overall = _best(confirmed)
    # If the pairs found a better cause by themselves, such as turned images, that cause stands.
    if np.median([finding.corrected or 0 for finding in judged]) > overall.score + 0.02:
        return False

    mistake = settled(loader, mistake, tested, workers)
    if mistake not in mistakes:
        mistakes = [mistake]
        rows = list(in_parallel(partial(_try_corrections, loader, mistakes), tested, workers, None))
    column = mistakes.index(mistake)
    results = {index: row[column] for index, row in zip(tested, rows, strict=True)}
    for finding, _ in group:
        if finding.cause in (*UNREAD, "empty mask"):
            continue
        result = results.get(finding.index)
        if result is None:
            corrected = None
            is_affected = finding.alignment is not None and finding.alignment < overall.score
        else:
            corrected = result.score
            is_affected = result.gain > 0
        if finding.cause or is_affected:
            blame(finding, mistake, corrected)
            finding.shared_by = dataset_name
    return True


def _some_indices(findings: Sequence[Finding]) -> list[int]:
    """Return the pairs on which a correction is tried."""
    stride = math.ceil(len(findings) / _MOST_TEST_PAIRS)
    return [finding.index for finding in findings[::stride]]


def _doubt_the_depth_scale(loader: PairLoader, findings: Sequence[Finding], workers: int) -> None:
    """Give the pairs that passed a caution, if they would pass with a more usual depth scale too."""
    passed = [finding for finding in findings if finding.alignment is not None and not finding.cause]
    if not passed:
        return
    doubt = doubt_about_scale(loader, _some_indices(passed), workers)
    for finding in passed:
        finding.detail = doubt


def _overall_score(results: Sequence[CorrectionScore | None]) -> CorrectionScore | None:
    """Return a correction's median score and mean gain over the pairs, or None unless it helps them as a whole."""
    available = [result for result in results if result is not None]
    if not available:
        return None
    scores, gains = np.array(available).T
    # A right correction harms almost no pair, although it cannot help a pair whose images do not overlap.
    fraction_helped = (gains > 0.02).mean()
    fraction_harmed = (gains < -0.03).mean()
    if gains.mean() > _LEAST_MEAN_GAIN and scores.max() > ALIGNED and fraction_helped >= 0.4 and fraction_harmed < 0.15:
        return CorrectionScore(float(np.median(scores)), float(gains.mean()))
    return None


def _widely_suspected(group: Sequence[Examined], judged_count: int) -> list[Mistake]:
    """Return the variants that gained most, for each cause that at least a fifth of the judged pairs suspect."""
    total_gains: dict[Mistake, float] = {}
    votes: Counter[str] = Counter()
    for _, suspects in group:
        votes.update({mistake.cause for mistake, _ in suspects})
        for mistake, result in suspects:
            total_gains[mistake] = total_gains.get(mistake, 0) + result.gain

    ranked = sorted(total_gains, key=lambda mistake: total_gains[mistake], reverse=True)
    kept = set()
    for cause, count in votes.items():
        if count >= judged_count / 5:
            variants = [mistake for mistake in ranked if mistake.cause == cause]
            kept.update(variants[:_MOST_VARIANTS])
    # The mistakes stay in the order in which they were suspected, which decides near ties.
    return [mistake for mistake in total_gains if mistake in kept]


def _try_corrections(loader: PairLoader, mistakes: Sequence[Mistake], index: int) -> list[CorrectionScore | None]:
    """Return one pair's score with each of the mistakes undone."""
    pair, evidence = gather_evidence(loader, index)
    cameras = Cameras(pair, provenance(loader.dataset, index), evidence)
    return [try_correction(cameras, mistake) for mistake in mistakes]


def _blame_a_shared_offset(findings: list[Finding], dataset_name: str) -> None:
    """Blame an offset that many pairs have. Together they reveal it, even if it is lost in the noise of each pair."""
    if len(findings) < _FEWEST_FOR_OFFSET:
        return
    offsets = np.array([finding.offset for finding in findings])
    shared = np.median(offsets, axis=0)
    length = np.hypot(*shared)
    deviations = np.hypot(*(offsets - shared).T)
    if length >= LEAST_OFFSET and np.median(deviations) < 0.6 * length:
        mistake = off_by(*shared)
        mistake = mistake._replace(detail=f"across pairs, {mistake.detail}")
        for finding, deviation in zip(findings, deviations, strict=True):
            if finding.cause in (None, OFFSET) and deviation < length:
                blame(finding, mistake, finding.corrected)
                finding.shared_by = dataset_name


def _mark_what_most_share(findings: list[Finding], dataset_name: str) -> None:
    """Mark a mistake as the dataset's if most pairs found it by themselves, with about the same amount."""
    found = [(finding.correction, finding) for finding in findings if finding.correction and not finding.shared_by]
    if not found:
        return
    kinds = Counter(correction[0] for correction, _ in found)
    commonest_kind, count = kinds.most_common(1)[0]
    same_kind = [(correction, finding) for correction, finding in found if correction[0] == commonest_kind]
    same_kind.sort(key=lambda entry: entry[0])
    median_correction, median_finding = same_kind[count // 2]

    sharing = [finding for correction, finding in same_kind if _is_close(correction, median_correction)]
    judged_count = sum(finding.alignment is not None for finding in findings)
    if len(sharing) > max(1, judged_count / 2):
        for finding in sharing:
            finding.correction = median_correction
            finding.fix = median_finding.fix
            finding.shared_by = dataset_name


def _doubt_differing_offsets(findings: list[Finding]) -> None:
    """Call posed pairs misaligned if several have offsets that they do not share.

    Wrong cameras shift each pair differently, and such a shift is no offset that could be subtracted.
    """
    unshared = [finding for finding in findings if finding.cause == OFFSET and not finding.shared_by]
    if len(unshared) < 2:
        return
    for finding in unshared:
        finding.cause = MISALIGNED
        finding.corrected = None
        finding.correction = None
        finding.detail += ", and other pairs in other ways: suspect the focal length or the poses"


def _is_close(correction: tuple[Any, ...], reference: tuple[Any, ...]) -> bool:
    """Return whether two corrections of one kind have amounts within 10%. Without amounts they must be equal."""
    if not any(isinstance(value, float) for value in reference):
        return correction == reference
    return math.dist(correction[1:], reference[1:]) <= 0.1 * math.hypot(*reference[1:])
