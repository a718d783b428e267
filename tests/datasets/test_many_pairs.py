"""The quick ways for long lists give what the plain ways give."""

import numpy as np
import pytest
from helpers import save, waves

import pairdata as p
from pairdata import extend
from pairdata.datasets.base import Dataset
from pairdata.datasets.splitting import first_part
from pairdata.loading.sampler import EpochSampler


class Linked(extend.PosedPairs):
    def __init__(self, root, scene_of):
        self._scene_of = scene_of
        super().__init__(root)

    def list_scenes(self, folder):
        rng = np.random.default_rng(0)
        for k in range(6):  # The last scene shares its images with the first.
            frames = [
                extend.PosedFrame(f"{k % 5}/{n}.png", None, np.eye(3), np.eye(4), self._scene_of(k, n))
                for n in range(30)
            ]
            yield frames, rng.integers(30, size=(4 + k, 2))


@pytest.mark.parametrize("scene_of", [lambda k, n: f"s{k}", lambda k, n: "", lambda k, n: f"s{k}/{n // 4}"])
def test_a_split_of_frames_is_that_of_their_pairs(tmp_path, scene_of):
    for n in range(150):
        save(tmp_path / f"{n // 30}/{n % 30}.png", "")
    linked = Linked(tmp_path, scene_of)
    for pairs in (
        linked,
        2 * linked.subset(range(0, len(linked), 2)) + p.TransformedPairs(p.auto_pairs(p.DemoImages(3))),
    ):
        indices = np.arange(len(pairs))
        for seed in range(4):
            quick, plain = (
                first_part(ties, 0.4, seed)
                for ties in (pairs.split_units(indices), Dataset.split_units(pairs, indices))
            )
            assert np.array_equal(quick, plain)
            assert 0 < quick.sum() < len(quick)


@pytest.mark.parametrize("length", [1, 255, 256, 70_000])
def test_the_order_is_numpys_permutation(length):
    expected = np.random.default_rng(np.random.SeedSequence(7, spawn_key=(0, 0x5A3B, 0))).permutation(length)
    assert [index for _, index in EpochSampler(length, True, 7)] == expected.tolist()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.png,,f.flo,s,1", "img2 is empty"),
        ("a.png,a.png,,s,truth.npy", "unknown column 'id'"),
        (f"a.png,a.png,{'f' * 3000},s,1", "flow must be a path"),
    ],
)
def test_later_rows_are_checked_too(tmp_path, row, message):
    save(tmp_path / "a.png", "")
    rows = ["IMG1,img2,flow,scene,id", *["a.png,a.png,f.flo,s,1", "a.png,a.png,,s,1"] * 2, "img1,img2,flow,scene,id"]
    pairs = p.PairList(save(tmp_path / "t.csv", "\n".join([*rows, "# a.png,b,c,d,e", " x\\é.png , y.png,f.flo,t,2"])))
    assert [(found.name, found.scene) for found in (pairs.identify_pair(i, 0) for i in (2, 3, 4))] == [
        *[("a.png -> a.png", "s")] * 2,
        ("x/é.png -> y.png", "t"),
    ]
    with pytest.raises(p.DataError, match=f"line 7: {message}"):
        p.PairList(save(tmp_path / "t.csv", "\n".join([*rows, row])))


@pytest.mark.parametrize("cached", [False, True])
def test_matches_are_parsed_once_unless_they_change(tmp_path, monkeypatch, cached):
    from pairdata.io.text import matches

    save(tmp_path / "a.png", waves((64, 48))), save(tmp_path / "m.txt", "1 2 3 4\n")
    table, parsed = save(tmp_path / "t.csv", "img1,img2,corres\na.png,a.png,m.txt\n"), []
    monkeypatch.setattr(matches, "NumberLines", lambda *a, real=matches.NumberLines: parsed.append(1) or real(*a))
    loader = p.PairLoader(p.PairList(table), what="corres", cache=tmp_path / "cache" if cached else None)
    assert [loader[0]["corres"].ravel().tolist() for _ in range(3)] == [[1, 2, 3, 4]] * 3
    assert len(parsed) == 1
    save(tmp_path / "m.txt", "-1 -1 -1 -1\n")
    assert loader[0]["corres"].shape == loader[0]["corres"].shape == (0, 2, 2)
