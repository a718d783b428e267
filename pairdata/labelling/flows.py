"""Chaining flows, and checking a forward flow against the backward flow.

A flow is a float32 (H, W, 2) array of displacements, with NaN where unknown.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import inside

_MOST_ROUND_TRIP_ERROR = 0.5  # Following the forward and then the backward flow may miss the start by this many pixels.
_MOST_NEIGHBOUR_DIFFERENCE = 1.0  # Neighbours whose flows differ by more pixels than this lie on different surfaces.


def landing(flow: Array) -> tuple[Array, Array]:
    """Return the x and the y to which each pixel moves."""
    height, width = flow.shape[:2]
    x = np.arange(width, dtype=np.float32)
    y = np.arange(height, dtype=np.float32)[:, None]
    return flow[..., 0] + x, flow[..., 1] + y


def length(flow: Array) -> Array:
    """Return the length of each displacement."""
    return np.hypot(flow[..., 0], flow[..., 1])


def chained(flows: Sequence[Array]) -> Array:
    """Return the flow that results from following each flow after the other.

    A point is lost once it leaves the frame, or lands next to a motion boundary or an unknown pixel.
    """
    total = flows[0]
    for flow in flows[1:]:
        x, y = landing(total)
        total = total + _sampled(flow, x, y)
    return total


def agreed(forward: Array, backward: Array) -> Array:
    """Return the forward flow where the backward flow leads back to the start, and NaN elsewhere."""
    round_trip = chained([forward, backward])
    is_consistent = length(round_trip) <= _MOST_ROUND_TRIP_ERROR
    return np.where(is_consistent[..., None], forward, np.float32(np.nan))


def _sampled(flow: Array, x: Array, y: Array) -> Array:
    """Interpolate a flow bilinearly at points. The result is NaN outside the frame, and across a motion boundary."""
    height, width = flow.shape[:2]
    is_known = inside(x, y, (width, height))
    x = np.where(is_known, x, 0).clip(0, width - 1)
    y = np.where(is_known, y, 0).clip(0, height - 1)
    left, right = np.floor(x), np.ceil(x)
    top, bottom = np.floor(y), np.ceil(y)

    # OpenCV only fetches the corners. Its own interpolation may round positions to 1/32 px, which would add up.
    top_left = cv2.remap(flow, left, top, cv2.INTER_NEAREST)
    top_right = cv2.remap(flow, right, top, cv2.INTER_NEAREST)
    bottom_left = cv2.remap(flow, left, bottom, cv2.INTER_NEAREST)
    bottom_right = cv2.remap(flow, right, bottom, cv2.INTER_NEAREST)
    diagonal_difference = np.maximum(length(top_left - bottom_right), length(top_right - bottom_left))
    is_known &= diagonal_difference <= _MOST_NEIGHBOUR_DIFFERENCE

    across = (x - left)[..., None]
    down = (y - top)[..., None]
    upper = top_left + (top_right - top_left) * across
    lower = bottom_left + (bottom_right - bottom_left) * across
    return np.where(is_known[..., None], upper + (lower - upper) * down, np.float32(np.nan))
