"""From what each pair adds to the scores, to the scores: of all pairs, or of any weighting of them."""

from collections.abc import Sequence

import numpy as np

from ..transforms.basics.types import Array
from .measured import Measured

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
