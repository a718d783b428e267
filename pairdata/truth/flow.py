"""Ground truth from a flow field."""

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.core.plain import lazy
from ..transforms.geometry.matrices import Points
from ..transforms.geometry.points import f32
from ..transforms.rendering.pixels import Plane
from .base import Truth
from .field import Field

_EDGE = 0.2  # A step in the flow that departs from the local slope by this many pixels is a motion boundary.
ROUND_TRIP = 1.0  # By how many pixels a visible point may miss itself after the forward and the backward flow.


class Flow(Truth):
    """Displacements in image pixels, as (H, W, 2), or as (H, W) if they are horizontal.

    The grid of displacements may be finer than the image.
    """

    def __init__(self, flow: Plane, size: Size) -> None:
        self._flow = flow
        self._size = size

    @lazy
    def _field(self) -> Field:
        return Field(self._flow, self._size, _EDGE)

    @property
    def samples_per_pixel(self) -> int:
        return self._flow.shape[1] // self._size[0]

    def map(self, x: Array, y: Array) -> Points:
        flow, _ = self._field.sample(x, y)
        return _moved(x, y, flow)

    def probe(self, x: Array, y: Array) -> Points:
        return _moved(x, y, self._field.nearest(x, y))


def _moved(x: Array, y: Array, flow: Array) -> Points:
    """Return the points plus their flow, which is (2, ...) or (1, ...). The result overwrites `flow`."""
    x2 = np.add(x, flow[0], out=flow[0])
    if len(flow) == 2:
        return x2, np.add(y, flow[1], out=flow[1])
    y2 = y + 0 * x2  # This gives y the shape of x2, and makes it NaN where the flow is unknown.
    return x2, y2.astype(f32, copy=False)


class TwoWayFlow(Flow):
    """A flow whose occlusions are found by the forward-backward test, since the flow back from image 2 is given too.

    A point is occluded if the backward flow at its match does not lead back to it.
    """

    def __init__(self, flow: Plane, size: Size, backward: Flow) -> None:
        super().__init__(flow, size)
        self._backward = backward

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        back_x, back_y = self._backward.map(x2, y2)
        back_x -= x
        back_y -= y
        return back_x * back_x + back_y * back_y > ROUND_TRIP**2

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        return np.isfinite(self._backward.probe(x2, y2)[0])
