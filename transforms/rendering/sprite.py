"""Sprites: textured shapes that float in front of an original image."""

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
    """A convex polygon of up to nine edges, in the unit circle.

    Its counterpart in the other image is the same polygon, moved by `motion`.
    """

    texture: Source  # The texture spans the square from -1 to 1.
    edges: Array  # (n, 3): a point (u, v) is inside where every edge @ (u, v, 1) is positive.
    original_from_shape: Matrix
    motion: Matrix  # The motion is in the shape's own units.
    is_painted: bool = False  # If true, the sprite is already part of its view's source.

    @lazy
    def shape_from_original(self) -> Matrix:
        return invert(self.original_from_shape)

    @lazy
    def lines(self) -> Array:
        """Return the edges on the original image, (9, 3). The spare rows are positive everywhere."""
        lines = np.zeros((_MOST_EDGES, 3), f32)
        lines[:, 2] = 1
        lines[: len(self.edges)] = self.edges.dot(self.shape_from_original)
        return lines

    @lazy
    def last_covering(self) -> list[Any]:
        """Return the cache of `_covering`: the sprites' ids, x, y and the result of its last call."""
        return []

    def counterpart(self, own: Size, other: Size) -> "Sprite":
        """Return the same shape after its motion, at about the same place in an image of the `other` size."""
        moved = resizing(own, other) @ self.original_from_shape @ self.motion
        return replace(self, original_from_shape=moved, is_painted=False)


class _Covering(NamedTuple):
    """Points as float32 of one shape, and the index of the topmost sprite at each point."""

    x: Array
    y: Array
    layer: Array
    spans: Array  # (n, 2): for each sprite, a range of flat indices that holds all of its points.


def topmost(sprites: Sequence[Sprite], x: Array, y: Array) -> Array:
    """Return the index of the sprite that shows at each point of an original image, or -1 for the scene.

    The result is cached and shared among callers, so it must not be written to.
    """
    return _covering(sprites, x, y).layer


def _covering(sprites: Sequence[Sprite], x: Array, y: Array) -> _Covering:
    # A view's painting, flow, occlusions and depth all ask about the same points, so the last answer is cached.
    cache = sprites[-1].last_covering
    identities = [id(sprite) for sprite in sprites]
    if cache:
        cached_identities, cached_x, cached_y, covering = cache
        if cached_identities == identities and cached_x is x and cached_y is y:
            return covering
    u, v, shape = flat_points(x, y)
    lines = np.array([sprite.lines for sprite in sprites], f32)
    layer = np.full(len(u), -1, np.int16)
    spans = np.zeros((len(sprites), 2), np.int32)
    _cover(lines, u, v, layer, spans)
    covering = _Covering(u.reshape(shape), v.reshape(shape), layer.reshape(shape), spans)
    cache[:] = identities, x, y, covering
    return covering


@kernel
def _cover(lines: Floats3, xs: Floats1, ys: Floats1, out: Shorts1, out_spans: Ints2) -> None:
    """Write the topmost sprite at each point to `out`, and each sprite's range of points to `out_spans`."""
    for start in range(0, len(xs), _RUN):
        x, y, layer = xs[start : start + _RUN], ys[start:], out[start:]
        # Most runs of points lie wholly beyond an edge of a shape. Their bounding box is quick to find in integers.
        left, top, right, bottom = np.int32(_FAR), np.int32(_FAR), np.int32(-_FAR), np.int32(-_FAR)
        for k in range(len(x)):
            u, v = _whole(x[k]), _whole(y[k])
            left, top, right, bottom = min(left, u), min(top, v), max(right, u), max(bottom, v)
        for number in range(len(lines)):
            edges, is_near = lines[number], True
            for edge in range(_MOST_EDGES):
                u, v = right + 1 if edges[edge, 0] > 0 else left - 1, bottom + 1 if edges[edge, 1] > 0 else top - 1
                if edges[edge, 0] * u + edges[edge, 1] * v + edges[edge, 2] < 0:
                    is_near = False
                    break
            if not is_near:
                continue
            out_spans[number, 0] = out_spans[number, 0] if out_spans[number, 1] else start
            out_spans[number, 1] = start + len(x)
            for k in range(len(x)):
                is_inside = True
                for edge in range(_MOST_EDGES):
                    is_inside &= edges[edge, 0] * x[k] + (edges[edge, 1] * y[k] + edges[edge, 2]) > 0
                # Later shapes are on top. A store that always happens lets the loop vectorise.
                layer[k] = max(layer[k], np.int16(number if is_inside else -1))


@helper
def _whole(position: Any) -> Any:
    """Return a position as int32, clipped to ±`_FAR`."""
    position = position if position > f32(-_FAR) else f32(-_FAR)  # NaN fails the comparison, and is clipped too.
    return np.int32(position if position < f32(_FAR) else f32(_FAR))


def carry(sprites: Sequence[Sprite], motions: Array, x: Array, y: Array, in_scene: Points) -> Points:
    """Move the points on each sprite by its affine matrix among `motions`, (n, 3, 3). Other points go to `in_scene`."""
    x, y, layer, _ = _covering(sprites, x, y)
    moved = np.empty((2, *layer.shape), f32)
    moved[0], moved[1] = in_scene
    _carry(motions.astype(f32), layer.ravel(), x.ravel(), y.ravel(), moved.reshape(2, -1))
    return moved[0], moved[1]


@kernel
def _carry(motions: Floats3, layer: Shorts1, x: Floats1, y: Floats1, out: Floats2) -> None:
    for k in range(len(x)):
        sprite = layer[k]
        if sprite >= 0 and sprite < len(motions):
            out[0, k] = motions[sprite, 0, 0] * x[k] + (motions[sprite, 0, 1] * y[k] + motions[sprite, 0, 2])
            out[1, k] = motions[sprite, 1, 0] * x[k] + (motions[sprite, 1, 1] * y[k] + motions[sprite, 1, 2])


def paint(image: Array, sprites: Sequence[Sprite], original_from_image: Warp, real: Array | None) -> None:
    """Draw sprites on an (H, W, 3) image, in place. If the mask `real` is given, only its pixels are drawn on."""
    image_height, image_width = image.shape[:2]
    x, y, layer, spans = _covering(sprites, *original_from_image.on_grid((image_width, image_height)))
    for number, sprite in enumerate(sprites):
        if sprite.is_painted:
            continue
        first_row, last_row = spans[number] // layer.shape[1]
        covered = layer[first_row : last_row + 1] == number
        if real is not None:
            covered &= real[first_row : last_row + 1]
        covered = covered.view(np.uint8)
        left, top, width, height = cv2.boundingRect(covered)
        if width == 0:
            continue
        covered = covered[top : top + height, left : left + width]
        top += first_row
        window = np.s_[top : top + height, left : left + width]

        texture, texture_from_original = _texture_for(sprite, (width, height))
        matrix = original_from_image.matrix
        if matrix is None:
            colours = remapped(texture, *move_points(texture_from_original, x[window], y[window]))
        else:
            texture_from_window = texture_from_original.dot(matrix).dot(translation(left, top))
            colours = projected(texture, texture_from_window, (width, height))
        cv2.copyTo(colours, covered, image[window])


def _texture_for(sprite: Sprite, size: Size) -> tuple[Array, Matrix]:
    """Return the texture for a sprite that shows at `size` pixels, and the matrix from the original to the texture."""
    side = sprite.texture.size[0]
    # The texture is smooth, so the level that fits the shape's size needs no further filter.
    level = int(math.log2(max(1, side / max(*size, 8))))
    texture = sprite.texture.read(level, (0, 0, side >> level, side >> level))
    texture_from_shape = scaling(len(texture) / 2, len(texture) / 2, -0.5, -0.5)
    return texture, texture_from_shape.dot(sprite.shape_from_original)
