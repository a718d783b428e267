"""What one pair adds to the scores, and how those parts are added up."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array
from .protocols import Protocol

JUDGED = "judged"
NO_TRUTH = "without ground truth"

_CURVE_STEPS = 20
RESAMPLES = 2000  # A bootstrap or a permutation test makes this many draws.

# This maps the name of each score to a total and a weight.
Parts = dict[str, tuple[float, float]]

# This maps each unit, such as "pixels", to how many were judged and how many were left out for each reason.
Coverage = dict[str, dict[str, int]]


class Measured(NamedTuple):
    """One pair's results.

    Attributes:
        parts: A total and a weight for each score. Across pairs, a score is the sum of the totals over the sum of the
            weights.
        error: One number by which the worst pairs are found. It is infinite for a failure, and NaN if nothing could
            be judged.
        judged: How many pixels, points or matches were judged.
        coverage: What was judged, and why the rest was not.
        cautions: The reasons why the pair may not give a fair score, each as words that can follow "3 pairs".
    """

    parts: Parts
    error: float
    judged: int
    coverage: Coverage
    cautions: tuple[str, ...] = ()


class UnfitProtocolError(ValueError):
    """The protocol cannot score this model or these pairs, but the protocol named `instead` can."""

    def __init__(self, message: str, instead: str) -> None:
        super().__init__(message)
        self.instead = instead


def curve_thresholds(protocol: Protocol) -> dict[str, float]:
    """Return the errors at which the cumulative curve is sampled, each under the name of its part."""
    largest = max(protocol.thresholds)
    return {f"curve {step}": largest * (step + 1) / _CURVE_STEPS for step in range(_CURVE_STEPS)}


def account(count: int, excluded: Mapping[str, Array]) -> tuple[Array, dict[str, int]]:
    """Return a mask of which of `count` items are judged, and the number of items for `JUDGED` and for each reason.

    `excluded` has a mask for each reason to leave items out. An item is counted only under its first reason.
    """
    is_judged = np.ones(count, bool)
    left_out = {}
    for reason, mask in excluded.items():
        is_newly_excluded = np.ravel(mask) & is_judged
        if is_newly_excluded.any():
            left_out[reason] = int(is_newly_excluded.sum())
        is_judged &= ~is_newly_excluded
    return is_judged, {JUDGED: int(is_judged.sum()), **left_out}


class Tally:
    """The parts of many pairs, held in arrays so that the scores of any resampling of the pairs are quick to get."""

    def __init__(self, pairs: Sequence[Measured], names: Sequence[str]) -> None:
        self.names = list(names)
        self._errors = np.array([pair.error for pair in pairs], np.float64)
        rows = []
        for pair in pairs:
            rows.append([pair.parts.get(name, (0, 0)) for name in names])
        parts = np.array(rows, np.float64)  # The shape is (pairs, scores, 2).
        self._totals, self._weights = np.ascontiguousarray(np.moveaxis(parts, 2, 0))
        # A score such as 'pose_auc@5' is an area under a curve, up to the threshold in its name.
        self._auc_thresholds = {
            column: float(name.partition("@")[2]) for column, name in enumerate(names) if "_auc@" in name
        }

    def scores(self, counts: Array | None = None) -> Array:
        """Return the scores, with each pair taken as often as `counts` says, or by default once.

        A score is NaN if nothing could be judged for it.
        """
        counts = np.ones(len(self._errors)) if counts is None else counts.astype(np.float64)
        totals = counts @ self._totals
        weights = counts @ self._weights
        for column, threshold in self._auc_thresholds.items():
            # The totals give the area under a curve of steps. Joining the steps by straight lines adds a triangle for
            # each step, and the widths of the triangles add up to the largest error under the threshold.
            is_under = (self._errors < threshold) & (counts > 0)
            totals[column] += self._errors.max(initial=0, where=is_under) / (2 * threshold)
        return totals / np.where(weights > 0, weights, np.nan)

    def intervals(self) -> list[tuple[float, float]]:
        """Return each score's 95% interval, from a bootstrap over the pairs."""
        rng = np.random.default_rng(0)
        resampled = [self.scores(bootstrap_counts(rng, len(self._errors))) for _ in range(RESAMPLES)]
        return central_intervals(np.array(resampled))


def bootstrap_counts(rng: np.random.Generator, count: int) -> Array:
    """Draw `count` times with replacement from `count` items, and return how often each item was drawn."""
    return np.bincount(rng.integers(count, size=count), minlength=count)


def central_intervals(draws: Array) -> list[tuple[float, float]]:
    """Return the 2.5th and 97.5th percentiles of the finite values in each column."""
    intervals = []
    for column in draws.T:
        finite = column[np.isfinite(column)]
        if len(finite):
            low, high = np.percentile(finite, (2.5, 97.5)).tolist()
            intervals.append((low, high))
        else:
            intervals.append((np.nan, np.nan))
    return intervals
