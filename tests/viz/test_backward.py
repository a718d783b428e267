"""The backward flow that the viewer works out, against a scene whose backward flow is known exactly."""

import numpy as np
import pytest
from helpers import Pairs, apply, grid, waves
from scipy.ndimage import label

from pairdata import PairLoader, Sintel
from pairdata.viz.direction import Status
from pairdata.viz.shown import from_plan

SIZE = 240, 180
CROP = 96, 128
EPOCHS = range(12)


def is_on_square(x, y):
    return (np.abs(x - 120.5) < 30) & (np.abs(y - 90.5) < 30)


def scene():
    """Return a dataset with only the forward flow of a square that moves by (9, 4).

    The background behind the square grows by a quarter about (100, 80).
    """
    x, y = grid(SIZE)
    on_square = is_on_square(x, y)
    flow = np.where(on_square[..., None], (9, 4), np.dstack([x - 100, y - 80]) / 4)
    occluded = ~on_square & is_on_square(x + flow[..., 0] - 9, y + flow[..., 1] - 4)
    return Pairs((waves(SIZE), waves(SIZE), {"flow": flow, "occluded": occluded}))


def exact_backward(plan, sample, dx=0.0, dy=0.0):
    """Return the exact position in crop 1 and the exact status of each pixel of crop 2, moved by (dx, dy)."""
    x, y = grid(CROP[::-1])
    x2, y2 = apply(sample["source_from_img2"], x + dx, y + dy)
    on_square = is_on_square(x2 - 9, y2 - 4)
    x1 = np.where(on_square, x2 - 9, 100 + (x2 - 100) * 0.8)
    y1 = np.where(on_square, y2 - 4, 80 + (y2 - 80) * 0.8)

    behind_square = ~on_square & is_on_square(x1, y1)
    behind_occluder = np.zeros(CROP, bool)
    for sprite in plan.pair.view1.sprites:
        on_shape = np.dstack([x1, y1, np.ones(CROP)]) @ np.linalg.inv(sprite.original_from_shape).T
        behind_occluder |= (on_shape @ sprite.edges.T > 0).all(axis=-1)
    aflow = np.array(apply(np.linalg.inv(sample["source_from_img1"]), x1, y1))
    is_outside = (aflow < -0.5).any(axis=0) | (aflow[0] > CROP[1] - 0.5) | (aflow[1] > CROP[0] - 0.5)
    status = np.select([is_outside, behind_square | behind_occluder], [Status.OUT_OF_VIEW, Status.OCCLUDED])
    return aflow, status


def is_on_an_edge(plan, sample):
    """Return the pixels of crop 2 within half a pixel of an edge, which labels on a grid cannot place any better."""
    aflow, status = exact_backward(plan, sample)
    on_edge = np.zeros(CROP, bool)
    for dx, dy in (-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5):
        aflow_beside, status_beside = exact_backward(plan, sample, dx, dy)
        on_edge |= (status_beside != status) | (np.abs(aflow_beside - aflow).max(axis=0) > 1)
    return on_edge


@pytest.fixture(scope="module")
def pixels():
    """For the scene's pixels of several crops: the exact status, the status shown, and the shown position's error."""
    options = {"distort": "RandomOccluders(8, motion=0.1)", "what": "aflow21 source_from_img1 source_from_img2"}
    loader = PairLoader(scene(), CROP, seed=0, **options)
    exact, shown, errors, occluders_on_rim = [], [], [], 0
    for epoch in EPOCHS:
        plan = loader.plan((epoch, 0))
        sample = loader.render(plan)
        aflow, status = exact_backward(plan, sample)
        shows_scene = np.isnan(sample["aflow21"][0])  # On an occluder, the loader has the backward flow itself.
        kept = shows_scene & ~is_on_an_edge(plan, sample)
        backward = from_plan(plan).backward
        exact.append(status[kept])
        shown.append(backward.status[kept])
        errors.append(np.linalg.norm(backward.aflow - aflow, axis=0)[kept])
        occluders_on_rim += not (shows_scene[[0, -1]].all() and shows_scene[:, [0, -1]].all())
    assert occluders_on_rim >= 6
    return np.concatenate(exact), np.concatenate(shown), np.concatenate(errors)


@pytest.mark.parametrize("status", [Status.VISIBLE, Status.OCCLUDED, Status.OUT_OF_VIEW])
def test_a_position_that_is_shown_is_the_exact_one(pixels, status):
    _, shown, errors = pixels
    assert errors[shown == status].max() < 0.15


@pytest.mark.parametrize("status", [Status.VISIBLE, Status.OCCLUDED, Status.OUT_OF_VIEW])
def test_a_reason_that_is_stated_is_the_exact_one(pixels, status):
    exact, shown, _ = pixels
    assert set(exact[shown == status]) == {status}


def test_open_pixels_get_their_match(pixels):
    exact, shown, _ = pixels
    assert (shown[exact == Status.VISIBLE] == Status.VISIBLE).mean() > 0.999


def test_no_open_pixel_is_said_to_lack_a_match(pixels):
    exact, shown, _ = pixels
    assert set(shown[exact == Status.VISIBLE]) <= {Status.VISIBLE, Status.UNKNOWN}


def test_an_estimate_has_no_position(pixels):
    _, shown, errors = pixels
    is_estimate = np.isin(shown, (Status.PROBABLY_OCCLUDED, Status.PROBABLY_OUT_OF_VIEW))
    assert np.isnan(errors[is_estimate]).sum() == is_estimate.sum() > 1000


def test_a_pixel_on_which_two_surfaces_land_is_unknown_if_no_mask_tells_them_apart():
    # The square ends at column 150, and moves 20 px over a background that stands still.
    pairs = Pairs((waves(SIZE), waves(SIZE), {"flow": np.where(is_on_square(*grid(SIZE))[..., None], (20.0, 0), 0)}))
    status = from_plan(PairLoader(pairs).plan((0, 0))).backward.status
    assert (status[65:115, 152:170] == Status.UNKNOWN).all()


def test_sintel_has_no_scattered_occluded_pixels_in_image_2(data):
    loader = PairLoader(Sintel(data / "flow/sintel"), crop=(368, 496), seed=0)
    status = from_plan(loader.plan((0, 0))).backward.status
    regions, _ = label(np.isin(status, (Status.OCCLUDED, Status.PROBABLY_OCCLUDED)))
    assert np.bincount(regions.ravel())[1:].min() >= 9
