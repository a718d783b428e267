"""Occluders: shapes that move in front of the scene."""

import functools
import math
from itertools import pairwise
from typing import Any, NamedTuple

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
from .photo_textures import Photographs

_SIDE = 128  # This is the side of one shape's texture, in pixels.
_SHEET = 384  # This is the side of the sheet of fine detail that all textures share.


@functools.cache
def _grain() -> tuple[Array, Array]:
    """Return the positive and the negative part of a sheet of fine detail. OpenCV adds quickly only on bytes."""
    grain = clouds((_SHEET, _SHEET), np.random.default_rng(0), coarsest=6)
    return np.maximum(grain, 128) - 128, 128 - np.minimum(grain, 128)


class _Texture(Source):
    """The texture of one shape, which is generated only if the shape shows in a crop.

    Fine detail is costly to generate, so it is cut from one sheet that all textures share.
    """

    size = _SIDE, _SIDE

    def __init__(self, seed: int) -> None:
        self._seed = seed

    @lazy
    def _pixels(self) -> Array:
        rng = np.random.default_rng(self._seed)
        # The clouds are enlarged four times below, and clouds of that size have sqrt(2) times the contrast.
        colour_matrix = np.eye(3, 4) * math.sqrt(2)
        colour_matrix[:, 3] = rng.uniform(-70, 70, 3) - 128 * (math.sqrt(2) - 1)
        small = clouds((_SIDE // 4, _SIDE // 4), rng, coarsest=12)
        coarse = cv2.resize(cv2.transform(small, colour_matrix), self.size)

        left = int(rng.random() * (_SHEET - _SIDE))
        top = int(rng.random() * (_SHEET - _SIDE))
        window = np.s_[top : top + _SIDE, left : left + _SIDE]
        brighter, darker = _grain()
        return cv2.subtract(cv2.add(coarse, brighter[window]), darker[window])

    def read(self, level: int, box: Box) -> Array:
        return read_reduced(self._pixels, level, box)


class _Shape(NamedTuple):
    """The random parameters of a sprite, before it is placed on a view."""

    radius: float  # A fraction of the view's shorter side.
    centre: Array  # In normalised coordinates, from 0 to 1.
    degrees: float
    flatness: float
    edges: Array
    motion: Array
    texture: Source


@transform
class RandomOccluders(Transform):
    """Put textured shapes in front of both images of a pair, each shape with a motion of its own.

    The labels follow: the flow on a shape is that shape's motion, and the pixels that a shape occludes are false in
    `visible`. Each shape is a convex polygon with 3 to 9 corners, at a uniformly drawn place and angle. Between the
    images, a shape shifts, rotates by up to 10 degrees, and zooms by a factor from 0.9 to 1.1.

    Args:
        n: The number of shapes, up to 100.
        size: The range (low, high) from which each shape's radius is drawn log-uniformly, as fractions of the image's
            shorter side.
        motion: The largest shift of a shape along each of its two axes, as a fraction of the image's shorter side. The
            shift is drawn uniformly.
        photos: A local folder or a dataset of photographs. The shapes' textures are cut from up to 128 of them. By
            default the textures are generated, and a network can learn to recognise those by their colours.

    Example:
        >>> from pairdata import DemoImages, PairLoader, RandomOccluders, SyntheticPairDataset
        >>> pairs = SyntheticPairDataset(DemoImages(1), "Scale(128)", RandomOccluders(n=3))
        >>> sample = PairLoader(pairs, what="mask visible", seed=0)[0]
        >>> bool(((sample["mask"] > 0) & (sample["visible"] == 0)).any())  # Some pixels are occluded.
        True
    """

    n: int = 4
    size: tuple[float, float] = (0.08, 0.2)
    motion: float = 0.06
    photos: Any = None

    def __post_init__(self) -> None:
        check.whole_number("RandomOccluders: n", self.n, 0, 100)
        check.interval("RandomOccluders: size", self.size, 1e-3, 1)
        check.number("RandomOccluders: motion", self.motion, 0, 1)
        object.__setattr__(self, "_photographs", None if self.photos is None else Photographs(self.photos))

    def apply(self, view: View, rng: Rng) -> View:
        shapes = [self._draw_shape(rng) for _ in range(self.n)]
        centres_on_view = [shape.centre * view.size - 0.5 for shape in shapes]
        sprites = []
        for shape, (u, v, pixel_size) in zip(shapes, view.pixels_on_original(centres_on_view), strict=True):
            if pixel_size > 0:
                centre = u, v
                radius = shape.radius * min(view.size) * pixel_size
            else:
                # The centre is past the horizon and has no place on the original, so the shape goes outside the image.
                centre = -1e6, -1e6
                radius = 1
            original_from_shape = rotation(shape.degrees) * (radius, radius * shape.flatness, 1)
            original_from_shape[:2, 2] = centre
            sprites.append(Sprite(shape.texture, shape.edges, original_from_shape, shape.motion))
        return view.but(sprites=(*view.sprites, *sprites))

    def _draw_shape(self, rng: Rng) -> _Shape:
        radius = log_uniform(rng, *self.size)
        centre = rng.random(2)
        degrees = rng.uniform(0, 360)
        flatness = rng.uniform(0.6, 1)
        edges = _draw_polygon(rng)

        zoom = log_uniform(rng, 0.9, 1.1)
        dx = rng.uniform(-1, 1) * self.motion / radius
        dy = rng.uniform(-1, 1) * self.motion / radius
        motion = rotation(rng.uniform(-10, 10)) * (zoom, zoom, 1)
        motion[:2, 2] = dx, dy

        photographs = vars(self)["_photographs"]
        texture = _Texture(int(rng.integers(1 << 63))) if photographs is None else photographs.draw_texture(rng)
        return _Shape(radius, centre, degrees, flatness, edges, motion, texture)


def _draw_polygon(rng: Rng) -> Array:
    """Return the edges, (n, 3), of a random convex polygon whose corners lie on the unit circle."""
    count = int(rng.integers(3, 10))
    nudges = rng.uniform(-0.2, 0.2, count).tolist()
    # The first corner is repeated at the end, which closes the polygon.
    angles = [(corner + nudges[corner % count]) * (math.tau / count) for corner in range(count + 1)]
    edges = []
    for start, end in pairwise(angles):
        middle = (start + end) / 2
        edges.append((-math.cos(middle), -math.sin(middle), math.cos((end - start) / 2)))
    return np.array(edges)
