"""A textured shape that floats before an original image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..core.arrays import Array, Size
from ..core.compiled import Floats1, Floats2, Floats3, Ints2, Shorts1, helper, kernel
from ..core.plain import Plain, lazy
from ..geometry.matrices import Matrix, Points, invert, resizing, scaling, translation
from ..geometry.points import f32, flat_points, move_points
from ..geometry.warp import Warp
from .pixels import Source, projected, remapped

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

    @lazy
    def shape_from_original(self) -> Matrix:
        return invert(self.original_from_shape)

    @lazy
    def lines(self) -> Array:
        """The edges on the original image, (9, 3). Spare ones are true everywhere."""
        lines = np.zeros((_MOST_EDGES, 3), f32)
        lines[:, 2] = 1
        lines[: len(self.edges)] = self.edges.dot(self.shape_from_original)
        return lines

    @lazy
    def last_covering(self) -> list[Any]:
        return []

    def counterpart(self, own: Size, other: Size) -> "Sprite":
        """The same shape, moved, at about the same place in an image of another size."""
        moved = resizing(own, other) @ self.original_from_shape @ self.motion
        return replace(self, original_from_shape=moved, is_painted=False)


class _Covering(NamedTuple):
    """Points as float32 of one shape, and the sprites on them."""

    x: Array
    y: Array
    layer: Array
    spans: Array  # (n, 2): for each sprite, a range of flat indices that holds all of its points.


def topmost(sprites: Sequence[Sprite], x: Array, y: Array) -> Array:
    """For points of an original image, the number of the sprite that shows there, or -1 for the scene. It is shared."""
    return _covering(sprites, x, y).layer


def _covering(sprites: Sequence[Sprite], x: Array, y: Array) -> _Covering:
    # A view's painting, flow, occlusions and depth all ask about the same points.
    last, identities = sprites[-1].last_covering, [id(sprite) for sprite in sprites]
    if not (last and last[0] == identities and last[1] is x and last[2] is y):
        u, v, shape = flat_points(x, y)
        layer, spans = np.full(len(u), -1, np.int16), np.zeros((len(sprites), 2), np.int32)
        _cover(np.array([sprite.lines for sprite in sprites], f32), u, v, layer, spans)
        last[:] = identities, x, y, _Covering(u.reshape(shape), v.reshape(shape), layer.reshape(shape), spans)
    return last[3]


@kernel
def _cover(lines: Floats3, xs: Floats1, ys: Floats1, out: Shorts1, out_spans: Ints2) -> None:
    for start in range(0, len(xs), _RUN):
        x, y, layer = xs[start : start + _RUN], ys[start:], out[start:]
        # Most runs of points are wholly beyond an edge of a shape. As whole numbers, their box is quick to find.
        left, top, right, bottom = np.int32(_FAR), np.int32(_FAR), np.int32(-_FAR), np.int32(-_FAR)
        for k in range(len(x)):
            u, v = _whole(x[k]), _whole(y[k])
            left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
        for number in range(len(lines)):
            e, is_near = lines[number], True
            for n in range(_MOST_EDGES):
                u, v = right + 1 if e[n, 0] > 0 else left - 1, bottom + 1 if e[n, 1] > 0 else top - 1
                if e[n, 0] * u + e[n, 1] * v + e[n, 2] < 0:
                    is_near = False
                    break
            if not is_near:
                continue
            out_spans[number, 0] = out_spans[number, 0] if out_spans[number, 1] else start
            out_spans[number, 1] = start + len(x)
            for k in range(len(x)):
                is_inside = True
                for n in range(_MOST_EDGES):
                    is_inside &= e[n, 0] * x[k] + (e[n, 1] * y[k] + e[n, 2]) > 0
                # Later shapes are on top. A store that always happens lets the loop vectorise.
                layer[k] = max(layer[k], np.int16(number if is_inside else -1))


@helper
def _whole(position: Any) -> Any:
    position = position if position > f32(-_FAR) else f32(-_FAR)  # NaN too.
    return np.int32(position if position < f32(_FAR) else f32(_FAR))


def carry(sprites: Sequence[Sprite], motions: Array, x: Array, y: Array, in_scene: Points) -> Points:
    """Move the points on each sprite by its affine motion, of (n, 3, 3). Those of the scene go to `in_scene`."""
    x, y, layer, _ = _covering(sprites, x, y)
    moved = np.empty((2, *layer.shape), f32)
    moved[0], moved[1] = in_scene
    _carry(motions.astype(f32), layer.ravel(), x.ravel(), y.ravel(), moved.reshape(2, -1))
    return moved[0], moved[1]


@kernel
def _carry(m: Floats3, layer: Shorts1, x: Floats1, y: Floats1, out: Floats2) -> None:
    for k in range(len(x)):
        n = layer[k]
        if n >= 0 and n < len(m):
            out[0, k] = m[n, 0, 0] * x[k] + (m[n, 0, 1] * y[k] + m[n, 0, 2])
            out[1, k] = m[n, 1, 0] * x[k] + (m[n, 1, 1] * y[k] + m[n, 1, 2])


def paint(image: Array, sprites: Sequence[Sprite], original_from_image: Warp, real: Array | None) -> None:
    """Draw sprites on the `real` pixels, or on all, of an (H, W, 3) image."""
    x, y, layer, spans = _covering(sprites, *original_from_image.on_grid((image.shape[1], image.shape[0])))
    for number, sprite in enumerate(sprites):
        first, last = spans[number] // layer.shape[1]
        covered = layer[first : last + 1] == number
        covered = (covered if real is None else covered & real[first : last + 1]).view(np.uint8)
        left, top, width, height = cv2.boundingRect(covered)
        if width and not sprite.is_painted:
            covered = covered[top : top + height, left : left + width]
            window, side = np.s_[first + top : first + top + height, left : left + width], sprite.texture.size[0]
            # The texture is smooth, so the level that fits the shape's size needs no further filter.
            level = int(math.log2(max(1, side / max(width, height, 8))))
            texture = sprite.texture.read(level, (0, 0, side >> level, side >> level))
            from_original = scaling(len(texture) / 2, len(texture) / 2, -0.5, -0.5).dot(sprite.shape_from_original)
            if (matrix := original_from_image.matrix) is None:
                colours = remapped(texture, *move_points(from_original, x[window], y[window]))
            else:
                from_window = from_original.dot(matrix).dot(translation(left, first + top))
                colours = projected(texture, from_window, (width, height))
            cv2.copyTo(colours, covered, image[window])
