"""One photograph as a scene in depth, seen by its own camera and by another. Both are asked only about points."""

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

_SAME_POINT = 0.05  # Pixels.


@dataclass(frozen=True, repr=False)
class ReliefScene(Plain):
    """`relief` and `layers` are as in `relief_loops.py`. The photograph's camera is at the origin."""

    size: Size
    relief: Array
    layers: Array
    own: Camera
    other: Camera

    @lazy
    def other_from_own(self) -> Matrix:
        """(3, 4), as `pinhole_from` gives it. Its first three columns map what is infinitely far."""
        return self.other.pinhole_from(self.own)

    @lazy
    def _numbers(self) -> tuple[Array, Array, Array]:
        centre = self.own.intrinsics @ self.other.world_from_camera[:3, 3]
        relief, (across, down) = self.relief, np.divide(self.relief.shape[::-1], self.size)
        slope = np.hypot(np.abs(np.diff(relief, axis=1)).max() * across, np.abs(np.diff(relief, axis=0)).max() * down)
        return np.array(self.size, np.float64), np.array([relief.min(), relief.max(), slope], np.float64), centre

    def inverse_depth_at(self, x: Array, y: Array) -> Array:
        (x, y, shape), (size, _, centre) = flat_points(x, y), self._numbers
        surface(self.relief, size, self.layers, centre, x, y, out := np.empty_like(x))
        return out.reshape(shape)

    def cast(self, x: Array, y: Array) -> Array:
        """(3, ...) for the other camera's rays, given by where the photograph would see them at infinity."""
        (x, y, shape), (size, span, centre) = flat_points(x, y), self._numbers
        cast(self.relief, size, span, self.layers, centre, x, y, out := np.empty((3, len(x)), f32))
        return out.reshape(3, *shape)

    def seen_by_other(self, x2: Array, y2: Array) -> tuple[Array, Array, Array]:
        """What pixels of the other camera show: its x and y in the photograph, and its 1 / depth there or NaN."""
        x, y = move_points(invert(self.other_from_own[:, :3]), x2, y2)
        w, (a, b, c) = self.cast(x, y)[2], self._numbers[2].tolist()
        return x + w * (a - x * c), y + w * (b - y * c), w


@dataclass(frozen=True, repr=False, kw_only=True)
class _SceneFrame(Frame):
    scene: ReliefScene

    def inverse_depth_at(self, x: Array, y: Array, interpolated: bool = True) -> Array:
        if self.is_photograph:
            return self.scene.inverse_depth_at(x, y)
        return 1 / projected_depth(self.scene.other_from_own[2], *self.scene.seen_by_other(x, y))


class _Parallax(Depth):
    """Visibility is exact here, and not a matter of depths that agree."""

    frames: tuple[_SceneFrame, _SceneFrame]

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        if not self.frames[0].is_photograph:  # What the photograph does not hold has no truth at all.
            return np.zeros(np.shape(x2), bool)
        u, v, _ = self.frames[0].scene.seen_by_other(x2, y2)
        return ~(np.hypot(u - x, v - y) < _SAME_POINT) & np.isfinite(x2)

    def inverse(self) -> Truth:
        return _Parallax(*self.frames[::-1])


@dataclass(frozen=True, repr=False)
class _Shift(Plain):
    """The bend that moves each point of the photograph by its parallax. Its inverse says where colours come from."""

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
    """`photograph` is a whole image, of the scene's size."""
    other = photograph.warped(Warp(scene.other_from_own[:, :3].copy()) @ Warp.deformed(_Shift(scene))).as_original()
    first = _SceneFrame(scene.own, scene.size, scene.relief, scene=scene)
    second = _SceneFrame(scene.other, scene.size, scene.relief, scene=scene, is_photograph=False)
    return Pair(photograph, other, _Parallax(first, second), (first, second))
