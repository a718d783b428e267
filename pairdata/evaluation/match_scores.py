"""Scoring matches one by one, and on sparse ground truth also by a transform that is fitted to them."""

import math

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import Matrix, inside
from ..truth.matches import local_jacobians
from ..truth.pair import Pair
from .estimators import FEWEST_MATCHES, estimate_transform
from .measured import JUDGED, NO_TRUTH, Measured, Parts, account, curve_thresholds
from .protocols import Protocol
from .trial import PredictedMatches

_MARGIN = 2  # A keypoint may lie this many pixels outside its image.
_ENOUGH = 10  # If under half of a pair's matches can be judged, it takes this many to score the pair.
_TOO_FEW = f"in pairs where fewer than {_ENOUGH} have ground truth"
_REPETITIVE = "in which most matches are copies of others, and count as often as they are given"
TRANSFORM_NAMES = {"homography": "homography", "affine": "affine map", "fundamental": "fundamental matrix"}


def measure_matches(pair: Pair, matches: PredictedMatches, protocol: Protocol) -> Measured:
    """Score matches on the pair's views. Where the ground truth is a list of control points, add `pck`."""
    if not pair.truth.is_known:
        raise ValueError("it has cameras but no dense ground truth: use the protocol 'pose'")
    one_by_one = _one_by_one(pair, matches, protocol)
    if not pair.truth.is_listed:
        return one_by_one
    fitted = _at_control_points(pair, matches, protocol)
    return Measured(
        parts=one_by_one.parts | fitted.parts,
        error=fitted.error,
        judged=one_by_one.judged,
        coverage=one_by_one.coverage | fitted.coverage,
        cautions=one_by_one.cautions + fitted.cautions,
    )


def true_matches(pair: Pair, xy1: Array) -> Array:
    """Return where (N, 2) points of view 1 are in view 2; NaN where unknown."""
    if not len(xy1):
        return xy1
    if pair.truth.is_listed:
        return _beside_listed_matches(pair.matches(in_both_views=False), xy1, pair.view1.size)
    x, y = pair.view1.view_from_original.inverse()(*xy1.T)
    x2, y2 = pair.truth.map(x, y)
    return np.stack(pair.view2.view_from_original(x2, y2), 1)


def _beside_listed_matches(listed: Array, xy1: Array, size: Size) -> Array:
    """Return where (N, 2) points of view 1 land, given only a list of matches.

    A point has ground truth only if a listed match starts on the same pixel. The point then moves with that match.
    """
    truth = np.full(xy1.shape, np.nan)
    if not len(listed):
        return truth
    listed_pixels = _pixel_numbers(listed[:, 0], size)
    asked_pixels = _pixel_numbers(xy1, size)
    order = np.argsort(listed_pixels, kind="stable")
    ranks = np.searchsorted(listed_pixels[order], asked_pixels).clip(max=len(listed) - 1)
    nearest = order[ranks]
    is_known = listed_pixels[nearest] == asked_pixels
    if is_known.any():
        beside = listed[nearest[is_known]]
        jacobians, fits = local_jacobians(listed, beside)
        jacobians[~fits] = np.eye(2)  # If a match's neighbours disagree, the point moves rigidly with the match.
        offsets = xy1[is_known] - beside[:, 0]
        truth[is_known] = beside[:, 1] + (jacobians @ offsets[..., None])[..., 0]
    return truth


def _pixel_numbers(points: Array, size: Size) -> Array:
    """Return the number of each point's nearest pixel. Points outside the image fall on a border one pixel wide."""
    nearest = np.floor(points + 0.5).clip(-1, size)
    columns, rows = (nearest + 1).astype(np.int64).T
    return rows * (size[0] + 2) + columns


def match_errors(pair: Pair, matches: PredictedMatches) -> Array:
    """Return each match's distance from the ground truth, (N,), with NaN where that is unknown."""
    errors = np.linalg.norm(true_matches(pair, matches.xy1) - matches.xy2, axis=1)
    # A point outside image 1 has no ground truth, but counts as wrong: the model may be answering at another size.
    size = np.array(pair.view1.size)
    centre = (size - 1) / 2
    is_outside = (np.abs(matches.xy1 - centre) > size / 2 + _MARGIN).any(axis=1)
    errors[is_outside] = math.hypot(*size)
    return errors


def _one_by_one(pair: Pair, matches: PredictedMatches, protocol: Protocol) -> Measured:
    """Score each match by its distance from the ground truth."""
    errors = match_errors(pair, matches)
    is_known = np.isfinite(errors)
    are_too_few = is_known.sum() < min(_ENOUGH, len(errors) / 2)
    is_judged, counts = account(len(errors), {NO_TRUTH: ~is_known, _TOO_FEW: is_known & are_too_few})
    errors = errors[is_judged]

    # A pair with no match at all scores 0. A pair whose matches cannot be judged is in no score.
    weight = 0.0 if are_too_few else 1.0
    thresholds = {f"mma@{threshold:g}": threshold for threshold in protocol.thresholds}
    thresholds |= curve_thresholds(protocol)
    parts: Parts = {}
    for name, threshold in thresholds.items():
        fraction_right = (errors <= threshold).sum() / max(len(errors), 1)
        parts[name] = fraction_right, weight
    if len(errors):
        error = float(np.median(errors))
        parts["median_error"] = error, 1
    else:
        error = math.nan if are_too_few else math.inf
        parts["median_error"] = 0, 0

    distinct = np.unique(np.hstack(matches), axis=0)
    cautions = (_REPETITIVE,) if len(distinct) < len(matches.xy1) / 2 else ()
    return Measured(parts, error, len(errors), {"matches": counts}, cautions)


def _at_control_points(pair: Pair, matches: PredictedMatches, protocol: Protocol) -> Measured:
    """Fit a transform to all matches, and score that transform at the control points.

    Few matches start on a control point, whereas a transform can be measured at every one.
    """
    listed = pair.matches(in_both_views=False)
    control = PredictedMatches(listed[:, 0], listed[:, 1])
    count = len(control.xy1)
    if not count:
        return Measured({}, math.nan, 0, {"control points": {JUDGED: 0}})
    errors = residuals(estimate_transform(matches, protocol), control, protocol.transform)
    parts: Parts = {}
    for threshold in protocol.thresholds:
        parts[f"pck@{threshold:g}"] = float((errors <= threshold).mean()), 1
    cautions = []
    missed = _largest_threshold_missed(control, protocol)
    if missed is not None:
        caution = (
            f"with control points that no {TRANSFORM_NAMES[protocol.transform]} fits within {missed:g} px, so that "
            "even exact matches lose pck there"
        )
        if protocol.transform != "fundamental":
            caution += ". For a rigid scene that is not flat, pass transform='fundamental'"
        cautions.append(caution)
    return Measured(parts, float(np.median(errors)), count, {"control points": {JUDGED: count}}, tuple(cautions))


def _largest_threshold_missed(control: PredictedMatches, protocol: Protocol) -> float | None:
    """Fit a transform to the control points themselves, to see whether any transform can reach a full score.

    Return the largest threshold by which it misses over a tenth of the points, or None if there is no such threshold.
    """
    if len(control.xy1) <= FEWEST_MATCHES[protocol.transform]:
        return None
    best = estimate_transform(control, protocol)
    if best is None:  # The points are degenerate, as on one line, so many transforms fit them.
        return None
    errors = residuals(best, control, protocol.transform)
    missed = [threshold for threshold in protocol.thresholds if (errors > threshold).mean() > 0.1]
    return max(missed, default=None)


def with_unseen_control_points(measured: Measured, pair: Pair) -> Measured:
    """Account for the listed matches that do not start on a real pixel of view 1, and so were not measured."""
    listed = pair.truth.matches
    counts = measured.coverage.get("control points")
    if listed is None or counts is None:
        return measured
    unseen = len(listed) - sum(counts.values())
    if not unseen:
        return measured
    counts = {**counts, "outside image 1 or masked there": unseen}
    cautions = measured.cautions
    x, y = listed[:, 0].T
    if inside(x, y, pair.view1.original_size).mean() < 0.9:
        cautions += ("with many control points outside image 1: they may be for the image at another size",)
    return measured._replace(coverage={**measured.coverage, "control points": counts}, cautions=cautions)


def residuals(matrix: Matrix | None, control: PredictedMatches, transform: str) -> Array:
    """Return by how many pixels a transform misses each control point; infinite if there is no transform."""
    if matrix is None:
        return np.full(len(control.xy1), math.inf)
    points1, points2 = (np.column_stack([xy, np.ones(len(xy))]) for xy in control)
    with np.errstate(divide="ignore", invalid="ignore"):
        if transform == "fundamental":
            # The error is the mean distance of the two points from each other's epipolar line.
            lines2 = points1 @ matrix.T
            lines1 = points2 @ matrix
            misfit = np.abs((lines2 * points2).sum(axis=1))
            distances2 = misfit / np.hypot(lines2[:, 0], lines2[:, 1])
            distances1 = misfit / np.hypot(lines1[:, 0], lines1[:, 1])
            errors = (distances2 + distances1) / 2
        else:
            moved = points1 @ matrix.T
            errors = np.linalg.norm(moved[:, :2] / moved[:, 2:] - control.xy2, axis=1)
    return np.where(np.isnan(errors), math.inf, errors)
