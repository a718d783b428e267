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
    """Warp the image by a random homography that leaves no black border. Pixels move, and the labels follow.

    A random quadrilateral within the image is stretched over the whole output, which has the input's size. To draw the
    quadrilateral, the image's corners are moved inwards. It is then rotated, shrunk until it fits in the image, and
    placed uniformly at random.

    Args:
        magnitude: The largest inward move of a corner, as a fraction of half the width and of half the height. It is at
            most 0.9. Each corner's moves in x and y are drawn uniformly from 0 to this limit.
        degrees: The rotation is drawn uniformly from `-degrees` to `degrees`.

    Example:
        >>> from pairdata import DemoImages, PairLoader, RandomHomography, SyntheticPairDataset
        >>> pairs = SyntheticPairDataset(DemoImages(1), "Scale(128)", RandomHomography(0.3, degrees=10))
        >>> tuple(PairLoader(pairs, crop=64, what="homography")[0]["homography"].shape)
        (3, 3)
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
    """Shear, rotate, zoom and shift the image at random. Pixels move, and the labels follow.

    The shear, rotation and zoom are about the image's centre, and the shift comes last. The image keeps its size, and
    any part of the output that it does not cover is black.

    Args:
        degrees: The rotation is drawn uniformly from `-degrees` to `degrees`.
        translate: The largest shift in either direction, as a fraction of the width for x and of the height for y. Each
            shift is drawn uniformly.
        scale: The range (low, high) from which the zoom factor is drawn log-uniformly, or a number r for 1/r to r.
        shear: The horizontal shear is drawn uniformly from `-shear` to `shear` degrees. It is at most 80.

    Example:
        >>> from pairdata import DemoImages, PairLoader, RandomAffine, SyntheticPairDataset
        >>> zoom_by_two = RandomAffine(degrees=0, translate=0, scale=(2, 2), shear=0)
        >>> pairs = SyntheticPairDataset(DemoImages(1), "Scale(64)", zoom_by_two)
        >>> float(PairLoader(pairs, what="homography")[0]["homography"][0, 0])
        2.0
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
    """Mirror the image at random. Pixels move, and the labels follow.

    To mirror both images of a pair together, pass this transform as `both=` to `TransformedPairs`.

    Args:
        p: The probability of mirroring left to right.
        vertical: The probability of mirroring top to bottom, which is drawn independently.

    Example:
        >>> import numpy as np
        >>> from pairdata import RandomFlip
        >>> row = np.array([[10, 20, 30]], np.uint8)
        >>> np.asarray(RandomFlip(p=1)(row))[..., 0].tolist()
        [[30, 20, 10]]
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
