"""A size for each batch, options that are assigned, and the ways of filling a crop."""

import numpy as np
import pytest
import torch
from accelerate import PartialState
from accelerate.data_loader import prepare_data_loader
from helpers import MEASURED, Images, is_exact, loader_errors, waves
from scene import frames, reproject
from torch.utils.data import DataLoader, Subset

import pairdata as p
from pairdata import Mix, PairLoader, threaded_loader

SIZES = [(16, 24), (24, 16), (20, 20)]
PAIRS = p.SyntheticPairDataset(Images(*[waves((48, 40))] * 48))


def sized(**options):
    return PairLoader(PAIRS, **{"crop": SIZES, "what": "aflow index", "seed": 0, **options})


def stream(batches):
    return [(tuple(batch["img1"].shape[2:]), batch["index"].tolist()) for batch in batches]


def sizes_of(batches):
    return [size for size, _ in stream(batches)]


@pytest.mark.parametrize(
    "options", [{"workers": 2}, {"workers": 2, "backend": "thread"}, {"workers": 1, "device": "cpu"}]
)
def test_the_sizes_do_not_depend_on_who_builds_the_batches(options):
    expected = stream(threaded_loader(sized(), batch_size=4))
    assert {size for size, _ in expected} == set(SIZES)
    assert stream(threaded_loader(sized(), batch_size=4, **options)) == expected


def test_sizes_change_with_the_epoch_unless_the_loader_is_fixed():
    batches = threaded_loader(sized(), batch_size=2, shuffle=False)
    assert sizes_of(batches) != sizes_of(batches)
    fixed = threaded_loader(sized(idx_as_rng_seed=True), batch_size=2, shuffle=False)
    assert sizes_of(fixed) == sizes_of(fixed)


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("make", [threaded_loader, DataLoader])
def test_all_ranks_have_one_size_at_each_step(make, seed):
    loader = sized(seed=seed)
    ranks = [sizes_of(make(loader, batch_size=3, sampler=loader.sampler(rank=k, world_size=2))) for k in (0, 1)]
    assert ranks[0] == ranks[1]
    assert len(set(ranks[0])) > 1


def test_accelerates_ranks_have_one_size_at_each_step(monkeypatch):
    PartialState(cpu=True)
    monkeypatch.setenv("WORLD_SIZE", "2")
    ranks = []
    for rank in (0, 1):
        monkeypatch.setenv("RANK", str(rank))
        batches = threaded_loader(sized(), batch_size=3)
        ranks.append(stream(prepare_data_loader(batches, num_processes=2, process_index=rank)))
    assert [size for size, _ in ranks[0]] == [size for size, _ in ranks[1]]
    assert sorted(index for rank in ranks for _, indices in rank for index in indices) == list(range(48))


class Wrapper:
    def __init__(self, loader):
        self.load = lambda i: loader[i]

    def __len__(self):
        return 48

    def __getitem__(self, i):
        return self.load(i)


@pytest.mark.parametrize(
    "make",
    [
        lambda: threaded_loader(Wrapper(sized()), batch_size=4),
        lambda: threaded_loader(Subset(sized(), range(48)), batch_size=4),
        lambda: threaded_loader(sized(), batch_sampler=np.arange(48).reshape(12, 4).tolist()),
        lambda: threaded_loader(Mix([sized(), sized(distort="RandomFlip()")]), batch_size=4, device="cpu"),
        lambda: DataLoader(sized(seed=None), batch_size=4),
    ],
    ids=["wrapper", "Subset", "batch_sampler", "Mix", "DataLoader"],
)
def test_each_batch_has_one_size(make):
    assert len(set(sizes_of(make()))) > 1


@pytest.mark.parametrize("batch_size", [4, 5])
def test_resuming(batch_size):
    batches = threaded_loader(sized(), batch_size=4)
    history = [(stream([batch])[0], batches.state_dict()) for batch in batches]
    resumed = threaded_loader(sized(), batch_size=batch_size)
    resumed.load_state_dict(history[2][1])
    rest, expected = stream(resumed), [entry for entry, _ in history[3:]]
    assert [i for _, indices in rest for i in indices] == [i for _, indices in expected for i in indices]
    assert rest == expected or batch_size != 4


def test_an_index_gives_one_of_the_sizes_and_the_spec_keeps_them():
    assert {tuple(sample["img1"].shape[1:]) for sample in sized()} == set(SIZES)
    assert p.from_spec(repr(PairLoader(p.auto_pairs(p.DemoImages(1)), SIZES))).crop == SIZES


def test_members_with_different_crops_are_refused():
    with pytest.raises(ValueError, match="same `crop`"):
        Mix([sized(), sized(crop=16)])
    mix = Mix([sized(crop=16), sized(crop=20)])
    assert len(set(sizes_of(threaded_loader(mix)))) == 2
    with pytest.raises(ValueError, match="same `crop`"):
        threaded_loader(mix, batch_size=2)


@pytest.mark.parametrize("wrap", [lambda loader: loader, lambda loader: Mix([sized(), loader], [0, 1], 48)])
@pytest.mark.parametrize("options", [{}, {"device": "cpu"}, {"workers": 1, "persistent_workers": True}])
def test_an_assigned_option_takes_effect_in_the_next_pass(wrap, options):
    loader = sized()
    batches = threaded_loader(wrap(loader), batch_size=24, **options)
    assert all(batch["img2"].std() > 0.3 for batch in batches)
    loader.distort = "ColorJitter(brightness=(0, 0))"
    assert all(batch["img2"][:, 0].std() < 1e-5 for batch in batches)


def test_options_are_checked_when_assigned_and_a_mix_passes_them_on():
    mix = Mix([sized(), sized()])
    mix.crop, mix.what = 12, "index flow"
    assert next(iter(threaded_loader(mix, batch_size=8)))["flow"].shape == (8, 2, 12, 12)
    for name, value in (("crop", -1), ("what", "flwo"), ("search", "Best()"), ("on_error", "skip")):
        with pytest.raises((TypeError, ValueError)):
            setattr(mix.members[0], name, value)
    assert mix.members[0].crop == (12, 12)
    with pytest.raises(AttributeError, match="new Mix"):
        mix.weights = [1, 2]


def test_a_subclass_may_have_attributes_with_the_names_of_newer_ones():
    class Older(PairLoader):
        def __init__(self):
            self.valid = [1]
            super().__init__(PAIRS, 16)
            self.cache = {}
            self.distort = ""

    loader = Older()
    assert (loader.valid, loader.cache) == ([1], {})
    assert loader[0]["mask"].all()


@pytest.mark.parametrize("fit", ["cover", "stretch"])
def test_whole_views_fill_the_crop_with_exact_labels(fit):
    pairs = p.SyntheticPairDataset(Images(waves((300, 200))), distort="RandomHomography(0.2, 10)")
    loader = PairLoader(pairs, (140, 112), search=p.WholeView(fit), **MEASURED)
    assert is_exact(loader_errors(loader, 4))
    loader.what = "real1 source_from_img1"
    assert loader[0]["real1"].all()
    corners = loader[0]["source_from_img1"] @ [[-0.5, 111.5], [-0.5, 139.5], [1, 1]]
    np.testing.assert_allclose(corners[0], (69.5, 229.5) if fit == "cover" else (-0.5, 299.5), atol=1e-3)
    np.testing.assert_allclose(corners[1], (-0.5, 199.5), atol=1e-3)


def test_a_portrait_is_turned_to_a_landscape_crop_without_blur():
    portrait = waves((30, 50))
    pairs = p.TransformedPairs(p.SyntheticPairDataset(Images(portrait)), both="QuarterTurn('crop')")
    for crop, expected in (((30, 50), np.rot90(portrait, -1)), ((50, 30), portrait)):
        sample = PairLoader(pairs, crop, search="WholeView('cover')", norm=None)[0]
        np.testing.assert_array_equal(sample["img2"].permute(1, 2, 0), expected)


def test_random_quarter_turns_keep_labels_and_cameras_true(tmp_path):
    pairs = p.PosedFrames(*frames(tmp_path), depth_scale=1)
    what = "aflow visible K1 K2 T_1to2 depth1"
    loader = PairLoader(pairs, 96, distort="QuarterTurn()", **(MEASURED | {"what": what}))
    assert is_exact(loader_errors(loader, 8))
    samples = [loader[epoch, 0] for epoch in range(12)]
    assert len({round(np.arctan2(*sample["T_1to2"][:2, 0]) / np.pi * 2) % 4 for sample in samples}) == 4
    for sample in samples:
        landed, _ = reproject(*(sample[key] for key in ("depth1", "K1", "K2", "T_1to2")))
        np.testing.assert_allclose(landed[:2, sample["visible"]], sample["aflow"][:, sample["visible"]], atol=0.01)


def test_occluders_are_cut_from_photographs(tmp_path):
    green = np.zeros((100, 100, 3), np.uint8)
    green[..., 1] = 200
    pairs = p.SyntheticPairDataset(Images(np.full((128, 128, 3), 50, np.uint8)))
    loader = PairLoader(pairs, distort=p.RandomOccluders(photos=Images(green)), **MEASURED)
    assert set(map(tuple, loader[0]["img1"].flatten(1).T.tolist())) == {(50, 50, 50), (0, 200, 0)}
    with pytest.raises(ValueError, match="no photographs"):
        p.RandomOccluders(photos=tmp_path)


def test_the_dense_recipe_finishes_alike_on_the_device():
    loader = p.recipes.dense(p.DemoImages(4), crop=[(42, 56), (56, 42)], seed=0)
    for ours, theirs in zip(*(threaded_loader(loader, batch_size=2, device=on) for on in (None, "cpu")), strict=True):
        for key in ("occlusion_known", "occlusion_known21", "visible"):
            assert (ours[key] != theirs[key]).float().mean() < 0.002
        torch.testing.assert_close(ours["img1"], theirs["img1"], atol=0.06, rtol=0)


def test_an_option_that_is_assigned_while_threads_load_does_not_split_a_batch():
    def assign(image):
        calls.append(1)
        if len(calls) == 3:
            loader.crop = 8
        return image

    calls = []
    loader = sized(crop=16)
    loader.distort = assign
    batch = next(iter(threaded_loader(loader, workers=1, backend="thread", batch_size=6)))
    assert batch["img1"].shape == (6, 3, 8, 8)


def test_a_misspelt_option_is_warned_of():
    with pytest.warns(UserWarning, match="Did you mean 'distort'"):
        sized().distrot = "RandomRotation(30)"


def test_evaluate_warns_that_a_weighted_mix_lacks_pairs():
    few = PAIRS.subset([0])
    with pytest.warns(UserWarning, match="Only the first epoch is scored"):
        p.evaluate(Mix([few, few], [9, 1]), lambda a, b: (torch.zeros(2, *a.shape[1:]), a[0] >= 0), "flow")
