"""Truth from a flow field."""

from collections.abc import Callable

from ..transforms.matrices import Array, Points, Size
from ..transforms.pixels import Plane
from .base import Truth
from .field import Field

_EDGE = 0.2  # Pixels of motion.


class Flow(Truth):
    """Displacements in image pixels: (H, W, 2), or (H, W) for horizontal ones. The grid may be finer than the image."""

    def __init__(
        self, flow: Plane, size: Size, valid: Plane | None = None, backward: Callable[[], Truth] = Truth
    ) -> None:
        self._field, self._backward = Field(flow, size, _EDGE, valid=valid), backward

    def map(self, x: Array, y: Array) -> Points:
        return _moved(x, y, self._field.sample(x, y))

    def probe(self, x: Array, y: Array) -> Points:
        return _moved(x, y, self._field.nearest(x, y))

    def inverse(self) -> Truth:
        return self._backward()


def _moved(x: Array, y: Array, flow: Array) -> Points:
    x2 = x + flow.real
    return x2, y + flow.imag + 0 * x2  # Unknown in x is unknown in y.
