"""Under rotation and tilt too, a wave too fine for the view is gone, and one that it can show is kept."""

import numpy as np
import pytest

from pairdata.transforms.geometry.matrices import rotation, translation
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
    assert row[:47].max() < 10 and row[50:].min() > 245
