"""The prefilter and the bilinear warp in one loop, for a view that only scales, mirrors and shifts its patch.

Such a view needs only one filtered row for each of its own. Where it shrinks by 2, that saves a third of the time.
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
    room = np.empty((5, length), np.uint8), np.empty(length, i16), np.empty(size[0] + 6, np.int64)
    across, down = _weights(step_for(abs(zoom_x))), _weights(step_for(abs(zoom_y)))
    _resize(*as_run(patch), zoom_x, left, zoom_y, top, across, down, *room, out.reshape(len(out), -1))
    return out


@functools.cache
def _weights(step: int) -> Array:
    """For each phase, the weights of the 6 or 12 pixels around it: the filter's, mixed as the warp would mix them."""
    half, share = taps()[step, : 3 if not taps()[step, 3:].any() else None], np.arange(_PHASES) / _PHASES
    whole, middle = np.r_[half[:0:-1], half, 0], len(half) - 1
    weights = np.rint(np.outer(1 - share, whole) + np.outer(share, np.roll(whole, 1)))
    # The two nearest make up for rounding, so that it changes neither position nor brightness.
    weights[:, middle + 1] += np.rint(UNIT * share) - weights @ (np.arange(len(whole)) - middle)
    weights[:, middle] += UNIT - weights.sum(axis=1)
    return weights.astype(i16)


@helper
def _place(exact: float, length: int) -> tuple[int, int]:
    """The pixel at or before a position, and the phase."""
    phases = int((length - 1.0 if exact > length - 1 else exact if exact > 0 else 0.0) * _PHASES + 0.5)
    return phases // _PHASES, phases % _PHASES


@helper
def _six(values: Any, n: int) -> tuple[Any, ...]:
    """As a tuple they stay in registers."""
    return values[n], values[n + 1], values[n + 2], values[n + 3], values[n + 4], values[n + 5]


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
    out_lines: Bytes2,
    out_sums: Shorts1,
    out_starts: Longs1,
    out: Bytes2,
) -> None:
    columns = out_starts[6:]
    line, filtered, before, after, phases = out_lines[0], out_lines[1], out_lines[2], out_lines[3], out_lines[4]
    for x in range(len(columns)):
        column, phase = _place(left + zoom_x * x, width)
        columns[x] = _RIM + 3 * column
        phases[3 * x] = phases[3 * x + 1] = phases[3 * x + 2] = phase
    for y in range(len(out)):
        row, phase = _place(top + zoom_y * y, height)
        for axis in range(2):  # Down the columns into a line, and then along that line.
            data, target, weights = (line, filtered, across[0]) if axis else (run, line, down[phase])
            for n in range(0, len(weights), 6):
                for j in range(6):
                    offset = n + j + 1 - len(weights) // 2
                    out_starts[j] = _RIM + 3 * offset if axis else pitch * min(max(row + offset, 0), height - 1)
                starts, some = _six(out_starts, 0), _six(weights, n)
                for k in range(3 * width):
                    total = out_sums[k] if n else BIAS + UNIT // 2
                    for j in range(6):
                        total += some[j] * data[at(starts[j] + k)]
                    value = i16(i16(u16(total) >> u16(7)) - i16(BIAS // UNIT))
                    out_sums[k], target[at(_RIM + k)] = total, min(max(value, i16(0)), i16(255))
            for k in range(0 if axis else _RIM):
                line[_RIM - 1 - k], line[_RIM + 3 * width + k] = line[_RIM + 2 - k], line[_RIM + 3 * width - 3 + k]
        for x in range(len(columns)):
            _copy_pixel(filtered, columns[x], before, 3 * x)
            _copy_pixel(filtered, columns[x] + 3, after, 3 * x)
        for k in range(out.shape[1]):
            out[y, k] = u16(before[k] * u16(256 - phases[k]) + after[k] * u16(phases[k]) + u16(128)) >> u16(8)
