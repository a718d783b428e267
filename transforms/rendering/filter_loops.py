"""The compiled loops of `prefiltered` and `resized`. `run` is a patch's bytes, with `pitch` of them from row to row."""

import math
from typing import Any

import numpy as np

from ..core.compiled import Bytes1, Bytes2, Doubles2, Ints2, Longs1, Shorts1, Shorts2, helper, kernel

REACH = 5  # Pixels to either side, for the greatest stretch.
RIM = 3 * (REACH + 2)  # Values to either side of a line, in which its edge is repeated.
STEPS = 8  # Filters for each doubling of the stretch.
PHASES = 256  # Places from one pixel to the next.
BLOCK = 32  # Columns share a filter in whole blocks of pixels, which leave the vectorised loop no slow remainder.
UNIT = 128  # What the taps add up to. With these, a weighted sum of bytes fits in 16 bits, of which 16 go at once.

_BAND = 8  # Rows that share their filters.
_BIAS = 64  # Grey levels that keep a sum above zero, where taps are negative.

i16, u16, at = np.int16, np.uint16, np.uintp  # An unsigned index spares the test for one that counts from the end.


@helper
def _byte(total: Any) -> Any:
    value = i16(i16(u16(total + _BIAS * UNIT + UNIT // 2) // u16(UNIT)) - i16(_BIAS))
    return min(max(value, i16(0)), i16(255))


@helper
def _repeat_edges(line: Any, count: int) -> None:
    for k in range(RIM):
        line[at(RIM - 1 - k)], line[at(RIM + count + k)] = line[at(RIM + 2 - k)], line[at(RIM + count - 3 + k)]


@helper
def _step_at(across: float, along: float, area: float, count: int) -> int:
    steps = math.log2(max(math.sqrt(across * across + along * along) / abs(area), 1.0)) * STEPS + 0.5
    return int(steps) if steps < count else count - 1  # NaN, past the horizon, fails the comparison.


@helper
def _even_pass(
    data: Any, start: int, step: int, place: int, last: int, t: Any, reach: int, target: Any, to: int, count: int
) -> None:
    """Filter `count` values. Each has its neighbours `step` apart, and is at `place` among them, from 0 to `last`."""
    for k in range(count):
        total = t[0] * data[at(start + step * place + k)]
        for n in range(1, reach + 1):
            before, after = place - n if place > n else 0, place + n if place + n < last else last
            total += t[n] * (data[at(start + step * before + k)] + data[at(start + step * after + k)])
        target[at(to + k)] = _byte(total)


@kernel
def filter_rows(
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
    columns, blocks = len(out_steps), (width + BLOCK // 2) // BLOCK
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
                right = 3 * BLOCK * ((column + 1) * blocks // columns) if column + 1 < columns else 3 * width
                t, count, to = table[out_steps[column, axis]], right - left, 3 * width * row + left
                own, is_long = (t[0], t[1], t[2], t[3], t[4], t[5]), t[3] != 0 or t[4] != 0 or t[5] != 0
                if axis == 0 and is_long:  # With a constant reach, the loop vectorises.
                    _even_pass(run, left, pitch, row, height - 1, own, REACH, out_line, RIM + left, count)
                elif axis == 0:
                    _even_pass(run, left, pitch, row, height - 1, own, 2, out_line, RIM + left, count)
                elif is_long:
                    _even_pass(out_line, left, 3, RIM // 3, RIM, own, REACH, out, to, count)
                else:
                    _even_pass(out_line, left, 3, RIM // 3, RIM, own, 2, out, to, count)
            if axis == 0:
                _repeat_edges(out_line, 3 * width)


@helper
def _place(exact: float, length: int) -> tuple[int, int]:
    """The pixel at or before a position, and the phase."""
    phases = int((length - 1.0 if exact > length - 1 else exact if exact > 0 else 0.0) * PHASES + 0.5)
    return phases // PHASES, phases % PHASES


@helper
def _mixed_pass(data: Any, step: int, place: int, last: int, w: Any, reach: int, target: Any, count: int) -> None:
    """Weigh `count` values. Each has its neighbours `step` apart, and is at `place` among them, from 0 to `last`."""
    weights = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]  # They stay in registers.
    for k in range(count):
        total = 0
        for n in range(-reach, reach + 2):
            total += weights[REACH + n] * data[at(step * (0 if place + n < 0 else min(place + n, last)) + k)]
        target[at(RIM + k)] = _byte(total)


@helper
def _copy_pixel(source: Any, start: int, target: Any, place: int) -> None:
    """Four bytes move as one. The next pixel overwrites the fourth."""
    a, b, c, d = source[at(start)], source[at(start + 1)], source[at(start + 2)], source[at(start + 3)]
    target[at(place)], target[at(place + 1)], target[at(place + 2)], target[at(place + 3)] = a, b, c, d


@kernel
def resize_rows(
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
        columns[x] = RIM + 3 * column
        phases[3 * x] = phases[3 * x + 1] = phases[3 * x + 2] = phase
    for y in range(len(out)):
        row, phase = _place(top + zoom_y * y, height)
        if down[0, 0] | down[0, 1] | down[0, 2]:  # With a constant reach, the loop vectorises.
            _mixed_pass(run, pitch, row, height - 1, down[phase], REACH, line, count)
        else:
            _mixed_pass(run, pitch, row, height - 1, down[phase], 2, line, count)
        _repeat_edges(line, count)
        if across[0, 0] | across[0, 1] | across[0, 2]:
            _mixed_pass(line, 3, RIM // 3, RIM, across[0], REACH, filtered, count)
        else:
            _mixed_pass(line, 3, RIM // 3, RIM, across[0], 2, filtered, count)
        for x in range(len(columns)):
            _copy_pixel(filtered, columns[x], before, 3 * x)
            _copy_pixel(filtered, columns[x] + 3, after, 3 * x)
        for k in range(out.shape[1]):
            out[y, k] = u16(before[k] * u16(256 - phases[k]) + after[k] * u16(phases[k]) + u16(128)) >> u16(8)
