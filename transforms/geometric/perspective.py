"""Random homographies, affine warps and flips. All of them keep the size of the canvas."""

import math

import numpy as np

from ..base import Transform, transform
from ..core import arguments as check
from ..core.arrays import Array
from ..core.randomness import Rng, log_uniform
from ..geometry.matrices import about_centre, between_quads, corners, rotation, scaling, translation
from ..rendering.view import View

_SQUARE = corners((1, 1))
_LEAST_TURN = math.radians(30)


@transform
class RandomHomography(Transform):
    """Stretch a random quadrilateral of the image over the whole canvas, so that no fill shows.

    The image's corners are moved inwards. The quadrilateral is then rotated, shrunk until it fits, and placed at
    random.

    Args:
        magnitude: The largest inward move of a corner, as a fraction of half of each side.
        degrees: The largest rotation in either direction.
    """

    magnitude: float = 0.5
    degrees: float = 20

    def __post_init__(self) -> None:
        check.number("RandomHomography: magnitude", self.magnitude, 0, 0.9)
        check.number("RandomHomography: degrees", self.degrees)

    def apply(self, view: View, rng: Rng) -> View:
        size = np.array(view.size)
        quad = self._draw_quadrilateral(rng) * size
        angle = rng.uniform(-self.degrees, self.degrees)
        quad = quad @ rotation(angle)[:2, :2].T
        # Shrink the quadrilateral until it fits in the image, and then move it to a random place there.
        quad *= min(1, *(size / np.ptp(quad, axis=0)))
        room = size - np.ptp(quad, axis=0)
        quad += rng.random(2) * room - quad.min(axis=0) - 0.5
        return view.warped(between_quads(quad, corners(view.size)))

    def _draw_quadrilateral(self, rng: Rng) -> Array:
        """Return the corners, (4, 2), of a convex quadrilateral within the unit square about the origin."""
        while True:
            quad = _SQUARE * (1 - self.magnitude * rng.random((4, 2)))
            # With the sides as complex numbers, the angle of a quotient is the turn from one side to the next.
            sides = np.diff(quad @ (1, 1j), append=quad[0] @ (1, 1j))
            turns = np.angle(np.roll(sides, -1) / sides)
            # A concave or nearly flat corner would fold the picture, or stretch it without bound.
            if turns.min() > _LEAST_TURN:
                return quad


@transform
class RandomAffine(Transform):
    """Shear, rotate and zoom the image about its centre, and then shift it.

    Args:
        degrees: The largest rotation in either direction.
        translate: The largest shift, as a fraction of each side.
        scale: The range of zoom factors, or a number r for 1/r to r.
        shear: The largest shear in either direction, in degrees.
    """

    degrees: float = 15
    translate: float = 0.1
    scale: float | tuple[float, float] = 1.2
    shear: float = 10

    def __post_init__(self) -> None:
        check.number("RandomAffine: degrees", self.degrees)
        check.number("RandomAffine: translate", self.translate, 0, 1)
        check.ratios("RandomAffine: scale", self.scale)
        check.number("RandomAffine: shear", self.shear, 0, 80)

    def apply(self, view: View, rng: Rng) -> View:
        limits = self.degrees, self.shear, self.translate, self.translate
        angle, shear, dx, dy = rng.uniform(-1, 1, 4) * limits
        zoom = log_uniform(rng, *check.ratios("scale", self.scale))
        sheared = np.array([[zoom, zoom * math.tan(math.radians(shear)), 0], [0, zoom, 0], [0, 0, 1]])
        shift = translation(dx * view.size[0], dy * view.size[1])
        return view.warped(shift @ about_centre(rotation(angle) @ sheared, view.size))


@transform
class RandomFlip(Transform):
    """Mirror the image at random.

    Args:
        p: The probability of mirroring left to right.
        vertical: The probability of mirroring top to bottom.
    """

    p: float = 0.5
    vertical: float = 0

    def __post_init__(self) -> None:
        check.number("RandomFlip: p", self.p, 0, 1)
        check.number("RandomFlip: vertical", self.vertical, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        width, height = view.size
        # Mirroring takes x to width - 1 - x, which is a scale of -1 after the whole width is cut off.
        scale_x = scale_y = 1
        left = top = 0
        if rng.random() < self.p:
            scale_x = -1
            left = width
        if rng.random() < self.vertical:
            scale_y = -1
            top = height
        return view.warped(scaling(scale_x, scale_y, left, top))
