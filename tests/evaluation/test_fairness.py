"""A score says what it rests on, is the same in each run, and follows a paper down to the model's input."""

import json
import math
import time

import cv2
import numpy as np
import pytest
import torch
from helpers import Pairs, apply, save
from PIL import Image
from scene import frames
from scipy.spatial.transform import Rotation

import pairdata as p
from pairdata import PROTOCOLS, evaluate

W, H = 100, 70
BLANK = np.zeros((H, W, 3), np.uint8)
K = np.array([[90, 0, 49.5], [0, 90, 34.5], [0, 0, 1]])
CONTROL = np.array([(x, y) for x in range(10, 100, 20) for y in range(10, 70, 15)], float)  # 20 points.
BETWEEN = np.random.default_rng(0).permutation(CONTROL) + np.array([4, 6])  # None starts on a control point.


def listed(xy1, xy2):
    return Pairs((BLANK, BLANK, {"corres": np.stack([xy1, xy2], axis=1)}))


def still(image1, image2):
    return torch.zeros(2, *image1.shape[1:])


def test_a_flow_is_judged_at_every_listed_match_even_where_neighbours_disagree():
    moves = np.zeros((20, 2))
    moves[::2] = (30, 40)  # Every second point moves by 50 px, and some of those out of view.
    result = evaluate(listed(CONTROL, CONTROL + moves), still)
    assert result["epe"] == pytest.approx(25)
    assert result.coverage["control points"] == {"judged": 20}


def test_a_flow_is_read_between_pixels_at_a_listed_match():
    def zoom(image1, image2):
        return np.indices((H, W))[::-1] * 0.5

    points = CONTROL / 2 + (0.4, 0.3)
    assert evaluate(listed(points, 1.5 * points), zoom, pad=1)["epe"] == pytest.approx(0, abs=1e-6)


def test_listed_matches_out_of_view_are_counted_when_left_out():
    result = evaluate(listed(CONTROL, CONTROL + np.array([25, 0])), still, "flow", valid="visible")
    assert result.coverage["control points"] == {"judged": 16, "out of view in image 2": 4}


@pytest.mark.parametrize("transform", ["homography", "affine"])
@pytest.mark.parametrize(("error", "pck"), [(0, [1, 1, 1, 1]), (4, [0, 0, 1, 1])])
def test_a_matcher_is_scored_at_control_points_by_a_fitted_transform(transform, error, pck):
    pairs = listed(CONTROL, 0.8 * CONTROL + 3)
    result = evaluate(pairs, lambda a, b: (BETWEEN, 0.8 * BETWEEN + (3 + error, 3)), transform=transform)
    assert [result[f"pck@{t}"] for t in (1, 3, 5, 10)] == pck
    assert result.rows[0]["error"] == pytest.approx(error, abs=1e-3)
    assert math.isnan(result["mma@3"])


def test_one_right_match_among_many_that_cannot_be_judged_is_no_perfect_score():
    rng = np.random.default_rng(0)
    xy1, xy2 = np.r_[np.tile(BETWEEN, (10, 1)), CONTROL[:1]], np.r_[rng.uniform(0, 69, (200, 2)), CONTROL[:1]]
    result = evaluate(listed(CONTROL, CONTROL), lambda a, b: (xy1, xy2))
    assert math.isnan(result["mma@3"])
    assert result["pck@3"] < 0.2
    assert "0 of 201 judged" in str(result)
    assert json.loads(result.to_json())["coverage"]["matches"]["without ground truth"] == 200


def test_a_match_on_a_listed_pixel_is_judged_though_its_neighbours_disagree():
    targets = CONTROL + np.random.default_rng(0).uniform(-9, 9, (20, 2))
    result = evaluate(listed(CONTROL, targets), lambda a, b: (CONTROL, targets))
    assert result["mma@1"] == 1
    assert result.coverage["matches"] == {"judged": 20}


def seen_from_two_places(count, translation, seed=0, turn=3):
    points = np.random.default_rng(seed).uniform((-0.7, -0.5, 2), (0.7, 0.5, 6), (count, 3))
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_euler("y", turn, degrees=True).as_matrix(), translation
    moved = points @ motion[:3, :3].T + translation
    return *(np.stack(apply(K, *(each[:, :2] / each[:, 2:]).T), 1) for each in (points, moved)), motion


def test_control_points_in_depth_need_a_fundamental_matrix_and_the_result_says_so():
    pairs = listed(*seen_from_two_places(30, (-1, 0, 0))[:2])
    exact = seen_from_two_places(200, (-1, 0, 0), seed=1)[:2]
    assert "no homography fits" in " ".join(evaluate(pairs, lambda a, b: exact).notes)
    result = evaluate(pairs, lambda a, b: exact, transform="fundamental")
    assert result["pck@1"] == 1
    assert "fair" not in str(result)


def test_every_pixel_and_pair_is_accounted_for():
    flow = np.zeros((H, W, 2))
    flow[:10], flow[10:15] = np.nan, (300, 0)
    pairs = Pairs(*[(BLANK, BLANK, {"flow": each}) for each in (flow, flow, flow * np.nan, flow)])
    result = evaluate(pairs, still, "flow", n=2, max_truth=200)  # Pairs 0 and 2.
    assert result.coverage == {
        "pairs": {"judged": 1, "with nothing that can be judged": 1, "not chosen by n": 2},
        "pixels": {"judged": 5500, "without ground truth": 8000, "with a true motion of 200 px or more": 500},
    }
    assert "5,500 of 14,000 judged" in str(result)


def test_labels_that_a_model_made_are_named_also_within_a_mix(tmp_path):
    save(tmp_path / "a.png", BLANK)
    pairs = p.PairList(save(tmp_path / "t.csv", "img1,img2,model_labelled_by\na.png,a.png,raft\na.png,a.png,"))
    own = listed(CONTROL, CONTROL)
    own.model_labelled_by = "roma"
    notes = " ".join(evaluate(p.Mix([pairs, own]), still, "flow").notes)
    assert "1 pair model-labelled by raft" in notes
    assert "1 pair model-labelled by roma" in notes


@pytest.mark.parametrize("baseline", [0, 0.002])
def test_pairs_with_no_baseline_are_named_and_the_rest_is_scored_apart(baseline):
    views = [seen_from_two_places(60, (x, 0, 0)) for x in (baseline, 0.5)]
    pairs = Pairs(*[(BLANK, BLANK, {"K1": K, "K2": K, "T_1to2": motion}) for _, _, motion in views])
    answers = iter(views)
    result = evaluate(pairs, lambda a, b: next(answers)[:2], "pose")
    assert [len(row["cautions"]) for row in result.rows] == [1, 0]
    assert "1 pair with almost no baseline" in result.notes[0]
    assert "pose_auc@20 is 1.0000" in result.notes[0]


def test_depth_tells_a_short_baseline_when_the_model_finds_nothing(tmp_path):
    images, depths, poses, intrinsics = frames(tmp_path)
    near = [poses[0], poses[0] + np.pad([[0.001]], ((0, 3), (3, 0)))]
    for given, count in ((poses, 0), (near, 1)):
        pairs = p.PosedFrames(images, depths, given, intrinsics, depth_scale=1, pairs=[(0, 1)])
        assert len(evaluate(pairs, lambda a, b: ([], [])).rows[0]["cautions"]) == count


class Drawing:
    """Draws from the global generators, and from one of its own. The sleeps let the threads interleave."""

    npairs = 8

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def get_pair(self, i, output=()):
        time.sleep(0.002)
        return BLANK, BLANK, {"flow": np.full((H, W, 2), (np.random.rand(), self.rng.random()))}


def test_a_seed_repeats_a_score_when_the_dataset_and_the_model_draw():
    def model(image1, image2):
        time.sleep(0.003)
        return still(image1, image2) + torch.rand(()) + np.random.rand() + cv2.randu(np.zeros(1), 0, 1).item()

    assert len({evaluate(Drawing(), model, seed=0)["epe"] for _ in range(4)}) == 1
    assert evaluate(Drawing(), model, seed=1)["epe"] != evaluate(Drawing(), model, seed=0)["epe"]


NOISE = np.random.default_rng(0).integers(256, size=(700, 1000, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("megadepth-1500", cv2.resize(NOISE, (840, 584))),
        ("scannet-1500", cv2.resize(NOISE, (640, 480))),
        ("hpatches-homography", cv2.resize(NOISE, (686, 480))),
        ("megadepth-dense", np.asarray(Image.fromarray(NOISE).resize((560, 560), Image.Resampling.BICUBIC))),
        ("megadepth-1500-roma", NOISE),
        ("scannet-1500-roma", NOISE),
        ("hpatches-homography-roma", NOISE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_model_gets_the_papers_input(protocol, expected):
    given = []
    meta = {"homography": np.eye(3), "K1": K * [[10], [10], [1]], "K2": K * [[10], [10], [1]], "T_1to2": np.eye(4)}
    changes = {"valid": "known"} if PROTOCOLS[protocol].task == "flow" else {}
    evaluate(Pairs((NOISE, NOISE, meta)), lambda a, b: given.append(a) or still(a, b), protocol, **changes)
    assert np.array_equal((given[0] * 255).round().permute(1, 2, 0), expected)


def test_stereo_data_defaults_to_a_stereo_protocol(tmp_path):
    save(tmp_path / "a.png", BLANK)
    np.save(tmp_path / "d.npy", np.full((H, W), 2.5, np.float32))
    np.save(tmp_path / "f.npy", np.full((H, W, 2), 2.5, np.float32))
    stereo = p.PairList(save(tmp_path / "stereo.csv", "img1,img2,disparity\na.png,a.png,d.npy"))
    mixed = p.PairList(save(tmp_path / "mixed.csv", "img1,img2,disparity,flow\na.png,a.png,d.npy,\na.png,a.png,,f.npy"))
    assert evaluate(stereo + 2 * stereo, still)["bad2"] == 1
    assert evaluate(mixed, still).protocol.name == "flow"
    assert evaluate(p.TransformedPairs(stereo, "RandomRotation((40, 50))"), still).protocol.name == "flow"


def test_every_stereo_adapter_says_that_it_is_one():
    adapters = [name for name in p.__all__ if name.endswith("Stereo") or name == "SceneFlow"]
    assert [name for name in adapters if not getattr(p, name).is_stereo] == []


@pytest.mark.parametrize(
    "changes",
    [{"pixels": "long 60000"}, {"pixels": "short 9000"}, {"resize": "20000x20000"}, {"resize": "long 31000"}],
    ids=str,
)
def test_sizes_past_the_limit_are_refused_by_the_fields_name(changes):
    with pytest.raises(ValueError, match=f"{next(iter(changes))}=.*over the limit"):
        evaluate(listed(CONTROL, CONTROL), still, "flow", **changes)


def test_the_word_false_is_not_taken_for_true():
    with pytest.raises(TypeError, match="same_size must be True or False"):
        evaluate(listed(CONTROL, CONTROL), still, "flow", same_size="false")


@pytest.mark.parametrize("model", [still, lambda a, b: (BETWEEN, BETWEEN)], ids=["flow", "matches"])
def test_control_points_outside_image_1_are_counted_and_named(model):
    result = evaluate(listed(2 * CONTROL, 2 * CONTROL), model)
    assert result.coverage["control points"] == {"judged": 4, "outside image 1 or masked there": 16}
    assert "for the image at another size" in str(result)


def test_a_fundamental_matrix_is_said_to_miss_errors_along_its_lines():
    result = evaluate(listed(CONTROL, CONTROL), lambda a, b: (BETWEEN, BETWEEN), transform="fundamental")
    assert "It sees no error along them" in str(result)


def test_a_match_that_is_given_many_times_is_named():
    copies = np.repeat(CONTROL[:1], 50, axis=0)
    result = evaluate(Pairs((BLANK, BLANK, {"homography": np.eye(3)})), lambda a, b: (copies, copies))
    assert "copies of others" in str(result)
