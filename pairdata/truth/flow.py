"""Truth from a flow field."""

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.core.plain import lazy
from ..transforms.geometry.matrices import Points
from ..transforms.geometry.points import f32
from ..transforms.rendering.pixels import Plane
from .base import Truth
from .field import Field

_EDGE = 0.2  # Pixels of motion.


class Flow(Truth):
    """Displacements in image pixels: (H, W, 2), or (H, W) for horizontal ones. The grid may be finer than the image."""

    def __init__(self, flow: Plane, size: Size) -> None:
        self._flow, self._size = flow, size

    @lazy
    def _field(self) -> Field:
        return Field(self._flow, self._size, _EDGE)

    @property
    def samples_per_pixel(self) -> int:
        return self._flow.shape[1] // self._size[0]

    def map(self, x: Array, y: Array) -> Points:
        return _moved(x, y, self._field.sample(x, y)[0])

    def probe(self, x: Array, y: Array) -> Points:
        return _moved(x, y, self._field.nearest(x, y))


def _moved(x: Array, y: Array, flow: Array) -> Points:
    x2 = np.add(x, flow[0], out=flow[0])
    return x2, np.add(y, flow[1], out=flow[1]) if len(flow) == 2 else (y + 0 * x2).astype(f32, copy=False)
