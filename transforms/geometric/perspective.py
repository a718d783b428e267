"""More random matrices: homographies, affine warps and flips. All keep the canvas."""

import math

import numpy as np

from ..base import Transform, transform
from ..core import arguments as check
from ..core.randomness import Rng, log_uniform
from ..geometry.matrices import about_centre, between_quads, corners, rotation, scaling, translation
from ..rendering.view import View

_SQUARE = corners((1, 1))
_LEAST_TURN = math.radians(30)


@transform
class RandomHomography(Transform):
    """Stretch a random quadrilateral of the image over the whole canvas, so that no fill shows.

    Each corner moves inwards by up to `magnitude` times half of each side. The quadrilateral is then turned by up to
    ±`degrees`, shrunk until it fits, and placed at random.
    """

    magnitude: float = 0.5
    degrees: float = 20

    def __post_init__(self) -> None:
        check.number("RandomHomography: magnitude", self.magnitude, 0, 0.9)
        check.number("RandomHomography: degrees", self.degrees)

    def apply(self, view: View, rng: Rng) -> View:
        canvas, size = corners(view.size), np.array(view.size)
        while True:
            square = _SQUARE * (1 - self.magnitude * rng.random((4, 2)))
            sides = np.diff(square @ (1, 1j), append=square[0] @ (1, 1j))
            # A corner that is bent inwards, or nearly flat, would fold the picture or stretch it without bound.
            if np.angle(np.roll(sides, -1) / sides).min() > _LEAST_TURN:
                break
        quad = square * size
        quad = quad @ rotation(rng.uniform(-self.degrees, self.degrees))[:2, :2].T
        quad *= min(1, *(size / np.ptp(quad, axis=0)))
        quad += rng.random(2) * (size - np.ptp(quad, axis=0)) - quad.min(axis=0) - 0.5
        return view.warped(between_quads(quad, canvas))


@transform
class RandomAffine(Transform):
    """Shear by up to ±`shear` degrees, rotate by up to ±`degrees` and zoom about the centre; then shift.

    `scale` is a range of factors, or r for 1/r to r. `translate` is the largest shift, as a share of each side.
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
        turn, lean, dx, dy = rng.uniform(-1, 1, 4) * (self.degrees, self.shear, self.translate, self.translate)
        zoom = log_uniform(rng, *check.ratios("scale", self.scale))
        sheared = np.array([[zoom, zoom * math.tan(math.radians(lean)), 0], [0, zoom, 0], [0, 0, 1]])
        shift = translation(dx * view.size[0], dy * view.size[1])
        return view.warped(shift @ about_centre(rotation(turn) @ sheared, view.size))


@transform
class RandomFlip(Transform):
    """Mirror left to right with probability `p`, and top to bottom with probability `vertical`."""

    p: float = 0.5
    vertical: float = 0

    def __post_init__(self) -> None:
        check.number("RandomFlip: p", self.p, 0, 1)
        check.number("RandomFlip: vertical", self.vertical, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        across, down = rng.random() < self.p, rng.random() < self.vertical
        # Mirroring takes x to width - 1 - x: a scale of -1, once the whole width is cut off.
        return view.warped(scaling(1 - 2 * across, 1 - 2 * down, across * view.size[0], down * view.size[1]))
