"""Chaining flows, and checking one against the way back. They are float32 (H, W, 2), with NaN where unknown."""

from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import inside

_AGREEMENT = 0.5  # Pixels by which a round trip may miss its start.
_EDGE = 1.0  # Neighbours whose flows differ by more lie on different surfaces.


def landing(flow: Array) -> tuple[Array, Array]:
    """The x and y to which each pixel moves."""
    height, width = flow.shape[:2]
    return flow[..., 0] + np.arange(width, dtype="f"), flow[..., 1] + np.arange(height, dtype="f")[:, None]


def length(flow: Array) -> Array:
    return np.hypot(flow[..., 0], flow[..., 1])


def chained(flows: Sequence[Array]) -> Array:
    """Each after the other. A point is lost once it leaves the frame, or lands by an edge or an unknown pixel."""
    return reduce(lambda total, flow: total + _sampled(flow, *landing(total)), flows)


def agreed(forward: Array, backward: Array) -> Array:
    """`forward`, where `backward` leads back to the start."""
    return np.where((length(chained([forward, backward])) <= _AGREEMENT)[..., None], forward, np.float32(np.nan))


def _sampled(flow: Array, x: Array, y: Array) -> Array:
    height, width = flow.shape[:2]
    is_known = inside(x, y, (width, height))
    x, y = np.where(is_known, x, 0).clip(0, width - 1), np.where(is_known, y, 0).clip(0, height - 1)
    left, top = np.floor(x), np.floor(y)
    # OpenCV only fetches the corners: its own interpolation may round positions to 1/32 px, which would add up.
    a, b, c, d = (cv2.remap(flow, u, v, cv2.INTER_NEAREST) for v in (top, np.ceil(y)) for u in (left, np.ceil(x)))
    is_known &= np.maximum(length(a - d), length(b - c)) <= _EDGE
    across, down = (x - left)[..., None], (y - top)[..., None]
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return np.where(is_known[..., None], upper + (lower - upper) * down, np.float32(np.nan))
