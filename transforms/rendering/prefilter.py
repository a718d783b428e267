"""The filter that takes out of a patch what its view is too coarse to show, before a bilinear warp.

Its width follows the local stretch (patch pixels per view pixel) along each axis, so it changes across a tilted view.
"""

import functools
import math
from typing import Any

import numpy as np

from ..basics.compiled import Bytes1, Doubles2, Ints2, Shorts2, helper, kernel
from ..basics.types import Array
from ..geometry.matrices import Matrix

REACH = 5  # Pixels to either side, for the greatest stretch.
MOST_STRETCH = 6
LEAST_STRETCH = 1.05  # Below this, the bilinear warp alone is filter enough.

_STEPS = 8  # Filters for each doubling of the stretch.
_BAND = 8  # Rows that share their filters.
_BLOCK = 32  # Columns share them in whole blocks of pixels, which leave the vectorised loop no slow remainder.
_UNIT = 128  # What the taps add up to. With these, a weighted sum of bytes fits in 16 bits, of which 16 go at once.
_BIAS = 64 * _UNIT  # Keeps a sum above zero, where taps are negative.

i16 = np.int16


def prefiltered(patch: Array, view_from_patch: Matrix, variation: float) -> Array:
    """Filter (h, w, 3) uint8 for a view whose greatest stretch is `variation` times its least."""
    height, width = patch.shape[:2]
    if patch.strides[1:] != (3, 1) or patch.strides[0] < 3 * width:
        patch = patch.copy()
    # The patch is often part of a wider image. Seen as one run of bytes, it needs no copy.
    pitch = patch.strides[0]
    run = np.lib.stride_tricks.as_strided(patch, ((height - 1) * pitch + 3 * width,), (1,))
    columns = max(1, min(int(math.log(variation) / math.log(1.15)), 8, width // _BLOCK))
    out, line = np.empty((height, width, 3), np.uint8), np.empty(3 * (width + 2 * REACH), np.uint8)
    _filter(run, pitch, height, view_from_patch, _taps(), np.empty((columns, 2), np.int32), line, out.reshape(-1))
    return out


def reach(stretch: float) -> int:
    """How many pixels to either side the filter takes in. Most views need only the short one, which is faster."""
    return 2 if stretch < 2.48 else REACH


@functools.cache
def _taps() -> Array:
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
        row[distances] = np.rint(_UNIT * np.linalg.lstsq(effects * bilinear[:, None], wanted - bilinear, None)[0])
    table[:, 0] = _UNIT - 2 * table.sum(axis=1)
    return table


@helper
def _step_at(across: float, along: float, area: float, count: int) -> int:
    steps = math.log2(max(math.sqrt(across * across + along * along) / abs(area), 1.0)) * _STEPS + 0.5
    return int(steps) if steps < count else count - 1  # NaN, past the horizon, fails the comparison.


@helper
def _byte(total: Any) -> Any:
    value = i16(i16(np.uint16(total + (_BIAS + _UNIT // 2)) >> np.uint16(7)) - i16(_BIAS // _UNIT))
    return np.uint8(min(max(value, i16(0)), i16(255)))


@helper
def _pair(data: Any, start: int, step: int, place: int, last: int, distance: int, k: int) -> Any:
    """Byte k of the two runs that are `distance` steps before and after the one at `place`, added up."""
    before, after = start + step * max(place - distance, 0), start + step * min(place + distance, last)
    return i16(data[np.uintp(before + k)] + data[np.uintp(after + k)])


@kernel
def _filter(
    run: Bytes1, pitch: int, height: int, m: Doubles2, taps: Shorts2, out_steps: Ints2, out_line: Bytes1, out: Bytes1
) -> None:
    """For each row: down the columns into a line, and then along that line. Beyond the patch, its edge is repeated."""
    width, columns, rim = len(out) // height // 3, len(out_steps), 3 * REACH
    blocks = (width + _BLOCK // 2) // _BLOCK
    for row in range(height):
        for column in range(columns if row % _BAND == 0 else 0):
            x, y = (column + 0.5) * width / columns, row + _BAND / 2
            w = m[2, 0] * x + m[2, 1] * y + m[2, 2]
            u, v = (m[0, 0] * x + m[0, 1] * y + m[0, 2]) / w, (m[1, 0] * x + m[1, 1] * y + m[1, 2]) / w
            # The view's Jacobian is [[a, b], [c, d]] / w. The stretches are the lengths of the rows of its inverse.
            a, b, c, d = m[0, 0] - u * m[2, 0], m[0, 1] - u * m[2, 1], m[1, 0] - v * m[2, 0], m[1, 1] - v * m[2, 1]
            out_steps[column, 0] = _step_at(a, c, (a * d - b * c) / w, len(taps))
            out_steps[column, 1] = _step_at(b, d, (a * d - b * c) / w, len(taps))
        for axis in range(2):
            right = 0
            for column in range(columns):
                left = right
                right = 3 * _BLOCK * ((column + 1) * blocks // columns) if column + 1 < columns else 3 * width
                if axis == 0:
                    data, place, last, step, target, start = run, row, height - 1, pitch, out_line, rim + left
                else:
                    data, place, last, step, target, start = out_line, REACH, 2 * REACH, 3, out, 3 * width * row + left
                t, runs, own = taps[out_steps[column, axis]], (data, left, step, place, last), left + step * place
                t0, t1, t2, t3, t4, t5 = t[0], t[1], t[2], t[3], t[4], t[5]
                is_long = t3 != 0 or t4 != 0 or t5 != 0
                for k in range(0 if is_long else right - left):
                    near = t0 * i16(data[np.uintp(own + k)]) + t1 * _pair(*runs, 1, k) + t2 * _pair(*runs, 2, k)
                    target[np.uintp(start + k)] = _byte(near)
                for k in range(right - left if is_long else 0):
                    near = t0 * i16(data[np.uintp(own + k)]) + t1 * _pair(*runs, 1, k) + t2 * _pair(*runs, 2, k)
                    far = t3 * _pair(*runs, 3, k) + t4 * _pair(*runs, 4, k) + t5 * _pair(*runs, 5, k)
                    target[np.uintp(start + k)] = _byte(near + far)
            for k in range(rim if axis == 0 else 0):
                out_line[rim - 1 - k] = out_line[rim + 2 - k]
                out_line[rim + 3 * width + k] = out_line[rim + 3 * width - 3 + k]
