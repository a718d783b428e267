"""What `finish` asks of the device, and its two parts: chains of effects, and labels in closed form."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pairdata import DemoImages, PairLoader, RandomGamma, SyntheticPairDataset, collate, recipes
from pairdata.device import sample_matches
from pairdata.extend import Effect
from pairdata.samples.closed import closed_maps
from pairdata.samples.sample import wanted_maps, with_pair_keys
from pairdata.transforms import RandomApply

LAUNCHES = runpy.run_path(str(Path(__file__).parents[2] / "tools/launches.py"))


def finished(loader, count):
    return loader.finish(collate([loader.compact()[i, 0] for i in range(count)]))


def loader_with(distort, **options):
    return PairLoader(SyntheticPairDataset(DemoImages(1)), 32, distort=distort, norm=None, what="", seed=0, **options)


def test_the_counter_on_a_case_worked_out_by_hand():
    values = torch.empty(10, 10, device="meta")
    with LAUNCHES["Counter"]() as counter:
        (values.T[:5] + values[0]).gt(0)
    assert (counter.launches, counter.bytes) == (2, (200 + 40 + 200) + (200 + 50))


def test_the_lightglue_recipe_keeps_its_budget():
    launches, gigabytes = LAUNCHES["count"](recipes.lightglue(seed=0), 32)
    assert launches <= 200
    assert gigabytes <= 10


def test_an_effect_sees_only_the_images_that_drew_it():
    seen = []

    class Paint(Effect):
        def draw(self, rng):
            return [rng.integers(1, 256)]

        @staticmethod
        def on_batch(images, params):
            assert images.dtype == torch.float32
            assert images.is_contiguous()
            assert params.shape == (len(images), 15)
            seen.append(params[:, 0].tolist())
            return images * 0 + params[:, 0, None, None, None]

    loader = loader_with(RandomApply(Paint(), 0.5))
    images = finished(loader, 12)["img2"].flatten(1)
    painted = images[images.amin(1) == images.amax(1), 0].tolist()
    assert seen == [painted]
    assert 0 < len(painted) < 12


def test_neighbouring_tone_curves_share_a_pass():
    curves = [RandomApply(RandomGamma((0.5, 0.9)), 0.5), RandomApply(RandomGamma((1.2, 2)), 0.5)]
    loader = loader_with(curves)
    assert torch.equal(finished(loader, 12)["img2"], torch.stack([loader[i, 0]["img2"] for i in range(12)]))
    one, three = (LAUNCHES["count"](recipes.r2d2(distort=[RandomGamma()] * n), 2)[1] for n in (1, 3))
    assert three < 1.02 * one


def test_images_of_two_sizes_are_finished_apart():
    pairs = SyntheticPairDataset(DemoImages(1), "Scale(40)", "Scale(30), RandomGamma(), PixelNoise()")
    loader = PairLoader(pairs, norm=None, seed=0)
    batch, sample = finished(loader, 1), loader[0, 0]
    assert batch["img1"].shape != batch["img2"].shape
    assert torch.equal(batch["img1"][0], sample["img1"])
    assert torch.equal(batch["img2"][0], sample["img2"])


def test_a_batch_that_was_cut_in_part_is_refused():
    loader = loader_with("PixelNoise()")
    batch = collate([loader.compact()[i, 0] for i in range(2)])
    with pytest.raises(ValueError, match="different lengths"):
        loader.finish({key: value[:1] if torch.is_tensor(value) else value for key, value in batch.items()})


def named_closed_maps(matrices, sizes, keys):
    return with_pair_keys(closed_maps(matrices, sizes, wanted_maps(tuple(keys))))


def test_closed_maps_by_hand():
    shift = np.array([[1, 0, 2], [0, 1, -1], [0, 0, 1]])
    # Source 1 covers x from 0.5 to 4.5 and y from -0.5 to 2.5. Source 2 is the diamond |x - 4| + |y - 1| <= 1.5.
    unit1 = [[1 / 4, 0, -2.5 / 4], [0, 1 / 3, -1 / 3], [0, 0, 1]]
    unit2 = np.array([[1, 1, -5], [1, -1, -3], [0, 0, 3]])
    matrices = torch.tensor(np.array([[shift, np.linalg.inv(shift), unit1, unit2]]), dtype=torch.float32)
    maps = named_closed_maps(matrices, ((6, 4), (5, 3)), ["real1", "real2", "aflow", "visible", "visible21"])

    def drawn(key):
        return " ".join("".join(".#"[value] for value in row) for row in maps[key][0].tolist())

    assert drawn("real1") == ".####. .####. .####. ......"
    assert drawn("real2") == "....# ...## ....#"
    assert drawn("visible") == "...... ..#... .##... ......"
    assert drawn("visible21") == "....# ...## ....."
    assert maps["aflow"][0, :, 2, 1].tolist() == [3, 1]
    assert torch.equal(maps["aflow"][:, 0].isfinite(), maps["real1"])


def test_nothing_is_known_past_the_horizon():
    tilt, everywhere = [[1, 0, 0], [0, 1, 0], [-0.5, 0, 1]], [[0, 0, 0], [0, 0, 0], [0, 0, 1]]
    maps = named_closed_maps(
        torch.tensor([[tilt, tilt, everywhere, everywhere]]), ((4, 1), (4, 1)), ["aflow", "visible"]
    )
    torch.testing.assert_close(maps["aflow"][0, 0, 0], torch.tensor([0, 2, torch.nan, torch.nan]), equal_nan=True)
    assert maps["visible"].flatten().tolist() == [True, True, False, False]


def test_sample_matches_draws_narrow_integers_and_stays_uniform():
    limits = []

    class Draws(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "randint" in func.__name__:
                limits.append(args[0])
            return func(*args, **(kwargs or {}))

    # With 1.5 x 2^23 pixels, the remainder of one 24-bit draw would put half of the matches in the first third.
    shape = 1, 3072, 4096
    batch = {"aflow": torch.zeros(1).expand(1, 2, *shape[1:]), "visible": torch.ones(shape, dtype=torch.bool)}
    with Draws():
        xy1 = sample_matches(batch, 4000, torch.Generator().manual_seed(0)).xy1
    assert limits
    assert max(limits) <= 1 << 24
    assert (xy1[0, :, 1] < 1024).float().mean() == pytest.approx(1 / 3, abs=0.03)
