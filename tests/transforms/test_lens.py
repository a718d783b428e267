"""The compiled lens models, against OpenCV's and COLMAP's own."""

import cv2
import numpy as np
import pytest

from pairdata.transforms.geometry.lens import Lens

K = np.array([[520.0, 0, 318], [0, 520, 250], [0, 0, 1]])
RAYS = np.c_[np.random.default_rng(0).uniform(-0.55, 0.55, (500, 2)), np.ones(500)]
PINHOLE = (RAYS @ K.T)[:, :2].T


def assert_maps(lens, seen):
    np.testing.assert_allclose(lens(*PINHOLE), seen, atol=2e-3)
    np.testing.assert_allclose(lens.inverse()(*seen), PINHOLE, atol=5e-3)


def test_against_opencv():
    terms = 0.26, -0.45, -0.005, 0.003, 0.4, 0.02, -0.03, 0.01
    seen = cv2.projectPoints(RAYS, np.zeros(3), np.zeros(3), K, np.array(terms))[0]
    assert_maps(Lens.of("FULL_OPENCV", K, terms), seen[:, 0].T)
    terms = -0.05, 0.02, -0.01, 0.004
    seen = cv2.fisheye.projectPoints(RAYS[None], np.zeros(3), np.zeros(3), K, np.array(terms))[0]
    assert_maps(Lens.of("OPENCV_FISHEYE", K, terms), seen[0].T)


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        ("SIMPLE_RADIAL", [-0.15]),
        ("RADIAL", [-0.15, 0.05]),
        ("OPENCV", [-0.15, 0.05, 0.004, -0.002]),
        ("SIMPLE_RADIAL_FISHEYE", [0.1]),
        ("RADIAL_FISHEYE", [0.1, -0.04]),
        ("FOV", [0.8]),
    ],
)
def test_against_colmap(model, terms):
    focal = [520] * (2 if model in ("OPENCV", "FOV") else 1)
    camera = pytest.importorskip("pycolmap").Camera(model=model, params=[*focal, 318, 250, *terms])
    assert_maps(Lens.of(model, K, terms), camera.img_from_cam(RAYS).T)


def test_a_ray_past_the_fold_is_not_brought_back_into_view():
    # r - 0.3 r^3 turns back at r = 1.05, and is 0.05 at r = 1.8.
    x, _ = Lens.of("SIMPLE_RADIAL", K, [-0.3])(318 + 520 * np.array([0.5, 1.8]), np.full(2, 250.0))
    np.testing.assert_allclose(x, [318 + 520 * 0.4625, np.nan], atol=1e-3)
