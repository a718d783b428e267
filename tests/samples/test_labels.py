"""Labels are measured against rendered pixels."""

import numpy as np
import pytest
from helpers import (
    MEASURED,
    WARP,
    Images,
    Pairs,
    apply,
    grating_kept,
    grid,
    is_exact,
    loader_errors,
    pulled_back,
    warped_scene,
    wave_colours,
    waves,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pairdata import (
    BestWindow,
    ImgFolder,
    PairLoader,
    SameWindow,
    StillPairDataset,
    SyntheticPairDataset,
    TransformedPairs,
    WholeView,
    update_img_and_labels,
)

RECIPE = "RandomScale(256,1024,can_upscale=True)", "RandomTilting(0.5)"
STEPS = [
    "Scale(333)",
    "Scale((420, 290))",
    "RandomScale(0.7, 1.4, ar=1.3, can_upscale=True)",
    "RandomCrop(280, padding=20)",
    "CenterCrop((251, 300))",
    "RandomRotation(180)",
    "RandomHomography()",
    "RandomAffine(30)",
    "RandomFlip(0.5, 0.5)",
    "RandomElastic()",
    "RandomTilting(0.4)",
    "Tilt(1.1, 0.1, -20, -0.05, 0.9, 12, 1e-4, -2e-4)",
]
chains = st.lists(st.sampled_from(STEPS), max_size=3).map(", ".join)


def recipe(images, **options):
    return PairLoader(SyntheticPairDataset(images, *RECIPE), 192, RECIPE[0], **MEASURED, **options)


def test_the_reference_geometry_is_exact_and_the_measure_can_fail():
    loader = recipe(Images(waves((901, 677), 50)))
    assert is_exact(loader_errors(loader, 30))
    assert not is_exact(loader_errors(loader, 5, shift=0.05))
    assert np.median(loader_errors(loader, 5, shift=np.array([0.5, 0])[:, None, None])) == pytest.approx(0.5, abs=0.1)
    assert min(loader_errors(loader, 5, shift=50)) > 1


@settings(max_examples=30)
@given(chains, chains, chains, st.sampled_from([BestWindow(), BestWindow(match_scale=False), WholeView()]))
def test_any_chain_is_exact(first, second, third, search):
    pairs = SyntheticPairDataset(Images(waves((501, 397), 36)), first, second)
    assert is_exact(loader_errors(PairLoader(pairs, (160, 200), distort=third, search=search, **MEASURED), 4))


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize(("size", "shrink"), [((803, 605), 2.2), ((1205, 1003), 4.3), ((2011, 1801), 8.4)])
def test_reduced_decodes_of_odd_sizes_show_the_right_place(tmp_path, suffix, size, shrink):
    """Image 2 is painted at the small size, so an error in reducing image 1 cannot cancel."""
    small = round(size[0] / shrink), round(size[1] / shrink)
    Image.fromarray(waves(size, 24 * shrink)).save(tmp_path / f"a.{suffix}", quality=97, compress_level=1)
    x, y = ((axis + 0.5) * size[k] / small[k] - 0.5 for k, axis in enumerate(grid(small)))
    Image.fromarray(wave_colours(x, y, 24 * shrink)).save(tmp_path / "b.png")
    pairs = TransformedPairs(StillPairDataset(ImgFolder(tmp_path), [(0, 1)]), first="Scale(300)")
    assert is_exact(loader_errors(PairLoader(pairs, 192, distort="RandomRotation(20)", **MEASURED), 4))


def _truths():
    img1, img2, aflow = warped_scene()
    rng = np.random.default_rng(0)
    lattice = np.zeros((300, 400), bool)
    lattice[::2, ::2] = True
    points = rng.uniform(0, (399, 299), (12000, 2))
    metas = {
        "homography": {"homography": -3 * WARP},
        "aflow": {"aflow": aflow},
        "flow": {"flow": aflow - np.stack(grid((400, 300)), -1)},
        "sparse flow": {
            "aflow": np.where(sparse := rng.random((300, 400, 1)) < 0.2, aflow, 0),
            "mask": sparse[..., 0] * 255,
        },
        "lattice": {"aflow": np.where(lattice[..., None], aflow, np.nan)},
        "matches": {"corres": np.stack([points, np.stack(apply(WARP, *points.T), 1)], 1)},
    }
    return {name: Pairs((img1, img2, meta)) for name, meta in metas.items()}


@pytest.mark.parametrize("kind", list(_truths()))
def test_every_kind_of_truth_is_exact(kind):
    pairs = TransformedPairs(_truths()[kind], first="RandomRotation(30), RandomScale(0.8, 1.3, can_upscale=True)")
    loader = PairLoader(pairs, 160, "RandomScale(0.7, 1.3, can_upscale=True)", "RandomTilting(0.3)", **MEASURED)
    assert is_exact(loader_errors(loader, 10))


@pytest.mark.parametrize("kind", list(_truths()))
def test_every_label_is_near_the_matrix_that_painted_the_scene(kind):
    """A fitted shift would average out errors that differ from pixel to pixel."""
    sample = PairLoader(TransformedPairs(_truths()[kind], first="Scale((528, 396))"), **MEASURED)[0]
    x, y = grid((528, 396))
    error = np.hypot(*(sample["aflow"] - apply(WARP, (x + 0.5) / 1.32 - 0.5, (y + 0.5) / 1.32 - 0.5)))[sample["mask"]]
    assert np.median(error) < 0.02
    assert np.percentile(error, 95) < 0.1
    expected = {"sparse flow": 0.2, "lattice": 0.25, "matches": 0.057}.get(kind, 1)
    assert sample["mask"].mean() == pytest.approx(expected, abs=0.01)


def test_the_keys_agree_with_each_other():
    img1, img2, aflow = warped_scene()
    corres = _truths()["matches"].pairs[0][2]["corres"]
    pairs = Pairs((img1, img2, {"aflow": aflow, "homography": WARP, "corres": corres}))
    sample = PairLoader(pairs, (96, 128), distort="RandomRotation(40)", what="aflow flow homography corres", seed=0)[0]
    np.testing.assert_allclose(sample["aflow"], apply(sample["homography"], *grid((128, 96))), atol=2e-3)
    np.testing.assert_allclose(sample["aflow"] - sample["flow"], grid((128, 96)), atol=1e-4)
    assert sample["homography"][2, 2] == 1
    assert len(sample["corres"]) > 500
    assert (sample["corres"] >= -0.5).all()
    assert (sample["corres"] <= (127.5, 95.5)).all()
    np.testing.assert_allclose(
        sample["corres"][:, 1].T, apply(sample["homography"], *sample["corres"][:, 0].T), atol=2e-3
    )


def test_a_users_geometric_callable_is_exact_anywhere_in_a_chain():
    def quarter_turn(inp):
        img = inp["img"]
        return update_img_and_labels(inp, img.transpose(Image.Transpose.ROTATE_90), (0, 1, 0, -1, 0, img.width, 0, 0))

    pairs = SyntheticPairDataset(
        Images(waves((400, 300), 30)), [quarter_turn], ["RandomRotation(30)", quarter_turn, "Scale(333)"]
    )
    loader = PairLoader(pairs, 256, **{**MEASURED, "what": "aflow visible real2"})
    assert is_exact(loader_errors(loader, 4))
    sample = loader[0]
    assert not sample["real2"].all()
    assert (sample["img2"].numpy().any(axis=0) != sample["real2"]).mean() < 0.01


def test_flow_is_never_interpolated_across_a_motion_edge():
    flow = np.zeros((200, 200, 2), np.float32)
    flow[:, 100:, 0], flow[90:91, :, 1] = 0.75, -6
    pairs = Pairs((waves((200, 200)), waves((200, 200)), {"flow": flow}))
    sample = PairLoader(TransformedPairs(pairs, both="Scale(340)"), what="flow")[0]
    assert np.unique((sample["flow"][0] / 1.7).round(3)).tolist() == [0, 0.75]
    assert np.unique((sample["flow"][1] / 1.7).round(3)).tolist() == [-6, 0]


def test_curved_flow_is_interpolated_inside_a_surface():
    def motion(x, y):
        return np.array([8 * np.sin(x / 15 + y / 30), 6 * np.cos(y / 12)])

    pairs = Pairs((waves((200, 200)), waves((200, 200)), {"flow": motion(*grid((200, 200))).transpose(1, 2, 0)}))
    flow = PairLoader(TransformedPairs(pairs, both="Scale(340)"), what="flow")[0]["flow"] / 1.7
    expected = motion(*((axis + 0.5) / 1.7 - 0.5 for axis in grid((340, 340))))
    assert np.abs(flow - expected)[:, 3:-3, 3:-3].max() < 0.015


def test_nothing_is_known_or_painted_past_the_horizon():
    white = Images(np.full((200, 200, 3), 255, np.uint8))
    # Beyond x = 100 the divisor is negative, and so is the numerator: a naive warp would paint the image there.
    pairs = SyntheticPairDataset(white, distort="Tilt(-1, 0, 90, 0, -1, 60, -0.01, 0)")
    sample = PairLoader(pairs, norm=None, what="real2")[0]
    assert sample["img2"][:, :, :90].any()
    assert not sample["img2"][:, :, 100:].any()
    np.testing.assert_array_equal(sample["real2"], sample["img2"][0] > 0)

    pairs = Pairs((white.images[0], white.images[0], {"homography": [[1, 0, 0], [0, 1, 0], [-0.01, 0, 1]]}))
    mask = PairLoader(pairs)[0]["mask"]
    assert mask[:, :100].all()
    assert not mask[:, 101:].any()


@pytest.mark.parametrize("dense", [False, True])
def test_masks_on_a_shift_worked_out_by_hand(dense):
    image = waves((8, 4))
    meta = {"homography": [[1, 0, 2], [0, 1, 0], [0, 0, 1]]}
    if dense:
        columns = np.tile(np.arange(8), (4, 1))
        meta |= {"mask": columns != 0, "occluded": columns == 1, "mask2": columns != 4}
    pairs = TransformedPairs(Pairs((image, image, meta)), first="CenterCrop((4, 9), padding=(1, 0, 0, 0))")
    sample = PairLoader(pairs, what="aflow mask visible real1 real2")[0]
    assert sample["real1"][0].tolist() == [0, 1, 1, 1, 1, 1, 1, 1, 1]
    assert sample["real2"][0].tolist() == [1, 1, 1, 1, not dense, 1, 1, 1]
    assert sample["mask"][0].tolist() == [0, not dense, 1, 1, 1, 1, 1, 1, 1]
    assert sample["visible"][0].tolist() == [0, not dense, not dense, not dense, 1, 1, 1, 0, 0]
    assert sample["aflow"][0, 0, 2:].tolist() == [3, 4, 5, 6, 7, 8, 9]
    narrowed = PairLoader(pairs, valid="visible")[0]
    np.testing.assert_array_equal(narrowed["mask"], sample["visible"])
    np.testing.assert_array_equal(np.isfinite(narrowed["aflow"]).any(axis=0), sample["visible"])


def test_same_window_copies_pixels_and_flow_untouched():
    img1, img2, aflow = warped_scene()
    flow = (aflow - np.stack(grid((400, 300)), -1)).astype(np.float32) / 8
    sample = PairLoader(
        Pairs((img1, img2, {"flow": flow})), (64, 96), search=SameWindow(), norm=None, what="flow", seed=3
    )[0]
    top, left = np.unravel_index(np.abs(flow - sample["flow"][:, 0, 0]).sum(-1).argmin(), (300, 400))
    for key, whole in (("img1", img1), ("img2", img2), ("flow", flow)):
        expected = whole[top : top + 64, left : left + 96].transpose(2, 0, 1)
        np.testing.assert_allclose(sample[key], expected, atol=1e-4)


def test_get_pair_gives_labels_that_fit_its_images():
    pairs = SyntheticPairDataset(Images(waves((400, 300), 30)), "Scale(256)", "RandomRotation(30)")
    img1, img2, meta = pairs.get_pair(0, "aflow flow mask mask2 homography corres")
    assert set(meta) == {"aflow", "flow", "mask", "mask2", "homography"}
    assert img1.size == (341, 256)
    pulled = pulled_back(np.asarray(img2).transpose(2, 0, 1), meta["aflow"].transpose(2, 0, 1))
    assert np.abs(pulled.transpose(1, 2, 0) - np.asarray(img1))[80:176, 120:220].mean() < 1
    assert pairs.get_pair(0)[2] == {}


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("shrink", [1.7, 1.85, 2, 2.2, 2.3, 2.7, 2.9, 3.3, 3.7, 4, 4.6, 5.5, 6.5])
def test_antialiasing(tmp_path, shrink, suffix):
    for axis in (0, 1):
        assert grating_kept(tmp_path / f"a.{suffix}", shrink, 1.25, axis) <= 0.11
        assert grating_kept(tmp_path / f"a.{suffix}", shrink, 4, axis) >= 0.75
