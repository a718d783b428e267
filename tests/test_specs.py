"""Whole pipelines as text and in config files."""

import numpy as np
import pytest
from helpers import REAL, assert_same, save, waves
from omegaconf import OmegaConf

import pairdata as p
from pairdata import PairLoader, from_spec, recipes


def demo(n=4):
    return p.auto_pairs(p.DemoImages(n))


def posed(folder):
    images = [save(folder / f"{k}.png", waves((64, 48), seed=k)) for k in range(3)]
    depth, poses = save(folder / "d.npy", np.full((48, 64), 2.0)), np.tile(np.eye(4), (3, 1, 1))
    poses[1, 0, 3], poses[2] = 0.1, np.nan
    return p.PosedFrames(images, [depth] * 3, poses, (60, 60, 31.5, 23.5), depth_scale=1)


BUILT = [
    lambda d: p.SyntheticPairDataset(p.ImgFolder(d, d.glob("[01].jpg")), [p.Scale(64), p.RandomApply("RandomFlip()")]),
    lambda d: p.StillPairDataset(p.CatDataset(p.DemoImages(1), p.ImgFolder(d).subset([2, 0])), np.array([[1, 1]])),
    lambda d: (2 * (demo() + demo(2)) + demo(1)).split(0.5, seed=3)[1].subset(range(2)),
    lambda d: p.Mix([demo(), p.PairFolders(d, d)], [3, 1], length=5),
    lambda d: p.Mix([recipes.r2d2(d, seed=1, crop=32), recipes.r2d2(seed=1, crop=32)]).compact(),
    lambda d: recipes.raft(d, crop=(32, 48), zoom=(1, 2), flip=False, seed=2, norm=p.Normalize(0.5, 2, gray=True)),
    lambda d: recipes.lightglue(d, crop=32, idx_as_rng_seed=True, norm=None, valid="visible", n_samples=2),
    lambda d: PairLoader(demo(), 32, search="BestWindow(False, (0.2, 0.4), 9)", seed=0, on_empty="blank").compact(),
]


def assert_rebuilds(built):
    twin = from_spec(repr(built))
    assert repr(twin) == repr(built)
    assert len(twin) == len(built)
    a, b = (each if getattr(each, "is_loader", False) else PairLoader(each, 32, seed=0) for each in (built, twin))
    assert_same([a[1, i] for i in (0, -1)], [b[1, i] for i in (0, -1)])


@pytest.mark.parametrize("make", BUILT)
def test_a_repr_rebuilds_it(make, photos):
    assert_rebuilds(make(photos))


@pytest.mark.filterwarnings("ignore:.*no pose")
def test_a_repr_holds_arrays_paths_and_a_cache(tmp_path):
    assert_rebuilds(PairLoader(posed(tmp_path), 32, seed=0, cache=p.Cache(tmp_path / "it's", 1), what="K1 depth2"))


@pytest.mark.parametrize("sample", ["TUM", "Sintel final", "KITTI stereo", "toycars", "TartanAir flow"])
def test_the_reprs_of_adapters(data, sample):
    assert_rebuilds(REAL[sample][0](data))


def test_what_a_spec_cannot_hold_is_refused():
    class Unregistered:
        npairs, get_pair = 1, None

    long = p.auto_pairs(p.DemoImages(20_000)).subset(np.arange(20_000))
    assert len(repr(long)) < 200
    assert str(long).endswith("(20000 pairs)")
    with pytest.raises(ValueError, match="cannot hold"):
        from_spec(repr(long))
    with pytest.raises(ValueError, match="unknown name 'Unregistered'"):
        from_spec(repr(PairLoader(Unregistered())))


@pytest.mark.parametrize(
    "spec",
    [
        "DemoImages().subset([0]).get_key(0)",
        "DemoImages().__class__()",
        "DemoImages().get_image(0)",
        "'a'.join(['b'])",
        "auto_pairs(DemoImages()).subset(range(10**9))",
        "0.5 * auto_pairs(DemoImages())",
        "auto_pairs(DemoImages()).split(0.5)[2]",
        "PairLoader(auto_pairs(DemoImages()), search='RandomFlip()')",
    ],
)
def test_a_spec_reaches_nothing_else(spec):
    with pytest.raises(ValueError, match="in spec"):
        from_spec(spec)


def test_a_config_file_is_as_good_as_lists():
    plain = {
        "loader": {"crop": [24, 32], "what": ["aflow", "scene"], "distort": ["RandomRotation(10)", ["PixelNoise(5)"]]},
        "range": [0.3, 0.6],
        "padding": [1, 2, 3, 4],
        "members": ["RandomFlip()", "RandomGamma()"],
        "weights": [1, 3],
        "mean": [0.1, 0.2, 0.3],
    }

    def load(c):
        jitter = [p.RandomCrop(c["loader"]["crop"], c["padding"]), p.OneOf(c["members"], weights=c["weights"])]
        pairs = p.Mix([demo(), p.TransformedPairs(demo(), [*jitter, p.ColorJitter(c["range"])])], c["weights"])
        options = {"search": p.BestWindow(overlap=c["range"]), "norm": p.Normalize(c["mean"], c["mean"]), "seed": 0}
        loader = PairLoader(pairs.subset(c["padding"]), **c["loader"], **options)
        assert_rebuilds(loader)
        return list(loader)

    assert_same(load(OmegaConf.create(plain)), load(plain))


def test_sums_and_multiples():
    a, b = demo(2), p.auto_pairs(p.DemoImages(1, seed=5))
    loader = PairLoader(sum([2 * a, b * 1]), 32, what="name", seed=0)
    assert [sample["name"] for sample in loader] == ["demo-0-0000", "demo-0-0001"] * 2 + ["demo-5-0000"]
    assert not np.array_equal(loader[0]["img2"], loader[2]["img2"])
    assert sorted(map(len, (3 * a).split(0.5))) == [3, 3]
    for bad in (lambda: a * 0, lambda: a * 1.5, lambda: a + 1, lambda: a + p.DemoImages(), lambda: a + loader):
        with pytest.raises((TypeError, ValueError), match=r"multiplied|pair dataset"):
            bad()
