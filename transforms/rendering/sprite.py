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

_MOST_EDGES = 9
_RUN = 128


@dataclass(frozen=True, repr=False)
class Sprite(Plain):
    """A convex polygon of up to nine edges, in the unit circle. Its twin in the other image has made the `motion`."""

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
    # For each shape, its box on the image, and its edges as lines there. Spare edges are true everywhere.
    boxes, lines = np.empty((len(sprites), 4), f32), np.zeros((len(sprites), _MOST_EDGES, 3), f32)
    lines[..., 2] = 1
    for number, sprite in enumerate(sprites):
        a, b, u, c, d, v = sprite.original_from_shape[:2].ravel().tolist()
        boxes[number] = u, v, math.hypot(a, b), math.hypot(c, d)
        lines[number, : len(sprite.edges)] = sprite.edges @ invert(sprite.original_from_shape)
    _cover(boxes, lines, x, y, layer)
    return layer.reshape(shape)


@kernel
def _cover(boxes: Floats2, lines: Floats3, xs: Floats1, ys: Floats1, out: Shorts1) -> None:
    for number in range(len(boxes)):
        u, v, reach_x, reach_y, e = (
            boxes[number, 0],
            boxes[number, 1],
            boxes[number, 2],
            boxes[number, 3],
            lines[number],
        )
        for start in range(0, len(xs), _RUN):
            x, y, layer, count = xs[start : start + _RUN], ys[start:], out[start:], np.int32(0)
            for k in range(len(x)):  # Most runs of points miss even the shape's box, which is quick to see.
                count = np.int32(count + ((abs(x[k] - u) < reach_x) & (abs(y[k] - v) < reach_y)))
            for k in range(len(x) if count else 0):
                is_inside = True
                for n in range(_MOST_EDGES):
                    is_inside &= e[n, 0] * x[k] + (e[n, 1] * y[k] + e[n, 2]) > 0
                layer[k] = np.int16(number) if is_inside else layer[k]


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
    x, y = np.broadcast_arrays(x, y)
    layer = topmost(sprites, x, y)
    np.copyto(layer, -1, where=~real)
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
