"""The compiled loops of a scene that is made of one photograph. Positions are in its pixels, and w is inverse depth.

The scene consists of a `relief`, which is a grid of w stretched over the photograph, and of flat layers in front of
the relief. Each layer is (8, 3). Its first row is its plane, for which w = plane @ (x, y, 1). The other rows are its
edges, all of which are positive inside the layer.

Seen from the photograph, a ray of another camera is the line (x, y) + w * direction. `camera` holds the other camera's
centre as K @ centre, which makes the direction (camera[0] - x * camera[2], camera[1] - y * camera[2]).
"""

import math
from typing import Any

import numpy as np

from ..transforms.core.compiled import Doubles1, Doubles3, Floats1, Floats2, helper, kernel

# Relief that the other camera would see stretched or squeezed by more than this fraction is a gap between two surfaces.
_STEEPEST = 0.6
CORNERS = 7
_ROWS = 1 + CORNERS
_MOST_STEPS = 2048
_SOLVED = 1e-3  # A ray has hit the relief once its error is below this many pixels.


@helper
def _relief_at(relief: Any, density: Any, x: float, y: float) -> tuple[float, float, float]:
    """Return w, and its slopes along x and y. `density` is in cells per pixel.

    Beyond its outer samples, the relief is level.
    """
    last_x, last_y = relief.shape[1] - 1, relief.shape[0] - 1
    across, down = density
    free_u, free_v = (x + 0.5) * across - 0.5, (y + 0.5) * down - 0.5
    u, v = min(free_u, last_x) if free_u > 0 else 0.0, min(free_v, last_y) if free_v > 0 else 0.0
    column, row = min(int(u), last_x - 1), min(int(v), last_y - 1)
    left, right, top, bottom = np.uintp(column), np.uintp(column + 1), np.uintp(row), np.uintp(row + 1)
    a, b, c, d = relief[top, left], relief[top, right], relief[bottom, left], relief[bottom, right]
    upper, lower = a + (b - a) * (u - column), c + (d - c) * (u - column)
    along = b - a + (d - c - b + a) * (v - row)
    return upper + (lower - upper) * (v - row), along * across * (u == free_u), (lower - upper) * down * (v == free_v)


@helper
def _inset(layer: Any, x: float, y: float) -> tuple[float, int]:
    """Return how far a point is within a layer's outline, and the nearest edge. The distance is negative outside."""
    least, nearest = math.inf, 1
    for edge in range(1, _ROWS):
        distance = layer[edge, 0] * x + layer[edge, 1] * y + layer[edge, 2]
        least, nearest = min(least, distance), edge if distance < least else nearest
        if edge == _ROWS // 2 and least < 0:  # Most points are far outside, and half the edges show that.
            break
    return least, nearest


@helper
def _front(layers: Any, x: float, y: float) -> tuple[int, float]:
    """Return the layer that the photograph shows at a point, or -1 for the relief, and the layer's w."""
    front, most = -1, 0.0
    for layer in range(len(layers)):
        w = layers[layer, 0, 0] * x + layers[layer, 0, 1] * y + layers[layer, 0, 2]
        if w > most and _inset(layers[layer], x, y)[0] >= 0:
            front, most = layer, w
    return front, most


@helper
def _mirrored(position: float, length: float) -> float:
    """Return a position brought onto the photograph, as if the plane were tiled with the photograph's mirror images."""
    if -0.5 <= position <= length - 0.5:
        return position
    return length - abs((position + 0.5) % (2 * length) - length) - 0.5


@kernel
def surface(
    relief: Floats2, size: Doubles1, layers: Doubles3, camera: Doubles1, xs: Floats1, ys: Floats1, out: Floats1
) -> None:
    """Write the w that the photograph shows at each point, or NaN in a gap."""
    density = relief.shape[1] / size[0], relief.shape[0] / size[1]
    for k in range(len(xs)):
        x, y = float(xs[k]), float(ys[k])
        front, w = _front(layers, x, y)
        if front < 0:
            w, slope_x, slope_y = _relief_at(relief, density, x, y)
            # This uses the direction of the other camera's ray through the point. Unlike the start of a ray, the point
            # is not at infinity, which the factor (1 - w * camera[2]) allows for.
            stretch = slope_x * (camera[0] - x * camera[2]) + slope_y * (camera[1] - y * camera[2])
            w = w if abs(stretch) <= _STEEPEST * (1 - w * camera[2]) else math.nan
        out[k] = w if x + y == x + y else math.nan


@kernel
def cast(
    relief: Floats2,
    size: Doubles1,
    span: Doubles1,
    layers: Doubles3,
    camera: Doubles1,
    xs: Floats1,
    ys: Floats1,
    out: Floats2,
) -> None:
    """For the rays that start at xs and ys, write the x and y to take the colour from, and the w that each ray hits.

    Where the photograph does not show what a ray hits, w is NaN, and the colour comes from the farther surface beside
    the gap. `span` holds the relief's least and greatest w, and a bound on its slope per pixel.
    """
    density = relief.shape[1] / size[0], relief.shape[0] / size[1]
    cell, width, height = 1 / max(density), size[0], size[1]
    for k in range(len(xs)):
        x, y = float(xs[k]), float(ys[k])
        dx, dy = camera[0] - x * camera[2], camera[1] - y * camera[2]
        speed = math.sqrt(dx * dx + dy * dy) + 1e-12
        if not speed < 1e12:
            out[0, k] = out[1, k] = out[2, k] = math.nan
            continue
        hit, w = -1, 0.0
        for index in range(len(layers)):
            a, b, c = layers[index, 0, 0], layers[index, 0, 1], layers[index, 0, 2]
            layer_w = (a * x + b * y + c) / (1 - a * dx - b * dy)
            if layer_w > w and _inset(layers[index], x + layer_w * dx, y + layer_w * dy)[0] >= 0:
                hit, w = index, layer_w
        is_gap, u, v = False, x + w * dx, y + w * dy
        if hit < 0:
            # Walk from near to far until the ray is under the relief: in half cells, or as far as its slope allows.
            step, safe = max(cell / 2 / speed, (span[1] - span[0]) / _MOST_STEPS), 1 / (1 + span[2] * speed)
            near = far = w = span[1]
            tries, slope = -1, 0.0
            while True:
                level, slope_x, slope_y = _relief_at(relief, density, x + w * dx, y + w * dy)
                slope = slope_x * dx + slope_y * dy
                if abs(level - w) * speed < _SOLVED or tries > 40:
                    break
                if level > w:
                    far, tries = w, max(tries, 0)
                else:
                    near = w
                if tries < 0:
                    w = max(w - max(step, (w - level) * safe), span[0])
                    tries = 41 if w == near else -1
                else:  # Close in by Newton's method, or by bisection where a kink sends Newton's method astray.
                    w, tries = w + (level - w) / (1 - slope), tries + 1
                    w = w if far < w < near and tries % 4 else (far + near) / 2
            # At a gap, the ray came over the far side. That side's texture is taken at the same w for all rays, so
            # that it is not distorted.
            is_gap = abs(slope) > _STEEPEST
            taken = span[1] + 2 * cell / speed if is_gap else w
            u, v = x + taken * dx, y + taken * dy
        front = _front(layers, u, v)[0]
        if front >= 0 and front != hit:  # In the photograph, another layer is in the way.
            distance, index = _inset(layers[front], u, v)
            is_gap, u, v = True, u - 2 * distance * layers[front, index, 0], v - 2 * distance * layers[front, index, 1]
        out[0, k], out[1, k], out[2, k] = _mirrored(u, width), _mirrored(v, height), math.nan if is_gap else w
