"""Truth from depth and pose, projected only at the points asked for."""

import numpy as np

from ..transforms.basics.lazy import lazy
from ..transforms.basics.types import Array
from ..transforms.geometry.camera import project_points
from ..transforms.geometry.matrices import Matrix, Points
from .base import Truth
from .frame import Frame

AGREEMENT = 0.05  # How far two frames' depths of one point may differ, if both see it.


class Depth(Truth):
    frames: tuple[Frame, Frame]

    def __init__(self, frame1: Frame, frame2: Frame) -> None:
        self.frames = frame1, frame2

    @lazy
    def _camera2_from_camera1(self) -> Matrix:
        return self.frames[1].camera.camera_from_world @ self.frames[0].camera.world_from_camera

    def map(self, x: Array, y: Array) -> Points:
        return self.frames[1].camera.pixels(*self._in_camera2(x, y, self.frames[0].nearness(x, y))[:2])

    def probe(self, x: Array, y: Array) -> Points:
        nearness = self.frames[0].nearness(x, y, interpolated=False)
        return self.frames[1].camera.pixels(*self._in_camera2(x, y, nearness)[:2])

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        """Where frame 2 measured another depth. Where it measured none, nothing is known to be in the way."""
        nearness = self.frames[0].nearness(x, y, interpolated=False)
        depth2 = self._in_camera2(x, y, nearness)[2] / nearness
        return np.abs(depth2 * self.frames[1].nearness(x2, y2, interpolated=False) - 1) > AGREEMENT

    def inverse(self) -> Truth:
        return Depth(*self.frames[::-1])

    def _in_camera2(self, x: Array, y: Array, nearness: Array) -> tuple[Array, Array, Array]:
        """The rays on which camera 2 sees the points, and their depth there over their depth in camera 1."""
        # The point at depth z on the ray (u, v) is z * (u, v, 1), or (u, v, 1, 1 / z) in homogeneous coordinates.
        return project_points(self._camera2_from_camera1, *self.frames[0].camera.rays(x, y), 1, nearness)
