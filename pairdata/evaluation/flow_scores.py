"""Scoring a flow or a disparity: at every pixel of dense ground truth, or at the listed matches of sparse truth."""

import math
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.camera import project_points
from ..transforms.geometry.matrices import invert, pixel_grid, project
from ..truth.pair import Pair
from ..truth.poses import POSE_KEYS, pose_keys
from .measured import NO_TRUTH, Coverage, Measured, UnfitProtocolError, account, curve_thresholds
from .protocols import Protocol

_DEPTH_AGREEMENT = 0.05
_MOST_RISE = 5  # Pixels by which the matches of a real stereo rig may move up or down.


class FlowErrors(NamedTuple):
    """The points of image 1 that were judged. Each array is (N,)."""

    x: Array
    y: Array
    errors: Array
    lengths: Array  # Of the true motion.
    coverage: Coverage

    def as_map(self, size: Size) -> Array:
        """Return each error at its nearest pixel, (H, W), with NaN elsewhere."""
        errors = np.full(size[::-1], np.nan)
        columns = np.floor(self.x + 0.5).astype(int).clip(0, size[0] - 1)
        rows = np.floor(self.y + 0.5).astype(int).clip(0, size[1] - 1)
        errors[rows, columns] = self.errors
        return errors


class _Comparison(NamedTuple):
    """A prediction beside its ground truth, at the same points. The vectors are (2, ...)."""

    unit: str
    x: Array
    y: Array
    predicted: Array
    truths: list[Array]  # Several where the truth has more than one sample for a pixel.
    excluded: dict[str, Array]  # Which points do not count, by the reason.


def measure_flow(pair: Pair, flow: Array, protocol: Protocol) -> Measured:
    """Score (2, H, W) displacements on the pair's view 1."""
    _, _, errors, lengths, coverage = flow_errors(pair, flow, protocol)
    count, ranked = len(errors), np.sort(errors)

    def below(threshold: float) -> int:
        return int(np.searchsorted(ranked, threshold))

    def above(threshold: float) -> int:
        return count - int(np.searchsorted(ranked, threshold, "right"))

    def part(total: float, pooling: str) -> tuple[float, float]:
        if pooling == "pooled" or not count:
            return float(total), count
        return float(total) / count, 1

    outliers = ((errors > 3) & (errors > 0.05 * lengths)).sum()
    totals: dict[str, float]
    if protocol.task == "disparity":
        totals = {"d1": outliers} | {f"bad{t:g}": above(t) for t in protocol.thresholds}
    else:
        rate = below if protocol.rates == "below" else above
        totals = {"fl": outliers} | {f"{t:g}px": rate(t) for t in protocol.thresholds}
    if protocol.subpixels and protocol.task == "flow":
        steps = np.arange(1, 101)
        totals["wauc"] = float(np.average([count - above(step / 20) for step in steps], weights=101 - steps))
    totals |= {name: below(threshold) for name, threshold in curve_thresholds(protocol).items()}

    parts = {"epe": part(errors.sum(), protocol.mean_error)}
    parts |= {name: part(total, protocol.mean_rates) for name, total in totals.items()}
    return Measured(parts, float(errors.mean()) if count else math.nan, count, coverage)


def flow_errors(pair: Pair, flow: Array, protocol: Protocol) -> FlowErrors:
    """Return the error of (2, H, W) displacements wherever the protocol counts it."""
    compare = _at_listed_matches if pair.truth.is_listed else _at_pixels
    unit, x, y, predicted, truths, excluded = compare(pair, flow, protocol)
    axes = slice(2)
    if protocol.task == "disparity":
        _check_rectified(truths[0])
        axes = slice(1)
    errors = np.min([np.linalg.norm((predicted - truth)[axes], axis=0) for truth in truths], axis=0)
    lengths = np.max([np.linalg.norm(truth[axes], axis=0) for truth in truths], axis=0)
    too_long = f"with a true motion of {protocol.max_truth:g} px or more"
    reasons = {NO_TRUTH: ~np.isfinite(errors), too_long: lengths >= protocol.max_truth, **excluded}
    is_judged, counts = account(errors.size, reasons)
    x, y, errors, lengths = (values.ravel()[is_judged] for values in np.broadcast_arrays(x, y, errors, lengths))
    return FlowErrors(x, y, errors, lengths, {unit: counts})


def _check_rectified(true_flow: Array) -> None:
    rise = true_flow[1]
    if (np.abs(rise) > _MOST_RISE).sum() > 0.1 * np.isfinite(rise).sum():
        raise UnfitProtocolError(
            "it is no rectified stereo pair, since its matches move up or down: use the protocol 'flow'", "flow"
        )


def _at_pixels(pair: Pair, flow: Array, protocol: Protocol) -> _Comparison:
    x, y = pixel_grid(pair.view1.size)
    needs_visibility = protocol.valid in ("visible", "consistent")
    aflow, occluded = pair.dense(needs_visibility)
    truths = [np.array([aflow[0] - x, aflow[1] - y])]
    if protocol.subpixels and pair.truth.samples_per_pixel == 2:
        truths = []
        for dx, dy in ((-0.25, -0.25), (-0.25, 0.25), (0.25, -0.25), (0.25, 0.25)):
            x2, y2 = pair.probe(x + dx, y + dy)
            truths.append(np.array([x2 - (x + dx), y2 - (y + dy)]))

    excluded = {}
    if protocol.valid == "consistent" and pair.frames is not None:
        excluded = {"with no depth in image 2 that agrees": ~_is_consistent(pair, aflow)}
    elif needs_visibility:
        excluded = _not_visible(pair, aflow[0], aflow[1], occluded)
    return _Comparison("pixels", x, y, flow, truths, excluded)


def _at_listed_matches(pair: Pair, flow: Array, protocol: Protocol) -> _Comparison:
    """Compare at the matches' exact positions. The dense map that is made of them lacks some, and rounds the rest."""
    listed = pair.matches(in_both_views=False)
    (x, y), (x2, y2) = listed.transpose(1, 2, 0)
    excluded = {}
    if protocol.valid in ("visible", "consistent") and len(listed):
        on_image1 = pair.view1.view_from_original.inverse()(x, y)
        on_image2 = pair.view2.view_from_original.inverse()(x2, y2)
        excluded = _not_visible(pair, x2, y2, pair.truth.occluded(*on_image1, *on_image2))
    return _Comparison("control points", x, y, _bilinear(flow, x, y), [np.array([x2 - x, y2 - y])], excluded)


def _not_visible(pair: Pair, x2: Array, y2: Array, occluded: Array | None) -> dict[str, Array]:
    excluded = {"out of view in image 2": ~pair.lands(x2, y2)}
    if occluded is not None:
        excluded["occluded"] = occluded
    return excluded


def _bilinear(values: Array, x: Array, y: Array) -> Array:
    """Interpolate (..., H, W) values at points. The slope goes on beyond the outer samples."""
    height, width = values.shape[-2:]
    left = np.floor(x).astype(int).clip(0, max(width - 2, 0))
    top = np.floor(y).astype(int).clip(0, max(height - 2, 0))
    right, bottom = np.minimum(left + 1, width - 1), np.minimum(top + 1, height - 1)
    across, down = x - left, y - top
    upper = values[..., top, left] * (1 - across) + values[..., top, right] * across
    lower = values[..., bottom, left] * (1 - across) + values[..., bottom, right] * across
    return upper * (1 - down) + lower * down


def _is_consistent(pair: Pair, aflow: Array) -> Array:
    """RoMa's test: a point lands within image 2, and has the depth that is interpolated there, holes and all."""
    keys = {key: value.astype(np.float64) for key, value in pose_keys(pair, POSE_KEYS).items()}
    (width, height), depth = pair.view2.size, keys["depth1"]
    u, v = project(invert(keys["K1"]), *pixel_grid(pair.view1.size))
    expected_depth = project_points(keys["T_1to2"], u * depth, v * depth, depth)[2]
    # RoMa's limits are 0 and width - 1, in coordinates that put pixel corners at integers.
    lands = (aflow[0] > -0.5) & (aflow[0] < width - 1.5) & (aflow[1] > -0.5) & (aflow[1] < height - 1.5)
    x2, y2 = np.where(lands, aflow, 0)
    seen_depth = _bilinear(np.pad(keys["depth2"], 1), x2 + 1.0, y2 + 1.0)  # Beyond the rim, the depth is zero.
    return lands & (np.abs(seen_depth - expected_depth) < _DEPTH_AGREEMENT * seen_depth)
