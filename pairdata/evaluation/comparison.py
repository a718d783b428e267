"""Testing whether two models' results differ by more than chance."""

from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array
from .measured import RESAMPLES, Tally, bootstrap_counts, central_intervals
from .result import Result

# These fields of a protocol change what a score means, and not just its value.
_DEFINING_FIELDS = (
    "task",
    "thresholds",
    "pixels",
    "valid",
    "max_truth",
    "subpixels",
    "mean_error",
    "mean_rates",
    "rates",
    "corners",
    "transform",
)
_SIGNIFICANCE_LEVEL = 0.05


class Difference(NamedTuple):
    """How two models differ in one score. `compare` returns one of these for each score.

    Attributes:
        difference: The second model's score minus the first model's, in the score's own unit.
        interval: The 95% confidence interval (low, high) of the difference, from a bootstrap over the pairs.
        p: The p-value: the probability of a difference at least as large, if the models were equally good.
        is_significant: Whether `p` is below 0.05.
    """

    difference: float
    interval: tuple[float, float]
    p: float
    is_significant: bool


class Comparison(dict[str, Difference]):
    """What `compare` returns: a `Difference` for the name of each score. Print it for a table."""

    def __repr__(self) -> str:
        lines = [f"{'score':<20}{'b - a':>9}   {'95% interval':<22}{'p':>6}"]
        has_disagreement = False
        for name, (difference, (low, high), p, is_significant) in self.items():
            interval = f"{low:+.4f} to {high:+.4f}"
            verdict = "more than chance" if is_significant else "could be chance"
            lines.append(f"{name:<20}{difference:+9.4f}   {interval:<22}{p:6.3f}   {verdict}")
            excludes_zero = low * high > 0
            if excludes_zero and not is_significant:
                has_disagreement = True
        if has_disagreement:
            lines.append("Where an interval and p disagree, go by p: on few pairs, the intervals are too narrow.")
        return "\n".join(lines)


def compare(a: Result, b: Result) -> Comparison:
    """Test, for each score, whether two models differ significantly on the same pairs.

    This is a two-sided paired permutation test: it swaps the two models' results on randomly chosen pairs. No
    difference can be significant on fewer than six pairs. The test assumes that the pairs are independent, so it is too
    confident about neighbouring frames of a video.

    Args:
        a: The first model's result from `evaluate`.
        b: The second model's result, for the same pairs. Its protocol must define the scores in the same way, but may
            differ in the input size or in RANSAC's settings.

    Returns:
        A dict from each score's name to a named tuple. Its fields are `difference` (b minus a), `interval` (the 95%
        confidence interval of the difference), `p` (the p-value), and `is_significant` (whether `p` is below 0.05).
        Print the dict for a table.

    Example:
        >>> import torch
        >>> from pairdata import PairList, compare, evaluate
        >>> pairs = PairList("pairs.csv")  # One pair, in which every pixel moves 8 px to the left.
        >>> zero = evaluate(pairs, lambda a, b: torch.zeros(2, *a.shape[1:]))
        >>> left = evaluate(pairs, lambda a, b: torch.tensor([-6.0, 0])[:, None, None].expand(2, *a.shape[1:]))
        >>> epe = compare(zero, left)["epe"]
        >>> epe.difference, epe.is_significant  # The second model is 6 px better, but one pair proves nothing.
        (-6.0, False)
    """
    _check_comparable(a, b)
    both = Tally(a._pairs + b._pairs, list(a))  # noqa: SLF001
    count = len(a.rows)
    rng = np.random.default_rng(0)

    def difference(from_a: Array, from_b: Array) -> Array:
        """Return the second side's scores minus the first side's.

        The arguments say how often the second side takes each pair's result from a and from b. The first side takes
        the other model's result for the same pair equally often.
        """
        second = both.scores(np.concatenate([from_a, from_b]))
        first = both.scores(np.concatenate([from_b, from_a]))
        return second - first

    never, once = np.zeros(count), np.ones(count)
    observed = difference(never, once)

    permuted = []
    for _ in range(RESAMPLES):
        is_swapped = rng.integers(2, size=count)
        permuted.append(difference(is_swapped, 1 - is_swapped))
    is_smaller = np.abs(np.array(permuted)) < np.abs(observed) - 1e-12  # A NaN is not smaller, and so raises p.
    p_values = (1 + (~is_smaller).sum(axis=0)) / (1 + RESAMPLES)

    resampled = [difference(never, bootstrap_counts(rng, count)) for _ in range(RESAMPLES)]
    intervals = central_intervals(np.array(resampled))

    comparison = Comparison()
    for name, value, interval, p in zip(a, observed.tolist(), intervals, p_values.tolist(), strict=True):
        comparison[name] = Difference(value, interval, p, p < _SIGNIFICANCE_LEVEL)
    return comparison


def _check_comparable(a: Result, b: Result) -> None:
    """Raise an error unless both results are for the same pairs, and their scores mean the same."""
    if not isinstance(a, Result) or not isinstance(b, Result):
        raise TypeError(f"compare takes two results of evaluate, got {type(a).__name__} and {type(b).__name__}")
    for field in _DEFINING_FIELDS:
        if getattr(a.protocol, field) != getattr(b.protocol, field):
            raise ValueError(
                f"the two results' scores mean different things, since their protocols differ in {field}. "
                "Evaluate both models with the same protocol."
            )
    if _identities(a) != _identities(b):
        raise ValueError("compare needs results on the same pairs: use the same dataset, n and seed")


def _identities(result: Result) -> list[tuple[str, int]]:
    return [(entry.name, entry.checksum) for entry in result._entries]  # noqa: SLF001
