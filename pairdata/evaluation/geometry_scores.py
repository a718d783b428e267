"""Scoring matches by the homography or the relative pose that RANSAC makes of them."""

import math

import numpy as np

from ..datasets.posed.meta import CAMERA_KEYS
from ..errors import DataError
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Matrix, corners, invert, project
from ..truth.pair import Pair
from ..truth.poses import pose_keys
from .estimators import estimate_homography, estimate_pose
from .measured import JUDGED, Measured, curve_thresholds
from .protocols import Protocol
from .trial import PredictedMatches, Trial

NO_BASELINE = "with almost no baseline, so that no model can tell the direction of the camera's motion"

_LEAST_PARALLAX = 2  # Pixels.
_FEWEST_WITNESSES = 20  # PredictedMatches from which the parallax can be judged.


def measure_homography(trial: Trial, matches: PredictedMatches, protocol: Protocol) -> Measured:
    truth = trial.scored.homography
    if truth is None:
        raise ValueError("it has no homography: use the protocol 'matches'")
    estimate, error = estimate_homography(matches, protocol), math.inf
    if estimate is not None:
        quad = corners(trial.sizes[0])
        if protocol.corners == "centres":
            quad = quad.clip(0, np.subtract(trial.sizes[0], 1))
        points = trial.scored_from_original[0] @ np.vstack([quad.T, np.ones(4)])
        found, true = estimate @ points, truth @ points
        with np.errstate(divide="ignore", invalid="ignore"):
            error = float(np.linalg.norm(found[:2] / found[2] - true[:2] / true[2], axis=0).mean())
    return _by_error("homography_auc", math.inf if math.isnan(error) else error, matches, protocol)


def measure_pose(trial: Trial, matches: PredictedMatches, protocol: Protocol) -> Measured:
    keys = pose_keys(trial.scored, CAMERA_KEYS)
    intrinsics1, intrinsics2, motion = (keys[key].astype(np.float64) for key in CAMERA_KEYS)
    if not np.isfinite(motion).all():
        raise ValueError("it has no cameras: use the protocol 'matches' or 'flow'")
    pose, error = estimate_pose(matches, intrinsics1, intrinsics2, protocol), protocol.failure
    if pose is not None:
        # Angles come from atan2, since the arccosine of a number near 1 turns rounding into hundredths of a degree.
        turn, true, found = pose[0].T @ motion[:3, :3], motion[:3, 3], pose[1]
        rotation = math.atan2(np.linalg.norm(turn - turn.T) / math.sqrt(2), np.trace(turn) - 1)
        direction = math.atan2(np.linalg.norm(np.cross(true, found)), abs(true @ found))
        if math.isfinite(rotation + direction):
            error = math.degrees(max(rotation, direction))
    measured = _by_error("pose_auc", error, matches, protocol)
    if _lacks_baseline(trial.scored, matches, intrinsics2 @ motion[:3, :3] @ invert(intrinsics1)):
        return measured._replace(cautions=(NO_BASELINE,))
    return measured


def _lacks_baseline(pair: Pair, matches: PredictedMatches, by_rotation: Matrix) -> bool:
    """Whether the cameras are at one place, or their rotation alone explains the motion of four points in five.

    Poses have no unit, so only the images can say whether a baseline is short. The ground truth speaks for them if
    there is any, and otherwise the model's matches do.
    """
    centre1, centre2 = (frame.camera.world_from_camera[:3, 3] for frame in pair.frames or ())
    if np.linalg.norm(centre1 - centre2) <= 1e-9 * np.linalg.norm(centre1):
        return True
    witnesses = _some_true_matches(pair)
    if len(witnesses) < _FEWEST_WITNESSES:
        witnesses = np.stack(matches, axis=1)
    if len(witnesses) < _FEWEST_WITNESSES:
        return False
    (x1, y1), (x2, y2) = witnesses.transpose(1, 2, 0)
    x, y = project(by_rotation, x1, y1)
    return bool((np.hypot(x - x2, y - y2) < _LEAST_PARALLAX).mean() >= 0.8)


def _some_true_matches(pair: Pair) -> Array:
    """Return (N, 2, 2) true matches from all over view 1. There are none if only the cameras are known."""
    if pair.truth.is_listed:
        return pair.matches()
    width, height = pair.view1.size
    x, y = (axis.ravel() for axis in np.meshgrid(np.linspace(0, width - 1, 48), np.linspace(0, height - 1, 48)))
    try:
        x2, y2 = pair.probe(x, y)
    except DataError:  # The pose benchmarks are downloaded without the depth maps that their indexes name.
        return np.zeros((0, 2, 2))
    return np.stack([x, y, x2, y2], axis=1)[pair.lands(x2, y2)].reshape(-1, 2, 2)


def _by_error(score: str, error: float, matches: PredictedMatches, protocol: Protocol) -> Measured:
    """Give the pair's part of the area under a curve of steps. `Tally` makes it the area under straight lines."""
    parts = {f"{score}@{t:g}": (max(0, 1 - error / t), 1.0) for t in protocol.thresholds}
    parts |= {name: (float(error < t), 1.0) for name, t in curve_thresholds(protocol).items()}
    return Measured(parts, error, len(matches.xy1), {"matches": {JUDGED: len(matches.xy1)}})
