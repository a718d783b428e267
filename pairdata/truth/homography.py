"""Truth from a homography."""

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
        return (x, y) if self.homography is IDENTITY else self.map(x, y)  # Two views of one image.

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
