"""Keys that lead back to the files, carried maps, posed and backward truth from `get_pair`, and stereo."""

import numpy as np
import pytest
import torch
from helpers import (
    MEASURED,
    REAL,
    Pairs,
    apply,
    assert_same,
    grid,
    is_exact,
    label_errors,
    loader_errors,
    pulled_back,
    save,
    wave_colours,
    waves,
)
from PIL import Image

import pairdata as p
from pairdata import DataError, PairLoader, recipes

SIZE = 200, 150
X, Y = grid(SIZE)
LEFT, RIGHT = wave_colours(X, Y, 30), wave_colours(X + 10, Y, 30)
FLOW = np.full((150, 200, 2), (-10, 0), np.float32)
K = np.array([[100, 0, 99.5], [0, 100, 74.5], [0, 0, 1]])
POSED = {"depth1": np.full((150, 200), 2.0), "depth2": np.full((75, 100), 2.0), "K1": K, "K2": K}
POSED["T_1to2"] = np.array([[1, 0, 0, -0.2], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
IDS = (2**40 + X + 1000 * Y).astype(np.int64)
JITTER = {"crop": (48, 64), "distort": "RandomRotation(30), RandomTilting(0.2), RandomFlip()", "seed": 0, "norm": None}


def shifted(**meta):
    return Pairs((LEFT, RIGHT, meta))


def test_crops_lead_back_to_their_files(photos):
    what = "source_from_img1 source_from_img2 size1 size2 scene name"
    pairs = p.SyntheticPairDataset(p.ImgFolder(photos), "Scale(250)")
    for sample in PairLoader(pairs, what=what, **JITTER):
        file = Image.open(photos / sample["name"])
        assert sample["scene"] == sample["name"]
        assert tuple(sample["size1"]) == tuple(sample["size2"]) == file.size
        for k in "12":
            places = np.array(apply(sample[f"source_from_img{k}"], *grid((64, 48))))
            errors = label_errors(sample[f"img{k}"], np.moveaxis(np.array(file), 2, 0), places, np.ones((48, 64), bool))
            assert is_exact(errors, 0.05)
    bent = PairLoader(pairs, 32, distort="RandomElastic()", what=what)[0]
    assert np.isnan(bent["source_from_img2"]).all()
    assert np.isfinite(bent["source_from_img1"]).all()


def test_posed_truth_from_get_pair():
    assert is_exact(loader_errors(PairLoader(shifted(**POSED), **JITTER | MEASURED), 4))
    for meta in (POSED, {**POSED, "flow": FLOW}):
        sample = PairLoader(shifted(**meta), what="flow aflow21 K1 T_1to2 depth2")[0]
        np.testing.assert_allclose(sample["flow"], FLOW.transpose(2, 0, 1), atol=1e-3)
        np.testing.assert_allclose(sample["aflow21"], [X + 10, Y], atol=1e-3)
        for key, expected in (("K1", K), ("T_1to2", POSED["T_1to2"]), ("depth2", 2)):
            np.testing.assert_allclose(sample[key], expected, atol=1e-5)


def test_built_ins_return_posed_and_backward_truth():
    built_in = p.TransformedPairs(shifted(**POSED), "RandomRotation(20), RandomFlip(1)")
    img1, img2, meta = built_in.get_pair(0, "depth1 depth2 K1 K2 T_1to2 aflow21 flow21")
    assert np.nanmax(np.abs(meta["aflow21"] - meta.pop("flow21") - np.dstack([X, Y]))) < 1e-3
    backward = meta.pop("aflow21").transpose(2, 0, 1)
    planes = (np.moveaxis(np.array(image), 2, 0) for image in (img2, img1))
    assert is_exact(label_errors(*planes, backward, np.isfinite(backward[0]) & (backward[0] < 195)))
    assert is_exact(loader_errors(PairLoader(Pairs((img1, img2, meta)), **MEASURED), 1))


def test_a_get_pair_that_gives_only_what_is_named():
    class Strict:
        npairs = 1

        def get_pair(self, i, output=()):
            return LEFT, RIGHT, {key: value for key, value in POSED.items() if key in output}

    assert PairLoader(Strict())[0]["mask"].all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K2": None}, "K2 is missing"),
        ({"K1": K.T}, "K1 must be"),
        ({"T_1to2": 2 * np.eye(4)}, "T_1to2: its pose"),
        ({"depth1": np.ones((200, 150))}, "depth1 .* turned"),
        ({"depth1": np.ones((150, 200, 3))}, "depth1 must be"),
        ({"flow21": FLOW.transpose(2, 0, 1)}, "flow21 must have shape"),
    ],
)
def test_bad_truth_is_named(change, message):
    with pytest.raises(DataError, match=message):
        PairLoader(shifted(**POSED | change))[0]


@pytest.mark.parametrize("device", [None, "cpu"])
def test_carried_maps_follow_their_images(device):
    pairs = shifted(flow=FLOW, seg1=IDS, seg2=IDS, xy2=np.dstack([X, Y]), half1=X[::2, ::2] + 0.5, odd1=X % 2 == 1)
    carry = {"seg1": "nearest", "seg2": "nearest", "xy2": "linear", "half1": "linear", "odd1": "nearest"}
    options = {**JITTER, "crop": (120, 160), "what": "source_from_img1 source_from_img2 real2", "carry": carry}
    batch = next(iter(p.threaded_loader(PairLoader(pairs, **options), device=device)))
    (x1, _), (x2, y2) = (apply(batch[f"source_from_img{k}"][0], *grid((160, 120))) for k in "12")
    real, inner = batch["real2"][0].numpy(), (abs(x2 - 99.5) < 99) & (abs(y2 - 74.5) < 74)
    assert batch["seg2"].dtype == torch.int64
    assert batch["odd1"].dtype == torch.bool
    assert not real.all()
    assert (batch["seg2"][0].numpy() == np.where(real, 2**40 + np.rint(x2) + 1000 * np.rint(y2), -1)).mean() > 0.999
    assert (batch["odd1"][0].numpy() == (np.rint(x1) % 2 == 1)).mean() > 0.999
    np.testing.assert_allclose(batch["xy2"][0].numpy()[:, inner], [x2[inner], y2[inner]], atol=1e-2)
    np.testing.assert_allclose(batch["half1"][0], x1.clip(0.5, 198.5), atol=1e-2)


def test_occluders_and_blank_pairs_have_no_ids():
    carry = {"carry": {"seg1": "nearest"}, "norm": None, "seed": 0}
    sample = PairLoader(shifted(flow=FLOW, seg1=IDS), distort="RandomOccluders()", **carry)[0]
    is_scene = (sample["img1"].numpy() == LEFT.transpose(2, 0, 1)).all(0)
    assert 0.02 < (~is_scene).mean() < 0.6
    assert ((sample["seg1"] == IDS) == is_scene).mean() > 0.999
    blank = PairLoader(shifted(flow=FLOW * np.nan, seg1=IDS), 32, on_empty="blank", **carry)[0]
    assert_same(blank["seg1"], np.full((32, 32), -1))


@pytest.mark.parametrize("cached", [False, True])
def test_a_tables_columns_are_carried(tmp_path, cached):
    labels = Image.fromarray((X // 50).astype(np.uint8)).convert("P")
    labels.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0, 0, 0, 200])
    labels.save(tmp_path / "seg.png")
    (
        save(tmp_path / "a.png", LEFT),
        save(tmp_path / "w.npy", Y / 150),
        save(tmp_path / "ids.png", (X * 300).astype("u2")),
    )
    table = save(tmp_path / "t.csv", "img1;img2;Seg 1;weight2;rgb1;ids2\na.png;a.png;seg.png;w.npy;a.png;ids.png\n")
    carry = {"seg1": "nearest", "weight2": "linear", "rgb1": "nearest", "ids2": "nearest"}
    for _ in range(1 + cached):
        sample = PairLoader(p.PairList(table), carry=carry, cache=tmp_path / "cache" if cached else None)[0]
        expected = [X // 50, (Y / 150).astype("f"), LEFT.transpose(2, 0, 1), X * 300]
        assert_same([sample[name] for name in carry], expected)
    with pytest.raises(DataError, match=r"unknown column .* `carry`"):
        PairLoader(p.PairList(table), on_error="resample")[0]
    declared = p.PairList(table, columns={"Seg 1": "seg1", "weight2": "weight2", "ids2": None})
    assert_same(declared.get_pair(0, "seg1")[2], {"seg1": X // 50})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"carry": ["seg1"]}, "carry must be a dict"),
        ({"carry": {"seg": "nearest"}}, "must end in 1 or 2"),
        ({"carry": {"depth1": "linear"}}, "own keys"),
        ({"carry": {"seg1": "bilinear"}}, "Did you mean 'linear'"),
        ({"carry": {"seg2": "linear"}}, "no 'seg2' to carry"),
        ({"carry": {"planes1": "linear"}}, "channels-first"),
        ({"search": "BestWindow(max_scale=0.2)"}, "max_scale"),
        ({"search": "SameWindow(), WholeView()"}, "search must be"),
        ({"n_samples": 0}, "n_samples"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PairLoader(shifted(flow=FLOW, seg1=IDS, planes1=np.ones((3, 150, 200))), **options)[0]


@pytest.mark.parametrize("zoom", [12, 1 / 12])
def test_the_limit_on_scale_is_an_option(zoom):
    matrix = np.array([[12, 0, -3000], [0, 12, -2400], [0, 0, 1]])
    images = waves((600, 480), 12), wave_colours(*apply(np.linalg.inv(matrix), *grid((600, 480))), 12)
    pair = (*images, {"homography": matrix}) if zoom > 1 else (*images[::-1], {"homography": np.linalg.inv(matrix)})
    with pytest.raises(DataError, match="1:5"):
        PairLoader(Pairs(pair), 64, on_empty="raise")[0]
    loader = PairLoader(Pairs(pair), 64, search=p.BestWindow(max_scale=15), on_empty="raise", **MEASURED)
    assert is_exact(loader_errors(loader, 6), 0.05)


@pytest.mark.parametrize("both_ways", [False, True])
def test_stereo_stays_rectified_with_the_left_image_first(both_ways):
    meta = {"flow": FLOW, "side1": 0 * IDS, "side2": 0 * IDS + 1, **({"flow21": -FLOW} if both_ways else {})}
    carry, swaps = {"side1": "nearest", "side2": "nearest"}, set()
    loader = recipes.stereo(shifted(**meta), crop=(64, 96), flip=(0.5, 0.3), distort="", carry=carry, seed=0)
    for sample in (loader[epoch, 0] for epoch in range(10)):
        assert sample["mask"].all()
        assert np.abs(sample["flow"][1]).max() < 1e-3
        assert sample["flow"][0].max() < -7
        aflow = sample["flow"] + grid((96, 64))
        difference = (pulled_back(sample["img2"], aflow) - sample["img1"].numpy())[:, aflow[0] > 0]
        assert np.abs(difference).mean() < 0.06
        swaps.add(int(sample["side1"].max()))
    assert swaps == ({0, 1} if both_ways else {0})


def test_stereo_names_the_swapped_files(tmp_path):
    save(tmp_path / "s/im0.png", LEFT), save(tmp_path / "s/im1.png", RIGHT)
    for k in "01":
        (tmp_path / f"s/disp{k}.pfm").write_bytes(b"Pf\n200 150\n-1\n" + np.full((150, 200), 10, "<f4").tobytes())
    loader = recipes.stereo(p.MiddleburyStereo(tmp_path), crop=32, flip=(1, 0), what="name source_from_img1")
    assert loader[0]["name"] == "s/im1.png -> s/im0.png"
    assert loader[0]["source_from_img1"][0, 0] < 0


def test_stereo_on_real_pairs(data):
    sample = recipes.stereo(REAL["KITTI stereo"][0](data), seed=0)[0]
    assert sample["flow"][0][sample["mask"]].max() < 0
    assert np.abs(sample["flow"][1][sample["mask"]]).max() < 1e-3


def test_raft_takes_each_stages_zoom_and_flips():
    loader = recipes.raft(shifted(flow=FLOW), crop=32, zoom=(2, 2), flip=False, seed=0)
    for epoch in range(6):
        np.testing.assert_allclose(loader[epoch, 0]["flow"][0], -20, atol=1e-3)
    assert recipes.raft(shifted(flow=FLOW), crop=32, zoom=1, flip=(1, 0))[0]["flow"][0].min() > 9.99
    for bad in ({"zoom": (-0.2, 0.6)}, {"flip": 0.5}, {"flip": (2, 0)}):
        with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
            recipes.raft(**bad)
    with pytest.raises(TypeError, match="rectified"):
        recipes.stereo(p.DemoImages())


def test_likely_slips_get_a_warning():
    with pytest.warns(UserWarning, match="'valid', which is not read. Did you mean 'mask'"):
        PairLoader(shifted(flow=FLOW, valid=X < 100))[0]
    with pytest.warns(UserWarning, match="K2 from get_pair does not seem to fit"):
        PairLoader(shifted(**POSED | {"K2": np.diag([4, 4, 1]) @ K}))[0]
    with pytest.warns(UserWarning, match="not rectified"):
        recipes.stereo(shifted(flow=FLOW[..., ::-1]), crop=64)
    with pytest.warns(UserWarning, match="'side' is carried for one only"):
        recipes.stereo(shifted(flow=FLOW, flow21=-FLOW, side1=IDS), flip=(1, 0), carry={"side1": "nearest"})
