"""A model's answer for one pair beside the ground truth, with the errors that the scores were made of.

All positions and errors are in the pixels in which the pair was scored.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from ..datasets.posed.meta import CAMERA_KEYS
from ..device.epipolar import epipolar_distance
from ..evaluation.estimators import estimate_transform
from ..evaluation.flow_scores import flow_errors
from ..evaluation.match_scores import TRANSFORM_NAMES, match_errors, residuals, true_matches
from ..evaluation.measured import NO_TRUTH
from ..evaluation.protocols import FIELD_TASKS, Protocol
from ..evaluation.trial import PredictedFlow, PredictedMatches, Trial
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import invert
from ..truth.pair import Pair
from ..truth.poses import pose_keys

_SPARSE = 0.02  # If a smaller fraction of the pixels has ground truth, a map would not show them, so points are drawn.
_POINT_ERROR = "The distance between the predicted and the true place."
_LINE_ERROR = "The mean distance of both points from each other's epipolar line. It misses errors along the line."


class Captions(NamedTuple):
    """What the ground truth, the prediction and the error are, in a sentence each."""

    truth: str
    prediction: str
    error: str


class ComparedFlow(NamedTuple):
    """A true and a predicted flow, (2, H, W) each.

    Attributes:
        errors: The error of each pixel, (H, W), with NaN where it is not judged.
        excluded: For each reason why pixels are not judged, their (H, W) mask. The first reason that applies counts.
    """

    truth: Array
    prediction: Array
    errors: Array
    excluded: dict[str, Array]
    captions: Captions
    is_disparity: bool


class ComparedPoints(NamedTuple):
    """Points of image 1, (N, 2), with their true and their predicted places in image 2.

    Places are points, (N, 2), or else epipolar lines, (N, 3), on which a x + b y + c is zero. They are NaN if unknown.

    Attributes:
        errors: The error of each point, (N,), with NaN where it is not judged.
        excluded: For each reason why points are not judged, their (N,) mask. The first reason that applies counts.
        noun: What the points are called, in the plural.
    """

    starts: Array
    truth: Array
    prediction: Array
    errors: Array
    excluded: dict[str, Array]
    captions: Captions
    noun: str

    @property
    def has_lines(self) -> bool:
        """Whether the true or the predicted places are epipolar lines."""
        return self.truth.shape[1] == 3 or self.prediction.shape[1] == 3


def compared(
    trial: Trial, answer: PredictedFlow | PredictedMatches, protocol: Protocol
) -> ComparedFlow | ComparedPoints:
    """Set a model's answer beside the ground truth by which the protocol judges it."""
    pair = trial.scored
    if protocol.task in FIELD_TASKS and isinstance(answer, PredictedFlow):
        return _flow(pair, trial.flow(answer), protocol)
    matches = trial.matches(answer)
    source = "The model's matches."
    if isinstance(answer, PredictedFlow):
        source = "Matches drawn from the model's flow."
    if protocol.task == "pose":
        return _against_cameras(pair, matches, source)
    if protocol.task == "matches" and pair.truth.is_listed:
        return _at_control_points(pair, matches, protocol)
    return _against_true_matches(pair, matches, source)


def error_range(errors: Array) -> tuple[float, float]:
    """Return the ends of a logarithmic colour bar. The top is the first round number above 99% of the errors."""
    finite = errors[np.isfinite(errors)]
    largest = 10.0
    if len(finite):
        largest = max(float(np.percentile(finite, 99)), 0.1)
    decade = 10.0 ** math.floor(math.log10(largest))
    high = next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= largest)
    return min(0.1, high / 100), high


def _flow(pair: Pair, flow: Array, protocol: Protocol) -> ComparedFlow | ComparedPoints:
    """Compare a flow with the ground truth: as maps, or as points if the ground truth is a list or is very sparse."""
    judged = flow_errors(pair, flow, protocol)
    unit, x, y, prediction, truths, excluded = judged.compared
    truth = _nearest_truth(truths, prediction)
    has_truth = np.isfinite(truth).all(axis=0)
    errors = np.full(has_truth.shape, np.nan)
    errors[~np.any(list(excluded.values()), axis=0)] = judged.errors

    task = protocol.task
    error_caption = f"The distance between the predicted and the true {task}."
    if not pair.truth.is_listed and not 0 < has_truth.mean() < _SPARSE:
        truth_caption = f"The true {task} of image 1."
        if len(truths) > 1:
            truth_caption += " Of a pixel's four samples, the one nearest to the prediction is shown and scored."
        captions = Captions(truth_caption, f"The model's predicted {task}.", error_caption)
        return ComparedFlow(truth, prediction, errors, excluded, captions, task == "disparity")

    starts = np.stack(np.broadcast_arrays(x, y))[:, has_truth].T
    return ComparedPoints(
        starts=starts,
        truth=starts + truth[:, has_truth].T,
        prediction=starts + prediction[:, has_truth].T,
        errors=errors[has_truth],
        excluded={reason: mask[has_truth] for reason, mask in excluded.items() if reason != NO_TRUTH},
        captions=Captions("The labelled points.", f"Where the predicted {task} takes those points.", error_caption),
        noun=unit,
    )


def _nearest_truth(truths: list[Array], prediction: Array) -> Array:
    """Return, of each pixel's samples of the true flow, the one nearest to the prediction, which is the one scored."""
    distances = np.linalg.norm(np.array(truths) - prediction, axis=1)
    return np.choose(distances.argmin(axis=0), truths)


def _against_true_matches(pair: Pair, matches: PredictedMatches, source: str) -> ComparedPoints:
    errors = match_errors(pair, matches)
    captions = Captions(
        "Where the model's points of image 1 truly are in image 2.",
        source,
        _POINT_ERROR,
    )
    truth = true_matches(pair, matches.xy1)
    return ComparedPoints(matches.xy1, truth, matches.xy2, errors, {NO_TRUTH: np.isnan(errors)}, captions, "matches")


def _against_cameras(pair: Pair, matches: PredictedMatches, source: str) -> ComparedPoints:
    """Judge matches by their distance from the epipolar lines of the true cameras."""
    cameras = {key: value.astype(np.float64) for key, value in pose_keys(pair, CAMERA_KEYS).items()}
    batch = {key: torch.from_numpy(value)[None] for key, value in cameras.items()}
    xy1, xy2 = (torch.from_numpy(points)[None] for points in matches)
    errors = epipolar_distance(xy1, xy2, batch)[0].numpy()

    rotation, baseline = cameras["T_1to2"][:3, :3], cameras["T_1to2"][:3, 3]
    essential = np.cross(baseline, rotation, axisb=0, axisc=0)
    fundamental = invert(cameras["K2"]).T @ essential @ invert(cameras["K1"])
    captions = Captions(
        "The true cameras put each point on a line in image 2: its epipolar line.",
        source,
        _LINE_ERROR,
    )
    lines = _epipolar_lines(fundamental, matches.xy1)
    excluded = {"with no epipolar line, as the cameras are at one place": np.isnan(errors)}
    return ComparedPoints(matches.xy1, lines, matches.xy2, errors, excluded, captions, "matches")


def _at_control_points(pair: Pair, matches: PredictedMatches, protocol: Protocol) -> ComparedPoints:
    """Compare the control points with where they are put by the transform that is fitted to the model's matches."""
    listed = pair.matches(in_both_views=False)
    control = PredictedMatches(listed[:, 0], listed[:, 1])
    matrix = estimate_transform(matches, protocol)
    transform = TRANSFORM_NAMES[protocol.transform]
    error_caption = _POINT_ERROR
    if matrix is None:
        prediction = np.full(control.xy1.shape, np.nan)
        caption = f"None: no {transform} could be fitted to the model's matches."
    elif protocol.transform == "fundamental":
        prediction = _epipolar_lines(matrix, control.xy1)
        caption = "Their epipolar lines, by a fundamental matrix fitted to the model's matches."
        error_caption = _LINE_ERROR
    else:
        moved = _homogeneous(control.xy1) @ matrix.T
        prediction = _divided(moved[:, :2], moved[:, 2])
        caption = f"Their places by the {transform} fitted to the model's matches."
    errors = residuals(matrix, control, protocol.transform)
    captions = Captions("The dataset's control points.", caption, error_caption)
    return ComparedPoints(control.xy1, control.xy2, prediction, errors, {}, captions, "control points")


def _epipolar_lines(fundamental: Array, points: Array) -> Array:
    """Return the lines in image 2 of points of image 1, scaled so that a x + b y + c is a distance in pixels."""
    lines = _homogeneous(points) @ fundamental.T
    return _divided(lines, np.hypot(lines[:, 0], lines[:, 1]))


def _homogeneous(points: Array) -> Array:
    return np.column_stack([points, np.ones(len(points))])


def _divided(rows: Array, divisors: Array) -> Array:
    """Divide each row by its divisor, or make it NaN if that is zero."""
    return rows / np.where(divisors == 0, np.nan, divisors)[:, None]
