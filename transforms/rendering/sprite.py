"""A textured shape that floats before an original image."""

from dataclasses import dataclass, replace

import numpy as np

from ..basics.plain import Plain
from ..basics.types import Array, Size
from ..geometry.matrices import Matrix, invert, project, resizing, translation
from .pixels import Source


@dataclass(frozen=True, repr=False)
class Sprite(Plain):
    """A convex polygon within the unit circle. Its twin, in the pair's other image, has made the `motion`."""

    texture: Source  # Spans the square of ±1.
    edges: Array  # (n, 3): a point (u, v) is inside where every edge @ (u, v, 1) is positive.
    original_from_shape: Matrix
    motion: Matrix  # In the shape's own units.
    is_painted: bool = False  # It is already part of its view's source.

    def covers(self, x: Array, y: Array) -> Array:
        """Whether it lies over points of the original image."""
        u, v = project(invert(self.original_from_shape), x, y)
        covered = u * u + v * v < 1
        u, v = u[covered], v[covered]
        covered[covered] = np.logical_and.reduce([a * u + b * v + c > 0 for a, b, c in self.edges.tolist()])
        return covered

    @property
    def original_from_texture(self) -> Matrix:
        return self.original_from_shape @ translation(-0.5, -0.5) @ resizing(self.texture.size, (2, 2))

    def twin(self, own: Size, other: Size) -> "Sprite":
        """The same shape, moved, at about the same place in an image of another size."""
        moved = resizing(own, other) @ self.original_from_shape @ self.motion
        return replace(self, original_from_shape=moved, is_painted=False)
