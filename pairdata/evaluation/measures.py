"""What one pair adds to each score."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..datasets.posed_meta import CAMERA_KEYS
from ..transforms.basics.types import Array
from ..transforms.geometry.camera import project_points
from ..transforms.geometry.matrices import corners, invert, pixel_grid, project
from ..truth.pair import Pair
from ..truth.poses import POSE_KEYS, pose_keys
from .estimators import estimate_homography, estimate_pose
from .protocols import Protocol
from .trial import Flow, Matches, Trial

CURVE_STEPS = 20
_AGREEMENT = 0.05
_MOST_RISE, _RIM = 5, 2  # Pixels: by which a real rig is unrectified, and a keypoint may overshoot its image.


class Measured(NamedTuple):
    """Every score is a sum of parts over a sum of weights, apart from the last step of an area under a curve."""

    parts: dict[str, tuple[float, float]]
    error: float  # One number for the pair, by which the worst are found. Infinite for a failure, NaN if unjudged.
    judged: int  # Pixels or matches.


class WrongKindError(ValueError):
    """A model gives matches where flow is needed."""


def curve_thresholds(protocol: Protocol) -> list[float]:
    return [max(protocol.thresholds) * step / CURVE_STEPS for step in range(1, CURVE_STEPS + 1)]


def measure(trial: Trial, answer: Flow | Matches, protocol: Protocol) -> Measured:
    if protocol.task in ("matches", "homography", "pose"):
        scorer = {"matches": _matches, "homography": _homography, "pose": _pose}[protocol.task]
        return scorer(trial, trial.matches(answer), protocol)
    if not isinstance(answer, Flow):
        raise WrongKindError(f"the protocol {protocol.name!r} scores flow, but the model gives matches: use 'matches'")
    errors, lengths = flow_errors(trial.scored, trial.flow(answer), protocol)
    known = np.isfinite(errors)
    errors, lengths, count = errors[known], lengths[known], int(known.sum())

    def mean(total: float, pooling: str) -> tuple[float, float]:
        return (float(total), count) if pooling == "pooled" or not count else (float(total) / count, 1)

    outliers, ranked = ((errors > 3) & (errors > 0.05 * lengths)).sum(), np.sort(errors)
    below, above = (lambda t: np.searchsorted(ranked, t)), (lambda t: count - np.searchsorted(ranked, t, "right"))
    if protocol.task == "disparity":
        counts: dict[str, Any] = {"d1": outliers, **{f"bad{t:g}": above(t) for t in protocol.thresholds}}
    else:
        rate = below if protocol.rates == "below" else above
        counts = {"fl": outliers, **{f"{t:g}px": rate(t) for t in protocol.thresholds}}
    if protocol.subpixels and protocol.task == "flow":
        steps = np.arange(1, 101)
        counts["wauc"] = np.average(count - above(steps / 20), weights=101 - steps)
    counts |= {f"curve {k}": below(t) for k, t in enumerate(curve_thresholds(protocol))}
    parts = {name: mean(total, protocol.mean_rates) for name, total in counts.items()}
    return Measured(
        {"epe": mean(errors.sum(), protocol.mean_error), **parts}, errors.mean() if count else math.nan, count
    )


def flow_errors(pair: Pair, flow: Array, protocol: Protocol) -> tuple[Array, Array]:
    """Each pixel's error, NaN where it does not count, and the length of its true motion; (H, W) each."""
    x, y = pixel_grid(pair.view1.size)
    aflow, occluded = pair.dense(protocol.valid in ("visible", "consistent"))
    truths = [np.array([aflow[0] - x, aflow[1] - y])]
    if protocol.subpixels and pair.truth.samples_per_pixel == 2:
        places = [(x + dx, y + dy) for dx in (-0.25, 0.25) for dy in (-0.25, 0.25)]
        truths = [np.array([a - b for a, b in zip(pair.probe(*place), place, strict=True)]) for place in places]
    if (
        protocol.task == "disparity"
        and (np.abs(truths[0][1]) > _MOST_RISE).sum() > 0.1 * np.isfinite(truths[0][1]).sum()
    ):
        raise ValueError("it is no rectified stereo pair, since its matches move up or down: use the protocol 'flow'")
    axes = slice(1 if protocol.task == "disparity" else 2)
    errors = np.min([np.linalg.norm((flow - truth)[axes], axis=0) for truth in truths], axis=0)
    lengths = np.max([np.linalg.norm(truth[axes], axis=0) for truth in truths], axis=0)
    counts = lengths < protocol.max_truth
    if protocol.valid == "consistent" and pair.truth.frames is not None:
        counts &= _is_consistent(pair, aflow)
    elif protocol.valid in ("visible", "consistent"):
        counts &= pair.lands(*aflow) & (True if occluded is None else ~occluded)
    return np.where(counts, errors, np.nan), lengths


def _is_consistent(pair: Pair, aflow: Array) -> Array:
    """RoMa's test: a point lands within image 2, and has the depth that is interpolated there, holes and all."""
    keys = {key: value.astype(np.float64) for key, value in pose_keys(pair, POSE_KEYS).items()}
    (width, height), depth = pair.view2.size, keys["depth1"]
    u, v = project(invert(keys["K1"]), *pixel_grid(pair.view1.size))
    moved = project_points(keys["T_1to2"], u * depth, v * depth, depth)[2]
    # Its limits are 0 and width - 1 where pixel corners are at integers.
    lands = (aflow[0] > -0.5) & (aflow[0] < width - 1.5) & (aflow[1] > -0.5) & (aflow[1] < height - 1.5)
    (left, top), (dx, dy) = (part := np.divmod(np.where(lands, aflow, 0) + 1.0, 1))[0].astype(int), part[1]
    padded = np.pad(keys["depth2"], 1)
    upper, lower = (padded[row, left] * (1 - dx) + padded[row, left + 1] * dx for row in (top, top + 1))
    seen = upper * (1 - dy) + lower * dy
    return lands & (np.abs(seen - moved) < _AGREEMENT * seen)


def true_matches(pair: Pair, xy1: Array) -> Array:
    """Where (N, 2) points of view 1 are in view 2; NaN where unknown."""
    if pair.truth.is_listed:  # Known only at the pixels of the listed matches.
        aflow, pixels = pair.dense(False)[0], np.floor(xy1 + 0.5).astype(int)
        columns, rows = pixels.clip(0, np.subtract(pair.view1.size, 1)).T
        return np.where((pixels == np.stack([columns, rows], 1)), aflow[:, rows, columns].T + xy1 - pixels, np.nan)
    if not len(xy1):
        return xy1
    x, y = pair.view1.view_from_original.inverse()(*xy1.T)
    return np.stack(pair.view2.view_from_original(*pair.truth.map(x, y)), 1)


def _matches(trial: Trial, matches: Matches, protocol: Protocol) -> Measured:
    if not trial.scored.truth.is_known:
        raise ValueError("it has cameras but no dense truth: use the protocol 'pose'")
    errors = np.linalg.norm(true_matches(trial.scored, matches.xy1) - matches.xy2, axis=1)
    # A point that is not even in image 1 has no truth, but is wrong. The model may be answering at another size.
    size = np.array(trial.scored.view1.size)
    errors[(np.abs(matches.xy1 - (size - 1) / 2) > size / 2 + _RIM).any(axis=1)] = math.hypot(*size)
    # A pair with no match scores 0. One whose matches all lie where nothing is known cannot be judged.
    weight, errors = float(not len(errors) or np.isfinite(errors).any()), errors[np.isfinite(errors)]
    named = {f"mma@{t:g}": t for t in protocol.thresholds}
    named |= {f"curve {k}": t for k, t in enumerate(curve_thresholds(protocol))}
    parts = {name: ((errors <= t).sum() / max(len(errors), 1), weight) for name, t in named.items()}
    median = float(np.median(errors)) if len(errors) else math.inf if weight else math.nan
    return Measured(parts | {"median_error": (median, 1) if len(errors) else (0, 0)}, median, len(errors))


def _homography(trial: Trial, matches: Matches, protocol: Protocol) -> Measured:
    if (truth := trial.scored.homography) is None:
        raise ValueError("it has no homography: use the protocol 'matches'")
    error = math.inf
    if (estimate := estimate_homography(matches, protocol)) is not None:
        quad = corners(trial.sizes[0])
        quad = quad if protocol.corners == "outer" else quad.clip(0, np.subtract(trial.sizes[0], 1))
        points = trial.scored_from_original[0] @ np.vstack([quad.T, np.ones(4)])
        with np.errstate(divide="ignore", invalid="ignore"):
            found, true = ((moved := matrix @ points)[:2] / moved[2] for matrix in (estimate, truth))
            error = float(np.nan_to_num(np.linalg.norm(found - true, axis=0).mean(), nan=math.inf, posinf=math.inf))
    return _by_error("homography_auc", error, len(matches.xy1), protocol)


def _pose(trial: Trial, matches: Matches, protocol: Protocol) -> Measured:
    keys = pose_keys(trial.scored, CAMERA_KEYS)
    first, second, motion = (keys[key].astype(np.float64) for key in CAMERA_KEYS)
    if not np.isfinite(motion).all():
        raise ValueError("it has no cameras: use the protocol 'matches' or 'flow'")
    error = protocol.failure
    if (pose := estimate_pose(matches, first, second, protocol)) is not None:
        # By atan2, since the arccosine of a number near 1 turns rounding into hundredths of a degree.
        turn, (true, found) = pose[0].T @ motion[:3, :3], (motion[:3, 3], pose[1])
        rotation = math.atan2(np.linalg.norm(turn - turn.T) / math.sqrt(2), np.trace(turn) - 1)
        direction = math.atan2(np.linalg.norm(np.cross(true, found)), abs(true @ found))
        error = math.degrees(max(rotation, direction)) if math.isfinite(rotation + direction) else error
    return _by_error("pose_auc", error, len(matches.xy1), protocol)


def _by_error(score: str, error: float, count: int, protocol: Protocol) -> Measured:
    """The area under the curve of steps. `scores.py` makes it that under straight lines."""
    parts = {f"{score}@{t:g}": (max(0, 1 - error / t), 1.0) for t in protocol.thresholds}
    parts |= {f"curve {k}": (float(error < t), 1.0) for k, t in enumerate(curve_thresholds(protocol))}
    return Measured(parts, error, count)
