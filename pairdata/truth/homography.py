"""Ground truth from a homography."""

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import IDENTITY, Matrix, Points, inside, invert, project, project_corners
from ..transforms.rendering.view import View
from .base import Truth


class Homography(Truth):
    homography: Matrix
    is_whole = True

    def __init__(self, image2_from_image1: Matrix) -> None:
        self.homography = image2_from_image1

    def map(self, x: Array, y: Array) -> Points:
        return project(self.homography, x, y)

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        if self.homography is IDENTITY:  # The pair is two views of one image.
            return x, y
        return self.map(x, y)

    def inverse(self) -> Truth:
        return Homography(invert(self.homography))


def facing_forward(matrix: Matrix, size1: Size, size2: Size) -> Matrix:
    """Return a homography of arbitrary scale with the sign that puts the scene in front of the horizon.

    The other sign would keep the points on the far side of the horizon, which form a ghost of the scene.
    """
    matrix = matrix / np.abs(matrix[2]).max()
    for candidate in (matrix, -matrix):
        if project_corners(candidate, size1) is not None:
            return candidate
    # The horizon crosses image 1, so compare the two signs on a grid of points.
    x = np.linspace(0, size1[0] - 1, 64)[None]
    y = np.linspace(0, size1[1] - 1, 64)[:, None]

    def evidence(candidate: Matrix) -> tuple[bool, bool]:
        x2, y2 = project(candidate, x, y)
        lands_in_image = bool(inside(x2, y2, size2).any())
        # If both sides of the horizon land in image 2, the ghost is the side that is mirrored.
        is_unmirrored = bool(np.linalg.det(candidate) > 0)
        return lands_in_image, is_unmirrored

    return max(matrix, -matrix, key=evidence)
