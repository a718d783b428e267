"""A frame: one image of a scene, with its camera and perhaps its depth."""

from dataclasses import dataclass, replace

import numpy as np

from ..transforms.basics.lazy import lazy
from ..transforms.basics.plain import Plain
from ..transforms.basics.types import Array, Size
from ..transforms.geometry.camera import Camera, Lens
from ..transforms.geometry.matrices import Matrix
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

    def undistorted(self) -> "Frame":
        return replace(self, camera=replace(self.camera, lens=None), removed_lens=self.camera.lens)

    @lazy
    def _field(self) -> Field | None:
        if self.inverse_depth is None:
            return None
        return Field(self.inverse_depth, self.size, _EDGE, relative=True, field_from_image=self.depth_from_image)

    def nearness(self, x: Array, y: Array, interpolated: bool = True) -> Array:
        """1 / depth at points of the image; NaN where unknown."""
        if self._field is None:
            return np.full(np.broadcast(x, y).shape, np.nan)
        points = (x, y) if self.removed_lens is None else self.removed_lens(x, y)
        return (self._field.sample if interpolated else self._field.nearest)(*points) * self.depth_scale
