"""Choosing pairs: by scene, by overlap, and in either order."""

from collections import Counter

import numpy as np
import pytest
from helpers import Pairs, save, waves
from scene import frames

import pairdata as p

SIZES = {"large": 81, "middle": 16, "small": 1}


@pytest.fixture
def pairs(tmp_path):
    rows = [f"{scene}{k}.png,{scene}{k}.png,{scene}" for scene, size in SIZES.items() for k in range(size)]
    for row in rows:
        save(tmp_path / row.split(",")[0], waves((8, 8)))
    return p.PairList(
        save(tmp_path / "pairs.csv", "\n".join(["img1,img2,scene", *np.random.default_rng(0).permutation(rows)]))
    )


def epoch_of(dataset, epoch):
    loader = p.PairLoader(dataset, what="scene name", seed=0)
    return [(sample["scene"], sample["name"]) for sample in (loader[epoch, i] for i in range(len(loader)))]


def test_each_scene_gives_its_number_and_goes_through_all_its_pairs(pairs):
    assert pairs.scenes() == SIZES
    epochs = [epoch_of(pairs.balanced(per_scene=9), epoch) for epoch in range(18)]
    assert all(Counter(scene for scene, _ in epoch) == dict.fromkeys(SIZES, 9) for epoch in epochs)
    large = [name for epoch in epochs for scene, name in epoch if scene == "large"]
    assert len(set(large[:81])) == len(set(large[81:])) == 81
    assert large[:9] != large[81:90]
    assert epoch_of(pairs.balanced(per_scene=9, seed=1), 0) != epochs[0]


def test_a_power_of_the_sizes(pairs):
    assert pairs.balanced(per_scene=20, power=0.25).scenes() == {"large": 30, "middle": 20, "small": 10}
    assert len(pairs.balanced(power=0.25)) == 98


def test_a_split_of_balanced_scenes_loses_no_pair(pairs):
    parts = pairs.balanced(per_scene=9).split(0.5)
    assert len({name for part in parts for epoch in range(9) for _, name in epoch_of(part, epoch)}) == 98
    with pytest.warns(UserWarning, match="Split first"):
        p.Mix([pairs.balanced(per_scene=9)]).split(0.5)
    with pytest.raises(TypeError, match="Balance the members"):
        p.Mix([pairs]).balanced(9)


def test_a_spec_rebuilds_the_choice(pairs):
    chosen = pairs.named("mine").balanced(5, seed=3)
    assert epoch_of(p.from_spec(repr(chosen)), 2) == epoch_of(chosen, 2)
    assert p.PairLoader(chosen, what="source")[0]["source"] == "mine"


def test_narrowing_to_a_range_of_overlap(tmp_path, pairs):
    posed = p.PosedFrames(*frames(tmp_path, 5), depth_scale=1)
    shares = [sample["visible"].mean() for sample in p.PairLoader(posed, what="visible")]
    middle = float(np.median(shares))
    for dataset in (posed, (posed + posed).balanced(40), p.Mix([posed.named("a")])):
        kept = [
            sample["visible"].mean() for sample in p.PairLoader(dataset.with_overlap(middle), what="visible", seed=0)
        ]
        assert min(kept) > middle - 0.04 > min(shares)
    with pytest.raises(ValueError, match=r"PairList.* does not know"):
        (posed + pairs).with_overlap(0.5)


@pytest.mark.parametrize("has_backward", [True, False])
def test_swapping_needs_the_backward_labels(has_backward):
    flow = np.full((8, 8, 2), (2, 0))
    meta = {"flow": flow, "flow21": -flow} if has_backward else {"flow": flow}
    dark, light = (np.full((8, 8, 3), level, np.uint8) for level in (10, 200))
    loader = p.PairLoader(p.TransformedPairs(Pairs((dark, light, meta)), swap=0.5), what="flow", norm=None, seed=0)
    seen = {(int(sample["img1"][0, 0, 0]), sample["flow"][0, 4, 4]) for sample in (loader[k, 0] for k in range(20))}
    assert seen == ({(10, 2), (200, -2)} if has_backward else {(10, 2)})


def test_a_mix_is_scored_by_a_protocol_that_all_can_serve(tmp_path):
    image = waves((32, 24))
    flows = p.CatPairDataset(Pairs((image, image, {"flow": np.full((24, 32, 2), (3, 4))}))).named("flow")
    mix = p.Mix([p.PosedFrames(*frames(tmp_path), depth_scale=1).named("posed"), flows])
    result = p.evaluate(mix, lambda first, second: np.zeros((2, *first.shape[1:])))
    assert result.protocol.name == "flow"
    assert [row["source"] for row in result.rows] == ["posed", "posed", "flow"]
    assert result.by("source")["flow"]["epe"] == 5
    assert len(result.by("scene")) == 2


def test_matches_are_drawn_from_a_flow_by_its_certainty():
    image = waves((32, 24))
    flow, certainty = np.zeros((2, 24, 32)), np.ones((24, 32))
    flow[0, :, :16], certainty[:, :16] = 12, 0
    pairs = Pairs((image, image, {"homography": np.eye(3)}))
    assert p.evaluate(pairs, lambda *_: flow)["mma@1"] == 0.5
    assert p.evaluate(pairs, lambda *_: (flow, certainty))["mma@1"] == 1
    with pytest.raises(ValueError, match="sigmoid"):
        p.evaluate(pairs, lambda *_: (flow, certainty - 1))
