"""The prefilter and the bilinear warp in one loop, for a view that only scales, mirrors and shifts its patch.

Such a view needs only one filtered row for each of its own. Where it shrinks by 2, that halves the time.
"""

import functools
from typing import Any

import numpy as np

from ..basics.compiled import Bytes1, Bytes2, Longs1, Shorts1, Shorts2, helper, kernel
from ..basics.types import Array, Size
from ..geometry.matrices import Matrix
from .prefilter import BIAS, REACH, UNIT, as_run, step_for, taps

_PHASES = 256  # Places from one pixel to the next.
_RIM = 3 * (REACH + 2)  # Bytes to either side of a row, in which its edge is repeated.

i16, u16, at = np.int16, np.uint16, np.uintp  # An unsigned index spares the test for one that counts from the end.


def resized(patch: Array, patch_from_view: Matrix, size: Size) -> Array:
    """The view of an (h, w, 3) uint8 patch, whose edge is repeated beyond it."""
    (zoom_x, _, left), (_, zoom_y, top), _ = patch_from_view.tolist()
    out, length = np.empty((size[1], size[0], 3), np.uint8), 3 * max(patch.shape[1], size[0]) + 2 * _RIM
    room = np.empty((4, length), np.uint8), np.empty(length, i16), np.empty(size[0], np.int64)
    across, down = _weights(step_for(abs(zoom_x))), _weights(step_for(abs(zoom_y)))
    _resize(*as_run(patch), zoom_x, left, zoom_y, top, across, down, *room, out.reshape(len(out), -1))
    return out


@functools.cache
def _weights(step: int) -> Array:
    """For each phase, the weights of the 12 pixels around it: the filter's, mixed as the warp would mix them."""
    half, share = taps()[step], np.arange(_PHASES) / _PHASES
    whole = np.r_[half[:0:-1], half, 0]
    weights = np.rint(np.outer(1 - share, whole) + np.outer(share, np.roll(whole, 1)))
    # The two nearest make up for rounding, so that it changes neither position nor brightness.
    weights[:, REACH + 1] += np.rint(UNIT * share) - weights @ (np.arange(len(whole)) - REACH)
    weights[:, REACH] += UNIT - weights.sum(axis=1)
    return weights.astype(i16)


@helper
def _place(exact: float, length: int) -> tuple[int, int]:
    """The pixel at or before a position, and the phase."""
    phases = int((length - 1.0 if exact > length - 1 else exact if exact > 0 else 0.0) * _PHASES + 0.5)
    return phases // _PHASES, phases % _PHASES


@helper
def _pass(data: Any, step: int, place: int, last: int, w: Any, reach: int, target: Any, count: int) -> None:
    """Weigh `count` values. Each has its neighbours `step` apart, and is at `place` among them, from 0 to `last`."""
    weights = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]  # They stay in registers.
    for k in range(count):
        total = BIAS + UNIT // 2
        for n in range(-reach, reach + 2):
            total += weights[REACH + n] * data[at(step * (0 if place + n < 0 else min(place + n, last)) + k)]
        value = i16(i16(u16(total) >> u16(7)) - i16(BIAS // UNIT))
        target[at(_RIM + k)] = min(max(value, i16(0)), i16(255))


@helper
def _copy_pixel(source: Any, start: int, target: Any, place: int) -> None:
    """Four bytes move as one. The next pixel overwrites the fourth."""
    a, b, c, d = source[at(start)], source[at(start + 1)], source[at(start + 2)], source[at(start + 3)]
    target[at(place)], target[at(place + 1)], target[at(place + 2)], target[at(place + 3)] = a, b, c, d


@kernel
def _resize(
    run: Bytes1,
    pitch: int,
    width: int,
    height: int,
    zoom_x: float,
    left: float,
    zoom_y: float,
    top: float,
    across: Shorts2,
    down: Shorts2,
    out_bytes: Bytes2,
    out_line: Shorts1,
    out_columns: Longs1,
    out: Bytes2,
) -> None:
    filtered, before, after, phases = out_bytes[0], out_bytes[1], out_bytes[2], out_bytes[3]
    line, columns, count = out_line, out_columns, 3 * width
    for x in range(len(columns)):
        column, phase = _place(left + zoom_x * x, width)
        columns[x] = _RIM + 3 * column
        phases[3 * x] = phases[3 * x + 1] = phases[3 * x + 2] = phase
    for y in range(len(out)):
        row, phase = _place(top + zoom_y * y, height)
        if down[0, 0] | down[0, 1] | down[0, 2]:  # With a constant reach, the loop vectorises.
            _pass(run, pitch, row, height - 1, down[phase], REACH, line, count)
        else:
            _pass(run, pitch, row, height - 1, down[phase], 2, line, count)
        for k in range(_RIM):
            line[at(_RIM - 1 - k)], line[at(_RIM + count + k)] = line[at(_RIM + 2 - k)], line[at(_RIM + count - 3 + k)]
        if across[0, 0] | across[0, 1] | across[0, 2]:
            _pass(line, 3, _RIM // 3, 2 * _RIM, across[0], REACH, filtered, count)
        else:
            _pass(line, 3, _RIM // 3, 2 * _RIM, across[0], 2, filtered, count)
        for x in range(len(columns)):
            _copy_pixel(filtered, columns[x], before, 3 * x)
            _copy_pixel(filtered, columns[x] + 3, after, 3 * x)
        for k in range(out.shape[1]):
            out[y, k] = u16(before[k] * u16(256 - phases[k]) + after[k] * u16(phases[k]) + u16(128)) >> u16(8)
