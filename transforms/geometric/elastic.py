"""A smooth non-rigid warp with an exact inverse."""

import math
from typing import NamedTuple

import numpy as np

from ..base import Transform, transform
from ..basics import arguments as check
from ..basics.compiled import Doubles2, Floats1, Floats2, kernel
from ..basics.randomness import Rng
from ..basics.types import Array
from ..geometry.matrices import Points
from ..geometry.points import f32, flat_points
from ..geometry.warp import Warp
from ..rendering.view import View

_WAVES = 5
_RUN = 2048
_STEEPEST = 0.25  # Of one wave. A large magnitude gets longer waves, not a torn picture.


class _ShearWaves(NamedTuple):
    """Waves in turn, each moving points along its own crests. That keeps a point's phase, so each is undone exactly."""

    # For each: its direction, radians per pixel, phase, and pixels of amplitude.
    waves: tuple[tuple[float, float, float, float], ...]

    def __call__(self, x: Array, y: Array) -> Points:
        x, y, shape = flat_points(x, y)
        _shear(np.array(self.waves), x, y, moved := np.empty((2, len(x)), f32))
        x, y = moved.reshape(2, *shape)
        return x, y

    def inverse(self) -> "_ShearWaves":
        return _ShearWaves(tuple((direction, rate, phase, -size) for direction, rate, phase, size in self.waves[::-1]))


@kernel
def _shear(waves: Doubles2, xs: Floats1, ys: Floats1, out: Floats2) -> None:
    """All waves, on runs of points that fit the processor's cache. The sine is a polynomial, which vectorises."""
    for start in range(0, len(xs), _RUN):
        x, y, given_x, given_y = out[0, start : start + _RUN], out[1, start:], xs[start:], ys[start:]
        for k in range(len(x)):
            x[k], y[k] = given_x[k], given_y[k]
        for n in range(len(waves)):
            cos, sin, size = f32(math.cos(waves[n, 0])), f32(math.sin(waves[n, 0])), f32(waves[n, 3])
            rate, phase = f32(waves[n, 1] / math.tau), f32(waves[n, 2] / math.tau)
            for k in range(len(x)):
                turns = x[k] * (rate * cos) + y[k] * (rate * sin) + phase
                turns -= np.rint(turns)
                # The sine is symmetric about a quarter turn, which brings the angle within reach of Taylor's series.
                angle = np.copysign(f32(0.25) - abs(abs(turns) - f32(0.25)), turns) * f32(math.tau)
                s = angle * angle
                tail = f32(-1 / 5040) + s * (f32(1 / 362880) + s * f32(-1 / 39916800))
                shift = angle * (f32(1) + s * (f32(-1 / 6) + s * (f32(1 / 120) + s * tail))) * size
                x[k], y[k] = x[k] - sin * shift, y[k] + cos * shift


@transform
class RandomElastic(Transform):
    """Bend the picture smoothly; it never folds. Points move by about `magnitude`, in waves about `wavelength` long.

    Either is a share of the shorter side if it is below 1, and pixels otherwise.
    """

    magnitude: float = 0.02
    wavelength: float = 0.6

    def __post_init__(self) -> None:
        check.number("RandomElastic: magnitude", self.magnitude)
        check.number("RandomElastic: wavelength", self.wavelength, 0.01)

    def apply(self, view: View, rng: Rng) -> View:
        magnitude, wavelength = (
            length * min(view.size) if length < 1 else length for length in (self.magnitude, self.wavelength)
        )
        amplitude, start, waves = magnitude * math.sqrt(2 / _WAVES), rng.uniform(0, math.pi), []
        for k in range(_WAVES):
            rate = min(math.tau / wavelength, _STEEPEST / max(amplitude, 1e-9)) * rng.uniform(0.6, 1.4)
            waves.append((start + k * 2 * math.pi / _WAVES, rate, rng.uniform(0, math.tau), amplitude))
        return view.warped(Warp.bent(_ShearWaves(tuple(waves))))
