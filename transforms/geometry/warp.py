"""Invertible mappings between images: matrices, and non-rigid bends between them."""

from typing import Protocol

from ..basics.lazy import lazy
from ..basics.plain import Plain
from ..basics.types import Array
from .matrices import IDENTITY, Matrix, Points, invert, project


class Bend(Protocol):
    """A mapping that is no matrix, such as lens distortion or an elastic warp."""

    def __call__(self, x: Array, y: Array) -> Points: ...

    def inverse(self) -> "Bend": ...


class Warp(Plain):
    """A matrix, then any number of (bend, matrix) stages. `c_from_a = c_from_b @ b_from_a`, as for matrices."""

    def __init__(self, first: Matrix = IDENTITY, stages: tuple[tuple[Bend, Matrix], ...] = ()) -> None:
        self.first, self.stages = first, stages

    @classmethod
    def bent(cls, bend: Bend) -> "Warp":
        return cls(IDENTITY, ((bend, IDENTITY),))

    @property
    def matrix(self) -> Matrix | None:
        """The whole warp as one matrix, if it is one."""
        return None if self.stages else self.first

    def __call__(self, x: Array, y: Array) -> Points:
        x, y = project(self.first, x, y)
        for bend, matrix in self.stages:
            x, y = project(matrix, *bend(x, y))
        return x, y

    def __matmul__(self, earlier: "Warp") -> "Warp":
        if not earlier.stages:
            return Warp(self.first.dot(earlier.first), self.stages)
        *stages, (bend, matrix) = earlier.stages
        return Warp(earlier.first, (*stages, (bend, self.first @ matrix), *self.stages))

    def inverse(self) -> "Warp":
        return self._inverse

    @lazy
    def _inverse(self) -> "Warp":
        inverse = Warp(invert(self.first))
        for bend, matrix in self.stages:
            inverse = inverse @ Warp(invert(matrix), ((bend.inverse(), IDENTITY),))
        return inverse
