"""Truth from a flow field."""

from ..transforms.basics.lazy import lazy
from ..transforms.basics.types import Array, Size
from ..transforms.geometry.matrices import Points
from ..transforms.rendering.pixels import Plane
from .base import Truth
from .field import Field

_EDGE = 0.2  # Pixels of motion.


class Flow(Truth):
    """Displacements in image pixels: (H, W, 2), or (H, W) for horizontal ones. The grid may be finer than the image."""

    def __init__(self, flow: Plane, size: Size, valid: Plane | None = None, backward: Truth | None = None) -> None:
        self._flow, self._size, self._valid, self._backward = flow, size, valid, backward

    @lazy
    def _field(self) -> Field:
        return Field(self._flow, self._size, _EDGE, valid=self._valid)

    def map(self, x: Array, y: Array) -> Points:
        return _moved(x, y, self._field.sample(x, y))

    def probe(self, x: Array, y: Array) -> Points:
        return _moved(x, y, self._field.nearest(x, y))

    def inverse(self) -> Truth:
        return self._backward or Truth()


def _moved(x: Array, y: Array, flow: Array) -> Points:
    x2 = x + flow.real
    return x2, y + flow.imag + 0 * x2  # Unknown in x is unknown in y.
