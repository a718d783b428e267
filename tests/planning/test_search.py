import numpy as np
import pytest
from helpers import Images, Pairs, dense_score, reference, warped_scene, waves

from pairdata import BestWindow, DataError, DemoImages, ImgFolder, PairLoader, SyntheticPairDataset, WholeView
from pairdata.planning.probes import Probed, Projected
from pairdata.planning.windows import whole_overlap
from pairdata.transforms.rendering.pixels import Blank
from pairdata.transforms.rendering.view import View
from pairdata.truth.base import Truth
from pairdata.truth.homography import Homography
from pairdata.truth.pair import Pair


def zoom(aflow):
    dy, dx = np.gradient(aflow, axis=(1, 2))
    return np.sqrt(np.nanmedian(np.abs(dx[0] * dy[1] - dx[1] * dy[0])))


def test_reference_windows_overlap_well(photos):
    loader = reference(ImgFolder(photos), what="aflow overlap", seed=0)
    samples = [loader[divmod(k, 6)] for k in range(400)]
    scores = [dense_score(sample["aflow"]) for sample in samples]
    assert np.mean(scores) >= 0.89
    assert np.percentile(scores, 5) >= 0.75
    assert np.abs(np.subtract(scores, [sample["overlap"] for sample in samples])).mean() < 0.02


@pytest.mark.parametrize("factor", [0.4, 2.5])
@pytest.mark.parametrize("truth", ["homography", "aflow"])
def test_both_crops_show_one_scale_unless_told_not_to(factor, truth):
    matrix = np.diag([factor, factor, 1])
    img1, img2, aflow = warped_scene(matrix)
    pairs = Pairs((img1, img2, {truth: matrix if truth == "homography" else aflow}))
    assert zoom(PairLoader(pairs, 64, seed=0)[0]["aflow"]) == pytest.approx(1, abs=0.01)
    kept = PairLoader(pairs, 64, search=BestWindow(match_scale=False), seed=0)[0]
    assert zoom(kept["aflow"]) == pytest.approx(factor, abs=0.01)


def test_a_motion_edge_does_not_pass_for_a_zoom():
    flow = np.zeros((100, 200, 2))
    flow[:, 100:, 0] = 40
    loader = PairLoader(Pairs((waves((200, 100)), waves((200, 100)), {"flow": flow})), 96, seed=0)
    loader.n_samples = 1
    assert [zoom(loader[epoch, 0]["aflow"]) for epoch in range(10)] == pytest.approx([1] * 10, abs=1e-3)


def test_holes_are_not_misses():
    sparse = np.random.default_rng(0).random((300, 400)) < 0.15
    pairs = Pairs((waves((400, 300)), waves((400, 300)), {"flow": np.full((300, 400, 2), 3.0), "mask": sparse}))
    assert PairLoader(pairs, 128, what="overlap", seed=0)[0]["overlap"] > 0.9


def test_matches_draw_the_windows_to_where_most_are():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.uniform(20, 60, (60, 2)), rng.uniform(0, 299, (30, 2))])
    loader = PairLoader(
        Pairs((waves((400, 300)), waves((400, 300)), {"corres": np.hstack([points, points + 30])})),
        96,
        what="corres",
        seed=0,
    )
    assert min(len(loader[epoch, 0]["corres"]) for epoch in range(5)) >= 60


@pytest.mark.parametrize("wanted", [(0.2, 0.3), (0.5, 0.7)])
def test_an_overlap_range_is_met(wanted):
    pairs = SyntheticPairDataset(DemoImages(2), distort="RandomRotation(10)")
    loader = PairLoader(pairs, 96, search=BestWindow(overlap=wanted), seed=0)
    scores = [dense_score(loader[epoch, 0]["aflow"]) for epoch in range(30)]
    assert wanted[0] - 0.05 < min(scores)
    assert max(scores) < wanted[1] + 0.05


def test_more_samples_find_better_windows():
    means = []
    for count in (1, 20):
        loader = reference(DemoImages(1), what="overlap", seed=0)
        loader.n_samples = count
        means.append(np.mean([loader[epoch, 0]["overlap"] for epoch in range(40)]))
    assert means[1] > means[0] + 0.05


def test_whole_view_fits_and_pads():
    loader = PairLoader(
        SyntheticPairDataset(Images(waves((200, 100)))), 64, search=WholeView(), norm=None, what="real1 mask"
    )
    sample = loader[0]
    assert sample["real1"][:32].all()
    assert not sample["real1"][32:].any()
    assert not sample["img1"][:, 32:].any()
    np.testing.assert_array_equal(sample["mask"], sample["real1"])


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (64, 48), (63, 400), (40000, 3)])
@pytest.mark.parametrize("crop", [(48, 64), (64, 48)])
def test_any_image_size_gives_the_crop_size(size, crop):
    sample = PairLoader(SyntheticPairDataset(Images(waves(size))), crop, what="aflow real1")[0]
    assert sample["img1"].shape == sample["img2"].shape == (3, *crop)
    assert sample["real1"].all()
    np.testing.assert_allclose(sample["aflow"], np.indices(crop)[::-1], atol=1e-2)


def test_a_source_wider_than_opencv_allows_can_be_shrunk_whole():
    pairs = SyntheticPairDataset(Images(np.full((4, 70000, 3), 90, np.uint8)), "Scale((100, 4))")
    assert (PairLoader(pairs, norm=None)[0]["img1"] == 90).all()


def test_policies_for_a_pair_with_no_window(caplog):
    image = waves((64, 64))
    apart, good = ((image, image, {"flow": np.full((64, 64, 2), shift)}) for shift in (500.0, 1.0))
    pairs, what = Pairs(apart, good, good), "aflow mask visible real1 index corres homography overlap"

    loader = PairLoader(pairs, 32, what=what, seed=0)
    assert loader[0]["index"] == loader[0]["index"] != 0
    assert len(caplog.records) == 1
    assert "pair 0" in loader.skipped[0]

    blank = PairLoader(pairs, (24, 32), what=what, norm=None, on_empty="blank")[0]
    assert blank["img1"].shape == (3, 24, 32)
    assert not blank["img1"].any()
    assert not blank["img2"].any()
    assert np.isnan(blank["aflow"]).all()
    assert np.isnan(blank["homography"]).all()
    assert blank["corres"].shape == (0, 2, 2)
    assert not (blank["mask"] | blank["visible"] | blank["real1"]).any()
    assert blank["overlap"] == 0

    with pytest.raises(DataError, match=r"pair 0 .*no window"):
        PairLoader(pairs, 32, on_empty="raise")[0]
    with pytest.raises(DataError, match="no usable pair"):
        PairLoader(Pairs(*[apart] * 100), 32)[0]


def test_a_whole_view_of_a_strip_keeps_one_row():
    strip = np.full((30, 4000, 3), 200, np.uint8)
    sample = PairLoader(Pairs((strip, strip, {"homography": np.eye(3)})), 64, norm=None, search=WholeView())[0]
    assert (sample["img1"][:, 0] == 200).all()
    assert sample["mask"].sum(1).tolist() == [64] + [0] * 63


@pytest.mark.parametrize("zoom", [1 / 150, 150, 1e6], ids=["all lands", "little lands", "nothing lands"])
@pytest.mark.parametrize("truth", ["aflow", "homography"])
def test_a_hopeless_search_at_the_largest_max_scale_draws_no_tries(zoom, truth, monkeypatch):
    image = np.zeros((150, 260, 3), np.uint8)
    matrix = np.array([[zoom, 0, 5 if zoom < 1e6 else 1e4], [0, zoom, 5], [0, 0, 1]])
    aflow = np.indices((150, 260))[::-1].transpose(1, 2, 0) * zoom + matrix[:2, 2]
    for evidence in (Probed, Projected):
        monkeypatch.setattr(evidence, "anchors", None)
    pairs = Pairs((image, image, {truth: matrix if truth == "homography" else aflow}))
    with pytest.raises(DataError, match="no window"):
        PairLoader(pairs, 64, search=BestWindow(max_scale=100), on_empty="raise")[0]


def test_the_overlap_of_a_pair_without_ground_truth_is_unknown():
    view = View.of(Blank((32, 24)))
    assert np.isnan(whole_overlap(Pair(view, view, Truth())))
    assert whole_overlap(Pair(view, view, Homography(np.eye(3)))) == 1
