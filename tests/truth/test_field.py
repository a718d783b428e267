"""Sampling a field, against surfaces whose values are known everywhere. Grids and points take different loops."""

import numpy as np
import pytest

from pairdata.truth.field import Field

SIZE = 60, 40


def two_planes(x, y, side):
    """A zoom, with another motion right of x = 41.5."""
    return np.stack([0.5 * x - 0.25 * y + 30 * side, 0.125 * x + 0.5 * y - 20 * side])


def sampled(field, xs, ys, as_grid):
    x, y = np.float32(xs)[None], np.float32(ys)[:, None]
    return field.sample(*((x, y) if as_grid else np.broadcast_arrays(x, y)))[0], *np.broadcast_arrays(x, y)


@pytest.mark.parametrize("as_grid", [True, False])
@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("step", [0.37, 1, -0.83, 2.3, 7.1])
def test_planes_are_exact_up_to_edges_holes_and_the_border(as_grid, channels, step):
    y, x = np.mgrid[:40, :60]
    values = np.ascontiguousarray(two_planes(x, y, x >= 42).transpose(1, 2, 0), np.float32)
    values[10:13, 20:24] = np.nan
    field = Field(values if channels == 2 else values[..., 0].copy(), SIZE, 0.2)
    xs, ys = (np.arange(-2.21, side + 2, abs(step))[:: int(np.sign(step))] for side in SIZE)
    found, x, y = sampled(field, xs, ys, as_grid)
    expected = two_planes(x, y, x >= 41.5)[:channels]
    outside = (x < -0.5) | (x > 59.5) | (y < -0.5) | (y > 39.5)
    expected[:, outside | ((abs(x - 21.5) < 2) & (abs(y - 11) < 1.5))] = np.nan
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("as_grid", [True, False])
def test_a_slope_of_its_own_is_followed_and_a_staircase_is_not(as_grid):
    steps = np.zeros(60)
    steps[11:16], steps[31:36] = 0.5, 3
    field = Field(np.tile(steps.cumsum(), (40, 1)).astype(np.float32), SIZE, 0.2)
    found = sampled(field, [12.25, 12.75, 32.25, 32.75, *range(10, 30)], [5.5, 9.25], as_grid)[0]
    np.testing.assert_allclose(found[0, :, :4], [[1.125, 1.375, 8.5, 11.5]] * 2)


@pytest.mark.parametrize("as_grid", [True, False])
@pytest.mark.parametrize("size", [(1, 1), (2, 5), (5, 2), (3, 3), (4106, 3), (5000, 3)])
def test_the_narrowest_and_widest_fields(as_grid, size):
    y, x = np.mgrid[: size[1], : size[0]]
    field = Field(np.float32(x / 8 + y / 16), size, 0.2)
    found, x, y = sampled(field, *(np.arange(side) + 0.25 * (side > 1) for side in size), as_grid)
    np.testing.assert_allclose(found[0], x / 8 + y / 16, atol=1e-4)


@pytest.mark.parametrize("as_grid", [False, True])
def test_a_far_sky_is_not_given_the_slope_of_the_ground(as_grid):
    nearness = np.tile(0.1 + 0.002 * np.arange(100, dtype=np.float32)[:, None], (1, 80))
    nearness[:30] = 1 / 35_000
    x, y = np.linspace(0, 79, 150)[None], np.linspace(0, 99, 170)[:, None]
    found = Field(nearness, (80, 100), 0.01, relative=True).sample(*((x, y) if as_grid else np.broadcast_arrays(x, y)))
    np.testing.assert_allclose(found[0][0], np.where(y < 29.5, 1 / 35_000, 0.1 + 0.002 * y) + 0 * x, rtol=1e-4)
