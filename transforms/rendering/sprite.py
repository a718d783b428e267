"""A textured shape that floats before an original image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..basics.compiled import Floats1, Floats2, Floats3, Shorts1, kernel
from ..basics.plain import Plain
from ..basics.types import Array, Size
from ..geometry.matrices import Matrix, Points, invert, resizing, scaling, translation
from ..geometry.points import f32, flat_points, move_points
from .pixels import Source

_RUN = 64


@dataclass(frozen=True, repr=False)
class Sprite(Plain):
    """A convex polygon within the unit circle. Its twin, in the pair's other image, has made the `motion`."""

    texture: Source  # Spans the square of ±1.
    edges: Array  # (n, 3): a point (u, v) is inside where every edge @ (u, v, 1) is positive.
    original_from_shape: Matrix
    motion: Matrix  # In the shape's own units.
    is_painted: bool = False  # It is already part of its view's source.

    @property
    def original_from_texture(self) -> Matrix:
        return self.original_from_shape @ translation(-0.5, -0.5) @ resizing(self.texture.size, (2, 2))

    def twin(self, own: Size, other: Size) -> "Sprite":
        """The same shape, moved, at about the same place in an image of another size."""
        moved = resizing(own, other) @ self.original_from_shape @ self.motion
        return replace(self, original_from_shape=moved, is_painted=False)


def topmost(sprites: Sequence[Sprite], x: Array, y: Array) -> Array:
    """For points of an original image, the number of the sprite that shows there, or -1 for the scene."""
    x, y, shape = flat_points(x, y)
    layer = np.full(len(x), -1, np.int16)
    for number, sprite in enumerate(sprites):
        _cover(invert(sprite.original_from_shape).astype(f32), sprite.edges.astype(f32), number, x, y, layer)
    return layer.reshape(shape)


@kernel
def _cover(m: Floats2, edges: Floats2, number: int, xs: Floats1, ys: Floats1, out: Shorts1) -> None:
    a, b, c, d, e, f = m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2]
    for start in range(0, len(xs), _RUN):
        x, y, layer, count = xs[start : start + _RUN], ys[start : start + _RUN], out[start : start + _RUN], np.int32(0)
        for k in range(len(x)):  # Most runs of points miss even the shape's circle, which is quick to see.
            u, v = a * x[k] + (b * y[k] + c), d * x[k] + (e * y[k] + f)
            count = np.int32(count + (u * u + v * v < f32(1)))
        for k in range(len(x) if count else 0):
            u, v = a * x[k] + (b * y[k] + c), d * x[k] + (e * y[k] + f)
            if u * u + v * v < f32(1):
                is_inside = True
                for n in range(len(edges)):
                    is_inside &= edges[n, 0] * u + edges[n, 1] * v + edges[n, 2] > 0
                if is_inside:
                    layer[k] = number


def carry(matrices: Array, layer: Array, x: Array, y: Array, in_scene: Points) -> Points:
    """Move each point by its layer's affine matrix, of (n, 3, 3). Those of the scene go to `in_scene`."""
    x, y, shape = flat_points(x, y)
    moved = np.array(in_scene, f32).reshape(2, len(x))
    _carry(matrices.astype(f32), layer.reshape(len(x)), x, y, moved)
    x, y = moved.reshape(2, *shape)
    return x, y


@kernel
def _carry(m: Floats3, layer: Shorts1, x: Floats1, y: Floats1, out: Floats2) -> None:
    for k in range(len(x)):
        n = layer[k]
        if n >= 0 and n < len(m):
            out[0, k] = m[n, 0, 0] * x[k] + (m[n, 0, 1] * y[k] + m[n, 0, 2])
            out[1, k] = m[n, 1, 0] * x[k] + (m[n, 1, 1] * y[k] + m[n, 1, 2])


def paint(image: Array, sprites: Sequence[Sprite], x: Array, y: Array, real: Array) -> None:
    """Draw sprites on the `real` pixels of an (H, W, 3) image, whose pixels lie at x and y on the original."""
    layer = np.where(real, topmost(sprites, x, y), np.int16(-1))
    for number, sprite in enumerate(sprites):
        covered = (layer == number).view(np.uint8)
        left, top, width, height = cv2.boundingRect(covered)
        if width and not sprite.is_painted:
            window = np.s_[top : top + height, left : left + width]
            # The texture is smooth, so the level that fits the shape's size needs no further filter.
            side, unit = (
                sprite.texture.size[0],
                1 << int(math.log2(max(1, sprite.texture.size[0] / max(width, height, 8)))),
            )
            texture = sprite.texture.read(unit.bit_length() - 1, (0, 0, side // unit, side // unit))
            u, v = move_points(scaling(1 / unit, 1 / unit) @ invert(sprite.original_from_texture), x[window], y[window])
            cv2.copyTo(
                cv2.remap(texture, u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE), covered[window], image[window]
            )
