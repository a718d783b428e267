"""The compiled loops of `Field`. `values` holds whole rows of the field from row `top`, with channels side by side."""

from typing import Any

import numpy as np

from ..transforms.core.compiled import Doubles1, Doubles2, Floats1, Floats2, Floats3, Ints1, helper, kernel
from ..transforms.geometry.points import f32

RUN = 256
# `interpolate_grid` takes at most this many columns. A power of two would crowd the processor's cache.
SPAN = 4104
_SHORT = 32

_STEEPEST = 5  # The unit is tolerances per sample. Two equal steps beyond this limit are a staircase, not a slope.


@kernel
def gather_nearest(values: Floats1, start: int, index: Ints1, out: Floats2) -> None:
    """Write the sample at each flat index to `out`, or NaN for a negative index. `values` begins at index `start`."""
    channels = len(out)
    for channel in range(channels):
        near = out[channel]
        for k in range(len(index)):
            near[k] = (
                values[np.uint64((index[k] - start) * channels + channel)] if index[k] >= 0 else np.float32(np.nan)
            )


@kernel
def gather_grid(values: Floats1, rows: Ints1, columns: Ints1, out: Floats2) -> None:
    """Write `values[row + column]` to `out`, for each offset in `rows` with each offset in `columns`."""
    for row in range(len(rows)):
        line, near = values[rows[row] :], out[row]
        for k in range(len(columns)):
            near[k] = line[np.uint32(columns[k])]


@kernel
def spread_known(near: Floats1, out: Ints1) -> int:
    """Fill `out` with the indices of known points, evenly spread among all known points. Return their number."""
    total = np.int32(0)
    for k in range(len(near)):
        total = np.int32(total + (near[k] == near[k]))
    step, passed, count = int(total) // len(out) + 1, 0, 0
    for start in range(0, len(near), RUN):
        run, known = near[start : start + RUN], np.int32(0)
        for k in range(len(run)):
            known = np.int32(known + (run[k] == run[k]))
        if passed + known <= count * step:  # The next point to take is not in this run.
            passed += int(known)
            continue
        for k in range(len(run)):
            if run[k] == run[k]:
                if passed == count * step:
                    out[count], count = start + k, count + 1
                passed += 1
    return count


@kernel
def known_slopes(lines: Doubles2, positions: Doubles1, out: Doubles1) -> int:
    """Write the changes per unit of position between successive known values of each line. Return their number."""
    count = 0
    for n in range(len(lines)):
        last = -1
        for k in range(len(positions)):
            if np.isfinite(lines[n, k]):
                if last >= 0:
                    out[count], count = ((lines[n, k] - lines[n, last]) / (positions[k] - positions[last]), count + 1)
                last = k
    return count


@helper
def _vector(values: Any, at: int, channels: int) -> tuple[Any, Any]:
    first = np.uint64(at * channels)  # The index is unsigned, so that no code is spent on negative indices.
    return values[first], values[first + np.uint64(1)] if channels == 2 else f32(0)


@helper
def _slope(values: Any, at: int, step: int, channels: int) -> tuple[Any, Any]:
    (u, v), (next_u, next_v) = _vector(values, at, channels), _vector(values, at + step, channels)
    return next_u - u, next_v - v


@helper
def _squared_distance(first: tuple[Any, Any], second: tuple[Any, Any]) -> Any:
    return (first[0] - second[0]) * (first[0] - second[0]) + (first[1] - second[1]) * (first[1] - second[1])


@helper
def _is_trusted(slope: tuple[Any, Any], behind: tuple[Any, Any], usual: tuple[Any, Any], limit: Any) -> Any:
    """Return whether a slope is the usual slope, or continues behind its sample. `limit` is the squared tolerance."""
    deviation, steepest = _squared_distance(slope, usual), f32(_STEEPEST**2) * limit
    is_gentle = (deviation <= steepest) | (_squared_distance(slope, (f32(0), f32(0))) <= steepest)
    return (deviation <= limit) | (is_gentle & (_squared_distance(slope, behind) <= limit))


@helper
def _edge_slope(usual: tuple[Any, Any], limit: Any, relative: Any) -> tuple[Any, Any]:
    """Return the slope to use for a sample at an edge.

    This is the usual slope, unless that is too steep for depth far behind the rest, such as the sky.
    """
    fits = (relative == 0) | (usual[0] * usual[0] <= f32(_STEEPEST**2) * limit)
    return usual[0] if fits else f32(0), usual[1]


@kernel
def interpolate(
    values: Floats1,
    width: int,
    top: int,
    xs: Floats1,
    ys: Floats1,
    index: Ints1,
    nearest: Floats2,
    usual: Floats2,
    out_scratch: Floats1,
    out_places: Ints1,
    out: Floats2,
    out_deviation: Floats1,
) -> None:
    """Extrapolate each point's `nearest` sample to the point, by the slopes to the neighbours on its side in x and y.

    `out_deviation` is the squared distance of those slopes from the `usual` slopes. It is NaN beside a hole, and on
    the border. Arithmetic and lookups are in separate loops over short runs of points, since only arithmetic
    vectorises.
    """
    channels, first, one, pitch = len(nearest), np.int32(top * width), np.int32(1), np.int32(width)
    last_x, first_y, last_y = f32(width - 1), f32(top), f32(top + len(values) // (width * channels) - 1)
    for start in range(0, len(xs), RUN):
        x, y, at, deviation = xs[start : start + RUN], ys[start:], index[start:], out_deviation[start:]
        for k in range(len(x)):
            column, row = np.floor(x[k] + f32(0.5)), np.floor(y[k] + f32(0.5))
            is_inner = (column > 0) & (column < last_x) & (row > first_y) & (row < last_y)
            across, down = one if x[k] >= column else np.int32(-one), pitch if y[k] >= row else np.int32(-pitch)
            out_places[k] = np.int32(at[k] - first + across) if is_inner else np.int32(0)
            out_places[k + RUN] = np.int32(at[k] - first + down) if is_inner else np.int32(0)
            deviation[k] = f32(0) if is_inner else f32(np.nan)
        for channel in range(channels):
            samples, near, value = values[channel:], nearest[channel, start:], out[channel, start:]
            usual_x, usual_y = usual[0, channel], usual[1, channel]
            for k in range(len(x)):
                out_scratch[k] = samples[np.uint64(out_places[k] * channels)]
                out_scratch[k + RUN] = samples[np.uint64(out_places[k + RUN] * channels)]
            for k in range(len(x)):
                dx, dy = x[k] - np.floor(x[k] + f32(0.5)), y[k] - np.floor(y[k] + f32(0.5))
                step_x, step_y = out_scratch[k] - near[k], out_scratch[k + RUN] - near[k]
                slope_x, slope_y = step_x if dx >= 0 else -step_x, step_y if dy >= 0 else -step_y
                value[k] = near[k] + slope_x * dx + slope_y * dy
                deviation[k] += _squared_distance((slope_x, slope_y), (usual_x, usual_y))


@kernel
def mend_edges(
    values: Floats1,
    width: int,
    top: int,
    x: Floats1,
    y: Floats1,
    nearest: Floats2,
    usual: Floats2,
    deviation: Floats1,
    absolute: np.float32,
    relative: np.float32,
    out: Floats2,
) -> None:
    """Redo the points whose slopes deviate by more than the tolerance, which is `absolute` + `relative` * value.

    Unless both slopes of a point are trusted, the point is at an edge or a hole. The usual slopes then take over,
    which are those of a zoom or a rotation, for example.
    """
    channels, near, out_u, out_v = len(out), nearest[0], out[0], out[-1]
    last_x, last_y, unknown = width - 1, top + len(values) // (width * channels) - 1, (f32(np.nan), f32(np.nan))
    usual_x, usual_y = (usual[0, 0], usual[0, 1]), (usual[1, 0], usual[1, 1])
    for start in range(0, len(x), _SHORT):
        run_near, run_deviation, count = near[start : start + _SHORT], deviation[start:], np.int32(0)
        for k in range(len(run_near)):  # Most runs have no such point, which is quick to see.
            tolerance = absolute + relative * run_near[k]
            count = np.int32(count + ((tolerance == tolerance) & ~(run_deviation[k] <= tolerance * tolerance)))
        for k in range(start, start + len(run_near) if count else 0):
            tolerance = absolute + relative * near[k]
            limit = tolerance * tolerance
            if deviation[k] <= limit or limit != limit:
                continue
            column, row = min(int(x[k] + f32(0.5)), last_x), min(int(y[k] + f32(0.5)), last_y)
            dx, dy, at = x[k] - f32(column), y[k] - f32(row), (row - top) * width + column
            left = _slope(values, at - 1, 1, channels) if column > 0 else unknown
            right = _slope(values, at, 1, channels) if column < last_x else unknown
            above = _slope(values, at - width, width, channels) if row > top else unknown
            below = _slope(values, at, width, channels) if row < last_y else unknown
            slope_x, behind_x = (left, right) if dx < 0 else (right, left)
            slope_y, behind_y = (above, below) if dy < 0 else (below, above)
            if not (_is_trusted(slope_x, behind_x, usual_x, limit) & _is_trusted(slope_y, behind_y, usual_y, limit)):
                slope_x, slope_y = (_edge_slope(usual_x, limit, relative), _edge_slope(usual_y, limit, relative))
            u, v = _vector(values, at, channels)
            # v is written first, since with one channel `out_v` and `out_u` are the same array.
            out_v[k] = v + slope_x[1] * dx + slope_y[1] * dy
            out_u[k] = u + slope_x[0] * dx + slope_y[0] * dy


@helper
def _minus(first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    return first[0] - second[0], first[1] - second[1]


@helper
def _fit_row(
    lines: Any, count: int, channels: int, dy: Any, usual: Any, absolute: Any, relative: Any, scratch: Any
) -> None:
    """For the left and the right side of each sample in a row, write the value at height `dy` and the slope along x."""
    (above, middle, below), usual_x, usual_y = lines, (usual[0, 0], usual[0, 1]), (usual[1, 0], usual[1, 1])
    for k in range(count):
        here = _vector(middle, k + 1, channels)
        left, right = _minus(here, _vector(middle, k, channels)), _minus(_vector(middle, k + 2, channels), here)
        up, down = _minus(here, _vector(above, k + 1, channels)), _minus(_vector(below, k + 1, channels), here)
        slope_y, behind_y = (up, down) if dy < 0 else (down, up)
        limit = (absolute + relative * here[0]) * (absolute + relative * here[0])
        trusts_y = _is_trusted(slope_y, behind_y, usual_y, limit)
        to_left = trusts_y & _is_trusted(left, right, usual_x, limit)
        to_right = trusts_y & _is_trusted(right, left, usual_x, limit)
        across, downward = (_edge_slope(usual_x, limit, relative)[0], _edge_slope(usual_y, limit, relative)[0])
        own, at_edge = here[0] + slope_y[0] * dy, here[0] + downward * dy
        scratch[k], scratch[k + SPAN] = own if to_left else at_edge, own if to_right else at_edge
        scratch[k + 2 * SPAN], scratch[k + 3 * SPAN] = left[0] if to_left else across, right[0] if to_right else across
        if channels == 2:
            own, at_edge = here[1] + slope_y[1] * dy, here[1] + usual_y[1] * dy
            scratch[k + 4 * SPAN], scratch[k + 5 * SPAN] = (own if to_left else at_edge, own if to_right else at_edge)
            scratch[k + 6 * SPAN] = left[1] if to_left else usual_x[1]
            scratch[k + 7 * SPAN] = right[1] if to_right else usual_x[1]


@kernel
def interpolate_grid(
    values: Floats2,
    left: int,
    count: int,
    rows: Ints1,
    dy: Floats1,
    places: Ints1,
    dx: Floats1,
    usual: Floats2,
    absolute: np.float32,
    relative: np.float32,
    out_scratch: Floats1,
    out: Floats3,
) -> None:
    """Do the work of `interpolate` and `mend_edges` for a grid of points, none of which is on the border of `values`.

    Such points have neighbours in common, so slopes are judged along whole rows, with no lookups. The points' columns
    are among the `count` columns from `left`. `places` counts from `left`, plus `SPAN` for a point to the right of its
    sample.
    """
    channels = len(out)
    start = (left - 1) * channels
    for row in range(len(rows)):
        lines = values[rows[row] - 1, start:], values[rows[row], start:], values[rows[row] + 1, start:]
        if channels == 1:  # With a constant number of channels, the loop vectorises.
            _fit_row(lines, count, 1, dy[row], usual, absolute, relative, out_scratch)
        else:
            _fit_row(lines, count, 2, dy[row], usual, absolute, relative, out_scratch)
        for channel in range(channels):
            heights, slopes, value = (
                out_scratch[4 * channel * SPAN :],
                out_scratch[(4 * channel + 2) * SPAN :],
                out[channel, row],
            )
            for k in range(len(places)):
                value[k] = heights[np.uint64(places[k])] + slopes[np.uint64(places[k])] * dx[k]
