"""Truth from depth and pose, projected only at the points asked for."""

from ..transforms.core.arrays import Array
from ..transforms.core.plain import lazy
from ..transforms.geometry.camera import project_pixels, projected_depth
from ..transforms.geometry.matrices import Matrix, Points
from .base import Truth
from .frame import Frame

AGREEMENT = 0.05  # How far two frames' depths of one point may differ, if both see it.


class Depth(Truth):
    """The ground truth from the first frame, which has the depth, to the second."""

    frames: tuple[Frame, Frame]

    def __init__(self, frame1: Frame, frame2: Frame) -> None:
        self.frames = frame1, frame2

    @lazy
    def _matrix(self) -> Matrix:
        return self.frames[1].camera.pinhole_from(self.frames[0].camera)

    @property
    def is_known(self) -> bool:
        return self.frames[0].inverse_depth is not None

    def map(self, x: Array, y: Array) -> Points:
        return self._seen(x, y, self.frames[0].inverse_depth_at(x, y))

    def probe(self, x: Array, y: Array) -> Points:
        return self._seen(x, y, self.frames[0].inverse_depth_at(x, y, interpolated=False))

    def _seen(self, x: Array, y: Array, inverse_depth: Array) -> Points:
        x, y = self.frames[0].camera.without_lens(x, y)
        return self.frames[1].camera.with_lens(*project_pixels(self._matrix, x, y, inverse_depth))

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        """Where frame 2 measured another depth. Where it measured none, nothing is known to be in the way."""
        first, second = self.frames
        inverse_depth = first.inverse_depth_at(x, y, interpolated=False)
        x, y = first.camera.without_lens(x, y)
        ratio = projected_depth(self._matrix[2], x, y, inverse_depth)
        ratio *= second.inverse_depth_at(x2, y2, interpolated=False)
        return (ratio > 1 + AGREEMENT) | (ratio < 1 - AGREEMENT)

    def inverse(self) -> Truth:
        return Depth(*self.frames[::-1])
