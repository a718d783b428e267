"""What `evaluate` returns."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..io.text.lines import counted, printable
from ..transforms.core.arguments import one_of, suggestion
from ..transforms.core.plain import lazy
from .geometry_scores import NO_BASELINE
from .meanings import meaning_of
from .measured import JUDGED, Coverage, Measured, Tally, curve_thresholds
from .protocols import PROTOCOLS, Protocol, settings_of
from .table import printed_lines, score_text

VERSION = 1

Grouping = Literal["source", "scene"]


class ScoredPair(NamedTuple):
    """A pair's identity and its results. The `checksum` of its ground truth tells apart pairs with one name."""

    index: int  # type: ignore[assignment]
    name: str
    measured: Measured
    checksum: int
    source: str = ""
    scene: str = ""


class Result(Mapping[str, float]):
    """What `evaluate` returns: a read-only mapping from each score's name to its value, as in `result["epe"]`.

    Print it for a table with the protocol, and with each score's meaning, unit and 95% confidence interval. Fractions
    run from 0 to 1, and are not percentages. A score is NaN if nothing could be judged for it.

    Attributes:
        protocol: The `Protocol` that was used, with any changes.
        rows: A dict for each pair, which `pandas.DataFrame(result.rows)` turns into a table. It has the pair's `index`,
            `name`, `source` and `scene`, and the pair's own scores except the areas under a curve. `error` is the
            pair's mean end-point error, median match error, corner error or pose error. `count` is the number of pixels
            or matches that were judged. `cautions` lists why the pair's score may not be fair.
        intervals: The 95% confidence interval (low, high) of each score, from a bootstrap over the pairs.
        coverage: How many pairs, pixels, matches or control points were judged, and why the others were not. An example
            is `{"pairs": {"judged": 1}, "pixels": {"judged": 900, "without ground truth": 100}}`.
        curve: The cumulative error curve, as 20 points (error, fraction within that error). The errors are in pixels,
            or in degrees for poses, and run up to the protocol's largest threshold.
        notes: Sentences to read before you trust the scores or compare them with published scores.

    Args:
        protocol: The protocol that was used. Only `evaluate` builds a result, so you never pass these arguments.
        entries: The results of the pairs that were scored.
        total: The number of pairs in the dataset.
        model: The model's name.
        is_jittered: Whether the images went through a loader or through transforms.
    """

    def __init__(
        self, protocol: Protocol, entries: Sequence[ScoredPair], total: int, model: str, is_jittered: bool
    ) -> None:
        self.protocol = protocol
        self._entries = list(entries)
        self._total = total
        self._model = model
        self._is_jittered = is_jittered
        self._pairs = [entry.measured for entry in entries]
        self._tally = Tally(self._pairs, _score_names(self._pairs))
        self._scores = dict(zip(self._tally.names, self._tally.scores().tolist(), strict=True))

    def __getitem__(self, name: str) -> float:
        if name not in self._scores:
            raise KeyError(f"there is no score {name!r}. {suggestion(name, self._scores)}")
        return self._scores[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    @lazy
    def rows(self) -> list[dict[str, Any]]:
        """A dict for each pair, with its `index`, `name`, `source`, `scene`, `error` and its own scores.

        `count` is the number of pixels or matches that were judged, and `cautions` lists the reasons why the pair may
        not give a fair score.
        """
        rows = []
        for index, name, measured, _, source, scene in self._entries:
            row = {"index": index, "name": name, "source": source, "scene": scene}
            row |= {"error": measured.error, "count": measured.judged}
            for score in self:
                if "_auc@" in score:  # An area under a curve belongs to all pairs together.
                    continue
                total, weight = measured.parts.get(score, (0, 0))
                row[score] = total / weight if weight else math.nan
            row["cautions"] = list(measured.cautions)
            rows.append(row)
        return rows

    def by(self, key: Grouping) -> dict[str, "Result"]:
        """Split the result by dataset or by scene.

        Args:
            key: "source" for the dataset that each pair comes from, or "scene" for its scene. Datasets of one class
                count as one source, unless you name them with `dataset.named(...)`.

        Returns:
            A dict from the name of each source or scene to a `Result` for its pairs.
        """
        one_of("by", key, get_args(Grouping))
        groups: dict[str, list[ScoredPair]] = {}
        for entry in self._entries:
            groups.setdefault(getattr(entry, key), []).append(entry)
        return {
            name: Result(self.protocol, entries, len(entries), self._model, self._is_jittered)
            for name, entries in groups.items()
        }

    @lazy
    def coverage(self) -> Coverage:
        """How many pairs, pixels, matches or control points were judged, and why the others were not.

        For example, `{'pairs': {'judged': 1}, 'pixels': {'judged': 900, 'without ground truth': 100}}`.
        """
        unjudged = sum(math.isnan(pair.error) for pair in self._pairs)
        pairs = {
            JUDGED: len(self._pairs) - unjudged,
            "with nothing that can be judged": unjudged,
            "not chosen by n": self._total - len(self._pairs),
        }
        units = {"pairs": Counter({reason: count for reason, count in pairs.items() if count})}
        for pair in self._pairs:
            for unit, counts in pair.coverage.items():
                units.setdefault(unit, Counter()).update(counts)
        return {unit: dict(counts) for unit, counts in units.items()}

    @lazy
    def intervals(self) -> dict[str, tuple[float, float]]:
        """For each score, its 95% bootstrap interval over the pairs."""
        return dict(zip(self, self._tally.intervals(), strict=True))

    @lazy
    def curve(self) -> list[tuple[float, float]]:
        """The cumulative error curve, as points (error, fraction within that many pixels or degrees)."""
        thresholds = curve_thresholds(self.protocol)
        fractions = Tally(self._pairs, list(thresholds)).scores().tolist()
        return list(zip(thresholds.values(), fractions, strict=True))

    @lazy
    def notes(self) -> list[str]:
        """What a reader must know before trusting these scores, or comparing them with published ones."""
        return [*self._notes_on_fairness(), *self._notes_on_protocol(), *self._notes_on_coverage()]

    def _notes_on_fairness(self) -> Iterator[str]:
        cautions: Counter[str] = Counter()
        for pair in self._pairs:
            cautions.update(pair.cautions)
        for caution, count in cautions.items():
            note = f"Not a fair score: it includes {counted(count, 'pair')} {caution}."
            if caution == NO_BASELINE and count < len(self._pairs):
                has_baseline = np.array([caution not in pair.cautions for pair in self._pairs])
                scores = self._tally.scores(has_baseline)
                listed = ", ".join(f"{name} is {score_text(value)}" for name, value in zip(self, scores, strict=True))
                note += f" On the other pairs, {listed}."
            yield note

    def _notes_on_protocol(self) -> Iterator[str]:
        protocol = self.protocol
        count = len(self._pairs)
        if protocol.pairs not in (None, count):
            yield f"Not the whole benchmark as published: {counted(count, 'pair')}, where it has {protocol.pairs:,}."
        elif count < self._total:
            yield f"Not the whole dataset: {count:,} of its {self._total:,} pairs."
        elif protocol.follows and protocol.pairs is None:
            yield "Not the whole benchmark as published, whose pairs are a random draw or are not public."
        if self._is_jittered and protocol.follows:
            yield "Not the benchmark's own images: they went through a loader or through transforms."
        usual = PROTOCOLS.get(protocol.name, protocol)
        if usual != protocol:
            settings = settings_of(protocol).items()
            changes = [f"{key}={value!r}" for key, value in settings if getattr(usual, key) != value]
            yield f"The protocol was changed: {', '.join(changes)}."

    def _notes_on_coverage(self) -> Iterator[str]:
        failed = sum(pair.error in (math.inf, self.protocol.failure) for pair in self._pairs)
        if failed:
            lack = "no match, or too few to fit a transform" if self.protocol.task == "matches" else "no estimate"
            yield f"The model failed on {counted(failed, 'pair')}, giving {lack}. A failure scores 0."
        unjudged = sum(math.isnan(pair.error) for pair in self._pairs)
        if unjudged:
            yield f"No score includes the {counted(unjudged, 'pair')} in which nothing can be judged."
        matches = self.coverage.get("matches", {JUDGED: 0})
        judged = matches[JUDGED]
        given = sum(matches.values())
        if judged < given / 2:
            noun = "match" if given == 1 else "matches"
            note = f"Only {judged:,} of the model's {given:,} {noun} could be judged for mma and median_error."
            if "control points" in self.coverage:
                note += " Go by pck, which fits a transform to all of them and measures it at the control points."
            yield note
        if self.protocol.transform == "fundamental" and any(name.startswith("pck@") for name in self):
            yield "With a fundamental matrix, pck is the distance from epipolar lines. It sees no error along them."

    def to_json(self) -> str:
        """Serialise the whole result.

        Returns:
            JSON text with the keys "version" (of the format), "model", "protocol", "notes", "pairs" (their number),
            "coverage", "scores", "meanings" (each score's definition), "intervals", "curve" and "rows". NaN and
            infinity are written as null.
        """
        content = {
            "version": VERSION,
            "model": self._model,
            "protocol": settings_of(self.protocol),
            "notes": self.notes,
            "pairs": len(self._pairs),
            "coverage": self.coverage,
            "scores": self._scores,
            "meanings": {name: meaning_of(name, self.protocol, self.coverage)._asdict() for name in self},
            "intervals": self.intervals,
            "curve": self.curve,
            "rows": self.rows,
        }
        return json.dumps(_finite(content), indent=1)

    def __repr__(self) -> str:
        lines = [f"{self._model} on {counted(len(self._pairs), 'pair')}", *printed_lines(self)]
        return "\n".join(map(printable, lines))


def _score_names(pairs: Sequence[Measured]) -> list[str]:
    """Return the names of the scores, in the order in which they first appear. The curve's points are left out."""
    names: dict[str, None] = {}
    for pair in pairs:
        names |= dict.fromkeys(pair.parts)
    return [name for name in names if not name.startswith("curve")]


def _finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, by None at any depth."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
