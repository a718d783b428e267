"""Non-rigid warps, occluders, the reverse direction, and the further transforms."""

import numpy as np
import pytest
import torch
from helpers import WARP, Images, Pairs, grid, label_errors, pulled_back, save, warped_scene, waves
from PIL import Image
from scene import frames
from scipy.ndimage import binary_erosion, maximum_filter, minimum_filter

import pairdata
from pairdata import (
    PairLoader,
    PosedFrames,
    SyntheticPairDataset,
    TransformedPairs,
    instanciate_transformation,
    update_img_and_labels,
)

BOTH_WAYS = {"norm": None, "seed": 0, "what": "aflow visible aflow21 mask21 visible21 homography real1"}
PICTURE = Image.fromarray(waves((120, 80)))
NEW = """RandomHomography RandomFlip RandomAffine RandomApply OneOf RandomElastic RandomOccluders RandomGamma
GaussianNoise RandomBlur RandomShade RandomGrayscale RandomErasing RandomJPEG"""


def untouched(inp):
    return update_img_and_labels(inp, inp["img"])


def within_a_surface(aflow):
    flow = np.nan_to_num(aflow - np.indices(aflow.shape[1:])[::-1], nan=1e4)
    return (maximum_filter(flow, (1, 3, 3)) - minimum_filter(flow, (1, 3, 3))).max(axis=0) < 1.5


def directions(sample):
    yield sample["img1"], sample["img2"], sample["aflow"], sample["visible"], sample["aflow21"]
    yield sample["img2"], sample["img1"], sample["aflow21"], sample["visible21"], sample["aflow"]


@pytest.mark.parametrize("base", ["synthetic", "homography", "depth"])
@pytest.mark.parametrize(
    "distort",
    [
        "RandomRotation(30)",
        "RandomElastic()",
        "RandomOccluders(5)",
        "RandomOccluders(3), RandomElastic(6), RandomTilting(0.2), RandomOccluders(2)",
        ["RandomElastic(), RandomOccluders(2)", untouched, "RandomOccluders(2)"],
    ],
)
def test_both_directions_are_exact_and_return_to_the_start(tmp_path, base, distort):
    pairs = {
        "synthetic": lambda: SyntheticPairDataset(Images(waves((400, 300), 24))),
        "homography": lambda: Pairs((*warped_scene()[:2], {"homography": WARP})),
        "depth": lambda: PosedFrames(*frames(tmp_path), depth_scale=1),
    }[base]()
    loader, errors, trips = PairLoader(pairs, 192, distort=distort, **BOTH_WAYS), ([], []), []
    for epoch in range(4):
        for own, (first, second, aflow, visible, back) in zip(errors, directions(loader[epoch, 0]), strict=True):
            clear = binary_erosion(visible & within_a_surface(aflow), iterations=3)
            own += label_errors(first, second, aflow, clear)
            clear &= pulled_back(within_a_surface(back)[None], aflow)[0] > 0.999
            trips += np.hypot(*(pulled_back(back, aflow) - grid((192, 192))))[clear].tolist()
    assert all(np.median(own) <= 0.05 and max(own) < 0.3 for own in errors)
    assert np.percentile(trips, 99) < 0.02


def test_occluders_move_on_their_own_and_hide_exactly_what_visible_says():
    loader = PairLoader(
        SyntheticPairDataset(Images(np.zeros((200, 300, 3), np.uint8))), distort="RandomOccluders(1)", **BOTH_WAYS
    )
    for epoch in range(5):
        sample = loader[epoch, 0]
        shape1, shape2 = (sample[key].numpy().any(axis=0) for key in ("img1", "img2"))
        flow = np.hypot(*(sample["aflow"] - grid((300, 200))))
        assert shape1.sum() > 30
        assert np.median(flow[shape1]) > 0.5
        assert not flow[~shape1].any()
        np.testing.assert_array_equal(sample["visible"][~shape1], ~shape2[~shape1])
        np.testing.assert_array_equal(sample["visible21"][~shape2], ~shape1[~shape2])
        assert np.isnan(sample["homography"]).all()


def test_the_way_back_is_unknown_where_the_truth_does_not_give_it():
    img1, img2, aflow = warped_scene()
    assert not PairLoader(Pairs((img1, img2, {"aflow": aflow})), **BOTH_WAYS)[0]["mask21"].any()
    columns = np.tile(np.arange(400), (300, 1))
    meta = {"homography": [[1, 0, 5], [0, 1, 0], [0, 0, 1]], "mask": columns != 10, "occluded": columns == 20}
    assert np.flatnonzero(~PairLoader(Pairs((img1, img2, meta)), **BOTH_WAYS)[0]["mask21"][0]).tolist() == [15, 25]


def test_the_way_back_comes_from_a_file_where_there_is_one(tmp_path):
    for name, side, flow in (("FW", 1, 2), ("BW", 2, -3)):
        save(tmp_path / f"0001/frame_left/frame_left_000{side}.png", waves((8, 6)))
        save(tmp_path / f"0001/flow_{name}_left/flow_{name}_left_000{side}.flo5", np.full((12, 16, 2), flow, "f"))
    assert PairLoader(pairdata.Spring(tmp_path), what="aflow21")[0]["aflow21"][:, 4, 5].tolist() == [2, 1]


def test_elastic_moves_points_by_about_its_magnitude_and_never_folds():
    pairs = SyntheticPairDataset(Images(waves((400, 300))))
    for magnitude, pixels in ((0.02, 6), (6, 6), (0.3, 90)):
        aflows = [
            PairLoader(pairs, distort=pairdata.RandomElastic(magnitude), seed=seed)[0]["aflow"] for seed in range(4)
        ]
        assert np.mean([np.hypot(*(aflow - grid((400, 300)))) for aflow in aflows]) == pytest.approx(pixels, rel=0.3)
        dy, dx = np.gradient(aflows[0], axis=(1, 2))
        assert (dx[0] * dy[1] - dx[1] * dy[0]).min() > 0.5


@pytest.mark.parametrize("spec", ["RandomHomography()", "RandomHomography(0.9, 180)"])
def test_a_random_homography_shows_no_fill(spec):
    loader = PairLoader(TransformedPairs(SyntheticPairDataset(Images(waves((90, 50)))), first=spec), **BOTH_WAYS)
    samples = [loader[epoch, 0] for epoch in range(100)]
    assert all(sample["real1"].all() and sample["visible"].all() for sample in samples)
    assert np.std([sample["homography"][2, 0] for sample in samples]) > 1e-3


def test_flips_and_choices():
    np.testing.assert_array_equal(pairdata.RandomFlip(1)(PICTURE), np.asarray(PICTURE)[:, ::-1])
    np.testing.assert_array_equal(pairdata.RandomFlip(0, 1)(PICTURE), np.asarray(PICTURE)[::-1])
    rng = np.random.default_rng(0)
    for spec in ("RandomApply('Scale(10)', 0.25)", "OneOf(Scale(10), [Scale(5), Scale(20)], weights=[1, 3])"):
        transform = instanciate_transformation(repr(instanciate_transformation(spec)))
        share = np.mean([transform({"imsize": (20, 20)}, rng=rng)["imsize"] == (10, 10) for _ in range(600)])
        assert share == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("name", NEW.split())
def test_every_new_transform_has_defaults_and_a_spec(name):
    transform = instanciate_transformation(repr(getattr(pairdata, name)()))
    results = [transform(PICTURE, rng=np.random.default_rng(seed)) for seed in range(20)]
    assert all(result.size == PICTURE.size for result in results)
    assert any(result != PICTURE for result in results) == (name not in ("RandomApply", "OneOf"))


def test_photometric_values():
    flat = Image.new("RGB", (200, 100), (64, 128, 255))
    assert pairdata.RandomGamma((2, 2))(flat).getpixel((0, 0)) == (16, 64, 255)
    assert pairdata.RandomGrayscale(1)(flat).getpixel((0, 0)) == (123, 123, 123)
    assert np.asarray(pairdata.GaussianNoise(8)(flat))[..., 1].std() == pytest.approx(8, rel=0.03)
    shaded = np.asarray(pairdata.RandomShade(0.5)(flat))[..., 2]
    assert 127 <= shaded.min() < 225
    assert np.ptp(shaded) > 5
    erased = np.asarray(pairdata.RandomErasing(1, (0.1, 0.1))(PICTURE)) != np.asarray(PICTURE)
    assert erased.any(axis=2).mean() == pytest.approx(0.1, abs=0.01)
    errors = [
        np.abs(np.subtract(pairdata.RandomJPEG(quality)(PICTURE), PICTURE, dtype=int)).mean() for quality in (10, 95)
    ]
    assert errors[0] > 2 * errors[1] > 0


def test_blur_spreads_a_dot_without_moving_it():
    dot = np.zeros((41, 41), np.uint8)
    dot[19:22, 19:22] = 255
    blurred = np.asarray(pairdata.RandomBlur(0, (12, 12))(Image.fromarray(dot), rng=np.random.default_rng(0)))[..., 0]
    np.testing.assert_array_equal(blurred, blurred[::-1, ::-1])
    spreads = np.sqrt(np.linalg.eigvalsh(np.cov(np.indices(dot.shape).reshape(2, -1), aweights=blurred.ravel())))
    # A line of about 13 taps has the variance 13^2 / 12, and the dot adds its own 2 / 3.
    assert spreads[0] < 1.1
    assert spreads[1] == pytest.approx(np.sqrt(13**2 / 12 + 2 / 3), rel=0.1)


def test_one_small_class_serves_both_routes():
    class Lift(pairdata.Effect):
        def draw(self, rng):
            return [rng.integers(1, 50)]

        @staticmethod
        def on_batch(images, params):
            return images + params[:, 0, None, None, None]

    loader = PairLoader(
        SyntheticPairDataset(Images(np.full((9, 9), 7, np.uint8))), 8, distort=Lift(), norm=None, seed=0
    )
    assert torch.equal(loader.finish(pairdata.collate([loader.compact()[0]]))["img2"][0], loader[0]["img2"])
    assert loader[0]["img2"].min() > 7
