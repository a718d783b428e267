"""The compiled loops of `Field`. `values` are whole rows of it, from row `top`, with the channels side by side."""

from typing import Any

import numpy as np

from ..transforms.basics.compiled import Floats1, Floats2, Ints1, helper, kernel
from ..transforms.geometry.points import f32

RUN = 256

_STEEPEST = 5  # In tolerances per sample. Two equal steps beyond this are a staircase, not a slope.


@kernel
def gather_nearest(values: Floats1, start: int, index: Ints1, out: Floats2) -> None:
    channels = len(out)
    for channel in range(channels):
        near = out[channel]
        for k in range(len(index)):
            near[k] = (
                values[np.uint64((index[k] - start) * channels + channel)] if index[k] >= 0 else np.float32(np.nan)
            )


@kernel
def spread_known(near: Floats1, index: Ints1, out: Ints1) -> int:
    """Fill `out` with the indices of known points, evenly spread among them. Returns how many there are."""
    total = 0
    for k in range(len(near)):
        total += near[k] == near[k]
    step, passed, count = total // len(out) + 1, 0, 0
    for start in range(0, len(near), RUN):
        run, known = near[start : start + RUN], 0
        for k in range(len(run)):
            known += run[k] == run[k]
        if passed + known <= count * step:  # The next one to take is not in this run.
            passed += known
            continue
        for k in range(len(run)):
            if run[k] == run[k]:
                if passed == count * step:
                    out[count], count = index[start + k], count + 1
                passed += 1
    return count


@helper
def _vector(values: Any, at: int, channels: int) -> tuple[Any, Any]:
    first = np.uint64(at * channels)  # Unsigned, so that no code is spent on negative indices.
    return values[first], values[first + np.uint64(1)] if channels == 2 else f32(0)


@helper
def _slope(values: Any, at: int, step: int, channels: int) -> tuple[Any, Any]:
    (u, v), (next_u, next_v) = _vector(values, at, channels), _vector(values, at + step, channels)
    return next_u - u, next_v - v


@helper
def _apart(a: tuple[Any, Any], b: tuple[Any, Any]) -> Any:
    return (a[0] - b[0]) * (a[0] - b[0]) + (a[1] - b[1]) * (a[1] - b[1])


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
    out_room: Floats1,
    out_places: Ints1,
    out: Floats2,
    out_odd: Floats1,
) -> None:
    """Carry each point's `nearest` sample to it, by the slopes to the neighbours on its side along x and along y.

    `out_odd` is the square of how far they are from the `usual` slopes; NaN beside a hole, and on the border.
    Arithmetic and lookups are in separate loops over short runs of points, since only the first kind vectorises.
    """
    channels, first, one, pitch = len(nearest), np.int32(top * width), np.int32(1), np.int32(width)
    last_x, first_y, last_y = f32(width - 1), f32(top), f32(top + len(values) // (width * channels) - 1)
    for start in range(0, len(xs), RUN):
        x, y, at, odd = xs[start : start + RUN], ys[start:], index[start:], out_odd[start:]
        for k in range(len(x)):
            column, row = np.floor(x[k] + f32(0.5)), np.floor(y[k] + f32(0.5))
            is_inner = (column > 0) & (column < last_x) & (row > first_y) & (row < last_y)
            across, down = one if x[k] >= column else np.int32(-one), pitch if y[k] >= row else np.int32(-pitch)
            out_places[k] = np.int32(at[k] - first + across) if is_inner else np.int32(0)
            out_places[k + RUN] = np.int32(at[k] - first + down) if is_inner else np.int32(0)
            odd[k] = f32(0) if is_inner else f32(np.nan)
        for channel in range(channels):
            own, near, value = values[channel:], nearest[channel, start:], out[channel, start:]
            usual_x, usual_y = usual[0, channel], usual[1, channel]
            for k in range(len(x)):
                out_room[k] = own[np.uint64(out_places[k] * channels)]
                out_room[k + RUN] = own[np.uint64(out_places[k + RUN] * channels)]
            for k in range(len(x)):
                dx, dy = x[k] - np.floor(x[k] + f32(0.5)), y[k] - np.floor(y[k] + f32(0.5))
                step_x, step_y = out_room[k] - near[k], out_room[k + RUN] - near[k]
                slope_x, slope_y = step_x if dx >= 0 else -step_x, step_y if dy >= 0 else -step_y
                value[k] = near[k] + slope_x * dx + slope_y * dy
                odd[k] += _apart((slope_x, slope_y), (usual_x, usual_y))


@kernel
def mend_edges(
    values: Floats1,
    width: int,
    top: int,
    x: Floats1,
    y: Floats1,
    nearest: Floats2,
    usual: Floats2,
    odd: Floats1,
    absolute: np.float32,
    relative: np.float32,
    out: Floats2,
) -> None:
    """Look again at points whose slopes are `odd` by over the tolerance: `absolute` plus `relative` of the value.

    An odd slope is trusted if it goes on behind the nearest sample. Otherwise this is an edge or a hole, and the usual
    slopes take over: a zoom, or a rotation.
    """
    channels, near, out_u, out_v = len(out), nearest[0], out[0], out[-1]
    last_x, last_y, unknown = width - 1, top + len(values) // (width * channels) - 1, (f32(np.nan), f32(np.nan))
    usual_x, usual_y = (usual[0, 0], usual[0, 1]), (usual[1, 0], usual[1, 1])
    for k in range(len(x)):
        tolerance = absolute + relative * near[k]
        limit = tolerance * tolerance
        if odd[k] <= limit or limit != limit:
            continue
        column, row = min(int(x[k] + f32(0.5)), last_x), min(int(y[k] + f32(0.5)), last_y)
        dx, dy, at = x[k] - f32(column), y[k] - f32(row), (row - top) * width + column
        back_x, back_y = int(dx < 0), int(dy < 0)
        slope_x = _slope(values, at - back_x, 1, channels) if 0 <= column - back_x < last_x else unknown
        slope_y = _slope(values, at - back_y * width, width, channels) if top <= row - back_y < last_y else unknown
        odd_x, odd_y = _apart(slope_x, usual_x), _apart(slope_y, usual_y)
        is_smooth = (odd_x <= f32(_STEEPEST**2) * limit) & (odd_y <= f32(_STEEPEST**2) * limit)
        if is_smooth and odd_x > limit:
            is_smooth = 0 < column < last_x and _apart(slope_x, _slope(values, at - 1 + back_x, 1, channels)) <= limit
        if is_smooth and odd_y > limit:
            behind = at + (back_y - 1) * width
            is_smooth = top < row < last_y and _apart(slope_y, _slope(values, behind, width, channels)) <= limit
        if not is_smooth:
            slope_x, slope_y = usual_x, usual_y
        u, v = _vector(values, at, channels)
        out_v[k] = v + slope_x[1] * dx + slope_y[1] * dy  # First, since with one channel both are the same place.
        out_u[k] = u + slope_x[0] * dx + slope_y[0] * dy
