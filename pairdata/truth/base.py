"""The question that all truth answers, and its simplest answer: a homography."""

from typing import TYPE_CHECKING

import numpy as np

from ..transforms.matrices import Array, Matrix, Points, Size, inside, invert, project, project_corners

if TYPE_CHECKING:
    from .depth import Frame


class Truth:
    """Where points of original image 1 land in original image 2. This base knows nothing."""

    homography: Matrix | None = None  # If the pair has one.
    matches: Array | None = None  # (N, 2, 2) as [n, image, xy], if the pair has some.
    frames: "tuple[Frame, Frame] | None" = None  # If the images have cameras.
    is_listed = False  # The matches are all that is known.
    is_closed = False  # The homography is all there is to know.

    def map(self, x: Array, y: Array) -> Points:
        """Return the positions in image 2, NaN where unknown."""
        unknown = np.full(np.broadcast(x, y).shape, np.nan)
        return unknown, unknown

    def probe(self, x: Array, y: Array) -> Points:
        """`map` to about a pixel, which is enough to choose windows. Override it where that is cheaper."""
        return self.map(x, y)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        """Which of the points, given with their positions in image 2, are hidden there; None if none is known to be."""
        return None

    def inverse(self) -> "Truth":
        """The truth from image 2 to image 1, as far as it is known."""
        return Truth()


class Homography(Truth):
    homography: Matrix
    is_closed = True

    def __init__(self, image2_from_image1: Matrix) -> None:
        self.homography = image2_from_image1

    def map(self, x: Array, y: Array) -> Points:
        return project(self.homography, x, y)

    def inverse(self) -> Truth:
        return Homography(invert(self.homography))


def facing_forward(matrix: Matrix, size1: Size, size2: Size) -> Matrix:
    """Give a homography of arbitrary scale the sign that puts the scene, and not its ghost, before the horizon."""
    matrix = matrix / np.abs(matrix[2]).max()
    for candidate in (matrix, -matrix):
        if project_corners(candidate, size1):
            return candidate
    x, y = np.linspace(0, size1[0] - 1, 64)[None], np.linspace(0, size1[1] - 1, 64)[:, None]

    def evidence(candidate: Matrix) -> tuple[bool, bool]:
        x2, y2 = project(candidate, x, y)
        # Where both sides of the horizon land in image 2, the ghost is the mirrored one.
        return bool(inside(x2, y2, size2).any()), bool(np.linalg.det(candidate) > 0)

    return max(matrix, -matrix, key=evidence)
