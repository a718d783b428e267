"""Scoring a flow or a disparity: at every pixel if the ground truth is dense, and otherwise at its listed matches."""

import math
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.camera import project_points
from ..transforms.geometry.matrices import invert, pixel_grid, project
from ..truth.pair import Pair
from ..truth.poses import POSE_KEYS, pose_keys
from .measured import NO_TRUTH, Coverage, Measured, UnfitProtocolError, account, curve_thresholds
from .protocols import Protocol

_DEPTH_AGREEMENT = 0.05  # Two depths agree if they differ by less than this fraction.
_MOST_VERTICAL_MOTION = 5  # The matches of a real stereo rig may move up or down by this many pixels.
_SUBPIXEL_OFFSETS = (-0.25, -0.25), (-0.25, 0.25), (0.25, -0.25), (0.25, 0.25)


class FlowErrors(NamedTuple):
    """The points of image 1 that were judged, their errors, and the lengths of their true flow. Each is (N,)."""

    x: Array
    y: Array
    errors: Array
    lengths: Array
    coverage: Coverage
    compared: "_Comparison"  # This has all points, judged or not, and every reason why a point is not judged.


class _Comparison(NamedTuple):
    """A prediction and its ground truth at the same points.

    Attributes:
        unit: What the points are called in the coverage.
        x, y: The points in image 1.
        predicted: The predicted flow, (2, ...).
        truths: The true flows, (2, ...) each. There are several if the ground truth has several samples per pixel.
        excluded: For each reason, a mask of the points that do not count.
    """

    unit: str
    x: Array
    y: Array
    predicted: Array
    truths: list[Array]
    excluded: dict[str, Array]


def measure_flow(pair: Pair, flow: Array, protocol: Protocol) -> Measured:
    """Score (2, H, W) displacements on the pair's view 1."""
    _, _, errors, lengths, coverage, _ = flow_errors(pair, flow, protocol)
    count = len(errors)
    parts = {"epe": _part(errors.sum(), count, protocol.mean_error)}
    for name, total in _rate_totals(errors, lengths, protocol).items():
        parts[name] = _part(total, count, protocol.mean_rates)
    mean_error = float(errors.mean()) if count else math.nan
    return Measured(parts, mean_error, count, coverage)


def _part(total: float, count: int, pooling: str) -> tuple[float, float]:
    """Return a pair's total and weight for one score. Each point weighs 1 if 'pooled', and otherwise each pair does."""
    if pooling == "pooled" or not count:
        return float(total), count
    return float(total) / count, 1


def _rate_totals(errors: Array, lengths: Array, protocol: Protocol) -> dict[str, float]:
    """Return, for each score that is a fraction of the points, how many points count towards it."""
    sorted_errors = np.sort(errors)

    def count_below(threshold: float) -> int:
        return int(np.searchsorted(sorted_errors, threshold))

    def count_above(threshold: float) -> int:
        return len(errors) - int(np.searchsorted(sorted_errors, threshold, "right"))

    outliers = ((errors > 3) & (errors > 0.05 * lengths)).sum()  # This is KITTI's definition.
    totals: dict[str, float] = {}
    if protocol.task == "disparity":
        totals["d1"] = outliers
        for threshold in protocol.thresholds:
            totals[f"bad{threshold:g}"] = count_above(threshold)
    else:
        totals["fl"] = outliers
        count_points = count_below if protocol.rates == "below" else count_above
        for threshold in protocol.thresholds:
            totals[f"{threshold:g}px"] = count_points(threshold)
    if protocol.subpixels and protocol.task == "flow":
        # The weighted area under the curve has 100 thresholds up to 5 px, of which the smaller weigh more.
        steps = np.arange(1, 101)
        within = [len(errors) - count_above(step / 20) for step in steps]
        totals["wauc"] = float(np.average(within, weights=101 - steps))
    for name, threshold in curve_thresholds(protocol).items():
        totals[name] = count_below(threshold)
    return totals


def flow_errors(pair: Pair, flow: Array, protocol: Protocol) -> FlowErrors:
    """Return the error of (2, H, W) displacements wherever the protocol counts it."""
    compare = _at_listed_matches if pair.truth.is_listed else _at_pixels
    unit, x, y, predicted, truths, excluded = compare(pair, flow, protocol)
    components = slice(2)
    if protocol.task == "disparity":
        _check_rectified(truths[0])
        components = slice(1)  # Only the horizontal component is scored.
    errors = np.min([np.linalg.norm((predicted - truth)[components], axis=0) for truth in truths], axis=0)
    lengths = np.max([np.linalg.norm(truth[components], axis=0) for truth in truths], axis=0)

    reasons = {
        NO_TRUTH: ~np.isfinite(errors),
        f"with a true motion of {protocol.max_truth:g} px or more": lengths >= protocol.max_truth,
        **excluded,
    }
    compared = _Comparison(unit, x, y, predicted, truths, reasons)
    is_judged, counts = account(errors.size, reasons)
    x, y, errors, lengths = (values.ravel()[is_judged] for values in np.broadcast_arrays(x, y, errors, lengths))
    return FlowErrors(x, y, errors, lengths, {unit: counts}, compared)


def _check_rectified(true_flow: Array) -> None:
    """Raise an error if over a tenth of the matches move too far up or down for a stereo pair."""
    vertical = true_flow[1]
    if (np.abs(vertical) > _MOST_VERTICAL_MOTION).sum() > 0.1 * np.isfinite(vertical).sum():
        raise UnfitProtocolError(
            "it is not a rectified stereo pair, since its matches move up or down: use the protocol 'flow'", "flow"
        )


def _at_pixels(pair: Pair, flow: Array, protocol: Protocol) -> _Comparison:
    """Compare at every pixel of view 1."""
    x, y = pixel_grid(pair.view1.size)
    needs_visibility = protocol.valid in ("visible", "consistent")
    aflow, occluded = pair.dense(needs_visibility)
    if protocol.subpixels and pair.truth.samples_per_pixel == 2:
        truths = []
        for dx, dy in _SUBPIXEL_OFFSETS:
            x2, y2 = pair.probe(x + dx, y + dy)
            truths.append(np.array([x2 - (x + dx), y2 - (y + dy)]))
    else:
        truths = [np.array([aflow[0] - x, aflow[1] - y])]

    excluded = {}
    if protocol.valid == "consistent" and pair.frames is not None:
        excluded = {"with no depth in image 2 that agrees": ~_is_consistent(pair, aflow)}
    elif needs_visibility:
        excluded = _not_visible(pair, aflow[0], aflow[1], occluded)
    return _Comparison("pixels", x, y, flow, truths, excluded)


def _at_listed_matches(pair: Pair, flow: Array, protocol: Protocol) -> _Comparison:
    """Compare at the exact positions of listed matches. A dense map of them would lose some, and round the rest."""
    listed = pair.matches(in_both_views=False)
    (x, y), (x2, y2) = listed.transpose(1, 2, 0)
    excluded = {}
    if protocol.valid in ("visible", "consistent") and len(listed):
        on_image1 = pair.view1.view_from_original.inverse()(x, y)
        on_image2 = pair.view2.view_from_original.inverse()(x2, y2)
        excluded = _not_visible(pair, x2, y2, pair.truth.occluded(*on_image1, *on_image2))
    true_flow = np.array([x2 - x, y2 - y])
    return _Comparison("control points", x, y, _bilinear(flow, x, y), [true_flow], excluded)


def _not_visible(pair: Pair, x2: Array, y2: Array, occluded: Array | None) -> dict[str, Array]:
    """Return a mask for each reason why a point cannot be seen in image 2."""
    excluded = {"out of view in image 2": ~pair.lands(x2, y2)}
    if occluded is not None:
        excluded["occluded"] = occluded
    return excluded


def _bilinear(values: Array, x: Array, y: Array) -> Array:
    """Interpolate (..., H, W) values at points. Points beyond the outer samples are extrapolated."""
    height, width = values.shape[-2:]
    left = np.floor(x).astype(int).clip(0, max(width - 2, 0))
    top = np.floor(y).astype(int).clip(0, max(height - 2, 0))
    right = np.minimum(left + 1, width - 1)
    bottom = np.minimum(top + 1, height - 1)
    across, down = x - left, y - top
    upper = values[..., top, left] * (1 - across) + values[..., top, right] * across
    lower = values[..., bottom, left] * (1 - across) + values[..., bottom, right] * across
    return upper * (1 - down) + lower * down


def _is_consistent(pair: Pair, aflow: Array) -> Array:
    """Return which pixels pass RoMa's test of depth consistency.

    A pixel passes if it lands within image 2, at the depth that is interpolated there. The interpolation does not
    leave out the holes of the depth map.
    """
    keys = {key: value.astype(np.float64) for key, value in pose_keys(pair, POSE_KEYS).items()}
    width, height = pair.view2.size
    depth = keys["depth1"]
    u, v = project(invert(keys["K1"]), *pixel_grid(pair.view1.size))
    expected_depth = project_points(keys["T_1to2"], u * depth, v * depth, depth)[2]
    # RoMa's limits are 0 and width - 1, in coordinates that put pixel corners at integers.
    lands = (aflow[0] > -0.5) & (aflow[0] < width - 1.5) & (aflow[1] > -0.5) & (aflow[1] < height - 1.5)
    x2, y2 = np.where(lands, aflow, 0)
    seen_depth = _bilinear(np.pad(keys["depth2"], 1), x2 + 1.0, y2 + 1.0)  # Beyond the border, the depth is zero.
    return lands & (np.abs(seen_depth - expected_depth) < _DEPTH_AGREEMENT * seen_depth)
