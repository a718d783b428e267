"""Pairs with parallax, judged by their pixels."""

import pickle

import cv2
import numpy as np
import pytest
import torch
from helpers import Images, assert_same, grid, pulled_back, save, waves
from PIL import Image
from scipy.ndimage import binary_erosion

import pairdata as p
from pairdata import DataError, PairLoader, ParallaxPairs

SIZE = 400, 300
X, Y = grid(SIZE)
ALL = "aflow visible aflow21 visible21 real2 K1 K2 T_1to2 depth1 depth2 source_from_img2"
DISC = np.hypot(X - 200, Y - 150) < 70


@pytest.fixture(params=["made up", "inverse", "z"])
def pairs(request, tmp_path):
    images = Images(waves(SIZE, 24))
    if request.param == "made up":
        return ParallaxPairs(images)
    inverse = np.where(DISC, 0.9, 0.2 + Y / 1000)[::2, ::2]
    stored = (inverse * 65535).astype("u2") if request.param == "inverse" else np.where(X[::2, ::2] < 9, 0, 3 / inverse)
    return ParallaxPairs(images, [save(tmp_path / "d.npy", stored)], depth=request.param)


def pixel_errors(first, second, aflow, visible):
    """For each visible pixel, the shift that best explains what differs in the 5 x 5 pixels around it."""
    first = np.asarray(first, float)
    residual, (dy, dx) = pulled_back(second, aflow) - first, np.gradient(first, axis=(1, 2))
    xx, xy, yy, xr, yr = (
        cv2.blur((a * b).sum(0), (5, 5)) for a, b in ((dx, dx), (dx, dy), (dy, dy), (dx, residual), (dy, residual))
    )
    return (np.hypot(yy * xr - xy * yr, xx * yr - xy * xr) / (xx * yy - xy * xy + 1e-9))[visible]


def reprojected(depth, own, other, motion):
    x, y = grid(depth.shape[::-1])
    points = (
        np.dstack([x, y, np.ones_like(x)])
        @ np.linalg.inv(own.astype(float)).T
        * np.where(depth > 0, depth, np.nan)[..., None]
    )
    seen = (points @ motion[:3, :3].T + motion[:3, 3]) @ other.T
    return np.moveaxis(seen[..., :2] / seen[..., 2:], 2, 0)


@pytest.mark.parametrize("jitter", ["", "RandomRotation(30), RandomTilting(0.2), RandomFlip(), RandomScale(0.7, 1.0)"])
def test_labels_fit_the_pixels_and_the_poses(pairs, jitter):
    loader = PairLoader(p.TransformedPairs(pairs, first=jitter), 160, distort=jitter, what=ALL, norm=None, seed=0)
    for s in (loader[epoch, 0] for epoch in range(4)):
        for way, a, b, motion in (("", "1", "2", s["T_1to2"]), ("21", "2", "1", np.linalg.inv(s["T_1to2"]))):
            aflow, visible = s[f"aflow{way}"], s[f"visible{way}"]
            assert visible.mean() > 0.3
            assert np.median(pixel_errors(s[f"img{a}"], s[f"img{b}"], aflow, visible)) < 0.05
            assert np.median(pixel_errors(s[f"img{a}"], s[f"img{b}"], aflow + 0.2, visible)) > 0.1
            np.testing.assert_allclose(reprojected(s[f"depth{a}"], s[f"K{a}"], s[f"K{b}"], motion), aflow, atol=0.02)
        assert np.isnan(s["source_from_img2"]).all()


def test_what_is_hidden_or_filled_has_no_match(pairs):
    loader = PairLoader(pairs, what=ALL, norm=None, seed=1)
    for s in (loader[epoch, 0] for epoch in range(3)):
        for way, a, b in (("", "img1", "img2"), ("21", "img2", "img1")):
            differences = np.abs(pulled_back(s[b], s[f"aflow{way}"]) - s[a].numpy()).max(0)
            is_smooth = (
                np.abs(np.gradient(s[f"aflow{way}"], axis=(1, 2))).max((0, 1)) < 1.8
            )  # Pixels at an edge are blends.
            assert (differences[binary_erosion(s[f"visible{way}"] & is_smooth, iterations=2)] > 12).mean() < 1e-3
            if not way:
                hidden = ~s["visible"] & (abs(s["aflow"][0] - 200) < 199) & (abs(s["aflow"][1] - 150) < 149)
                assert hidden.mean() > 0.005
                assert np.median(differences[hidden]) > 20
        # The fill has as much detail as the rest, so it is neither a hole nor stretched.
        gaps, detail = np.isnan(s["aflow21"][0]), np.hypot(*np.gradient(s["img2"][0].numpy().astype(float)))
        assert s["real2"].all()
        assert gaps.mean() > 0.005
        assert not s["depth2"][gaps].any()
        assert 0.8 < np.median(detail[gaps]) / np.median(detail[s["visible21"]]) < 1.4


def test_a_disc_moves_as_its_depth_says(tmp_path):
    depths = [save(tmp_path / "d.npy", np.where(DISC, 2000, 8000).astype("u2"))]
    pairs = ParallaxPairs(Images(waves(SIZE)), depths, depth="z", baseline=0.05, turn=0, focal=1)
    s = PairLoader(pairs, what="flow depth1 K1 T_1to2", seed=0)[0]
    assert s["K1"][0, 0] == 400
    assert np.allclose(s["T_1to2"][:3, :3], np.eye(3))
    assert np.linalg.norm(shift := s["T_1to2"][:3, 3]) == pytest.approx(100, rel=1e-4)
    assert (s["depth1"][150, 200], s["depth1"][20, 20]) == pytest.approx((2000, 8000), rel=1e-5)
    assert s["flow"][:, 150, 200] == pytest.approx(400 * shift[:2] / (2000 + shift[2]), abs=0.05)


@pytest.mark.parametrize("sky", [np.inf, 1e10, 65504])
def test_small_things_stay_near_and_sky_far(tmp_path, sky):
    z = np.full(SIZE[::-1], 4, "f4")
    z[:, :200], z[:60], z[100:108, 100:108], z[200, 300] = 2, sky, 1, 0.01
    pairs = ParallaxPairs(Images(waves(SIZE)), [save(tmp_path / "z.npy", z[None])], depth="z", baseline=0.1)
    s = PairLoader(pairs, what="depth1 T_1to2", seed=0)[0]
    assert (s["depth1"][104, 104], s["depth1"][10, 40]) == pytest.approx((1, 4))
    assert np.linalg.norm(s["T_1to2"][:3, 3]) == pytest.approx(0.1)


def test_no_homography_explains_it_and_the_turn_is_bounded():
    loader, left = PairLoader(ParallaxPairs(p.DemoImages(8), turn=3), 320, what="aflow visible T_1to2", seed=0), []
    for s in loader:
        points, landed = np.dstack(grid((320, 320)))[s["visible"]][::50], s["aflow"][:, s["visible"]].T[::50]
        fitted = cv2.perspectiveTransform(points[None], cv2.findHomography(points, landed)[0])[0]
        left.append(np.linalg.norm(fitted - landed, axis=1).mean())
        assert np.degrees(np.arccos((np.trace(s["T_1to2"][:3, :3]) - 1) / 2)) < 3.01
    assert np.mean(left) > 2


def test_every_route_and_tool_takes_it(photos, tmp_path):
    for path in photos.iterdir():
        save(tmp_path / "depths" / f"{path.stem}.npy", np.where(DISC, 1.0, 0.2))
    pairs = ParallaxPairs(photos, tmp_path / "depths")
    options = {"crop": 64, "what": ALL, "seed": 0, "distort": "RandomRotation(9)"}
    loader = PairLoader(pairs, **options)
    for twin in (p.from_spec(repr(loader)), *[PairLoader(pairs, cache=tmp_path / "cache", **options)] * 2):
        assert_same(twin[2], loader[2])
    assert_same(loader.render(pickle.loads(pickle.dumps(loader.plan(2)))), loader[2])
    batch = next(iter(p.threaded_loader(loader, batch_size=3, shuffle=False, device="cpu")))
    torch.testing.assert_close(batch, p.collate([loader[i] for i in range(3)]), equal_nan=True)
    assert p.to_roma(batch)["prob"].mean() > 0.3
    assert p.to_loftr(batch)["depth1"].max() > 1
    assert p.check(ParallaxPairs(p.DemoImages(2)), workers=0, progress=False).ok


def test_a_turned_photograph_with_occluders_and_an_elastic_warp(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(waves(SIZE, 24)).save(tmp_path / "a.png", exif=exif)
    loader = PairLoader(
        ParallaxPairs(tmp_path), distort="RandomElastic(), RandomOccluders()", what=ALL, norm=None, seed=0
    )
    s = loader[0]
    assert s["img2"].shape == (3, 400, 300)
    assert np.median(pixel_errors(s["img1"], s["img2"], s["aflow"], s["visible"])) < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": (0.1, 2)}, "baseline"),
        ({"turn": -1}, "turn"),
        ({"focal": 500}, "focal"),
        ({"depth": "z"}, "no effect"),
        ({"depth": "metric", "depths": []}, "depth: unknown"),
        ({"depths": ["a.png"] * 2}, "as many"),
        ({"depths": "."}, "no file .* has the name of the image"),
        ({"depths": ["turned.npy"]}, "turned by 90"),
        ({"depths": ["colour.png"]}, "one channel"),
        ({"depths": ["empty.npy"], "depth": "z"}, "no known value"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "turned.npy", X.T), save(tmp_path / "colour.png", waves(SIZE)), save(tmp_path / "empty.npy", 0 * X)
    with pytest.raises((TypeError, ValueError, DataError), match=message):
        PairLoader(ParallaxPairs(Images(waves(SIZE)), **options))[0]
