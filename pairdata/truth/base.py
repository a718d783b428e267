"""The question that all truth answers."""

import numpy as np

from ..transforms.basics.plain import Plain
from ..transforms.basics.types import Array
from ..transforms.geometry.matrices import Matrix, Points
from ..transforms.rendering.view import View
from .frame import Frame


class Truth(Plain):
    """Where points of image 1 land in image 2. A subclass implements `map`, and `occluded` and `inverse` if it can.

    Positions are x and y arrays, in pixels of the dataset's whole images, with centres at integers.
    """

    homography: Matrix | None = None  # If one describes the pair.
    matches: Array | None = None  # (N, 2, 2) as [n, image, xy], if the pair has some.
    frames: tuple[Frame, Frame] | None = None  # If the images have cameras.
    is_listed = False  # The matches are all that is known.
    is_whole = False  # The scene has no holes in its truth and hides none of itself, as under a homography.

    @property
    def samples_per_pixel(self) -> int:
        """Along each axis, if it is stored on a grid."""
        return 1

    @property
    def is_known(self) -> bool:
        """Whether it can say where any point lands."""
        return self.is_listed or type(self).map is not Truth.map

    @property
    def has_only_cameras(self) -> bool:
        return self.frames is not None and not self.is_known

    def map(self, x: Array, y: Array) -> Points:
        """Return the positions in image 2, NaN where unknown."""
        unknown = np.full(np.broadcast(x, y).shape, np.nan)
        return unknown, unknown

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        """Return which of the points, given with their positions in image 2, are hidden there; None for none."""
        return None

    def inverse(self) -> "Truth":
        """Return the truth from image 2 to image 1. By default nothing of it is known."""
        return Truth()

    def probe(self, x: Array, y: Array) -> Points:
        """`map` to about a pixel, which is enough to choose windows. Override it where that is cheaper."""
        return self.map(x, y)

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        """`map` for all pixels of a view of image 1, whose positions on that image are x and y."""
        return self.map(x, y)

    def nearness(self, x: Array, y: Array) -> Array:
        """1 / depth of what points of image 1 show; NaN where unknown."""
        return np.full(np.broadcast(x, y).shape, np.nan) if self.frames is None else self.frames[0].nearness(x, y)
