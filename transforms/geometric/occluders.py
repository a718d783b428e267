"""Shapes that move before the scene."""

import functools
import math
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from ..base import Transform, transform
from ..core import arguments as check
from ..core.arrays import Array
from ..core.plain import lazy
from ..core.randomness import Rng, log_uniform
from ..geometry.matrices import rotation
from ..rendering.pixels import Box, Source, read_reduced
from ..rendering.sprite import Sprite
from ..rendering.texture import clouds
from ..rendering.view import View

_SIDE, _SHEET = 128, 384


@functools.cache
def _grain() -> tuple[Array, Array]:
    """What fine detail adds, and what it takes away. OpenCV is quick at sums of bytes alone."""
    grain = clouds((_SHEET, _SHEET), np.random.default_rng(0), coarsest=6)
    return np.maximum(grain, 128) - 128, 128 - np.minimum(grain, 128)


class _Texture(Source):
    """Made only if its shape shows in a crop. Fine detail is costly, so it is a piece of one sheet that all share."""

    size = _SIDE, _SIDE

    def __init__(self, seed: int) -> None:
        self._seed = seed

    @lazy
    def _pixels(self) -> Array:
        rng = np.random.default_rng(self._seed)
        colours = np.eye(3, 4) * math.sqrt(2)  # Clouds four times as large are that much stronger.
        colours[:, 3] = rng.uniform(-70, 70, 3) - 128 * (math.sqrt(2) - 1)
        coarse = cv2.resize(cv2.transform(clouds((_SIDE // 4, _SIDE // 4), rng, coarsest=12), colours), self.size)
        left, top = (int(rng.random() * (_SHEET - _SIDE)) for _ in "xy")
        more, less = (sheet[top : top + _SIDE, left : left + _SIDE] for sheet in _grain())
        return cv2.subtract(cv2.add(coarse, more), less)

    def read(self, level: int, box: Box) -> Array:
        return read_reduced(self._pixels, level, box)


class _Shape(NamedTuple):
    """What is drawn for a sprite, before it is laid on a view."""

    share: float  # Its radius, of the view's shorter side.
    place: Array  # Its centre, in shares of the sides.
    degrees: float
    flatness: float
    edges: Array
    motion: Array
    texture: _Texture


@transform
class RandomOccluders(Transform):
    """Put `n` textured shapes before both images of the pair, each with a motion of its own.

    `aflow` follows the shapes, and what they hide is false in `visible`. `size` is the range of their radii and
    `motion` the largest shift, as shares of the shorter side.
    """

    n: int = 4
    size: tuple[float, float] = (0.08, 0.2)
    motion: float = 0.06

    def __post_init__(self) -> None:
        check.whole_number("RandomOccluders: n", self.n, 0, 100)
        check.interval("RandomOccluders: size", self.size, 1e-3, 1)
        check.number("RandomOccluders: motion", self.motion, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        shapes, sprites = [self._drawn(rng) for _ in range(self.n)], []
        places = view.pixels_on_original([shape.place * view.size - 0.5 for shape in shapes])
        for shape, (u, v, unit) in zip(shapes, places, strict=True):
            # Past a horizon there is no place for it; it then lies outside the image.
            centre, radius = ((u, v), shape.share * min(view.size) * unit) if unit > 0 else ((-1e6, -1e6), 1)
            original_from_shape = rotation(shape.degrees) * (radius, radius * shape.flatness, 1)
            original_from_shape[:2, 2] = centre
            sprites.append(Sprite(shape.texture, shape.edges, original_from_shape, shape.motion))
        return view.but(sprites=(*view.sprites, *sprites))

    def _drawn(self, rng: Rng) -> _Shape:
        share, place = log_uniform(rng, *self.size), rng.random(2)
        degrees, flatness = rng.uniform(0, 360), rng.uniform(0.6, 1)

        count = int(rng.integers(3, 10))
        nudges = rng.uniform(-0.2, 0.2, count).tolist()
        angles = [(k + nudges[k % count]) * (math.tau / count) for k in range(count + 1)]
        edges = [(-math.cos((a + b) / 2), -math.sin((a + b) / 2), math.cos((b - a) / 2)) for a, b in pairwise(angles)]

        zoom = log_uniform(rng, 0.9, 1.1)
        shift = [rng.uniform(-1, 1) * self.motion / share for _ in "xy"]
        motion = rotation(rng.uniform(-10, 10)) * (zoom, zoom, 1)
        motion[:2, 2] = shift
        return _Shape(share, place, degrees, flatness, np.array(edges), motion, _Texture(int(rng.integers(1 << 63))))
