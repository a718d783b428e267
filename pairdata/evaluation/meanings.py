"""What each score means, its unit, and which direction is better. The printed table and the page both read it here."""

import re
from typing import NamedTuple

from .match_scores import TRANSFORM_NAMES
from .measured import Coverage
from .protocols import FIELD_TASKS, Protocol

_PIXELS = "px"
_DEGREES = "degrees"
_FRACTION = "fraction"  # A fraction is from 0 to 1.

_THRESHOLD = re.compile(r"\d[\d.e+-]*")  # This finds the threshold in a name such as 'mma@3' or '0.5px'.


class Meaning(NamedTuple):
    """The definition of a score.

    Attributes:
        family: The score's name, with N in place of its threshold if it has one, such as 'mma@N'.
        text: What is measured, and how it is averaged.
        unit: 'px', or 'fraction' for a number from 0 to 1.
        better: 'lower' or 'higher'.
    """

    family: str
    text: str
    unit: str
    better: str


class PairError(NamedTuple):
    """The name and the unit of the one number by which pairs are ranked."""

    name: str
    unit: str


def meaning_of(score: str, protocol: Protocol, coverage: Coverage) -> Meaning:
    """Return the definition of one of a protocol's scores. `coverage` tells what the scores were measured on."""
    if protocol.task in FIELD_TASKS:
        meanings = _field_meanings(protocol, judged_items(protocol, coverage))
    else:
        meanings = _match_meanings(protocol)
    by_family = {meaning.family: meaning for meaning in meanings}
    if score in by_family:
        return by_family[score]
    return by_family[_THRESHOLD.sub("N", score)]


def judged_items(protocol: Protocol, coverage: Coverage) -> str:
    """Return the plural noun for the things whose errors the scores and the error curve count."""
    if protocol.task in FIELD_TASKS:
        return " and ".join(unit for unit in coverage if unit != "pairs")
    if protocol.task == "matches":
        return "matches"
    return "pairs"


def pair_error(protocol: Protocol, has_control_points: bool) -> PairError:
    """Return what a pair's `error` in `Result.rows` is."""
    if protocol.task == "flow":
        return PairError("mean end-point error", _PIXELS)
    if protocol.task == "disparity":
        return PairError("mean disparity error", _PIXELS)
    if protocol.task == "pose":
        return PairError("pose error", _DEGREES)
    if protocol.task == "homography":
        return PairError("corner error", _PIXELS)
    if has_control_points:
        return PairError("median error at the control points", _PIXELS)
    return PairError("median match error", _PIXELS)


def _field_meanings(protocol: Protocol, points: str) -> list[Meaning]:
    """Return the definitions of the scores of a flow or a disparity, which are measured at `points`."""
    error = f"End-point error: the distance between the predicted and the true {protocol.task}"
    if protocol.subpixels:
        error += " (the nearest one, where a pixel has four)"
    if protocol.mean_error == "pooled":
        error += f", averaged over the {points} of all pairs together."
    else:
        error += ", averaged within each pair and then over the pairs."

    if protocol.mean_rates == "pooled":
        pooling = f"The {points} of all pairs count together."
    else:
        pooling = "It is taken in each pair, and averaged over the pairs."
    fraction = f"fraction of {points} whose error is"
    outliers = f"Outliers: the {fraction} over 3 px and also over 5% of the true {protocol.task}. {pooling}"
    above = f"The {fraction} over N px. {pooling}"
    below = f"The {fraction} under N px. {pooling}"
    area = f"The {fraction} within a threshold, averaged over thresholds up to 5 px. Smaller thresholds weigh more."

    meanings = [
        Meaning("epe", error, _PIXELS, "lower"),
        Meaning("fl", outliers, _FRACTION, "lower"),
        Meaning("d1", outliers, _FRACTION, "lower"),
        Meaning("badN", above, _FRACTION, "lower"),
        Meaning("wauc", f"{area} {pooling}", _FRACTION, "higher"),
    ]
    if protocol.rates == "below":
        meanings.append(Meaning("Npx", below, _FRACTION, "higher"))
    else:
        meanings.append(Meaning("Npx", above, _FRACTION, "lower"))
    return meanings


def _match_meanings(protocol: Protocol) -> list[Meaning]:
    """Return the definitions of the scores of matches, and of the geometry that is estimated from matches."""
    accuracy = (
        "Mean matching accuracy: the fraction of a pair's matches that are within N px of the ground truth, averaged "
        "over the pairs. A pair with no match scores 0."
    )
    median = (
        "The mean, over the pairs, of each pair's median distance between a match and the ground truth. One bad pair "
        "can dominate it, and a pair with no match is left out."
    )
    if protocol.transform == "fundamental":
        target = "the epipolar lines of a fundamental matrix"
    else:
        target = f"their place under the {TRANSFORM_NAMES[protocol.transform]}"
    control_points = (
        f"The fraction of a pair's control points that are within N px of {target} fitted to the model's matches, "
        "averaged over the pairs."
    )
    homography = (
        "The area under the curve of the fraction of pairs within each corner error, up to N px. The corner error is "
        "the mean distance between where the true homography and the one estimated from the matches put the corners."
    )
    pose = (
        "The area under the curve of the fraction of pairs within each pose error, up to N degrees. The pose is "
        "estimated from the matches, and its error is the larger of those in rotation and in direction of translation."
    )
    return [
        Meaning("mma@N", accuracy, _FRACTION, "higher"),
        Meaning("median_error", median, _PIXELS, "lower"),
        Meaning("pck@N", control_points, _FRACTION, "higher"),
        Meaning("homography_auc@N", homography, _FRACTION, "higher"),
        Meaning("pose_auc@N", pose, _FRACTION, "higher"),
    ]
