"""Under rotation and tilt too, a wave too fine for the view is gone, and one that it can show is kept."""

import numpy as np
import pytest

from pairdata.transforms.geometry.matrices import resizing, rotation, translation
from pairdata.transforms.rendering.render import render
from pairdata.transforms.rendering.view import View

SIDE = 96


def view_of(grey, source_from_view):
    pixels = np.repeat(np.rint(grey).astype(np.uint8)[..., None], 3, axis=2)
    return render(View.of(pixels).warped(np.linalg.inv(source_from_view), (SIDE, SIDE)))


def kept(source_from_view, period, direction):
    """The share left, in each ninth of the view, of a wave that has that period in the view's pixels everywhere."""
    y, x = np.mgrid[:800, :800]
    u, v, w = np.tensordot(np.linalg.inv(source_from_view), [x, y, np.ones_like(x)], 1)
    along = (u * np.cos(np.radians(direction)) + v * np.sin(np.radians(direction))) / np.maximum(w, 1e-3)
    shown = view_of(128 + 100 * np.sin(2 * np.pi * along / period + 0.3), source_from_view)[..., 0]
    return shown.reshape(3, 32, 3, 32).std(axis=(1, 3)) * np.sqrt(2) / 100


def looking(shrink, degrees, tilt=0.0):
    perspective = np.array([[1, 0, 0], [0, 1, 0], [tilt, 0, 1]])
    zoom = np.diag([*np.broadcast_to(shrink, 2), 1])
    return translation(400, 400) @ rotation(degrees) @ zoom @ perspective @ translation(-SIDE / 2, -SIDE / 2)


@pytest.mark.parametrize("direction", [0, 90])
@pytest.mark.parametrize(
    "matrix",
    [
        *(looking(shrink, degrees) for shrink in (1.8, 2.5, 3.3, 4.6) for degrees in (0, 20, 45)),
        looking((2, 5), 0),
        looking(3, 0, 0.003),
        looking(3, 90, 0.003),
        looking(3, 30, 0.003),
    ],
)
def test_gratings(matrix, direction):
    assert kept(matrix, 1.25, direction).max() <= 0.1
    assert kept(matrix, 4, direction).min() >= 0.75


@pytest.mark.parametrize("grey", [0, 1, 127, 255])
def test_a_flat_colour_stays(grey):
    assert (view_of(np.full((800, 800), grey), looking(2.7, 30, 0.004)) == grey).all()


def test_black_beside_white_does_not_wrap_around():
    row = view_of(np.tile(255 * (np.arange(800) >= 400), (800, 1)), looking(1.5, 0))[48, :, 0]
    assert row[:47].max() < 10
    assert row[50:].min() > 245


@pytest.mark.parametrize("zoom", [(1.3, 1.3), (-1.9, 2.3), (2.7, -0.7), (0.5, 2.6), (-2.45, -2.5)])
def test_an_upright_view_shows_each_place_where_it_belongs(zoom):
    """The phase of a wave says where the view's pixels lie on the source."""
    matrix = translation(400.3, 399.6) @ np.diag([*zoom, 1]) @ translation(-SIDE / 2, -SIDE / 2)
    for axis, along in enumerate(np.mgrid[:800, :800][::-1]):
        shown = view_of(128 + 120 * np.sin(along / 2.9), matrix)[..., 1].mean(axis)
        phases = (matrix[axis, axis] * np.arange(SIDE) + matrix[axis, 2]) / 2.9
        waves = np.stack([np.sin(phases), np.cos(phases), np.ones(SIDE)], 1)
        (sine, cosine, _), squares, *_ = np.linalg.lstsq(waves, shown, None)
        assert abs(2.9 * cosine / sine / zoom[axis]) < 0.01
        assert squares < 0.4 * SIDE


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (40, 3), (41, 37)])
@pytest.mark.parametrize("zoom", [1.3, 2.6])
def test_an_upright_view_keeps_a_flat_colour_to_its_rim(size, zoom):
    pixels = np.full((size[1], size[0], 3), (0, 131, 255), np.uint8)
    shrunk = tuple(max(1, int(side / zoom)) for side in size)
    assert (render(View.of(pixels).warped(resizing(size, shrunk), shrunk)) == (0, 131, 255)).all()


@pytest.mark.parametrize("turns", range(4))
def test_a_steep_view_is_sharp_where_it_is_near_and_smooth_where_it_is_far(turns):
    """A floor whose far edge is five times as far away: its rows are magnified at one end, and shrunk at the other."""
    y, _ = np.mgrid[:400, :400]
    quarter_turn = np.array([[0, 1, 0], [-1, 0, SIDE - 1], [0, 0, 1]])
    floor = np.array([[0.8, -1, 100], [0, 0.8, 0], [0, -0.8 / SIDE, 1]])
    view = view_of(128 + 100 * np.sin(y * 2 * np.pi / 8), floor @ np.linalg.matrix_power(quarter_turn, turns))
    upright = np.rot90(view[..., 0], turns).astype(float)
    rows = np.arange(12)
    expected = 128 + 100 * np.sin(0.8 * rows / (1 - 0.8 * rows / SIDE) * 2 * np.pi / 8)
    assert np.abs(upright[:12, 40] - expected).max() < 10
    assert np.abs(upright[85:94, 40] - 128).max() < 20
