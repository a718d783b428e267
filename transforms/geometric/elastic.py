"""A smooth non-rigid warp with an exact inverse."""

import math
from typing import NamedTuple

import numpy as np

from ..base import Transform, transform
from ..basics import arguments as check
from ..basics.randomness import Rng
from ..basics.types import Array
from ..geometry.matrices import Points
from ..geometry.warp import Warp
from ..rendering.view import View

_WAVES = 5
_STEEPEST = 0.25  # Of one wave. A large magnitude gets longer waves, not a torn picture.


class _ShearWaves(NamedTuple):
    """Waves in turn, each moving points along its own crests. That keeps a point's phase, so each is undone exactly."""

    waves: tuple[
        tuple[float, float, float, float], ...
    ]  # Direction, radians per pixel, phase, and pixels of amplitude.

    def __call__(self, x: Array, y: Array) -> Points:
        for direction, rate, phase, amplitude in self.waves:
            cos, sin = math.cos(direction), math.sin(direction)
            shift = np.sin((x * (rate * cos) + y * (rate * sin) + phase).astype(np.float32)) * amplitude
            x, y = x - sin * shift, y + cos * shift
        return x, y

    def inverse(self) -> "_ShearWaves":
        return _ShearWaves(tuple((direction, rate, phase, -size) for direction, rate, phase, size in self.waves[::-1]))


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
