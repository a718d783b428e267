"""One photograph as a scene with depth, seen by its own camera and by another camera.

The scene is evaluated only at the points that are asked for.
"""

from dataclasses import dataclass

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.core.plain import Plain, lazy
from ..transforms.geometry.camera import Camera, project_pixels, projected_depth
from ..transforms.geometry.matrices import Matrix, Points, invert
from ..transforms.geometry.points import f32, flat_points, move_points
from ..transforms.geometry.warp import Warp
from ..transforms.rendering.view import View
from .base import Truth
from .depth import Depth
from .frame import Frame
from .pair import Pair
from .relief_loops import cast, surface

_SAME_POINT = 0.05  # Two points that are fewer pixels apart than this count as the same point.


@dataclass(frozen=True, repr=False)
class ReliefScene(Plain):
    """A scene of a `relief` and `layers`, as `relief_loops.py` describes. The photograph's camera is at the origin."""

    size: Size
    relief: Array
    layers: Array
    own: Camera
    other: Camera

    @lazy
    def other_from_own(self) -> Matrix:
        """Return the (3, 4) matrix of `pinhole_from`. Its first three columns map points that are infinitely far."""
        return self.other.pinhole_from(self.own)

    @lazy
    def _numbers(self) -> tuple[Array, Array, Array]:
        """Return the `size`, `span` and `camera` arguments of the kernels in `relief_loops.py`."""
        cells_per_pixel_x, cells_per_pixel_y = np.divide(self.relief.shape[::-1], self.size)
        steepest_x = np.abs(np.diff(self.relief, axis=1)).max() * cells_per_pixel_x
        steepest_y = np.abs(np.diff(self.relief, axis=0)).max() * cells_per_pixel_y
        span = np.array([self.relief.min(), self.relief.max(), np.hypot(steepest_x, steepest_y)], np.float64)
        centre = self.own.intrinsics @ self.other.world_from_camera[:3, 3]
        return np.array(self.size, np.float64), span, centre

    def inverse_depth_at(self, x: Array, y: Array) -> Array:
        """Return the inverse depth that the photograph shows at each point, with NaN in a gap between surfaces."""
        x, y, shape = flat_points(x, y)
        size, _, centre = self._numbers
        out = np.empty_like(x)
        surface(self.relief, size, self.layers, centre, x, y, out)
        return out.reshape(shape)

    def cast(self, x: Array, y: Array) -> Array:
        """Cast the other camera's rays, each given by the point at which the photograph would see it at infinity.

        Return (3, ...): the x and y in the photograph to take the colour from, and the inverse depth of the hit.
        """
        x, y, shape = flat_points(x, y)
        size, span, centre = self._numbers
        out = np.empty((3, len(x)), f32)
        cast(self.relief, size, span, self.layers, centre, x, y, out)
        return out.reshape(3, *shape)

    def seen_by_other(self, x2: Array, y2: Array) -> tuple[Array, Array, Array]:
        """Return the x, y and inverse depth (or NaN) in the photograph of what pixels of the other camera show."""
        x, y = move_points(invert(self.other_from_own[:, :3]), x2, y2)
        w = self.cast(x, y)[2]
        _, _, centre = self._numbers
        centre_x, centre_y, centre_z = centre.tolist()
        return x + w * (centre_x - x * centre_z), y + w * (centre_y - y * centre_z), w


@dataclass(frozen=True, repr=False, kw_only=True)
class _SceneFrame(Frame):
    """A frame whose depth is computed from the scene, and not sampled from a map."""

    scene: ReliefScene

    def inverse_depth_at(self, x: Array, y: Array, interpolated: bool = True) -> Array:
        if self.is_photograph:
            return self.scene.inverse_depth_at(x, y)
        x, y, inverse_depth = self.scene.seen_by_other(x, y)
        return 1 / projected_depth(self.scene.other_from_own[2], x, y, inverse_depth)


class _Parallax(Depth):
    """The ground truth of a relief scene. Its visibility is exact, and does not rest on comparing depths."""

    frames: tuple[_SceneFrame, _SceneFrame]

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        if not self.frames[0].is_photograph:
            # In the backward direction, a point that the photograph does not show has no ground truth at all.
            return np.zeros(np.shape(x2), bool)
        u, v, _ = self.frames[0].scene.seen_by_other(x2, y2)
        is_same_point = np.hypot(u - x, v - y) < _SAME_POINT
        return ~is_same_point & np.isfinite(x2)

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        return np.isfinite(x2)

    def inverse(self) -> Truth:
        return _Parallax(*self.frames[::-1])


@dataclass(frozen=True, repr=False)
class _Shift(Plain):
    """The deformation that moves each point of the photograph by its parallax.

    Its inverse gives the place in the photograph from which each colour is taken.
    """

    scene: ReliefScene
    is_inverse: bool = False
    is_smooth = False

    def __call__(self, x: Array, y: Array) -> Points:
        if self.is_inverse:
            x, y, _ = self.scene.cast(x, y)
        else:
            matrix = invert(self.scene.other_from_own[:, :3]) @ self.scene.other_from_own
            x, y = project_pixels(matrix, x, y, self.scene.inverse_depth_at(x, y))
        return x, y

    def inverse(self) -> "_Shift":
        return _Shift(self.scene, not self.is_inverse)


def pair_of(photograph: View, scene: ReliefScene) -> Pair:
    """Return the pair of a photograph and its view from the other camera.

    `photograph` must be a whole image, of the scene's size.
    """
    homography_at_infinity = Warp(scene.other_from_own[:, :3].copy())
    parallax = Warp.deformed(_Shift(scene))
    other = photograph.warped(homography_at_infinity @ parallax).as_original()
    first = _SceneFrame(scene.own, scene.size, scene.relief, scene=scene)
    second = _SceneFrame(scene.other, scene.size, scene.relief, scene=scene, is_photograph=False)
    return Pair(photograph, other, _Parallax(first, second), (first, second))
