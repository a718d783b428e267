"""A smooth non-rigid warp with an exact inverse."""

import math
from typing import NamedTuple

import numpy as np

from ..base import Transform, transform
from ..core import arguments as check
from ..core.arrays import Array
from ..core.compiled import Doubles2, Floats1, Floats2, kernel
from ..core.randomness import Rng
from ..geometry.matrices import Points
from ..geometry.points import f32, flat_points
from ..geometry.warp import Warp
from ..rendering.view import View

_WAVES = 5
_RUN = 1024
# sin(2 pi t) = t (1/4 - t^2) P(t^2) to within 2e-7, for t from -1/2 to 1/2. These are P's least-squares coefficients.
_SINE = tuple(map(f32, (25.13273, -64.834686, 67.044012, -38.12418, 12.23593)))
_STEEPEST = 0.25  # Of one wave. A large magnitude gets longer waves, not a torn picture.


class _ShearWaves(NamedTuple):
    """Waves in turn, each moving points along its own crests. That keeps a point's phase, so each is undone exactly."""

    # For each: its direction, radians per pixel, phase, and pixels of amplitude.
    waves: tuple[tuple[float, float, float, float], ...]

    def __call__(self, x: Array, y: Array) -> Points:
        x, y, shape = flat_points(x, y)
        _shear(np.array(self.waves), x, y, np.empty(_RUN, f32), moved := np.empty((2, len(x)), f32))
        x, y = moved.reshape(2, *shape)
        return x, y

    def inverse(self) -> "_ShearWaves":
        return _ShearWaves(tuple((direction, rate, phase, -size) for direction, rate, phase, size in self.waves[::-1]))


@kernel
def _shear(waves: Doubles2, xs: Floats1, ys: Floats1, out_turns: Floats1, out: Floats2) -> None:
    """All waves, on runs of points that fit the processor's cache. The sine is a polynomial, which vectorises."""
    for start in range(0, len(xs), _RUN):
        x, y, given_x, given_y = out[0, start : start + _RUN], out[1, start:], xs[start:], ys[start:]
        for k in range(len(x)):
            x[k], y[k] = given_x[k], given_y[k]
        for n in range(len(waves)):
            cos, sin, size = f32(math.cos(waves[n, 0])), f32(math.sin(waves[n, 0])), f32(waves[n, 3])
            rate, phase = f32(waves[n, 1] / math.tau), f32(waves[n, 2] / math.tau)
            for k in range(len(x)):  # A loop of its own: one long chain of steps would leave the processor idle.
                turns = x[k] * (rate * cos) + (y[k] * (rate * sin) + phase)
                out_turns[k] = turns - np.rint(turns)
            for k in range(len(x)):
                t = out_turns[k]
                s = t * t
                factor = (_SINE[0] + _SINE[1] * s) + (s * s) * (_SINE[2] + _SINE[3] * s + _SINE[4] * (s * s))
                shift = t * size * (f32(0.25) - s) * factor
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
        return view.warped(Warp.deformed(_ShearWaves(tuple(waves))))
