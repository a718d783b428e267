"""A plan is plain data, and a sample is a function of it."""

import pickle
import pickletools

import pytest
from helpers import REAL, assert_same, real_pair, save
from PIL import ImageOps
from scene import frames

from pairdata import DataError, ImgFolder, Mix, PairLoader, Photometric, PosedFrames, auto_pairs, recipes

KEYS = "aflow visible aflow21 K1 depth1 corres name source index overlap"


def halved(image):
    return image / 2


def assert_plain(loader, key=(1, 0)):
    plan, expected = loader.plan(key), loader[key]
    assert_same(loader.render(plan), expected)
    data = pickle.dumps(plan)  # After rendering, so that it has loaded all that it can.
    named = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    assert not named & {"Request", "PairLoader", "Rows", "Names", "PCG64"}
    assert len(data) < 100_000
    assert " at 0x" not in repr(plan)
    copy = pickle.loads(data)
    assert copy == plan
    assert repr(copy) == repr(plan)
    assert copy != loader.plan((2, 0))
    assert_same(loader.render(copy), expected)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("recipe", ["lightglue", "r2d2", "raft"])
def test_recipes(photos, tmp_path, recipe, cached):
    loader = getattr(recipes, recipe)(photos, crop=64, seed=0, cache=tmp_path if cached else None)
    assert_plain(loader)
    assert_plain(loader.compact())
    assert f"{photos}/0.jpg" in repr(loader.plan(0))
    assert "ColorJitter[" in repr(loader.plan(0))


@pytest.mark.parametrize("sample", ["Sintel clean", "Motorcycle", "TartanAir depth", "maupertuis", "graf 1-2"])
def test_every_kind_of_truth(data, tmp_path, sample):
    assert sample in REAL
    jitter = "RandomElastic(), RandomOccluders(), RandomJPEG()"
    assert_plain(PairLoader(real_pair(data, sample), 96, distort=jitter, what=KEYS, seed=0, cache=tmp_path))


def test_a_lens_and_a_mix(tmp_path, photos):
    lens = [-0.15, 0.03, 0.002, -0.001]
    posed = PosedFrames(*frames(tmp_path, distortion=lens), depth_scale=1, distortion=lens)
    assert_plain(Mix([PairLoader(pairs, 64, what=KEYS, seed=0) for pairs in (posed, auto_pairs(ImgFolder(photos)))]))


def test_users_functions_travel_with_the_plan(photos):
    loader = PairLoader(auto_pairs(ImgFolder(photos)), 64, distort=Photometric(ImageOps.equalize), norm=halved, seed=0)
    assert_same(loader.render(pickle.loads(pickle.dumps(loader.plan(3)))), loader[3])


def test_planning_decodes_nothing_and_replaces_what_it_can_see_is_bad(photos, tmp_path):
    whole = (photos / "0.jpg").read_bytes()
    for name, content in (("cut.jpg", whole[: len(whole) // 2]), ("good.jpg", whole)):
        (tmp_path / name).write_bytes(content)
    save(tmp_path / "text.jpg", "no picture")
    loader = PairLoader(auto_pairs(ImgFolder(tmp_path)), 64, what="name", seed=0, on_error="resample")
    assert loader.plan(0).name == "cut.jpg"
    assert loader.plan(2).name != "text.jpg"
    assert loader[0]["name"] == "good.jpg"
    with pytest.raises(DataError, match=r"cut\.jpg.*truncated"):
        loader.render(loader.plan(0))
