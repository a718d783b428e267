"""A smooth non-rigid warp with an exact inverse."""

import math
from typing import NamedTuple

import numpy as np

from ..base import Transform, transform
from ..core import arguments as check
from ..core.arrays import Array, Size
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
_STEEPEST = 0.25  # This limits the slope of a wave, so a large magnitude gets longer waves and not a torn picture.


class _ShearWaves(NamedTuple):
    """A sequence of waves, each of which moves points along its own crests.

    Such a move keeps a point's phase, so each wave can be undone exactly.
    """

    # Each wave has a direction, a rate in radians per pixel, a phase, and an amplitude in pixels.
    waves: tuple[tuple[float, float, float, float], ...]

    def __call__(self, x: Array, y: Array) -> Points:
        x, y, shape = flat_points(x, y)
        scratch = np.empty(_RUN, f32)
        moved = np.empty((2, len(x)), f32)
        _shear(np.array(self.waves), x, y, scratch, moved)
        x, y = moved.reshape(2, *shape)
        return x, y

    def inverse(self) -> "_ShearWaves":
        negated = [(direction, rate, phase, -amplitude) for direction, rate, phase, amplitude in self.waves]
        return _ShearWaves(tuple(reversed(negated)))


@kernel
def _shear(waves: Doubles2, xs: Floats1, ys: Floats1, out_turns: Floats1, out: Floats2) -> None:
    """Apply all waves to runs of points that fit the processor's cache. The sine is a polynomial, which vectorises."""
    for start in range(0, len(xs), _RUN):
        x, y, given_x, given_y = out[0, start : start + _RUN], out[1, start:], xs[start:], ys[start:]
        for k in range(len(x)):
            x[k], y[k] = given_x[k], given_y[k]
        for wave in range(len(waves)):
            cos, sin, amplitude = f32(math.cos(waves[wave, 0])), f32(math.sin(waves[wave, 0])), f32(waves[wave, 3])
            rate, phase = f32(waves[wave, 1] / math.tau), f32(waves[wave, 2] / math.tau)
            # The phases have a loop of their own, since one long chain of steps would leave the processor idle.
            for k in range(len(x)):
                turns = x[k] * (rate * cos) + (y[k] * (rate * sin) + phase)
                out_turns[k] = turns - np.rint(turns)
            for k in range(len(x)):
                fraction = out_turns[k]
                square = fraction * fraction
                factor = (_SINE[0] + _SINE[1] * square) + (square * square) * (
                    _SINE[2] + _SINE[3] * square + _SINE[4] * (square * square)
                )
                shift = fraction * amplitude * (f32(0.25) - square) * factor
                x[k], y[k] = x[k] - sin * shift, y[k] + cos * shift


@transform
class RandomElastic(Transform):
    """Deform the image smoothly and non-rigidly, without ever folding it. Pixels move, and the labels follow.

    The deformation is a sequence of five sine waves. Their orientation and phases are drawn uniformly, and each wave's
    frequency is drawn uniformly from 0.6 to 1.4 times the typical frequency. The image keeps its size. No homography or
    pinhole camera describes the result.

    Args:
        magnitude: The typical distance by which a point moves. A value below 1 is a fraction of the image's shorter
            side, and any other value is in pixels.
        wavelength: The typical length of the waves, as a fraction or in pixels by the same rule. The waves are made
            longer if they would be too steep for the `magnitude`.

    Example:
        >>> from pairdata import DemoImages, PairLoader, RandomElastic, SyntheticPairDataset
        >>> pairs = SyntheticPairDataset(DemoImages(1), "Scale(200)", RandomElastic(magnitude=4))
        >>> flow = PairLoader(pairs, what="flow", seed=0)[0]["flow"]
        >>> round(float((flow**2).sum(0).mean() ** 0.5))  # The root mean square of the motion, in pixels.
        4
    """

    magnitude: float = 0.02
    wavelength: float = 0.6

    def __post_init__(self) -> None:
        check.number("RandomElastic: magnitude", self.magnitude)
        check.number("RandomElastic: wavelength", self.wavelength, 0.01)

    def apply(self, view: View, rng: Rng) -> View:
        amplitude = _in_pixels(self.magnitude, view.size) * math.sqrt(2 / _WAVES)
        wavelength = _in_pixels(self.wavelength, view.size)
        typical_rate = min(math.tau / wavelength, _STEEPEST / max(amplitude, 1e-9))
        first_direction = rng.uniform(0, math.pi)
        waves = []
        for index in range(_WAVES):
            direction = first_direction + index * 2 * math.pi / _WAVES
            rate = typical_rate * rng.uniform(0.6, 1.4)
            phase = rng.uniform(0, math.tau)
            waves.append((direction, rate, phase, amplitude))
        deformation = _ShearWaves(tuple(waves))
        return view.warped(Warp.deformed(deformation))


def _in_pixels(length: float, size: Size) -> float:
    """Return a length in pixels. A length below 1 is a fraction of the shorter side of `size`."""
    return length * min(size) if length < 1 else length
