"""Whether two models' results differ by more than chance."""

from typing import Any, NamedTuple

import numpy as np

from .measured import RESAMPLES, Tally, middle
from .result import Result

# The fields of a protocol that change what a score means, and not just its value.
_MEANING = "task thresholds pixels valid max_truth subpixels mean_error mean_rates rates corners transform"
_SIGNIFICANT = 0.05


class Difference(NamedTuple):
    """Of one score, the second model's minus the first's."""

    difference: float
    interval: tuple[float, float]  # 95%, by a bootstrap over the pairs.
    p: float  # The chance of a difference as large, if the models were alike.
    is_significant: bool  # Whether `p` is below 0.05.


class Comparison(dict[str, Difference]):
    """What `compare` returns."""

    def __repr__(self) -> str:
        lines = [f"{'score':<20}{'b - a':>9}   {'95% interval':<22}{'p':>6}"]
        for name, (difference, (low, high), p, is_significant) in self.items():
            verdict = "more than chance" if is_significant else "could be chance"
            lines.append(f"{name:<20}{difference:+9.4f}   {f'{low:+.4f} to {high:+.4f}':<22}{p:6.3f}   {verdict}")
        if any(low * high > 0 and not is_significant for _, (low, high), _, is_significant in self.values()):
            lines.append("Where an interval and p disagree, go by p: on few pairs, the intervals are too narrow.")
        return "\n".join(lines)


def compare(a: Result, b: Result) -> Comparison:
    """For each score, whether two models differ on the same pairs by more than chance.

    The test swaps the models' results within random pairs, so it takes at least six pairs to be significant. Pairs
    are taken to be independent, which neighbouring frames of a video are not.
    """
    if not isinstance(a, Result) or not isinstance(b, Result):
        raise TypeError("compare takes two results of evaluate")
    for field in _MEANING.split():
        if getattr(a.protocol, field) != getattr(b.protocol, field):
            raise ValueError(f"the two results' scores mean different things, since their protocols differ in {field}")
    first, second = ([(entry.name, entry.checksum) for entry in each._entries] for each in (a, b))  # noqa: SLF001
    if first != second:
        raise ValueError("compare needs results on the same pairs: use the same dataset, n and seed")
    both, rng, count = Tally(a._pairs + b._pairs, list(a)), np.random.default_rng(0), len(a.rows)  # noqa: SLF001

    def gain(of_a: Any, of_b: Any) -> Any:
        """The difference, if these are how often the second model's side takes each of a's and b's results."""
        return both.scores(np.concatenate([of_a, of_b])) - both.scores(np.concatenate([of_b, of_a]))

    none, observed = np.zeros(count), gain(np.zeros(count), np.ones(count))
    swapped = np.array([gain(swaps := rng.integers(2, size=count), 1 - swaps) for _ in range(RESAMPLES)])
    drawn = [gain(none, np.bincount(rng.integers(count, size=count), minlength=count)) for _ in range(RESAMPLES)]
    chances = (1 + (~(np.abs(swapped) < np.abs(observed) - 1e-12)).sum(axis=0)) / (1 + RESAMPLES)
    columns = observed.tolist(), middle(np.array(drawn)).T.tolist(), chances.tolist()
    return Comparison(
        {
            name: Difference(gap, tuple(ends), p, p < _SIGNIFICANT)
            for name, gap, ends, p in zip(a, *columns, strict=True)
        }
    )
