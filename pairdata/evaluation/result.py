"""What `evaluate` returns, and the comparison of two."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..io.text import printable
from ..transforms.basics.lazy import lazy
from .measures import Measured, curve_thresholds
from .protocols import FIELD_TASKS, PROTOCOLS, Protocol, settings_of
from .scores import RESAMPLES, Tally, middle

VERSION = 1
_MEANING = (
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
)
_SIGNIFICANT = 0.05


class Entry(NamedTuple):
    index: int  # type: ignore[assignment]
    name: str
    measured: Measured
    checksum: int


class Result(Mapping[str, float]):
    """A model's scores by name; shares are from 0 to 1. Print it for a table that says how they came about."""

    def __init__(self, protocol: Protocol, entries: Sequence[Entry], total: int, model: str, is_jittered: bool) -> None:
        self.protocol, self._entries, self._total, self._model = protocol, list(entries), total, model
        self._is_jittered, self._pairs = is_jittered, [entry.measured for entry in entries]
        self._tally = Tally(self._pairs, [name for name in self._pairs[0].parts if not name.startswith("curve")])
        self._scores = dict(zip(self._tally.names, self._tally.scores().tolist(), strict=True))

    def __getitem__(self, name: str) -> float:
        return self._scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    @lazy
    def rows(self) -> list[dict[str, Any]]:
        """For each pair: `index`, `name`, its `error`, the `count` of pixels or matches judged, and its own scores."""
        rows = []
        for index, name, (parts, error, count), _ in self._entries:
            own = {
                key: parts[key][0] / parts[key][1] if parts[key][1] else math.nan for key in self if "_auc@" not in key
            }
            rows.append({"index": index, "name": name, "error": error, "count": count, **own})
        return rows

    @lazy
    def intervals(self) -> dict[str, tuple[float, float]]:
        """For each score, its 95% bootstrap interval over the pairs."""
        return {name: (low, high) for name, (low, high) in zip(self, self._tally.intervals().T.tolist(), strict=True)}

    @lazy
    def curve(self) -> list[tuple[float, float]]:
        """Points (error, share): how much is within that many pixels, or degrees."""
        names = [name for name in self._pairs[0].parts if name.startswith("curve")]
        return list(zip(curve_thresholds(self.protocol), Tally(self._pairs, names).scores().tolist(), strict=True))

    @lazy
    def notes(self) -> list[str]:
        """What a reader must know before comparing these scores with published ones."""
        protocol, count, notes = self.protocol, len(self._pairs), []
        if protocol.pairs not in (None, count):
            notes.append(f"Not the whole benchmark as published: {count:,} pairs, where it has {protocol.pairs:,}.")
        elif count < self._total:
            notes.append(f"Not the whole dataset: {count:,} of its {self._total:,} pairs.")
        elif protocol.follows and protocol.pairs is None:
            notes.append("Not the whole benchmark as published, whose pairs are a random draw or hidden.")
        if self._is_jittered and protocol.follows:
            notes.append("Not the benchmark's own images: they went through a loader or through transforms.")
        if (usual := PROTOCOLS.get(protocol.name)) and usual != protocol:
            changed = (
                f"{key}={value!r}" for key, value in settings_of(protocol).items() if getattr(usual, key) != value
            )
            notes.append(f"The protocol was changed: {', '.join(changed)}.")
        if failed := sum(pair.error in (math.inf, protocol.failure) for pair in self._pairs):
            cause = (
                "have no match, and score 0"
                if protocol.task == "matches"
                else "have no estimate, and count as failures"
            )
            notes.append(f"{failed:,} pairs {cause}.")
        if unjudged := sum(math.isnan(pair.error) for pair in self._pairs):
            notes.append(f"{unjudged:,} pairs have no truth where it is needed, and are in no score.")
        return notes

    def to_json(self) -> str:
        """Everything, with a `version` and the mapping under "scores". What is NaN or infinite is null."""
        head = {"version": VERSION, "model": self._model, "protocol": settings_of(self.protocol), "notes": self.notes}
        scores = {"scores": self._scores, "intervals": self.intervals, "curve": self.curve}
        return json.dumps(_finite({**head, "pairs": len(self._pairs), **scores, "rows": self.rows}), indent=1)

    def __repr__(self) -> str:
        lines = [f"{self._model} on {len(self._pairs):,} pairs", *_method(self.protocol), ""]
        lines.append(f"{'score':<20}{'value':>9}   95% interval")
        for name, value in self.items():
            low, high = self.intervals[name]
            lines.append(f"{name:<20}{value:9.4f}   " + (f"{low:.4f} to {high:.4f}" if len(self._pairs) > 1 else "-"))
        return _printable([*lines, *[""] * bool(self.notes), *self.notes])


def _method(protocol: Protocol) -> list[str]:
    frame = {"original": "the original images", "resized": "the resized images"}.get(protocol.pixels, protocol.pixels)
    lines = {
        "protocol": protocol.name + f", following {protocol.follows}" * bool(protocol.follows),
        "input": f"resized to {protocol.resize}" if protocol.resize else "not resized",
        "pixels of": frame,
        "estimator": "none",
    }
    if protocol.task in ("homography", "pose"):
        lines["estimator"] = f"{protocol.estimator} RANSAC, threshold {protocol.ransac_threshold:g} px"
    if protocol.task in FIELD_TASKS:
        side = protocol.rates if protocol.task == "flow" else "above"
        lines["counted"] = f"{protocol.valid} pixels; epe {protocol.mean_error}; shares {side}, {protocol.mean_rates}"
    return [f"  {name + ':':<11}{text}" for name, text in lines.items()]


def _printable(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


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
    for field in _MEANING:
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
