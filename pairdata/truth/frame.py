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

_EDGE = 0.01  # A step that departs from the local slope by this fraction of the value is a depth discontinuity.


@dataclass(frozen=True, repr=False)
class Frame(Plain):
    """A camera, and perhaps its depth map, which may have another resolution than the image."""

    camera: Camera
    size: Size
    inverse_depth: Plane | None = None
    depth_scale: float = 1  # The number of the map's units in one unit of the poses.
    depth_from_image: Matrix | None = None  # By default, the depth map is stretched over the whole image.
    removed_lens: Lens | None = None  # The distortion that `undistorted` took out of the image, but not of the map.
    is_photograph: bool = True  # This is false for an image that is synthesised from another image's pixels.

    def undistorted(self) -> "Frame":
        """Return the frame of the undistorted image. The depth map keeps its distortion."""
        pinhole = replace(self.camera, lens=None)
        return replace(self, camera=pinhole, removed_lens=self.camera.lens)

    @lazy
    def _field(self) -> Field | None:
        if self.inverse_depth is None:
            return None
        return Field(self.inverse_depth, self.size, _EDGE, relative=True, field_from_image=self.depth_from_image)

    def inverse_depth_at(self, x: Array, y: Array, interpolated: bool = True) -> Array:
        """Return the inverse depth at points of the image, with NaN where it is unknown."""
        if self._field is None:
            return np.full(np.broadcast(x, y).shape, np.nan)
        # A view's flow, its occlusions and its depth all ask about the same points, so the last answer is cached.
        if self._last:
            last_x, last_y, values, nearest = self._last
            if last_x is x and last_y is y:
                return values if interpolated else nearest
        points = (x, y) if self.removed_lens is None else self.removed_lens(x, y)
        if not interpolated:
            return self._scaled(self._field.nearest(*points)[0])
        values, nearest = self._field.sample(*points)
        values = self._scaled(values[0])
        self._last[:] = x, y, values, self._scaled(nearest)
        return values

    @lazy
    def _last(self) -> list[Array]:
        """Return the cache of the last interpolation: x, y, the interpolated values, and the nearest samples."""
        return []

    def _scaled(self, values: Array) -> Array:
        """Convert inverse depths to the unit of the poses, in place."""
        if self.depth_scale == 1:
            return values
        return np.multiply(values, f32(self.depth_scale), out=values)
