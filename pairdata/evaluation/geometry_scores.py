"""Scoring matches by the homography or the relative pose that RANSAC estimates from them."""

import math

import numpy as np

from ..datasets.posed.meta import CAMERA_KEYS
from ..errors import DataError
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Matrix, corners, invert, project
from ..truth.pair import Pair
from ..truth.poses import pose_keys
from .estimators import Pose, estimate_homography, estimate_pose
from .measured import JUDGED, Measured, curve_thresholds
from .protocols import Protocol
from .trial import PredictedMatches, Trial

NO_BASELINE = "with almost no baseline, so that no model can tell the direction of the camera's motion"

_LEAST_PARALLAX = 2  # A point that moves fewer pixels than this, apart from the rotation, shows no baseline.
_FEWEST_FOR_PARALLAX = 20  # It takes this many matches to judge the parallax.
_PROBES_PER_SIDE = 48


def measure_homography(trial: Trial, matches: PredictedMatches, protocol: Protocol) -> Measured:
    """Score matches by the mean corner error of the homography that is estimated from them."""
    truth = trial.scored.homography
    if truth is None:
        raise ValueError("it has no homography: use the protocol 'matches'")
    estimate = estimate_homography(matches, protocol)
    error = math.inf if estimate is None else _corner_error(trial, estimate, truth, protocol)
    return _measured_from_error("homography_auc", error, matches, protocol)


def _corner_error(trial: Trial, estimate: Matrix, truth: Matrix, protocol: Protocol) -> float:
    """Return the mean distance between where two homographies put the corners of image 1; infinite if undefined."""
    original_corners = corners(trial.sizes[0])
    if protocol.corners == "centres":
        original_corners = original_corners.clip(0, np.subtract(trial.sizes[0], 1))
    scored_corners = trial.scored_from_original[0] @ np.vstack([original_corners.T, np.ones(4)])
    estimated = estimate @ scored_corners
    true = truth @ scored_corners
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = np.linalg.norm(estimated[:2] / estimated[2] - true[:2] / true[2], axis=0)
        error = float(distances.mean())
    return math.inf if math.isnan(error) else error


def measure_pose(trial: Trial, matches: PredictedMatches, protocol: Protocol) -> Measured:
    """Score matches by the angular error of the relative pose that is estimated from them."""
    keys = pose_keys(trial.scored, CAMERA_KEYS)
    intrinsics1, intrinsics2, motion = (keys[key].astype(np.float64) for key in CAMERA_KEYS)
    if not np.isfinite(motion).all():
        raise ValueError("it has no cameras: use the protocol 'matches' or 'flow'")
    pose = estimate_pose(matches, intrinsics1, intrinsics2, protocol)
    error = protocol.failure if pose is None else _pose_error(pose, motion, protocol.failure)
    measured = _measured_from_error("pose_auc", error, matches, protocol)
    rotation_homography = intrinsics2 @ motion[:3, :3] @ invert(intrinsics1)
    if _lacks_baseline(trial.scored, matches, rotation_homography):
        return measured._replace(cautions=(NO_BASELINE,))
    return measured


def _pose_error(pose: Pose, true_motion: Array, failure: float) -> float:
    """Return the larger of the errors in rotation and in the translation's direction, in degrees.

    The sign of the translation is ignored. If either angle is undefined, the result is `failure`.
    """
    rotation, translation = pose
    true_translation = true_motion[:3, 3]
    residual = rotation.T @ true_motion[:3, :3]
    # The angles come from atan2, since the arccosine of a number near 1 turns rounding into hundredths of a degree.
    rotation_error = math.atan2(np.linalg.norm(residual - residual.T) / math.sqrt(2), np.trace(residual) - 1)
    direction_error = math.atan2(
        np.linalg.norm(np.cross(true_translation, translation)), abs(true_translation @ translation)
    )
    if not math.isfinite(rotation_error + direction_error):
        return failure
    return math.degrees(max(rotation_error, direction_error))


def _lacks_baseline(pair: Pair, matches: PredictedMatches, rotation_homography: Matrix) -> bool:
    """Return whether the cameras coincide, or their rotation alone explains the motion of four points in five.

    Poses have no unit, so only the images can say whether a baseline is short. The motion is taken from the ground
    truth if that has enough matches, and otherwise from the model's matches.
    """
    centre1, centre2 = (frame.camera.world_from_camera[:3, 3] for frame in pair.frames or ())
    if np.linalg.norm(centre1 - centre2) <= 1e-9 * np.linalg.norm(centre1):
        return True
    points = _some_true_matches(pair)
    if len(points) < _FEWEST_FOR_PARALLAX:
        points = np.stack(matches, axis=1)
    if len(points) < _FEWEST_FOR_PARALLAX:
        return False
    (x1, y1), (x2, y2) = points.transpose(1, 2, 0)
    x, y = project(rotation_homography, x1, y1)
    parallax = np.hypot(x - x2, y - y2)
    return bool((parallax < _LEAST_PARALLAX).mean() >= 0.8)


def _some_true_matches(pair: Pair) -> Array:
    """Return (N, 2, 2) true matches from all over view 1. There are none if only the cameras are known."""
    if pair.truth.is_listed:
        return pair.matches()
    width, height = pair.view1.size
    columns = np.linspace(0, width - 1, _PROBES_PER_SIDE)
    rows = np.linspace(0, height - 1, _PROBES_PER_SIDE)
    x, y = (axis.ravel() for axis in np.meshgrid(columns, rows))
    try:
        x2, y2 = pair.probe(x, y)
    except DataError:  # The pose benchmarks are downloaded without the depth maps that their indexes name.
        return np.zeros((0, 2, 2))
    matches = np.stack([x, y, x2, y2], axis=1).reshape(-1, 2, 2)
    return matches[pair.lands(x2, y2)]


def _measured_from_error(score: str, error: float, matches: PredictedMatches, protocol: Protocol) -> Measured:
    """Return a pair's part of the areas under the cumulative error curve.

    The parts are for a curve of steps. `Tally` turns their sum into the area under straight lines.
    """
    parts = {f"{score}@{threshold:g}": (max(0, 1 - error / threshold), 1.0) for threshold in protocol.thresholds}
    for name, threshold in curve_thresholds(protocol).items():
        parts[name] = float(error < threshold), 1.0
    count = len(matches.xy1)
    return Measured(parts, error, count, {"matches": {JUDGED: count}})
