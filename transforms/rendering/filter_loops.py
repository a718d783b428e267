"""The compiled loops of `prefiltered` and `resized`.

In these loops, `run` holds a patch's bytes as one flat array, and `pitch` is the number of bytes from row to row.
"""

import math
from typing import Any

import numpy as np

from ..core.compiled import Bytes1, Bytes2, Doubles2, Ints2, Longs1, Shorts1, Shorts2, helper, kernel

REACH = 5  # At the greatest stretch, the filter reaches this many pixels to either side.
RIM = 3 * (REACH + 2)  # A line has this many spare values on either side, in which its edge pixel is repeated.
STEPS = 8  # There are this many filters for each doubling of the stretch.
PHASES = 256  # There are this many subpixel positions from one pixel to the next.
BLOCK = 32  # Columns use one filter in whole blocks of pixels, which leave the vectorised loop no slow remainder.
UNIT = 128  # The taps add up to this. A weighted sum of bytes then fits in 16 bits, and 16 sums are made at once.

_BAND = 8  # This many rows use the same filters.
_BIAS = 64  # Adding this many grey levels keeps a sum above zero where taps are negative.

i16, u16 = np.int16, np.uint16
at = np.uintp  # An unsigned index spares numba's test for a negative index, which would count from the end.


@helper
def _byte(total: Any) -> Any:
    """Return a weighted sum divided by `UNIT`, rounded, and clipped to the range of a byte."""
    value = i16(i16(u16(total + _BIAS * UNIT + UNIT // 2) // u16(UNIT)) - i16(_BIAS))
    return min(max(value, i16(0)), i16(255))


@helper
def _repeat_edges(line: Any, count: int) -> None:
    """Fill the rim on both sides of a line of `count` values with the line's edge pixels."""
    for k in range(RIM):
        line[at(RIM - 1 - k)], line[at(RIM + count + k)] = line[at(RIM + 2 - k)], line[at(RIM + count - 3 + k)]


@helper
def _step_at(across: float, along: float, area: float, count: int) -> int:
    """Return which of `count` filters suits a stretch of hypot(`across`, `along`) / `area`."""
    steps = math.log2(max(math.sqrt(across * across + along * along) / abs(area), 1.0)) * STEPS + 0.5
    return int(steps) if steps < count else count - 1  # NaN, past the horizon, fails the comparison.


@helper
def _even_pass(
    data: Any,
    start: int,
    step: int,
    place: int,
    last: int,
    taps: Any,
    reach: int,
    target: Any,
    target_start: int,
    count: int,
) -> None:
    """Filter `count` values with symmetric taps.

    Each value has its neighbours `step` apart, and is at `place` among them, from 0 to `last`.
    """
    for k in range(count):
        total = taps[0] * data[at(start + step * place + k)]
        for tap in range(1, reach + 1):
            before, after = (place - tap if place > tap else 0, place + tap if place + tap < last else last)
            total += taps[tap] * (data[at(start + step * before + k)] + data[at(start + step * after + k)])
        target[at(target_start + k)] = _byte(total)


@kernel
def filter_rows(
    run: Bytes1,
    pitch: int,
    width: int,
    height: int,
    matrix: Doubles2,
    table: Shorts2,
    out_steps: Ints2,
    out_line: Shorts1,
    out: Bytes1,
) -> None:
    """Filter each row vertically into a line, and then along that line. Beyond the patch, its edge is repeated."""
    columns, blocks = len(out_steps), (width + BLOCK // 2) // BLOCK
    for row in range(height):
        for column in range(columns if row % _BAND == 0 else 0):
            x, y = (column + 0.5) * width / columns, row + _BAND / 2
            w = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
            u, v = (
                (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]) / w,
                (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]) / w,
            )
            # The view's Jacobian is [[a, b], [c, d]] / w. The stretches are the lengths of the rows of its inverse.
            a, b, c, d = (
                matrix[0, 0] - u * matrix[2, 0],
                matrix[0, 1] - u * matrix[2, 1],
                matrix[1, 0] - v * matrix[2, 0],
                matrix[1, 1] - v * matrix[2, 1],
            )
            out_steps[column, 0] = _step_at(a, c, (a * d - b * c) / w, len(table))
            out_steps[column, 1] = _step_at(b, d, (a * d - b * c) / w, len(table))
        for axis in range(2):
            right = 0
            for column in range(columns):
                if column + 1 < columns and out_steps[column + 1, axis] == out_steps[column, axis]:
                    continue  # The next column uses the same filter, and one longer run is faster.
                left = right
                right = 3 * BLOCK * ((column + 1) * blocks // columns) if column + 1 < columns else 3 * width
                taps, count, out_start = table[out_steps[column, axis]], right - left, 3 * width * row + left
                weights, is_long = (
                    (taps[0], taps[1], taps[2], taps[3], taps[4], taps[5]),
                    taps[3] != 0 or taps[4] != 0 or taps[5] != 0,
                )
                if axis == 0 and is_long:  # With a constant reach, the loop vectorises.
                    _even_pass(run, left, pitch, row, height - 1, weights, REACH, out_line, RIM + left, count)
                elif axis == 0:
                    _even_pass(run, left, pitch, row, height - 1, weights, 2, out_line, RIM + left, count)
                elif is_long:
                    _even_pass(out_line, left, 3, RIM // 3, RIM, weights, REACH, out, out_start, count)
                else:
                    _even_pass(out_line, left, 3, RIM // 3, RIM, weights, 2, out, out_start, count)
            if axis == 0:
                _repeat_edges(out_line, 3 * width)


@helper
def _place(exact: float, length: int) -> tuple[int, int]:
    """Return the pixel at or before a position, and the position's phase within that pixel."""
    phases = int((length - 1.0 if exact > length - 1 else exact if exact > 0 else 0.0) * PHASES + 0.5)
    return phases // PHASES, phases % PHASES


@helper
def _mixed_pass(data: Any, step: int, place: int, last: int, table: Any, reach: int, target: Any, count: int) -> None:
    """Filter `count` values with the twelve weights of one phase.

    Each value has its neighbours `step` apart, and is at `place` among them, from 0 to `last`.
    """
    # As a tuple, the weights stay in registers.
    weights = (
        table[0], table[1], table[2], table[3], table[4], table[5],
        table[6], table[7], table[8], table[9], table[10], table[11],
    )  # fmt: skip
    for k in range(count):
        total = 0
        for tap in range(-reach, reach + 2):
            total += weights[REACH + tap] * data[at(step * (0 if place + tap < 0 else min(place + tap, last)) + k)]
        target[at(RIM + k)] = _byte(total)


@helper
def _copy_pixel(source: Any, start: int, target: Any, place: int) -> None:
    """Copy a pixel as four bytes, which move in one instruction. The next pixel overwrites the fourth byte."""
    red, green, blue, spare = source[at(start)], source[at(start + 1)], source[at(start + 2)], source[at(start + 3)]
    target[at(place)], target[at(place + 1)], target[at(place + 2)], target[at(place + 3)] = red, green, blue, spare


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
    """Filter and resize a patch. Each row of the result is filtered vertically, then along x, and then interpolated."""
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
