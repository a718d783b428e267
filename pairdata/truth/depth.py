"""Truth from depth and pose, projected only at the points asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..lazy import lazy
from ..transforms.matrices import Array, Matrix, Points, Size
from ..transforms.pixels import Plane
from .base import Truth
from .camera import Camera, Lens, moved
from .field import Field

_EDGE = 0.01  # Of the depth.
AGREEMENT = 0.05  # How far two frames' depths of one point may differ, if both see it.


@dataclass(frozen=True)
class Frame:
    """A camera, and perhaps its depth map, which may have another resolution than the image."""

    camera: Camera
    size: Size
    load: Callable[[], Plane] | None = None  # Gives 1 / depth.
    depth_scale: float = 1  # Units of the map per unit of the poses.
    depth_from_image: Matrix | None = None  # By default, a resize.
    removed_lens: Lens | None = None  # Taken out of the image by `undistorted`, but still in the depth map.

    def undistorted(self) -> "Frame":
        return replace(self, camera=replace(self.camera, lens=None), removed_lens=self.camera.lens)

    @lazy
    def _field(self) -> Field | None:
        if self.load is None:
            return None
        return Field(self.load(), self.size, _EDGE, relative=True, field_from_image=self.depth_from_image)

    def nearness(self, x: Array, y: Array, interpolated: bool = True) -> Array:
        """1 / depth at points of the image; NaN where unknown."""
        if self._field is None:
            return np.full(np.broadcast(x, y).shape, np.nan)
        points = (x, y) if self.removed_lens is None else self.removed_lens(x, y)
        return (self._field.sample if interpolated else self._field.nearest)(*points) * self.depth_scale


class Depth(Truth):
    frames: tuple[Frame, Frame]

    def __init__(self, frame1: Frame, frame2: Frame) -> None:
        self.frames = frame1, frame2
        self._camera2_from_camera1 = frame2.camera.camera_from_world @ frame1.camera.world_from_camera

    def map(self, x: Array, y: Array) -> Points:
        return self.frames[1].camera.pixels(*self._in_camera2(x, y, self.frames[0].nearness(x, y)))

    def probe(self, x: Array, y: Array) -> Points:
        return self.frames[1].camera.pixels(*self._in_camera2(x, y, self.frames[0].nearness(x, y, interpolated=False)))

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        """Where frame 2 measured another depth. Where it measured none, nothing is known to be in the way."""
        nearness = self.frames[0].nearness(x, y, interpolated=False)
        depth2 = self._in_camera2(x, y, nearness)[2] / nearness
        return np.abs(depth2 * self.frames[1].nearness(x2, y2, interpolated=False) - 1) > AGREEMENT

    def inverse(self) -> Truth:
        return Depth(*self.frames[::-1])

    def _in_camera2(self, x: Array, y: Array, nearness: Array) -> tuple[Array, Array, Array]:
        """The points in camera 2's frame, divided by their depth in camera 1."""
        return moved(self._camera2_from_camera1, *self.frames[0].camera.rays(x, y), 1, nearness)
