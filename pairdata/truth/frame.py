"""A frame: one image of a scene, with its camera and perhaps its depth."""

from dataclasses import dataclass, replace

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.core.plain import Plain, lazy
from ..transforms.geometry.camera import Camera
from ..transforms.geometry.lens import Lens
from ..transforms.geometry.matrices import Matrix
from ..transforms.geometry.points import f32
from ..transforms.rendering.pixels import Plane
from .field import Field

_EDGE = 0.01  # Of the depth.


@dataclass(frozen=True, repr=False)
class Frame(Plain):
    """A camera, and perhaps its depth map, which may have another resolution than the image."""

    camera: Camera
    size: Size
    inverse_depth: Plane | None = None
    depth_scale: float = 1  # Units of the map per unit of the poses.
    depth_from_image: Matrix | None = None  # By default, a resize.
    removed_lens: Lens | None = None  # Taken out of the image by `undistorted`, but still in the depth map.
    is_photograph: bool = True  # False for an image that is made of another's pixels.

    def undistorted(self) -> "Frame":
        return replace(self, camera=replace(self.camera, lens=None), removed_lens=self.camera.lens)

    @lazy
    def _field(self) -> Field | None:
        if self.inverse_depth is None:
            return None
        return Field(self.inverse_depth, self.size, _EDGE, relative=True, field_from_image=self.depth_from_image)

    def inverse_depth_at(self, x: Array, y: Array, interpolated: bool = True) -> Array:
        """1 / depth at points of the image; NaN where unknown."""
        if self._field is None:
            return np.full(np.broadcast(x, y).shape, np.nan)
        # A view's flow, its occlusions and its depth all ask about the same points.
        if self._last and self._last[0] is x and self._last[1] is y:
            return self._last[2 if interpolated else 3]
        points = (x, y) if self.removed_lens is None else self.removed_lens(x, y)
        if not interpolated:
            return self._scaled(self._field.nearest(*points)[0])
        value, near = self._field.sample(*points)
        self._last[:] = x, y, self._scaled(value[0]), self._scaled(near)
        return self._last[2]

    @lazy
    def _last(self) -> list[Array]:
        """The points last sampled, their values and their nearest samples."""
        return []

    def _scaled(self, values: Array) -> Array:
        return values if self.depth_scale == 1 else np.multiply(values, f32(self.depth_scale), out=values)
