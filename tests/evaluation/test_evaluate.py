"""Scores against values worked out by hand, and against models whose answer is known."""

import json
import math
import threading

import numpy as np
import pytest
import torch
from helpers import REAL, Pairs, apply, grid, save
from processes import run, run_on_two_ranks
from scipy.spatial.transform import Rotation

import pairdata as p
from pairdata import PROTOCOLS, DataError, compare, evaluate
from pairdata.extend import ListedPairs

W, H = 100, 70
K = np.array([[90, 0, 49.5], [0, 90, 34.5], [0, 0, 1]])
X, Y = grid((W, H))


def blank(width=W, height=H):
    return np.zeros((height, width, 3), np.uint8)


def in_turn(*answers):
    answers = iter(answers)
    return lambda image1, image2: next(answers)


def flow_pairs(*truths):
    """One row of pixels for each pair."""
    return Pairs(*((blank(len(row), 1), blank(len(row), 1), {"flow": np.array([row], float)}) for row in truths))


def as_flow(row):
    return np.array(row, float).T[:, None]


def turned_by(degrees):
    """Matches of a scene whose second camera has rolled by that much more than the truth says."""
    if degrees == math.inf:
        return [], []
    points = np.random.default_rng(0).uniform((-1, -1, 2), (1, 1, 5), (60, 3))
    moved = Rotation.from_euler("z", degrees, degrees=True).apply(points) + np.array([0.4, 0, 0.1])
    return tuple(np.stack(apply(K, *(each[:, :2] / each[:, 2:]).T), 1) for each in (points, moved))


MOTION = np.array([[1, 0, 0, 0.4], [0, 1, 0, 0], [0, 0, 1, 0.1], [0, 0, 0, 1]])
CAMERAS = blank(), blank(), {"K1": K, "K2": K, "T_1to2": MOTION}


@pytest.mark.parametrize("estimator", ["opencv", "poselib"])
@pytest.mark.parametrize(
    ("errors", "areas"), [((1, 4, 12, math.inf), (0.35, 0.425, 0.6125)), ((5.001,), (0, 0.75, 0.875))]
)
def test_worked_areas(errors, areas, estimator):
    result = evaluate(Pairs(*[CAMERAS] * len(errors)), in_turn(*map(turned_by, errors)), estimator=estimator)
    assert dict(result) == pytest.approx(
        {f"pose_auc@{t}": a for t, a in zip((5, 10, 20), areas, strict=True)}, abs=2e-4
    )
    assert [row["error"] for row in result.rows] == pytest.approx(errors, abs=1e-3)


def test_worked_matching_accuracy():
    def off_by(*errors):
        return np.full((len(errors), 2), 8.0), np.array([(8 + error, 8) for error in errors])

    pairs = Pairs(*[(blank(), blank(), {"homography": np.eye(3)})] * 3)
    result = evaluate(pairs, in_turn(off_by(0.5, 1, 3, 7), off_by(2), off_by()), "hpatches-mma")
    assert (result["mma@1"], result["mma@3"]) == pytest.approx((1 / 6, 7 / 12))
    assert "Not the whole benchmark" in str(result)
    assert "failed on 1 pair, giving no match" in str(result)


@pytest.mark.parametrize(
    ("changes", "epe", "fl"), [({}, 6, 0.5), ({"mean_error": "pooled", "mean_rates": "per pair"}, 5, 2 / 3)]
)
def test_worked_kitti(changes, epe, fl):
    pairs = flow_pairs([(10, 0), (100, 0), (0, 0)], [(0, 0)])
    model = in_turn(as_flow([(13, 0), (104, 0), (3, 4)]), as_flow([(0, 8)]))
    result = evaluate(pairs, model, "kitti-flow", pad=1, **changes)
    assert (result["epe"], result["fl"]) == pytest.approx((epe, fl))


def test_worked_stereo():
    pairs = flow_pairs([(-10, 0), (-100, 0), (-1, 0), (-1000, 0)], [(-5, 0)])
    answers = as_flow([(-12, 9), (-104, 0), (-6, 0), (0, 0)]), as_flow([(-5, 0)])
    result = evaluate(pairs, in_turn(*answers), "middlebury-stereo", pad=1)
    assert dict(result) == pytest.approx({"epe": 11 / 6, "d1": 1 / 6, "bad1": 1 / 2, "bad2": 1 / 3, "bad3": 1 / 3})


def test_worked_spring(tmp_path):
    class Fine(p.extend.ListedPairs):
        flow_samples = 2

        def list_pairs(self, folder):
            yield {"img1": "a.png", "img2": "a.png", "flow": "a.npy"}

    truth = np.zeros((2, 8, 2))
    truth[1, 2:4, 0], truth[0, 7] = 10, np.nan
    save(tmp_path / "a.png", blank(4, 1)), save(tmp_path / "a.npy", truth)
    result = evaluate(Fine(tmp_path), in_turn(as_flow([(0, 0), (9, 0), (0, 6), (50, 0)])), "spring", pad=1)
    assert (result["epe"], result["1px"], result["wauc"]) == pytest.approx((7 / 3, 1 / 3, 0.552541), abs=1e-6)


@pytest.mark.parametrize(("corners", "shift", "error"), [("outer", 0.5, 4.8), ("centres", 0, 4.7915)])
def test_worked_corner_error(corners, shift, error):
    points = np.random.default_rng(0).uniform(0, 400, (20, 2))
    pairs = Pairs((blank(640, 480), blank(640, 480), {"homography": np.eye(3)}))
    result = evaluate(pairs, in_turn((points, (points + shift) * 1.01 - shift)), "hpatches-homography", corners=corners)
    assert result.rows[0]["error"] == pytest.approx(error, abs=1e-3)


def coded(width, height):
    """Red and green tell a model where the image's corners went: they are 0 before a jump at each axis's middle."""
    x, y = grid((width, height))
    return np.dstack([x >= width // 2, y >= height // 2, 0 * x]).astype(np.uint8) * 255


def oracle(mapping, sizes, protocol, as_flow, off=0.0):
    """A model that knows the truth, works out the resize from the protocol and finds the padding in the pixels."""

    def given_size(size):
        side, _, length = (protocol.resize or "").partition(" ")
        if "x" in side:
            size = list(map(int, side.split("x")))
        elif side:
            size = np.multiply(size, int(length) / (min(size) if side == "short" else max(size)))
        return np.rint(size).astype(int) // protocol.multiple * protocol.multiple

    def model(*images):
        scales = [given_size(size) / size for size in sizes]
        starts = [
            np.rint([(1 - image[0, 0]).sum(), (1 - image[1, :, 0]).sum()] - given_size(size) / 2)
            for image, size in zip(images, sizes, strict=True)
        ]
        places = np.dstack(grid(images[0].shape[:0:-1]))
        moved = np.dstack(mapping(*((places - starts[0] + 0.5) / scales[0] - 0.5).T.swapaxes(1, 2)))
        moved = (moved + 0.5) * scales[1] - 0.5 + starts[1] + (0, off) + (off, 0)
        if as_flow:
            return torch.from_numpy(moved - places).permute(2, 0, 1)
        return places[9:-9:7, 9:-9:7].reshape(-1, 2), moved[9:-9:7, 9:-9:7].reshape(-1, 2)

    return model


def scene_for(protocol):
    if protocol.task != "pose" and protocol.valid != "consistent":
        matrix = np.array([[1.1, 0.1, -7], [0, 1, 0] if protocol.task == "disparity" else [-0.05, 0.9, 4], [0, 0, 1]])
        return (lambda x, y: apply(matrix, x, y)), {"homography": matrix}
    bumps = 0.1 if protocol.task == "pose" else 0  # A plane leaves a pose ambiguous, and is exact when resized.

    def mapping(x, y):
        return x + 36 * (1 / 3 + bumps * np.sin(x / 9) * np.cos(y / 7)), y

    motion = np.eye(4)
    motion[0, 3] = 0.4
    depth = 36 / (mapping(X, Y)[0] - X)
    return mapping, {"K1": K, "K2": K, "T_1to2": motion, "depth1": depth, "depth2": depth}


@pytest.mark.parametrize("changes", [{}, {"resize": "126x52", "pad": 16, "same_size": True}, {"pixels": "long 300"}])
@pytest.mark.parametrize("name", PROTOCOLS)
def test_the_truth_scores_perfectly_and_half_a_pixel_off_does_not(name, changes):
    protocol = p.Protocol(**vars(PROTOCOLS[name]) | changes)
    mapping, meta = scene_for(protocol)
    sizes = (W, H), (W, H) if "K1" in meta or protocol.task == "disparity" else (W + 10, H - 6)
    pairs = Pairs((coded(*sizes[0]), coded(*sizes[1]), meta))
    for as_flow in [True] if protocol.task in ("flow", "disparity") else [True, False]:
        exact, off = (evaluate(pairs, oracle(mapping, sizes, protocol, as_flow, off), protocol) for off in (0, 0.5))
        for score, value in exact.items():
            is_share_right = score == "wauc" or "@" in score or (score.endswith("px") and protocol.rates == "below")
            assert value == pytest.approx(float(is_share_right), abs=1e-3), score
        assert off.rows[0]["error"] > 0.02 > 10 * exact.rows[0]["error"]
        assert dict(off) != dict(exact)


def test_which_pixels_count():
    flow = np.zeros((H, W, 2))
    flow[:, :10], flow[:, 10:20] = (0, 4), (-50, 0)
    pairs = Pairs((blank(), blank(), {"flow": flow, "mask": X >= 10, "occluded": X >= 90}))
    counts = [
        evaluate(pairs, lambda a, b: 0 * a[:2], "flow", valid=v).rows[0]["count"] for v in ("all", "known", "visible")
    ]
    assert counts == [100 * H, 90 * H, 70 * H]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (None, "got nothing"),
        ({"flow": 1}, "got a dict"),
        (np.zeros((H, W, 2)), r"shape \(2, 72, 104\), got shape \(70, 100, 2\)"),
        (np.full((2, 72, 104), np.nan), "NaN"),
        ((np.zeros((3, 2)), np.zeros((4, 2))), r"shapes \(3, 2\) and \(4, 2\)"),
        ((np.zeros((3, 2)), np.zeros((3, 2))), "gives matches"),
    ],
)
def test_a_bad_answer_names_the_pair(answer, message):
    pairs = Pairs(*[(blank(), blank(), {"flow": np.zeros((H, W, 2))})] * 3)
    with pytest.raises(ValueError, match=f"pair 1 .*{message}"):
        evaluate(pairs, in_turn(np.zeros((2, 72, 104)), answer, answer), "flow")


def test_an_unreadable_pair_is_not_replaced(tmp_path):
    save(tmp_path / "a.png", blank()), save(tmp_path / "b.png", "no picture")
    pairs = p.PairList(save(tmp_path / "t.csv", "img1,img2\na.png,a.png\na.png,b.png\n"))
    with pytest.raises(DataError, match=r"pair 1 \(a.png -> b.png\)"):
        evaluate(p.PairLoader(pairs, on_error="resample"), "dis")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "sintell"}, "Did you mean 'sintel'"),
        ({"model": "orb"}, "model: unknown"),
        ({"n": 0}, "n must"),
        ({"protocol": "flow", "estimator": "poselib"}, "no option 'estimator'"),
        ({"resize": 480}, "resize must be"),
        ({"protocol": "pose"}, "no cameras"),
        ({"protocol": "pose", "ransac_threshold": -1}, "ransac_threshold"),
        ({"thresholds": []}, "thresholds"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(Pairs((blank(), blank(), {"homography": np.eye(3)})), **{"model": "dis", **options})


def test_loading_overlaps_the_model_which_is_left_as_it_was(tmp_path):
    asked = threading.Event()

    def read_second_flow(path):
        asked.set()
        return np.zeros((H, W, 2))

    class Two(ListedPairs):
        def list_pairs(self, folder):
            yield {"img1": "a.png", "img2": "a.png", "homography": np.eye(3)}
            yield {"img1": "a.png", "img2": "a.png", "flow": ("a.png", read_second_flow)}

    class Model(torch.nn.Dropout):
        def forward(self, image1, image2):
            assert asked.wait(20)
            assert not self.training
            assert not torch.is_grad_enabled()
            assert image1.max() == 1
            return torch.zeros(2, 72, 104)

    save(tmp_path / "a.png", coded(W, H))
    pairs, model = Two(tmp_path), Model()
    before = torch.get_rng_state()
    assert evaluate(pairs, model, "flow")["epe"] == 0
    assert model.training
    assert torch.equal(before, torch.get_rng_state())


def noisy(count, bias, seed=0):
    errors = np.random.default_rng(0).uniform(1, 9, count) + bias + np.random.default_rng(seed).normal(0, 0.1, count)
    return evaluate(
        flow_pairs(*[[(0, 0)]] * count), in_turn(*(as_flow([(e, 0)]) for e in errors)), "flow", pad=1
    ), errors


def test_intervals_comparisons_and_json():
    (a, errors), (alike, _), (worse, _) = noisy(100, 0, 1), noisy(100, 0, 2), noisy(100, 0.2, 3)
    assert a.intervals["epe"] == pytest.approx(errors.mean() + np.array([-1.96, 1.96]) * errors.std() / 10, abs=0.06)
    # The gap is far within either model's own interval, and shows only because the pairs are the same.
    gap = compare(a, worse)["epe"]
    assert gap.is_significant
    assert gap.interval[0] < 0.2 < gap.interval[1]
    assert not compare(a, alike)["epe"].is_significant
    assert compare(a, a)["epe"][::2] == (0, 1)
    assert not compare(noisy(4, 0)[0], noisy(4, 50)[0])["epe"].is_significant
    with pytest.raises(ValueError, match="same pairs"):
        compare(a, noisy(4, 0)[0])
    stored = json.loads(a.to_json(), parse_constant=pytest.fail)
    assert stored["version"] == 1
    assert stored["scores"] == dict(a)
    assert len(stored["rows"]) == stored["pairs"] == 100


ON_RANKS = """
import pairdata as p, sys, os, torch
pairs = p.SyntheticPairDataset(p.DemoImages(5), "Scale(64)", "RandomHomography(0.1)")
results = [p.evaluate(pairs, lambda a, b: torch.rand(2, *a.shape[1:])), p.evaluate(pairs, "sift", n=1)]
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
results.append(p.evaluate(pairs, "dis"))
try:
    p.evaluate(pairs, lambda a, b: None, n=1)
except (RuntimeError, ValueError) as error:
    open(os.environ.get("RANK", "alone"), "w").write(str([r.to_json() for r in results]) + str(error)[-20:])
"""


def test_two_ranks_give_the_result_of_one(tmp_path):
    (tmp_path / "script.py").write_text(ON_RANKS)
    run(tmp_path, "script.py")
    run_on_two_ranks(tmp_path, "script.py")
    assert (tmp_path / "0").read_text() == (tmp_path / "1").read_text() == (tmp_path / "alone").read_text()


@pytest.mark.parametrize(
    ("sample", "model", "protocol", "score", "least", "most"),
    [
        ("RubberWhale", "dis", "flow", "epe", 0.05, 0.3),
        ("RubberWhale", "sift", "matches", "mma@1", 0.9, 1),
        ("KITTI stereo", "dis", "kitti-stereo", "d1", 0.01, 0.4),
        ("TartanAir depth", "sift", "pose", "pose_auc@20", 0.7, 1),
    ],
)
def test_the_protocol_that_fits_real_data(data, sample, model, protocol, score, least, most):
    result = evaluate(REAL[sample][0](data), model, n=1)
    assert result.protocol.name == protocol
    assert least < result[score] <= most


def test_scores_that_would_mislead_are_refused_or_low():
    def pairs(**meta):
        return Pairs((blank(), blank(), meta))

    def still(image1, image2):
        return 0 * image1[:2]

    with pytest.raises(ValueError, match="not a rectified"):
        evaluate(pairs(flow=np.full((H, W, 2), (0, 20))), still, "kitti-stereo")
    with pytest.raises(ValueError, match="no pair has ground truth"):
        evaluate(Pairs(CAMERAS), still, "flow")
    zero, points = pairs(flow=np.zeros((H, W, 2))), np.array([[5.0, 5], [1000, 5]])
    assert evaluate(zero, lambda a, b: (points, points), "matches")["mma@1"] == 0.5
    with pytest.raises(ValueError, match="differ in rates"):
        compare(evaluate(zero, still), evaluate(zero, still, rates="above"))
    with pytest.raises(ValueError, match="same pairs"):
        compare(evaluate(zero, still), evaluate(pairs(flow=np.ones((H, W, 2))), still))
