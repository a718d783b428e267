"""Labels at points that are no pixel centres, against mappings whose formula is known."""

import numpy as np
import pytest
import torch
from helpers import DEVICES, NoWait, Pairs, apply, grid, waves
from scene import frames, reproject

import pairdata
from pairdata import PairLoader, PosedFrames, TransformedPairs, coarse_matches, collate, match_keypoints, metrics

SIZE = 96, 64
POSE_KEYS = "K1 K2 T_1to2 depth1 depth2"
MAPPINGS = {
    "zoom": [[5, 0, -150], [0, 5, -100], [0, 0, 1]],
    "shrink": [[0.2, 0, 9], [0, 0.25, 7], [0, 0, 1]],
    "turn": [[-0.9, -1.2, 130], [1.2, -0.9, 5], [0, 0, 1]],
    "mirror": [[-1, 0, 95], [0, 1, 0], [0, 0, 1]],
    "perspective": [[3, 0.4, -20], [-0.5, 2.5, 3], [0.012, -0.005, 1]],
}
X, Y = grid(SIZE)
DICE = np.random.default_rng(0).random(X.shape)
LABELLED = {
    "dense": X >= 0,
    "holes": (np.hypot(X - 30, Y - 30) > 12) & (X % 17 != 5),
    "ragged": DICE < 0.6,
    "lattice": (X % 2 == 0) & (Y % 2 == 0),
    "scan lines": Y % 6 == 0,
    "isolated": DICE < 0.01,
}


def field(positions, labelled=True):
    return {"aflow": torch.tensor(np.where(labelled, np.array(positions), np.nan), dtype=torch.float32)[None]}


def points_in(pixels):
    """One point anywhere in each of the marked pixels, as x and y."""
    return np.array([X[pixels], Y[pixels]]) + np.random.default_rng(1).uniform(-0.499, 0.499, (2, pixels.sum()))


def as_keypoints(xy):
    return torch.tensor(np.array(xy).T, dtype=torch.float32)[None]


def accuracy(xy1, xy2, batch, threshold):
    return metrics.mean_matching_accuracy(as_keypoints(xy1), as_keypoints(xy2), batch, threshold).item()


def loaded(what="aflow", valid="known", **meta):
    return PairLoader(Pairs((waves(SIZE), waves(SIZE), meta)), what=what, valid=valid)


@pytest.mark.parametrize("labelled", LABELLED)
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_true_matches_are_exact_up_to_every_rim(mapping, labelled):
    matrix, points = MAPPINGS[mapping], points_in(LABELLED[labelled])
    batch, truth = field(apply(matrix, X, Y), LABELLED[labelled]), np.array(apply(matrix, *points))
    assert accuracy(points, truth, batch, 0.002) == 1
    assert accuracy(points, truth + 0.003, batch, 0.002) == 0


FRONTS = {
    "half": X >= 40,
    "slanted": X + 0.6 * Y > 70,
    "box": (abs(X - 50) < 9) & (abs(Y - 30) < 7),
    "wire": X == 40,
    "two wide": (Y == 20) | (Y == 21),
    "speck": (X == 40) & (Y == 30),
    "rim": Y == 0,
}


@pytest.mark.parametrize("step", [(0.8, 0), (0, -2), (70, 40)])
@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("mapping", ["turn", "mirror"])
def test_nothing_is_blended_across_a_motion_edge(mapping, front, step):
    jump, points = np.array(step)[:, None, None] * FRONTS[front], points_in(X >= 0)
    batch = field(apply(MAPPINGS[mapping], X, Y) + jump)
    assert accuracy(points, apply(MAPPINGS[mapping], *points) + jump.reshape(2, -1), batch, 0.002) == 1


def test_each_surface_has_its_own_zoom():
    def positions(x, y):
        return np.where(x > 39.5, apply(MAPPINGS["zoom"], x, y), apply(MAPPINGS["mirror"], x, y))

    points = points_in(X >= 0)
    assert accuracy(points, positions(*points), field(positions(X, Y)), 0.002) == 1


@pytest.mark.parametrize(("labelled", "threshold"), [("dense", 0.04), ("ragged", 0.08)])
def test_a_curved_mapping_is_followed(labelled, threshold):
    def positions(x, y):
        return 2 * x + 8 * np.sin(x / 15 + y / 30), 2 * y + 6 * np.cos(y / 12)

    points = points_in(LABELLED[labelled])
    assert accuracy(points, positions(*points), field(positions(X, Y), LABELLED[labelled]), threshold) > 0.995


def test_noisy_or_few_labels_take_the_slope_of_the_pair_and_a_lone_one_moves_rigidly():
    zoomed, noise = np.array(apply(MAPPINGS["zoom"], X, Y)), np.random.default_rng(2).normal(0, 1, (2, *X.shape))
    some, three = LABELLED["isolated"], np.isin(Y * 96 + X, [500, 540, 3000])
    points = points_in(some)
    assert accuracy(points, apply(MAPPINGS["zoom"], *points) + noise[:, some], field(zoomed + noise, some), 0.1) == 1
    assert accuracy(points_in(three), apply(MAPPINGS["zoom"], *points_in(three)), field(zoomed, three), 0.002) == 1
    assert accuracy([[40.25], [30]], [[50.25], [50]], field(zoomed, FRONTS["speck"]), 0.002) == 1


def test_masked_values_are_not_neighbours():
    batch = field(np.where(LABELLED["ragged"], apply(MAPPINGS["turn"], X, Y), 0))
    batch["mask"], points = torch.tensor(LABELLED["ragged"])[None], points_in(LABELLED["ragged"])
    assert accuracy(points, apply(MAPPINGS["turn"], *points), batch, 0.002) == 1


@pytest.fixture
def listed():
    """A batch of 150 listed matches under a mirror and a zoom, that matrix, and the matches."""
    matrix = [[-2, 0, 143], [0, 2, -31], [0, 0, 1]]
    points = np.random.default_rng(3).uniform((25, 17), (70, 46), (150, 2)).T
    matches = np.array([points, apply(matrix, *points)])
    return collate([loaded("aflow visible", corres=matches.transpose(2, 0, 1))[0]]), matrix, matches


def test_listed_matches_score_one(listed):
    batch, _, matches = listed
    kpts1, kpts2 = map(as_keypoints, matches)
    assert accuracy(*matches, batch, 0.01) == 1
    assert metrics.repeatability(kpts1, kpts2, batch, 0.01) == 1
    assert match_keypoints(kpts1, kpts2, batch, 0.01, 0.02)[0].tolist() == [list(range(150))]


@pytest.mark.parametrize("metric", [metrics.mean_matching_accuracy, metrics.repeatability])
def test_a_pair_that_cannot_be_judged_is_left_out_but_an_empty_one_scores_zero(metric):
    batch = {"aflow": field((X, Y), FRONTS["speck"])["aflow"].repeat(3, 1, 1, 1)}
    points = torch.tensor([[[40.0, 30]], [[10, 10]], [[torch.nan, torch.nan]]])
    assert metric(points, points, batch) == 0.5


@pytest.mark.parametrize("zoom", [0.25, 1, 2])
def test_a_keypoint_beside_a_label_does_not_make_its_partner_unmatched(zoom):
    labelled = np.isin(Y * 96 + X, [12 * 96 + 12, 12 * 96 + 44, 28 * 96 + 12])
    kpts1 = torch.tensor([[[12 + 3 / zoom, 12]]])  # It has no truth, and lands 3 px from where a label does.
    kpts2 = torch.tensor([[[12 * zoom + 0.1, 12 * zoom], [44 * zoom, 12 * zoom]]])
    batch = field((X * zoom, Y * zoom), labelled)
    assert match_keypoints(kpts1, kpts2, batch, 3, 4)[1].tolist() == [[-2, -1]]


@pytest.mark.parametrize(("stride", "anchor"), [(8, "centre"), (8, "corner"), (5, "centre")])
def test_coarse_matches_from_listed_matches_are_true_and_one_to_one(listed, stride, anchor):
    batch, matrix, _ = listed
    cell2, valid, xy1, xy2 = coarse_matches(batch, stride, anchor)
    assert valid.sum() >= 20
    assert len(cell2[valid].unique()) == valid.sum()
    np.testing.assert_allclose(xy2[valid].T, apply(matrix, *xy1[valid].T.numpy()), atol=0.002)


@pytest.mark.parametrize("anchor", ["centre", "corner"])
def test_sparse_labels_that_do_not_move_match_each_cell_to_itself(anchor):
    cell2, valid, _, _ = coarse_matches(field((X, Y), DICE < 0.05), anchor=anchor)
    assert valid.sum() > 80
    assert torch.equal(cell2[valid], torch.arange(96)[valid[0]])


def test_the_label_nearest_the_anchor_speaks_for_a_cell_even_if_it_is_hidden():
    batch = field((X + 16, Y), np.isin(Y * 96 + X, [0, 2 * 96 + 5, 8, 4 * 96 + 12]))
    batch["visible"] = torch.tensor(X != 12)[None]
    cell2, _, xy1, xy2 = coarse_matches(batch)
    assert cell2[0, :3].tolist() == [2, -1, -1]
    assert xy2[0, 0].tolist() == [21, 2]
    assert xy1[0, :3].tolist() == [[5, 2], [12, 4], [19.5, 3.5]]


@pytest.mark.parametrize("mapping", ["mirror", "perspective"])
def test_dense_truth_keeps_its_anchors_and_its_holes(mapping):
    hole = (abs(X - 12) < 3) & (abs(Y - 12) < 3)
    _, valid, xy1, xy2 = coarse_matches(field(apply(MAPPINGS[mapping], X, Y), ~hole))
    assert xy1[0].tolist() == [[x + 3.5, y + 3.5] for y in range(0, 64, 8) for x in range(0, 96, 8)]
    assert valid.sum() > 12
    assert not valid[0, 13]
    np.testing.assert_allclose(xy2[valid].T, apply(MAPPINGS[mapping], *xy1[valid].T.numpy()), atol=0.002)


@pytest.mark.parametrize("device", [None, *DEVICES])
def test_valid_visible_keeps_hidden_apart_from_unknown(device):
    flow = np.dstack([np.full_like(X, 30), 0 * Y])
    loader = loaded("aflow mask", "visible", flow=flow, mask=Y < 50, occluded=Y < 10)
    batch = collate([loader[0]])
    if device:
        batch = loader.finish(pairdata.to_device(collate([loader.compact()[0]]), device))
    assert batch.keys() == {"img1", "img2", "aflow", "mask"}
    assert batch["aflow"][0, :, :10].isnan().all()
    # Visible, occluded, out of view and unknown.
    xy1 = torch.tensor([[[10.2, 20], [10, 5], [80, 20], [10, 55]]])
    xy2 = torch.tensor([[[40.2, 20], [40, 5], [90, 20], [40, 55]]])
    assert metrics.mean_matching_accuracy(xy1, xy2, batch).item() == pytest.approx(1 / 3)
    assert match_keypoints(xy1, xy2, batch)[0].tolist() == [[0, -1, -1, -2]]


def test_valid_visible_marks_both_directions_alike_on_both_routes():
    loader = loaded("aflow aflow21", "visible", homography=[[1, 0, 30], [0, 1, 0], [0, 0, 1]])
    batch, finished = collate([loader[0]]), loader.finish(collate([loader.compact()[0]]))
    for key in ("aflow", "aflow21"):
        assert torch.equal(batch[key].view(torch.int32), finished[key].view(torch.int32))
    kpts1, kpts2 = torch.tensor([[[80.0, 20]]]), torch.tensor([[[10.0, 20]]])
    assert [labels.item() for labels in match_keypoints(kpts1, kpts2, batch)] == [-1, -1]
    with NoWait():
        on_device = loader.finish(pairdata.to_device(collate([loader.compact()[0]]), "meta"))
        assert match_keypoints(kpts1, kpts2, on_device)[0].is_meta


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    return PosedFrames(*frames(tmp_path_factory.mktemp("panel"), panel=True), depth_scale=1)


@pytest.mark.parametrize("jitter", ["", ", RandomFlip(1, 1)", ", RandomTilting(0.3)"])
@pytest.mark.parametrize("side", [100, 140, 200, 280, 360])
def test_depth_and_aflow_take_the_same_side_of_an_edge(panel, side, jitter):
    """At these sizes, whole rows and columns of pixels fall midway between two samples of the depth map."""
    pairs = TransformedPairs(panel, both=f"Scale(({side}, {side})){jitter}")
    sample = PairLoader(pairs, what=f"aflow aflow21 {POSE_KEYS}", seed=0)[0]
    for way, own, other, pose in (("", 1, 2, sample["T_1to2"]), ("21", 2, 1, np.linalg.inv(sample["T_1to2"]))):
        depth = np.where(sample[f"depth{own}"] > 0, sample[f"depth{own}"], np.nan)
        implied = reproject(depth, sample[f"K{own}"], sample[f"K{other}"], pose)[0]
        np.testing.assert_allclose(implied, sample[f"aflow{way}"], atol=0.01)


def exportable(pairs, what, distort=""):
    return collate([PairLoader(pairs, 32, distort=distort, what=what, seed=0)[0]])


@pytest.mark.parametrize("export", [pairdata.to_loftr, pairdata.to_roma, pairdata.to_gluefactory])
def test_exporters_refuse_a_pair_with_no_pose(panel, export):
    flat = pairdata.auto_pairs(pairdata.DemoImages(1))
    mixed = collate([PairLoader(pairs, 32, what=POSE_KEYS)[0] for pairs in (panel, flat)])
    for batch in (mixed, exportable(panel, POSE_KEYS, "RandomElastic()")):
        with pytest.raises(ValueError, match=r"no pose.*elastic"):
            export(batch)


@pytest.mark.parametrize("distort", ["RandomElastic()", "RandomOccluders()"])
@pytest.mark.parametrize("what", ["homography", f"homography {POSE_KEYS}"])
def test_a_missing_homography_is_refused(distort, what):
    with pytest.raises(ValueError, match=r"no homography.*elastic warp or occluders"):
        pairdata.to_gluefactory(exportable(pairdata.auto_pairs(pairdata.DemoImages(1)), what, distort))


def test_one_whole_kind_of_truth_is_enough(panel):
    what = f"aflow homography {POSE_KEYS}"
    flat = exportable(pairdata.auto_pairs(pairdata.DemoImages(1)), what)
    assert pairdata.to_gluefactory(flat)["H_0to1"].isfinite().all()
    assert pairdata.to_roma(flat)["prob"].any()
    assert pairdata.to_gluefactory(exportable(panel, what))["T_0to1"].isfinite().all()


def test_off_the_cpu_the_device_is_asked_to_check(panel, monkeypatch):
    asked = []
    monkeypatch.setattr(torch, "_assert_async", lambda condition, message: asked.append((condition, message)))
    batch = pairdata.to_device(exportable(panel, POSE_KEYS), "meta")
    with NoWait():
        pairdata.to_loftr(batch)
    ((condition, message),) = asked
    assert condition.is_meta
    assert "no pose" in message
    pairdata.to_gluefactory(pairdata.to_device(exportable(panel, f"homography {POSE_KEYS}"), "meta"))
    assert len(asked) == 4
    assert all(len(message) < 250 and message.isascii() for _, message in asked)
