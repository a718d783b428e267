"""Ground truth from depth and pose. Only the points that are asked for are projected."""

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.plain import lazy
from ..transforms.geometry.camera import project_pixels, projected_depth
from ..transforms.geometry.matrices import Matrix, Points
from .base import Truth
from .frame import Frame

AGREEMENT = 0.05  # Two frames' depths of a point may differ by this fraction, if the point is visible in both.


class Depth(Truth):
    """The ground truth from the first frame, which has the depth, to the second."""

    frames: tuple[Frame, Frame]

    def __init__(self, frame1: Frame, frame2: Frame) -> None:
        self.frames = frame1, frame2

    @lazy
    def _matrix(self) -> Matrix:
        first, second = self.frames
        return second.camera.pinhole_from(first.camera)

    @property
    def is_known(self) -> bool:
        return self.frames[0].inverse_depth is not None

    def map(self, x: Array, y: Array) -> Points:
        return self._seen(x, y, self.frames[0].inverse_depth_at(x, y))

    def probe(self, x: Array, y: Array) -> Points:
        return self._seen(x, y, self.frames[0].inverse_depth_at(x, y, interpolated=False))

    def _seen(self, x: Array, y: Array, inverse_depth: Array) -> Points:
        """Return where the second camera sees pixels of the first camera that have the given inverse depth."""
        first, second = self.frames
        x, y = first.camera.without_lens(x, y)
        x2, y2 = project_pixels(self._matrix, x, y, inverse_depth)
        return second.camera.with_lens(x2, y2)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        """Return where frame 2 measured a different depth. Where it measured no depth, no occlusion is known."""
        first, second = self.frames
        inverse_depth = first.inverse_depth_at(x, y, interpolated=False)
        x, y = first.camera.without_lens(x, y)
        # This is the ratio of the projected depth to the depth that frame 2 measured.
        ratio = projected_depth(self._matrix[2], x, y, inverse_depth)
        ratio *= second.inverse_depth_at(x2, y2, interpolated=False)
        return (ratio > 1 + AGREEMENT) | (ratio < 1 - AGREEMENT)

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        first, second = self.frames
        has_depth = np.isfinite(first.inverse_depth_at(x, y, interpolated=False))
        is_behind_camera = np.isnan(x2)
        return has_depth & (is_behind_camera | np.isfinite(second.inverse_depth_at(x2, y2, interpolated=False)))

    def inverse(self) -> Truth:
        return Depth(*self.frames[::-1])
