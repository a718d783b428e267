import contextlib
import itertools
import pickle
import time
from functools import partial

import numpy as np
import pytest
import torch
from helpers import DEVICES, WARP, NoWait, Pairs, assert_same, needs_cuda, reference, warped_scene
from PIL import ImageOps
from scipy.stats import chisquare

import pairdata
from pairdata import (
    CatPairDataset,
    DemoImages,
    Normalize,
    PairLoader,
    Photometric,
    SyntheticPairDataset,
    TransformedPairs,
    collate,
    metrics,
    norm_RGB,
    threaded_loader,
)
from pairdata.device import (
    coarse_matches,
    gather,
    masked_mean,
    match_keypoints,
    sample_matches,
    to_device,
    to_grid,
    warp,
)
from pairdata.loading import transfer

WHAT = "aflow21 mask21 visible21 aflow flow mask visible real1 real2 homography corres overlap index"


def mixed(**options):
    """Homography and flow-field pairs, with fill, and a different photometric chain each."""
    img1, img2, aflow = warped_scene()
    field = Pairs((img1, img2, {"aflow": aflow, "mask": aflow[..., 0] % 50 > 9, "occluded": aflow[..., 1] % 40 < 9}))
    plane = Pairs((img1, img2, {"homography": WARP}))
    pairs = CatPairDataset(
        TransformedPairs(
            plane,
            "RandomRotation(45), PixelNoise(30), ColorJitter(0.4, 0.4), RandomBlur(), RandomShade()",
            first="RandomRotation(45)",
        ),
        TransformedPairs(
            field,
            "ColorJitter(0.3, 0.3, 0.3, 0.2), PixelNoise(10)",
            first="RandomGamma(), GaussianNoise(), RandomErasing(1), RandomGrayscale(1)",
        ),
        SyntheticPairDataset(
            DemoImages(1), "Scale(90)", ["ColorJitter(0.5)", Photometric(ImageOps.invert), "PixelNoise()"]
        ),
        TransformedPairs(field, ["PixelNoise(9)"] * 13, first="RandomJPEG(), RandomOccluders(), RandomBlur(3, 9)"),
        plane,
        Pairs((img1, img2, {"flow": aflow * np.nan})),
    )
    return PairLoader(pairs, **{"crop": (151, 209), "what": WHAT, "seed": 0, "on_empty": "blank", **options})


def compact_batch(loader, indices=range(6)):
    return collate([pickle.loads(pickle.dumps(loader.compact()))[i] for i in indices])


def assert_agree(batch, expected, grey_level):
    assert batch.keys() == expected.keys()
    for key in batch.keys() - {"name", "source"}:
        tolerance = 2.001 * grey_level if key.startswith("img") else 1e-3
        torch.testing.assert_close(
            batch[key], expected[key], atol=tolerance, rtol=0, equal_nan=True, check_device=False
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("indices", [range(6), [0, 4], [1, 3]])
@pytest.mark.parametrize(
    ("options", "grey_level"),
    [
        ({"norm": norm_RGB}, 1 / 255 / 0.229),
        ({"norm": None, "valid": "visible", "what": "aflow mask mask21"}, 1),
        ({"norm": Normalize(0, 1, gray=True), "what": ""}, 1 / 255),
        ({"norm": partial(np.flip, axis=2), "what": "real2"}, 0),
    ],
)
def test_both_routes_agree_under_autocast(device, indices, options, grey_level):
    loader = mixed(**options)
    with torch.autocast(device, torch.bfloat16):
        batch = loader.finish(to_device(compact_batch(loader, indices), device))
    assert batch["img1"].device.type == device
    assert_agree(batch, collate([loader[i] for i in indices]), grey_level)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", ["process", "thread"])
def test_threaded_loader_finishes_on_the_device(device, backend):
    batches = threaded_loader(mixed(norm=None), threads=2, batch_size=2, device=device, backend=backend)
    for batch, expected in zip(list(batches), threaded_loader(mixed(norm=None), batch_size=2), strict=True):
        assert batch["mask"].device.type == device
        assert_agree(batch, expected, 1)


def test_a_compact_pair_is_small():
    assert len(pickle.dumps(reference(DemoImages(1)).compact()[0])) < 250_000


def test_finish_explains_a_wrong_batch():
    loader = PairLoader(SyntheticPairDataset(DemoImages(9)))
    with pytest.raises(ValueError, match="compact"):
        loader.finish(collate([loader[0]]))
    with pytest.raises(ValueError, match="give the loader a crop"):
        loader.finish(compact_batch(loader))


def training_step(loader, batch, keep_on_cpu=()):
    batch = to_device(loader.finish(to_device(batch, "meta")), "meta", keep_on_cpu)
    xy1, xy2, valid = sample_matches(batch, 10, torch.Generator())
    assert to_grid(batch["aflow"], (151, 209)).shape == (6, 151, 209, 2)
    assert match_keypoints(xy1, xy2, batch)[1].shape == (6, 10)
    assert coarse_matches(batch).valid.shape == (6, 18 * 26)
    for metric in (metrics.mean_matching_accuracy, metrics.repeatability):
        assert metric(xy1, xy2, batch).is_meta
    assert metrics.end_point_error(batch["flow"], batch).is_meta
    assert metrics.corner_error(batch["homography"], batch["homography"], 9).is_meta
    loss = masked_mean(gather(batch["img1"], xy1) - gather(batch["img2"], xy2), valid)
    return batch, loss + masked_mean(warp(batch["img2"], batch["aflow"]), batch["visible"])


def test_nothing_waits_for_the_device():
    loader = mixed()
    batch = compact_batch(loader)
    with NoWait():
        assert training_step(loader, batch)[1].is_meta


@pytest.mark.parametrize(
    "wait",
    [
        lambda batch: batch["img1"][:, 0][batch["mask"]],
        lambda batch: batch["aflow"].sum().item(),
        lambda batch: torch.linalg.inv(batch["homography"]),
        lambda batch: torch.zeros(3).to("meta"),
    ],
)
def test_the_guard_catches_a_planted_wait(wait):
    loader = mixed()
    batch = compact_batch(loader)
    with NoWait():
        batch, _ = training_step(loader, batch)
        with pytest.raises(AssertionError, match="waits"):
            wait(batch)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_cuda)])
def test_every_mix_of_placements(device):
    def results(batch):
        xy1, xy2, valid = sample_matches(batch, 10, torch.Generator().manual_seed(0))
        pulled = warp(batch["img2"], batch["aflow"])
        return [
            xy1,
            xy2,
            gather(batch["img2"], xy2),
            masked_mean(pulled, batch["visible"]),
            masked_mean(batch["img1"], batch["visible"]),
            valid,
        ]

    batch = collate([mixed()[i] for i in (0, 1)])
    for kept in itertools.product(["", "img1 img2"], ["", "aflow"], ["", "visible mask"]):
        if kept == ("", "aflow", "visible mask") and device == "meta":
            continue  # gather would have to bring values back from the device, and meta has none.
        placed = to_device(batch, device, " ".join(kept))
        assert (placed["img1"].device.type == "cpu") == bool(kept[0])
        for found, expected in zip(results(placed), results(batch), strict=True):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            if not found.is_meta:
                torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=0)


def test_sample_matches_is_uniform_over_visible_pixels():
    visible = torch.rand(1, 12, 17, generator=torch.Generator().manual_seed(0)) < 0.4
    visible[0, 0, 0] = visible[0, -1, -1] = True
    aflow = torch.tensor(np.indices((12, 17))[::-1].copy())[None] + 0.25
    xy1, xy2, valid = sample_matches({"aflow": aflow, "visible": visible}, 50_000, torch.Generator().manual_seed(0))
    counts = np.bincount((xy1[0] @ torch.tensor([1.0, 17])).long(), minlength=12 * 17).reshape(12, 17)
    assert valid.all()
    assert torch.equal(xy2, xy1 + 0.25)
    assert not counts[~visible[0]].any()
    assert chisquare(counts[visible[0]]).pvalue > 0.01


def test_sample_matches_on_a_foreign_batch():
    aflow = np.array([[[[1, np.nan, 4.6, 4.4]], [[0, 0, 0, 0]]]])
    xy1 = sample_matches({"aflow": aflow, "img2": torch.zeros(1, 3, 1, 5)}, 100).xy1
    assert set(xy1[0, :, 0].tolist()) == {0, 3}


def test_an_empty_mask_gives_a_finite_loss_and_gradients():
    maps = torch.rand(2, 4, 8, 8, requires_grad=True)
    aflow = torch.full((2, 2, 8, 8), torch.nan, requires_grad=True)
    xy1, xy2, valid = sample_matches({"aflow": aflow}, 5)
    loss = masked_mean((gather(maps, xy1) - gather(maps, xy2)).square(), valid) + warp(maps, aflow).sum()
    loss.backward()
    assert loss == 0
    assert not valid.any()
    assert not maps.grad.any()
    assert not aflow.grad.any()


def test_gather_on_values_worked_out_by_hand():
    maps = torch.tensor([[[[10, 20, 30], [40, 50, 60]]]], dtype=torch.uint8)
    xy = torch.tensor([[[0, 0], [1.5, 0], [2, 0.25], [-0.4, 1.5], [-0.6, 0], [torch.nan, 1], [torch.inf, 0]]])
    assert gather(maps, xy).flatten().tolist() == pytest.approx([10, 25, 37.5, 40, 0, 0, 0], abs=1e-4)


def test_half_precision_maps_are_read_at_full_precision_positions():
    maps = (torch.arange(1000) % 2).bfloat16()[None, None, None]
    with torch.autocast("cpu", torch.bfloat16):
        values = gather(maps, torch.tensor([[[901.0, 0], [902.25, 0]]]))
    assert values.dtype == torch.bfloat16
    assert values.flatten().tolist() == [1, 0.25]


@pytest.mark.parametrize("align_corners", [False, True])
def test_to_grid_suits_grid_sample(align_corners):
    maps = torch.arange(1.0, 13).view(1, 1, 3, 4)
    grid = to_grid(torch.tensor([[[[3, 0.5, torch.nan]], [[0, 2, 1]]]]), maps.shape[-2:], align_corners)
    values = torch.nn.functional.grid_sample(maps, grid, align_corners=align_corners)
    assert values.flatten().tolist() == pytest.approx([4, 9.5, 0], abs=1e-5)


def test_masked_mean():
    values = torch.tensor([[1, torch.nan, 5]], requires_grad=True)
    mean = masked_mean(values, torch.tensor([[1, 0, 1]]))
    mean.backward()
    assert mean == 3
    assert values.grad.tolist() == [[0.5, 0, 0.5]]
    # With as many channels as pairs, plain broadcasting would lay the mask along the wrong axis.
    assert masked_mean(torch.arange(4.0).view(2, 2, 1, 1), torch.tensor([True, False]).view(2, 1, 1)) == 0.5
    assert masked_mean(torch.ones(300, 300).half(), torch.ones(300, 300)) == 1
    with pytest.raises(ValueError, match="does not fit"):
        masked_mean(torch.ones(4, 1), torch.ones(4, 4))


def test_to_device_reaches_nested_values_and_checks_names():
    batch = to_device({"a": [np.ones(2), (torch.ones(1), "text")], "b": torch.ones(1)}, "meta", ["b"])
    assert batch["a"][0].is_meta
    assert batch["a"][1][0].is_meta
    assert batch["a"][1][1] == "text"
    assert not batch["b"].is_meta
    with pytest.raises(ValueError, match="Did you mean 'img1'"):
        to_device({"img1": torch.ones(1)}, "cpu", ["imag1"])


def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(RuntimeError, match="CUDA devices"):
        threaded_loader(mixed(), device=f"cuda:{torch.cuda.device_count()}")


def test_a_batch_is_copied_ahead_and_is_safe_before_it_is_used(monkeypatch):
    events = []

    class Stream:
        def __init__(self, device):
            self.device = "a device of this test"

        def record_event(self):
            return list(events)  # An event stands for all that was queued before it.

        def wait_event(self, earlier):
            events.extend(("arrived", number) for kind, number in earlier if kind == "copied")

    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "current_stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: events.append(("kept", int(tensor))))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: events.append(("copied", int(tensor))) or tensor)
    for number in map(int, transfer.prefetched(torch.arange(3), torch.device("cuda"))):
        assert ("arrived", number) in events
        assert ("kept", number) in events
        assert ("copied", min(number + 1, 2)) in events
        assert ("arrived", number + 1) not in events  # Waiting for the next batch would undo the overlap.


def test_profile_splits_waiting_from_training(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)

    def slow_batches():
        for k in range(9):
            clock[0] += 1
            yield k

    profiled = pairdata.profile(slow_batches())
    for k in profiled:
        clock[0] += 3
        if k == 3:
            break
    assert (profiled.waiting, profiled.total) == (4, 16)
    assert capsys.readouterr().out.startswith("25% ")


@needs_cuda
def test_profile_on_cuda():
    matrix = torch.ones(2048, 2048, device="cuda")
    profiled = pairdata.profile(range(20))
    assert_same([k for k in profiled if (matrix @ matrix).is_cuda], list(range(20)))
    assert 0 <= profiled.waiting < profiled.total


def test_a_mask_may_have_a_channel_axis():
    flow, mask = torch.ones(2, 2, 8, 8), torch.tensor([1, 0]).view(2, 1, 1, 1).expand(2, 1, 8, 8)
    batch = {"img1": torch.zeros(2, 3, 8, 8), "img2": torch.zeros(2, 3, 8, 8), "flow": flow, "mask": mask}
    assert torch.equal(pairdata.to_raft(batch)[2], flow * mask)
    assert metrics.end_point_error(flow * torch.tensor([1.0, 9]).view(2, 1, 1, 1), batch) == 0
