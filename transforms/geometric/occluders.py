"""Shapes that move before the scene."""

import math

import cv2
import numpy as np

from ..base import Transform, transform
from ..basics import arguments as check
from ..basics.lazy import lazy
from ..basics.randomness import Rng, log_uniform
from ..basics.types import Array
from ..geometry.matrices import rotation, translation
from ..rendering.pixels import Box, Source, read_reduced
from ..rendering.sprite import Sprite
from ..rendering.texture import clouds
from ..rendering.view import View


class _Texture(Source):
    """Made only if its shape shows in a crop."""

    size = 128, 128

    def __init__(self, seed: int) -> None:
        self._seed = seed

    @lazy
    def _pixels(self) -> Array:
        rng = np.random.default_rng(self._seed)
        tint = rng.uniform(-70, 70, 3).astype(np.float32)
        table = (np.arange(256, dtype=np.float32)[:, None, None] + tint).clip(1, 255).astype(np.uint8)
        return cv2.LUT(clouds(self.size, rng, coarsest=48), table)

    def read(self, level: int, box: Box) -> Array:
        return read_reduced(self._pixels, level, box)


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
        return view.but(sprites=(*view.sprites, *(self._sprite(view, rng) for _ in range(self.n))))

    def _sprite(self, view: View, rng: Rng) -> Sprite:
        share = log_uniform(rng, *self.size)
        u, v, unit = view.pixel_on_original(*rng.random(2) * view.size - 0.5)
        # Past a horizon there is no place for it; it then lies outside the image.
        centre, radius = ((u, v), share * min(view.size) * unit) if unit > 0 else ((-1e6, -1e6), 1)
        shape = rotation(rng.uniform(0, 360)) @ np.diag([radius, radius * rng.uniform(0.6, 1), 1])

        count = int(rng.integers(3, 10))
        angles = (np.arange(count + 1) + np.resize(rng.uniform(-0.2, 0.2, count), count + 1)) * (math.tau / count)
        facing = (angles[:-1] + angles[1:]) / 2
        edges = np.stack([-np.cos(facing), -np.sin(facing), np.cos(np.diff(angles) / 2)], axis=1)

        zoom = log_uniform(rng, 0.9, 1.1)
        motion = (
            translation(*rng.uniform(-1, 1, 2) * self.motion / share)
            @ rotation(rng.uniform(-10, 10))
            @ np.diag([zoom, zoom, 1])
        )
        return Sprite(_Texture(int(rng.integers(1 << 63))), edges, translation(*centre) @ shape, motion)
