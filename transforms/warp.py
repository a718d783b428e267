"""Invertible mappings between images: matrices, and non-rigid bends between them."""

from typing import Protocol

from .matrices import IDENTITY, Array, Matrix, Points, invert, project


class Bend(Protocol):
    """A mapping that is no matrix, such as lens distortion or an elastic warp."""

    def __call__(self, x: Array, y: Array) -> Points: ...

    def inverse(self) -> "Bend": ...


class Warp:
    """A matrix, then any number of (bend, matrix) stages. `c_from_a = c_from_b @ b_from_a`, as for matrices."""

    __slots__ = ("_first", "_inverse", "_stages")

    def __init__(self, first: Matrix = IDENTITY, stages: tuple[tuple[Bend, Matrix], ...] = ()) -> None:
        self._first, self._stages = first, stages
        self._inverse: Warp | None = None

    @classmethod
    def bent(cls, bend: Bend) -> "Warp":
        return cls(IDENTITY, ((bend, IDENTITY),))

    @property
    def matrix(self) -> Matrix | None:
        """The whole warp as one matrix, if it is one."""
        return None if self._stages else self._first

    def __call__(self, x: Array, y: Array) -> Points:
        x, y = project(self._first, x, y)
        for bend, matrix in self._stages:
            x, y = project(matrix, *bend(x, y))
        return x, y

    def __matmul__(self, earlier: "Warp") -> "Warp":
        if not earlier._stages:
            return Warp(self._first.dot(earlier._first), self._stages)
        *stages, (bend, matrix) = earlier._stages
        return Warp(earlier._first, (*stages, (bend, self._first @ matrix), *self._stages))

    def inverse(self) -> "Warp":
        if self._inverse is None:
            inverse = Warp(invert(self._first))
            for bend, matrix in self._stages:
                inverse = inverse @ Warp(invert(matrix), ((bend.inverse(), IDENTITY),))
            self._inverse = inverse
        return self._inverse
