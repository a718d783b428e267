"""The filter that takes out of a patch what its view is too coarse to show, before a bilinear warp.

Its width follows the local stretch (patch pixels per view pixel) along each axis, so it changes across a tilted view.
"""

import functools
import math
from typing import Any

import numpy as np

from ..basics.compiled import Bytes1, Doubles2, Ints2, Shorts1, Shorts2, helper, kernel
from ..basics.types import Array
from ..geometry.matrices import Matrix

REACH = 5  # Pixels to either side, for the greatest stretch.
MOST_STRETCH = 6
LEAST_STRETCH = 1.05  # Below this, the bilinear warp alone is filter enough.

_STEPS = 8  # Filters for each doubling of the stretch.
_BAND = 8  # Rows that share their filters.
_BLOCK = 32  # Columns share them in whole blocks of pixels, which leave the vectorised loop no slow remainder.
UNIT = 128  # What the taps add up to. With these, a weighted sum of bytes fits in 16 bits, of which 16 go at once.
BIAS = 64 * UNIT  # Keeps a sum above zero, where taps are negative.

i16, u16, at = np.int16, np.uint16, np.uintp  # An unsigned index spares the test for one that counts from the end.


def prefiltered(patch: Array, view_from_patch: Matrix, variation: float) -> Array:
    """Filter (h, w, 3) uint8 for a view whose greatest stretch is `variation` times its least."""
    height, width = patch.shape[:2]
    columns = max(1, min(int(math.log(variation) / math.log(1.15)), 8, width // _BLOCK))
    out, line = np.empty((height, width, 3), np.uint8), np.empty(3 * (width + 2 * REACH), i16)
    _filter(*as_run(patch), view_from_patch, taps(), np.empty((columns, 2), np.int32), line, out.reshape(-1))
    return out


def as_run(patch: Array) -> tuple[Array, int, int, int]:
    """A patch as one run of bytes, so that part of a wider image needs no copy; and its pitch, width and height."""
    (height, width, _), pitch = patch.shape, patch.strides[0]
    if patch.strides[1:] != (3, 1) or pitch <= 3 * width:
        return patch.ravel(), 3 * width, width, height
    return np.lib.stride_tricks.as_strided(patch, ((height - 1) * pitch + 3 * width,), (1,)), pitch, width, height


def step_for(stretch: float) -> int:
    """The row of `taps`."""
    return round(math.log2(min(max(stretch, 1), MOST_STRETCH)) * _STEPS)


def reach(stretch: float) -> int:
    """How many pixels to either side the filter takes in. Most views need only the short one, which is faster."""
    return 2 if stretch < 2.48 else REACH


@functools.cache
def taps() -> Array:
    """For each step of stretch, the weight of the centre and of each pair of pixels around it.

    They are fitted so that filter and bilinear warp together pass 89% of a wave four view pixels long, a third at the
    view's limit of two, and next to nothing from 1.4 on. That is as clean as Pillow's bilinear resize, and sharper.
    """
    table = np.zeros((round(math.log2(MOST_STRETCH) * _STEPS) + 1, REACH + 1), np.int16)
    frequency = np.linspace(0, 0.5, 101)  # In waves per patch pixel.
    for step, row in enumerate(table[1:], 1):
        stretch = 2 ** (step / _STEPS)
        wanted = np.cos(np.pi / 2 * np.minimum(frequency * stretch / 0.72, 1) ** 1.45) ** 2
        distances = np.arange(1, reach(stretch) + 1)
        # A pair at distance n with weight w, taken from the centre's, adds 2w(cos(2 pi f n) - 1) to the response.
        effects, bilinear = 2 * (np.cos(2 * np.pi * np.outer(frequency, distances)) - 1), np.sinc(frequency) ** 2
        row[distances] = np.rint(UNIT * np.linalg.lstsq(effects * bilinear[:, None], wanted - bilinear, None)[0])
    table[:, 0] = UNIT - 2 * table.sum(axis=1)
    return table


@helper
def _step_at(across: float, along: float, area: float, count: int) -> int:
    steps = math.log2(max(math.sqrt(across * across + along * along) / abs(area), 1.0)) * _STEPS + 0.5
    return int(steps) if steps < count else count - 1  # NaN, past the horizon, fails the comparison.


@helper
def _pass(
    data: Any, start: int, step: int, place: int, last: int, t: Any, reach: int, target: Any, to: int, count: int
) -> None:
    """Filter `count` values. Each has its neighbours `step` apart, and is at `place` among them, from 0 to `last`."""
    for k in range(count):
        total = BIAS + UNIT // 2 + t[0] * data[at(start + step * place + k)]
        for n in range(1, reach + 1):
            before, after = place - n if place > n else 0, place + n if place + n < last else last
            total += t[n] * (data[at(start + step * before + k)] + data[at(start + step * after + k)])
        value = i16(i16(u16(total) >> u16(7)) - i16(BIAS // UNIT))
        target[at(to + k)] = min(max(value, i16(0)), i16(255))


@kernel
def _filter(
    run: Bytes1,
    pitch: int,
    width: int,
    height: int,
    m: Doubles2,
    table: Shorts2,
    out_steps: Ints2,
    out_line: Shorts1,
    out: Bytes1,
) -> None:
    """For each row: down the columns into a line, and then along that line. Beyond the patch, its edge is repeated."""
    columns, rim, blocks = len(out_steps), 3 * REACH, (width + _BLOCK // 2) // _BLOCK
    for row in range(height):
        for column in range(columns if row % _BAND == 0 else 0):
            x, y = (column + 0.5) * width / columns, row + _BAND / 2
            w = m[2, 0] * x + m[2, 1] * y + m[2, 2]
            u, v = (m[0, 0] * x + m[0, 1] * y + m[0, 2]) / w, (m[1, 0] * x + m[1, 1] * y + m[1, 2]) / w
            # The view's Jacobian is [[a, b], [c, d]] / w. The stretches are the lengths of the rows of its inverse.
            a, b, c, d = m[0, 0] - u * m[2, 0], m[0, 1] - u * m[2, 1], m[1, 0] - v * m[2, 0], m[1, 1] - v * m[2, 1]
            out_steps[column, 0] = _step_at(a, c, (a * d - b * c) / w, len(table))
            out_steps[column, 1] = _step_at(b, d, (a * d - b * c) / w, len(table))
        for axis in range(2):
            right = 0
            for column in range(columns):
                if column + 1 < columns and out_steps[column + 1, axis] == out_steps[column, axis]:
                    continue  # One longer run is faster.
                left = right
                right = 3 * _BLOCK * ((column + 1) * blocks // columns) if column + 1 < columns else 3 * width
                t, count, to = table[out_steps[column, axis]], right - left, 3 * width * row + left
                own, is_long = (t[0], t[1], t[2], t[3], t[4], t[5]), t[3] != 0 or t[4] != 0 or t[5] != 0
                if axis == 0 and is_long:  # With a constant reach, the loop vectorises.
                    _pass(run, left, pitch, row, height - 1, own, REACH, out_line, rim + left, count)
                elif axis == 0:
                    _pass(run, left, pitch, row, height - 1, own, 2, out_line, rim + left, count)
                elif is_long:
                    _pass(out_line, left, 3, REACH, 2 * REACH, own, REACH, out, to, count)
                else:
                    _pass(out_line, left, 3, REACH, 2 * REACH, own, 2, out, to, count)
            for k in range(rim if axis == 0 else 0):
                out_line[rim - 1 - k] = out_line[rim + 2 - k]
                out_line[rim + 3 * width + k] = out_line[rim + 3 * width - 3 + k]
