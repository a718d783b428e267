"""What one pair adds to the scores, and how those parts are added up."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array
from .protocols import Protocol

JUDGED = "judged"
NO_TRUTH = "without ground truth"

_CURVE_STEPS = 20

Parts = dict[str, tuple[float, float]]  # For each score, a total and a weight.
Coverage = dict[str, dict[str, int]]  # For each unit, such as "pixels": how many were judged, or else why not.


class Measured(NamedTuple):
    """One pair's results. A score is the sum of its totals over the sum of its weights, across all pairs."""

    parts: Parts
    error: float  # One number for the pair, by which the worst are found. Infinite for a failure, NaN if unjudged.
    judged: int  # How many pixels, points or matches.
    coverage: Coverage
    cautions: tuple[str, ...] = ()  # Why the pair may not give a fair score, as words that follow "3 pairs".


class UnfitProtocolError(ValueError):
    """The protocol cannot score this model or these pairs, but the protocol named `instead` can."""

    def __init__(self, message: str, instead: str) -> None:
        super().__init__(message)
        self.instead = instead


def curve_thresholds(protocol: Protocol) -> dict[str, float]:
    """Return the errors at which the curve is sampled, by the names of their parts."""
    largest = max(protocol.thresholds)
    return {f"curve {step}": largest * (step + 1) / _CURVE_STEPS for step in range(_CURVE_STEPS)}


def account(count: int, excluded: Mapping[str, Array]) -> tuple[Array, dict[str, int]]:
    """Return which of `count` items are judged, and how many each reason excludes. An item has one reason."""
    is_judged, left_out = np.ones(count, bool), {}
    for reason, holds in excluded.items():
        holds = np.ravel(holds) & is_judged
        if holds.any():
            left_out[reason] = int(holds.sum())
        is_judged &= ~holds
    return is_judged, {JUDGED: int(is_judged.sum()), **left_out}


RESAMPLES = 2000


class Tally:
    def __init__(self, pairs: Sequence[Measured], names: Sequence[str]) -> None:
        self.names, self._errors = list(names), np.array([pair.error for pair in pairs], np.float64)
        parts = np.array([[pair.parts.get(name, (0, 0)) for name in names] for pair in pairs], np.float64)
        self._totals, self._weights = np.ascontiguousarray(np.moveaxis(parts, 2, 0))
        self._limits = {k: float(name.partition("@")[2]) for k, name in enumerate(names) if "_auc@" in name}

    def scores(self, counts: Array | None = None) -> Array:
        """With each pair taken as often as `counts` says; by default once. NaN if nothing could be judged."""
        counts = np.ones(len(self._errors)) if counts is None else counts.astype(np.float64)
        totals, weights = counts @ self._totals, counts @ self._weights
        for k, limit in self._limits.items():
            # Joining the steps by straight lines adds a triangle under each, and their widths add up to the last.
            totals[k] += self._errors.max(initial=0, where=(self._errors < limit) & (counts > 0)) / (2 * limit)
        return totals / np.where(weights > 0, weights, np.nan)

    def intervals(self) -> Array:
        """(2, scores): the middle 95% of the scores of the pairs, drawn again with replacement."""
        rng, count = np.random.default_rng(0), len(self._errors)
        drawn = [self.scores(np.bincount(rng.integers(count, size=count), minlength=count)) for _ in range(RESAMPLES)]
        return middle(np.array(drawn))


def middle(drawn: Array) -> Array:
    """The 2.5th and 97.5th percentiles of each column, without its NaN."""
    columns = (column[np.isfinite(column)] for column in drawn.T)
    return np.array([np.percentile(column, (2.5, 97.5)) if len(column) else (np.nan, np.nan) for column in columns]).T
