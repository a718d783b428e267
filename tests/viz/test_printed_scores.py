"""The printed table defines each score as the page does, and the definitions are true."""

import json
import re

import numpy as np
import pytest
from helpers import Pairs, save, waves

from pairdata import PROTOCOLS, PosedFrames, evaluate

SIZE = 96, 64
STARTS = np.random.default_rng(0).uniform(10, 50, (40, 2))


def pairs_for(protocol, folder):
    """Return a pair whose ground truth suits the protocol. Its true motion is to the left."""
    image = waves(SIZE)
    if protocol.task == "pose":
        poses = [[0, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 1]]
        return PosedFrames([save(folder / "a.png", image)] * 2, None, poses, (80, 80, 47.5, 31.5)).subset([0])
    return Pairs((image, image, {"homography": [[1, 0, -4], [0, 1, 0], [0, 0, 1]]}))


def flow_model(error):
    def model(image1, image2):
        return np.broadcast_to(np.reshape([-4.0 + error, 0], (2, 1, 1)), (2, *image1.shape[1:]))

    return model


def matcher(error):
    """Return a matcher with that error in y. It is exact for the homography, and for a camera that moves sideways."""

    def model(image1, image2):
        shifts = np.tile([-4.0, error], (len(STARTS), 1))
        shifts[:10, 0] = np.linspace(-20, -8, 10)  # These points are nearer, which a pose needs.
        return STARTS, STARTS + shifts

    return model


def table_rows(result):
    """Return each score's printed unit and direction."""
    found = re.findall(r"^(\S+) +(?:[\d.]+|not judged) +(px|fraction) +(lower|higher)", str(result), re.MULTILINE)
    return {name: (unit, better) for name, unit, better in found}


@pytest.mark.parametrize("name", ["flow", "spring", "stereo", "matches", "hpatches-homography", "pose"])
def test_the_better_model_scores_in_the_printed_direction(name, tmp_path):
    protocol = PROTOCOLS[name]
    make_model = flow_model if protocol.task in ("flow", "disparity") else matcher
    pairs = pairs_for(protocol, tmp_path)
    good, bad = (evaluate(pairs, make_model(error), name, resize=None, pixels="original") for error in (0, 15))
    observed = {score: "higher" if good[score] > bad[score] else "lower" for score in good if good[score] != bad[score]}
    assert {score: better for score, (_, better) in table_rows(good).items()} == observed


def printed_meaning(result, family):
    return " ".join(re.search(rf"\n{family} +([A-Z].*(\n {{20}}.*)*)", str(result))[1].split())


@pytest.mark.parametrize(("name", "side"), [("flow", "under"), ("spring", "over")])
def test_a_rate_is_defined_by_its_protocol(name, side, tmp_path):
    result = evaluate(pairs_for(PROTOCOLS[name], tmp_path), flow_model(0), name)
    assert f"error is {side} N px" in printed_meaning(result, "Npx")


def test_median_error_is_called_a_mean_of_medians(tmp_path):
    result = evaluate(pairs_for(PROTOCOLS["matches"], tmp_path), matcher(0))
    assert printed_meaning(result, "median_error").startswith("The mean, over the pairs, of each pair's median")


def test_the_json_has_the_printed_meanings(tmp_path):
    result = evaluate(pairs_for(PROTOCOLS["flow"], tmp_path), flow_model(0), "flow", thresholds=(1e-5, 0.5))
    meanings = json.loads(result.to_json())["meanings"]
    assert meanings["1e-05px"]["text"] == meanings["0.5px"]["text"] == printed_meaning(result, "Npx")


def test_a_score_with_nothing_to_judge_is_not_printed_as_nan():
    control = np.array([(60.0, 10), (90, 10), (60, 60), (90, 60), (70, 55)])
    pair = waves(SIZE), waves(SIZE), {"corres": np.stack([control, control - (4, 0)], axis=1)}
    printed = str(evaluate(Pairs(pair, pair), matcher(0)))
    assert re.search(r"mma@1 +not judged +fraction +higher +-\n", printed)
    assert "nan" not in printed


def test_a_score_that_rests_on_one_pair_has_no_interval():
    known = waves(SIZE), waves(SIZE), {"flow": np.zeros((64, 96, 2))}
    unknown = waves(SIZE), waves(SIZE), {"flow": np.zeros((64, 96, 2)), "mask": np.zeros((64, 96), bool)}
    assert re.search(r"epe +4.0000 +px +lower +-\n", str(evaluate(Pairs(known, unknown), flow_model(0))))
