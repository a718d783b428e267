"""Labels for losses, metrics, exporters, recipes and examples."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import WARP, NoWait, Pairs, apply, assert_same, grid, is_exact, sample_errors, warped_scene
from processes import run, run_on_two_ranks
from scene import frames, reproject
from torch.nn.functional import grid_sample

import pairdata
from pairdata import (
    PairLoader,
    PosedFrames,
    TransformedPairs,
    coarse_matches,
    collate,
    match_keypoints,
    metrics,
    recipes,
)
from pairdata.training.export import unpad_raft

NAN = float("nan")
POSE_KEYS = "K1 K2 T_1to2 depth1 depth2"
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def shifted():
    """A 64 px pair that moves 10 px right. Rows 20 to 29 have no truth, and rows 30 to 39 are occluded."""
    aflow = torch.tensor(np.array(grid((64, 64))), dtype=torch.float32) + torch.tensor([10, 0])[:, None, None]
    aflow[:, 20:30] = NAN
    visible = aflow[0] < 63.5
    visible[30:40] = False
    return {"aflow": aflow[None], "visible": visible[None]}


def test_keypoints_are_matched_unmatched_or_ignored(shifted):
    cases = [  # A keypoint of image 1, one of image 2, and their labels.
        ((5.3, 5), (16, 6), 0, 0),
        ((6.5, 3.5), (NAN, NAN), -2, -2),  # Second nearest to the one above; and padding.
        ((25, 5), (39, 5), -2, -2),  # 4 px off.
        ((25, 15), (45, 15), -1, -1),  # 10 px off.
        ((25, 25), (35, 26), -2, -2),  # No truth.
        ((25, 35), (35, 35), -1, -2),  # Occluded; and what hides it might be the keypoint without truth.
        ((60, 50), (30, 50), -1, -1),  # Out of view.
    ]
    kpts1, kpts2, labels1, labels2 = (torch.tensor([column]) for column in zip(*cases, strict=True))
    found = match_keypoints(kpts1, kpts2, shifted)
    assert [labels.tolist() for labels in found] == [labels1.tolist(), labels2.tolist()]
    assert [labels.tolist() for labels in match_keypoints(kpts1[:, :1], kpts2[:, :0], shifted)] == [[[-1]], [[]]]


def test_keypoints_of_a_real_batch_find_their_partners():
    pairs = Pairs((*warped_scene()[:2], {"homography": WARP}))
    batch = collate([PairLoader(pairs, what="aflow visible aflow21 visible21")[0]])
    kpts1 = np.stack(np.meshgrid(np.arange(3.3, 399, 20), np.arange(2.6, 299, 20)), -1).reshape(-1, 2)
    kpts2 = np.stack(apply(WARP, *kpts1.T), -1)[::-1].copy()
    shown = ((kpts2 > -0.5) & (kpts2 < (399.5, 299.5))).all(1)[::-1]
    labels1, labels2 = match_keypoints(torch.tensor(kpts1)[None], torch.tensor(kpts2)[None], batch, 0.01, 0.02)
    assert (labels1[0].numpy() != np.where(shown, np.arange(len(kpts1))[::-1], -1)).sum() <= 2  # On the very rim.
    assert (labels2 >= 0).sum() == (labels1 >= 0).sum() > 150


def test_coarse_matches(shifted):
    cell2, valid, xy1, xy2 = coarse_matches(shifted)
    assert cell2.view(8, 8)[0].tolist() == [1, 2, 3, 4, 5, 6, 7, -1]
    assert valid.view(8, 8).any(1).tolist() == [
        1,
        1,
        0,
        0,
        0,
        1,
        1,
        1,
    ]
    assert xy1[0, 9].tolist() == [11.5, 11.5]
    assert xy2[0, 9].tolist() == [21.5, 11.5]
    halved = {"aflow": torch.tensor(np.array(grid((32, 8))), dtype=torch.float32)[None] / 2}
    assert coarse_matches(halved, anchor="corner").cell2.tolist() == [[0, -1, 1, 2]]


def test_metrics_on_values_worked_out_by_hand(shifted):
    xy1, xy2 = (
        torch.tensor([[[5, 5], [5, 9], [5, 45], [5, 25.0]]]),
        torch.tensor([[[15, 7], [18, 13], [15, 45], [0, 0.0]]]),
    )
    assert metrics.mean_matching_accuracy(xy1, xy2, shifted) == pytest.approx(2 / 3)
    assert metrics.mean_matching_accuracy(xy1, xy2, shifted, 1) == pytest.approx(1 / 3)
    assert metrics.repeatability(xy1, xy2, shifted) == 1
    assert metrics.repeatability(xy1, xy2, shifted, 1) == pytest.approx(1 / 3)
    assert metrics.end_point_error(torch.tensor([7.0, 4])[None, :, None, None].expand(1, 2, 64, 64), shifted) == 5
    stretched = torch.diag(torch.tensor([4.0, 2, 2]))[None]
    assert metrics.corner_error(stretched, torch.eye(3)[None], (5, 11)).tolist() == [5]


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    return PosedFrames(*frames(tmp_path_factory.mktemp("scene")), depth_scale=1)


@pytest.fixture(scope="module")
def posed(wall):
    pairs = TransformedPairs(wall, "RandomTilting(0.3), RandomRotation(20)", first="RandomTilting(0.3)")
    what = "aflow mask visible aflow21 mask21 real1 real2 K1 K2 T_1to2 depth1 depth2 name"
    return collate(list(PairLoader(pairs, (96, 128), what=what, seed=0)))


def assert_projects(batch, depth, k1, k2, pose, offset, way=""):
    for k, mask in enumerate(batch[f"mask{way}"]):
        aflow = reproject(depth[k], k1[k], k2[k], pose[k], offset)[0]
        assert np.abs(aflow - batch[f"aflow{way}"][k].numpy())[:, mask].max() < 0.01


def test_loftr(posed):
    data = pairdata.to_loftr(posed)
    assert_projects(posed, data["depth0"], data["K0"], data["K1"], data["T_0to1"], 0)
    assert_projects(posed, data["depth1"], data["K1"], data["K0"], data["T_1to0"], 0, "21")
    grey = np.asarray(pairdata.tensor2img(posed["img1"][0]).convert("L")) / 255
    assert np.abs(data["image0"][0, 0].numpy() - grey).max() < 0.003
    assert data["mask1"].shape == (2, 12, 16)
    assert data["pair_names"] == [["0.png", "1.png"], ["1.png", "0.png"]]


def test_roma(posed):
    data = pairdata.to_roma(posed)
    assert_projects(posed, data["im_A_depth"], data["K1"], data["K2"], data["T_1to2"], 0.5)
    pulled = grid_sample(data["im_B"], data["warp"], padding_mode="border", align_corners=False)
    assert pairdata.masked_mean((pulled - data["im_A"]).abs(), data["prob"]) < 0.03
    torch.testing.assert_close(data["im_A"], posed["img1"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("distort", ["", "RandomFlip(1)", "RandomFlip(0, 1)"])
def test_the_lightglue_recipe_needs_no_skew_on_posed_pairs(wall, distort):
    what = f"aflow mask visible real1 real2 {POSE_KEYS}"
    loader = recipes.lightglue(wall, crop=(240, 320), distort=distort, what=what, seed=0)
    batch = collate([loader[epoch, 0] for epoch in range(4)])
    data = pairdata.to_gluefactory(batch)
    first, second = data["view0"], data["view1"]
    no_skew = torch.tensor([[1, 0, 1], [0, 1, 1], [0, 0, 1]])
    assert_projects(batch, first["depth"], first["camera"] * no_skew, second["camera"] * no_skew, data["T_0to1"], 0.5)
    assert batch["real1"].all()
    assert batch["real2"].all()
    assert first["image_size"].tolist() == [[320, 240]] * 4
    assert first["image_size"].dtype == torch.int64
    assert first["scales"].dtype == torch.float32
    assert 0 <= first["image"].min() < first["image"].max() <= 1


def test_pixels_follow_the_shear_that_removes_skew(wall):
    warp, what = "RandomHomography(0.6, 30)", f"aflow visible {POSE_KEYS}"
    pairs = type(recipes.lightglue().dataset)(wall, warp, first=warp)
    samples = [PairLoader(pairs, norm=None, what=what, seed=seed)[0] for seed in range(4)]
    assert is_exact([error for sample in samples for error in sample_errors(sample)], median=0.05)
    assert all(abs(sample[key][0, 1]) < 1e-4 for sample in samples for key in ("K1", "K2"))


def test_only_samples_with_cameras_are_sheared(wall):
    for data, what in ((None, f"aflow {POSE_KEYS}"), (wall, "aflow")):
        loader = recipes.lightglue(data, crop=(48, 64), what=what, seed=0)
        sample, own = loader[0], loader.dataset
        loader.dataset = TransformedPairs(own.dataset, own.trf, first=own.first, both=own.both)
        assert_same(sample, loader[0])


@pytest.mark.parametrize("side", ["1", "2"])
def test_gluefactory_refuses_skew_that_moves_a_point(wall, posed, side):
    with pytest.raises(ValueError, match="has skew"):
        pairdata.to_gluefactory(posed)
    batch = collate(list(PairLoader(wall, what=POSE_KEYS)))
    # The last row is 122 px below the principal point, and fy is 290: a skew of 0.238 moves it by 0.1 px.
    batch[f"K{side}"][1, 0, 1] = -0.23
    pairdata.to_gluefactory(batch)
    batch[f"K{side}"][1, 0, 1] = -0.245
    with pytest.raises(ValueError, match=f"K{side} has skew"):
        pairdata.to_gluefactory(batch)


def test_a_camera_that_guesses_its_size_is_given_the_true_one(wall):
    def camera(intrinsics):
        return SimpleNamespace(size=2 * intrinsics[:, :2, 2])

    batch = collate(list(PairLoader(wall, (48, 64), what=POSE_KEYS, seed=0)))
    data = pairdata.to_gluefactory(batch, camera=camera)
    assert data["view0"]["camera"].size.tolist() == data["view1"]["camera"].size.tolist() == [[64, 48]] * 2
    batch = pairdata.to_device(batch, "meta")
    with NoWait():
        assert pairdata.to_gluefactory(batch, camera=camera)["view0"]["camera"].size.is_meta


def test_gluefactory_homography():
    batch = collate([recipes.lightglue(crop=(48, 64), seed=0)[0]])
    landed = apply(pairdata.to_gluefactory(batch)["H_0to1"][0], *(axis + 0.5 for axis in grid((64, 48))))
    np.testing.assert_allclose(np.array(landed) - 0.5, batch["aflow"][0], atol=1e-3)


def test_raft():
    img1, img2, aflow = warped_scene()
    pairs = Pairs((img1, img2, {"aflow": aflow, "mask": aflow[..., 0] < 200}))
    batch = collate([PairLoader(pairs, (296, 400), search=pairdata.SameWindow(), seed=0)[0]])
    first, second, flow, valid = pairdata.to_raft(batch)
    assert flow.isfinite().all()
    assert valid.dtype == torch.float32
    assert 0 < valid.mean() < 1
    assert first.max() > 240
    lookup = (
        2 * (flow.permute(0, 2, 3, 1) + torch.tensor(np.dstack(grid((400, 296)))).float()) / torch.tensor([399, 295])
        - 1
    )
    usable = (valid > 0.5) & (lookup.abs() < 1).all(-1)
    assert pairdata.masked_mean((grid_sample(second, lookup, align_corners=True) - first).abs(), usable) < 1
    scaled, _, _, mask = pairdata.to_raft(batch, torchvision=True)
    assert mask.dtype == torch.bool
    assert -1 <= scaled.min() < -0.9
    with pytest.raises(ValueError, match="divisible by 8"):
        pairdata.to_raft(collate([PairLoader(pairs, 30)[0]]))


@pytest.fixture
def odd():
    """A batch of 3 rows and 13 columns, in which every value differs."""
    image = torch.arange(39, dtype=torch.uint8).view(1, 1, 3, 13)
    return {"img1": image, "img2": image + 100, "flow": torch.cat([image + 1.0, image + 50.0], 1)}


@pytest.mark.parametrize("torchvision", [False, True])
@pytest.mark.parametrize(("pad", "top"), [(True, 2), ("sintel", 2), ("kitti", 0)])
def test_raft_pads_whole_images_and_cuts_back(odd, pad, top, torchvision):
    *images, flow, valid = pairdata.to_raft(odd, torchvision, pad=pad)
    margins = (0, 0), (top, 5 - top), (1, 2)
    for image, key in zip(images, ("img1", "img2"), strict=True):
        expected = np.pad(odd[key][0].expand(3, -1, -1), margins, "edge")
        np.testing.assert_allclose((image[0] + 1) * 127.5 if torchvision else image[0], expected, atol=1e-4)
    np.testing.assert_array_equal(flow[0], np.pad(odd["flow"][0], margins))
    np.testing.assert_array_equal(valid, np.pad(np.ones((1, 3, 13)), margins))
    assert valid.dtype == (torch.bool if torchvision else torch.float32)
    assert torch.equal(unpad_raft(flow, odd, pad), odd["flow"])
    batch = pairdata.to_device(odd, "meta")
    with NoWait():
        assert unpad_raft(pairdata.to_raft(batch, pad=pad)[3], batch, pad).shape == (1, 3, 13)


def test_raft_pads_nothing_that_fits(posed):
    assert_same(list(pairdata.to_raft(posed, pad=True)), list(pairdata.to_raft(posed)))


def test_bad_padding_is_named(odd):
    for pad in ("kiti", 8, 1, None):
        with pytest.raises(ValueError, match=f"pad.*{pad}"):
            pairdata.to_raft(odd, pad=pad)
    with pytest.raises(ValueError, match="pass pad=True"):
        pairdata.to_raft(odd)
    with pytest.raises(ValueError, match="one image size"):
        pairdata.to_raft(odd | {"img2": odd["img2"][..., :12]}, pad=True)
    with pytest.raises(ValueError, match=r"prediction must end in \(8, 16\)"):
        unpad_raft(odd["flow"], odd, True)
    with pytest.raises(TypeError, match="prediction must be one tensor"):
        unpad_raft([odd["flow"]], odd, True)


def test_exporters_do_not_wait_and_name_a_missing_key(posed):
    batch = pairdata.to_device(posed, "meta")
    with NoWait():
        assert pairdata.to_raft(batch)[2].is_meta
        assert pairdata.to_loftr(batch)["T_1to0"].is_meta
        assert pairdata.to_roma(batch)["warp"].is_meta
        assert pairdata.to_gluefactory(batch)["view1"]["camera"].is_meta
    with pytest.raises(ValueError, match="no 'K1': add it to the loader's `what`"):
        pairdata.to_loftr({"img1": posed["img1"]})


@pytest.mark.parametrize(
    ("recipe", "size"), [(recipes.r2d2, (192, 192)), (recipes.lightglue, (480, 640)), (recipes.raft, (368, 496))]
)
def test_recipes_take_folders_and_pairs(photos, recipe, size):
    for data in (photos, Pairs((*warped_scene()[:2], {"homography": WARP}))):
        assert recipe(data, seed=0)[0]["img2"].shape == (3, *size)


def test_the_keypoint_example_trains_on_two_ranks_and_resumes_alone(tmp_path):
    script = EXAMPLES / "train_keypoints.py", "--checkpoint", "run.pt", "--workers", 0
    assert "step 2: loss" in run_on_two_ranks(tmp_path, *script, "--steps", 2)
    output = run(tmp_path, *script, "--steps", 3)
    assert "resumed at step 2" in output
    assert "SIFT" in output
    assert torch.load(tmp_path / "run.pt")["batches"]["consumed"] == 2 * 16 + 8
    assert len(script[0].read_text().splitlines()) < 200


def test_the_flow_example(tmp_path):
    assert "step 2: end-point error" in run(tmp_path, EXAMPLES / "train_flow.py", "--steps", 2, "--batch-size", 1)


@pytest.mark.parametrize("launch", [run, run_on_two_ranks])
def test_the_tracker_example(tmp_path, launch):
    assert "step 3: loss" in launch(tmp_path, EXAMPLES / "train_tracker.py", "--steps", 3, "--workers", 0)


def test_the_own_data_example(tmp_path):
    output = run(tmp_path, EXAMPLES / "own_data.py")
    assert "none with a fault" in output
    assert "flow negated" in output
    assert (tmp_path / "pairdata-own-data.png").exists()
