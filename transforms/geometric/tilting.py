"""Rotations and tilts, on the same canvas."""

import math
import re

import numpy as np

from ..base import BILINEAR, Transform, opencv_filter, transform
from ..core import arguments as check
from ..core.randomness import Rng
from ..geometry.matrices import about_centre, from_coefficients, from_corner_origin, inside, invert, project, rotation
from ..rendering.view import View
from ..spec import REGISTERED

# For each edge: the axis that crosses it, and whether it is at that axis's far end.
_EDGES = {"left": (0, False), "right": (0, True), "up": (1, False), "down": (1, True)}


@transform
class RandomRotation(Transform):
    """Rotate about the centre, uniformly within ±`degrees` or a range (anticlockwise), on the same canvas."""

    degrees: float | tuple[float, float]
    interpolation: int = BILINEAR

    def __post_init__(self) -> None:
        self._range()
        opencv_filter(self)

    def _range(self) -> tuple[float, float]:
        return check.spread("RandomRotation: degrees", self.degrees, 0, -math.inf, math.inf)

    def apply(self, view: View, rng: Rng) -> View:
        return view.warped(about_centre(rotation(rng.uniform(*self._range())), view.size))


@transform
class RandomTilting(Transform):
    """Magnify the picture towards one edge, on the same canvas.

    Both ends of the edge move outwards by one amount, uniform from 1 px to `magnitude` times the longer side.
    `directions` is 'all', or some of left, right, up and down, as in 'left,right' or 'up-down'.
    """

    magnitude: float
    directions: str = "all"

    def __post_init__(self) -> None:
        check.number("RandomTilting: magnitude", self.magnitude, 0, 100)
        self._edges()

    def _edges(self) -> list[str]:
        if self.directions == "all":
            return list(_EDGES)
        words = re.split(r"[\s,-]+", str(self.directions).strip().lower())
        return [check.one_of("RandomTilting: directions", word, _EDGES) for word in words]

    def apply(self, view: View, rng: Rng) -> View:
        edges = self._edges()
        axis, is_far = _EDGES[edges[int(rng.random() * len(edges))]]
        most = self.magnitude * max(view.size)
        amount = min(1, most) + (most - min(1, most)) * rng.random()
        # With the edge at u = 0 and v measured from its middle, the warp is (u, v) -> (u, v) * gain / (1 + bend * u).
        across, along = view.size[axis], view.size[1 - axis]
        gain = 1 + 2 * amount / along
        bend, sign = (gain - 1) / across, -1 if is_far else 1
        edge, middle = (across if is_far else 0) - 0.5, (along - 1) / 2
        # Put u = sign * (x - edge) and v = y - middle, for a left or right edge. The divisor becomes slope * x + base,
        # and x' = edge + gain * (x - edge) / divisor and y' = middle + gain * (y - middle) / divisor. Brought over
        # the one divisor, those are the matrix's rows. For an upper or lower edge, x and y change places.
        slope, base = bend * sign, 1 - bend * sign * edge
        a, c, d, f = gain + edge * slope, edge * (base - gain), middle * slope, middle * (base - gain)
        entries = (gain, d, f, 0, a, c, 0, slope, base) if axis else (a, 0, c, d, gain, f, slope, 0, base)
        return view.warped(np.array(entries, np.float64).reshape(3, 3))


RandomTilt = REGISTERED["RandomTilt"] = RandomTilting


@transform
class Tilt(Transform):
    """A fixed warp, as Pillow's perspective coefficients: output to input, with pixel corners at integers."""

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float
    g: float
    h: float

    def __post_init__(self) -> None:
        self._old_from_new()

    def _old_from_new(self) -> np.ndarray:
        values = [check.number(f"Tilt: {name}", getattr(self, name), -math.inf) for name in "abcdefgh"]
        return from_corner_origin(from_coefficients(values, "the matrix of Tilt"))

    def apply(self, view: View, rng: Rng) -> View:
        # Eight numbers lose the matrix's sign, which says on which side of the horizon the picture lies.
        old_from_new = self._old_from_new()
        x, y = np.linspace(0, view.size[0] - 1, 64)[None], np.linspace(0, view.size[1] - 1, 64)[:, None]
        facing = max(old_from_new, -old_from_new, key=lambda each: inside(*project(each, x, y), view.size).sum())
        return view.warped(invert(facing))
