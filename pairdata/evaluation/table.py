"""A result as a table of text, which is printed and is also shown on the page of `pairdata eval`."""

import math
import textwrap
from typing import TYPE_CHECKING, NamedTuple

from .meanings import Meaning, meaning_of
from .measured import JUDGED, Coverage
from .protocols import FIELD_TASKS, Protocol

if TYPE_CHECKING:
    from .result import Result

_LINE_WIDTH = 100
_NAME_WIDTH = 20
_FILTERS = {
    "antialiased": "pairdata's antialiasing filter",
    "bilinear": "plain cv2.resize",
    "bicubic": "Pillow's bicubic",
}
_COUNTED_PIXELS = {
    "known": "pixels with ground truth, occluded or not",
    "all": "pixels with ground truth, occluded or not, even where the dataset's mask calls it invalid",
    "visible": "pixels with ground truth that are visible in image 2",
    "consistent": "pixels whose depth agrees with that of image 2, or with no cameras, that are visible there",
}


class ScoreLine(NamedTuple):
    """One score, with its value and its 95% interval as text."""

    name: str
    value: str
    interval: str
    meaning: Meaning


def score_lines(result: "Result") -> list[ScoreLine]:
    """Return a line for each of a result's scores."""
    lines = []
    for name, value in result.items():
        interval = "-"
        if _pairs_in_score(result, name) > 1:
            low, high = result.intervals[name]
            interval = f"{low:.4f} to {high:.4f}"
        lines.append(ScoreLine(name, score_text(value), interval, meaning_of(name, result.protocol, result.coverage)))
    return lines


def score_text(value: float) -> str:
    """Return a score's value as text. The value is NaN if nothing could be judged for that score."""
    if math.isnan(value):
        return "not judged"
    return f"{value:.4f}"


def _pairs_in_score(result: "Result", name: str) -> int:
    """Return how many pairs a score rests on. An area under a curve is in no pair's row, and rests on all pairs."""
    return sum(name not in row or not math.isnan(row[name]) for row in result.rows)


def method_lines(protocol: Protocol, coverage: Coverage) -> dict[str, str]:
    """Return the head of the table, by the title of each line: how the model was run and scored, and on how much."""
    scored_images = {"original": "the original images", "resized": "the resized images"}
    pixels = f"pixels of {scored_images.get(protocol.pixels, protocol.pixels)}"
    lines = {"protocol": protocol.name, "input": "not resized", "errors in": pixels, "estimator": "none"}
    if protocol.follows:
        lines["protocol"] += f", following {protocol.follows}"
    if protocol.resize:
        lines["input"] = f"resized to {protocol.resize}, by {_FILTERS[protocol.resize_filter]}"
    if protocol.task == "pose":
        lines["errors in"] = f"degrees for poses, and {pixels} for matches"

    ransac = f"{protocol.estimator} RANSAC, threshold {protocol.ransac_threshold:g} px"
    if protocol.task in FIELD_TASKS:
        lines["counted"] = _COUNTED_PIXELS[protocol.valid]
    elif protocol.task != "matches":
        lines["estimator"] = ransac
    elif "control points" in coverage:
        lines["estimator"] = f"{protocol.transform} by {ransac}, for pck"

    for unit, counts in coverage.items():
        left_out = [f"{count:,} {reason}" for reason, count in counts.items() if reason != JUDGED]
        lines[unit] = f"{counts.get(JUDGED, 0):,} of {sum(counts.values()):,} judged"
        if left_out:
            lines[unit] += f"; not judged: {', '.join(left_out)}"
    return lines


def printed_lines(result: "Result") -> list[str]:
    """Return the table for a terminal: the method, the scores, what they mean, and the notes."""
    method = method_lines(result.protocol, result.coverage)
    lines = [f"  {title + ':':<16}{text}" for title, text in method.items()]

    scores = score_lines(result)
    lines += ["", f"{'score':<{_NAME_WIDTH}}{'value':>10}   {'unit':<11}{'better':<9}95% interval"]
    for name, value, interval, meaning in scores:
        lines.append(f"{name:<{_NAME_WIDTH}}{value:>10}   {meaning.unit:<11}{meaning.better:<9}{interval}")

    lines.append("")
    for meaning in dict.fromkeys(score.meaning for score in scores):
        family = meaning.family.ljust(_NAME_WIDTH)
        lines += textwrap.wrap(meaning.text, _LINE_WIDTH, initial_indent=family, subsequent_indent=" " * _NAME_WIDTH)

    if result.notes:
        lines += ["", *result.notes]
    return lines
