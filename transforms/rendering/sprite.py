"""A textured shape that floats before an original image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from ..basics.compiled import Floats1, Floats2, Floats3, Shorts1, helper, kernel
from ..basics.plain import Plain
from ..basics.types import Array, Size
from ..geometry.matrices import Matrix, Points, invert, resizing, scaling, translation
from ..geometry.points import f32, flat_points, move_points
from .pixels import Source, remapped

_MOST_EDGES = 9
_RUN = 128
_FAR = 2**30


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
        boxes[number] = u - math.hypot(a, b), v - math.hypot(c, d), u + math.hypot(a, b), v + math.hypot(c, d)
        lines[number, : len(sprite.edges)] = sprite.edges @ invert(sprite.original_from_shape)
    _cover(boxes, lines, x, y, layer)
    return layer.reshape(shape)


@kernel
def _cover(boxes: Floats2, lines: Floats3, xs: Floats1, ys: Floats1, out: Shorts1) -> None:
    for start in range(0, len(xs), _RUN):
        x, y, layer = xs[start : start + _RUN], ys[start:], out[start:]
        # Most runs of points miss even a shape's box. As whole numbers, their own box is quick to find.
        left, top, right, bottom = np.int32(_FAR), np.int32(_FAR), np.int32(-_FAR), np.int32(-_FAR)
        for k in range(len(x)):
            u, v = _whole(x[k]), _whole(y[k])
            left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
        for number in range(len(boxes)):
            box, e = boxes[number], lines[number]
            if box[0] > right + 1 or box[1] > bottom + 1 or box[2] < left - 1 or box[3] < top - 1:
                continue
            for k in range(len(x)):
                is_inside = True
                for n in range(_MOST_EDGES):
                    is_inside &= e[n, 0] * x[k] + (e[n, 1] * y[k] + e[n, 2]) > 0
                layer[k] = np.int16(number) if is_inside else layer[k]


@helper
def _whole(position: Any) -> Any:
    position = position if position > f32(-_FAR) else f32(-_FAR)  # NaN too.
    return np.int32(position if position < f32(_FAR) else f32(_FAR))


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
    layer, (x, y) = topmost(sprites, x, y), np.broadcast_arrays(x, y)
    if not real.all():
        layer[~real] = -1
    for number, sprite in enumerate(sprites):
        covered = (layer == number).view(np.uint8)
        left, top, width, height = cv2.boundingRect(covered)
        if width and not sprite.is_painted:
            window, side = np.s_[top : top + height, left : left + width], sprite.texture.size[0]
            # The texture is smooth, so the level that fits the shape's size needs no further filter.
            level = int(math.log2(max(1, side / max(width, height, 8))))
            texture = sprite.texture.read(level, (0, 0, side >> level, side >> level))
            level_from_original = scaling(0.5**level, 0.5**level) @ invert(sprite.original_from_texture)
            u, v = move_points(level_from_original, x[window], y[window])
            cv2.copyTo(remapped(texture, u, v), covered[window], image[window])
