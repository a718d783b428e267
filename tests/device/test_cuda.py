"""What only a real GPU can show: streams, waits, TF32 and assertions on the device."""

import contextlib
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import needs_cuda
from scene import frames
from torch.utils._pytree import tree_leaves

import pairdata
from pairdata import PairLoader, PosedFrames, collate, metrics, recipes, threaded_loader, to_device
from pairdata.labelling.steps import FlowModel
from pairdata.loading.transfer import prefetched

pytestmark = needs_cuda

CUDA = torch.device("cuda")
MAPS = "aflow flow mask visible aflow21 mask21 visible21 real1 real2"
POSES = "K1 K2 T_1to2 depth1 depth2"


def keep_busy(seconds):
    """Queue about that much work on the current stream, at 2 GHz. Slower GPUs take longer."""
    torch.cuda._sleep(int(seconds * 2e9))  # noqa: SLF001


@contextlib.contextmanager
def waits_refused():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@contextlib.contextmanager
def never_waiting():
    """torch refuses the waits that it knows of. Any other would outlast the work that is queued here."""
    keep_busy(1)
    queued = torch.cuda.current_stream().record_event()
    with waits_refused():
        yield
    if queued.query():
        raise RuntimeError("the host and the GPU were synchronized")


@pytest.fixture
def coarse_arithmetic():
    """The settings of a fast trainer."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    with torch.autocast("cuda", torch.bfloat16):
        yield
    torch.set_float32_matmul_precision(before)


@pytest.fixture(scope="module")
def posed(tmp_path_factory):
    pairs = PosedFrames(*frames(tmp_path_factory.mktemp("posed"), panel=True), depth_scale=1)
    return PairLoader(pairs, (100, 132), distort="ColorJitter(0.3, 0.3)", what=f"{MAPS} {POSES}", seed=0)


def numbered(count):
    """Batches of 256 MB, whose copies take far longer than a launch."""
    return [{"values": torch.full((1 << 26,), k + 1, dtype=torch.int32).pin_memory()} for k in range(count)]


@pytest.mark.parametrize("step", [0, 0.05], ids=["training outruns the copies", "the copies outrun training"])
def test_a_prefetched_batch_is_whole_when_it_is_read(step):
    batches = numbered(6)
    for order in (1, -1):  # The first pass allocates memory and loads kernels, which waits, and so hides a race.
        last = []
        for batch in prefetched(batches[::order], CUDA):
            keep_busy(step)
            last.append(batch["values"][-1].clone())
        assert torch.stack(last).tolist() == [1, 2, 3, 4, 5, 6][::order]


def test_later_epochs_reserve_no_more_memory():
    batches, reserved = numbered(3), []
    for _ in range(4):
        sum(1 for _ in prefetched(batches, CUDA))
        torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[3] == reserved[1]


def test_the_next_batch_is_copied_while_this_one_trains():
    batches = numbered(3)
    list(prefetched(batches, CUDA))
    torch.cuda.synchronize()
    for batch in batches:
        batch["values"].add_(10)
    arriving = prefetched(batches, CUDA)
    next(arriving)
    keep_busy(2)
    trained = torch.cuda.current_stream().record_event()
    with torch.cuda.stream(torch.cuda.Stream()):  # A stream that is not held up, to look from.
        assert [batch["values"][-1].item() for batch in arriving] == [12, 13]
    assert not trained.query()


@pytest.mark.parametrize("backend", ["process", "thread"])
@pytest.mark.parametrize("recipe", [recipes.r2d2, recipes.lightglue, recipes.raft])
def test_a_recipe_finishes_as_in_the_workers_while_the_gpu_lags(photos, recipe, backend, coarse_arithmetic):
    loader = recipe(pairdata.Mix([pairdata.auto_pairs(pairdata.ImgFolder(photos))], length=24), norm=None, seed=0)
    kept = []
    for batch in threaded_loader(loader, threads=2, batch_size=2, device="cuda", backend=backend):
        kept.append(batch)
        keep_busy(0.05)
    for batch, expected in zip(kept, threaded_loader(loader, batch_size=2), strict=True):
        for key, value in expected.items():
            found = batch[key].cpu()
            if value.dtype == torch.bool:  # A pixel's centre may lie on an edge, to within rounding.
                assert (found != value).sum() <= 2, key
            else:
                differs = ~torch.isclose(found.float(), value.float(), 0, 2 if "img" in key else 1e-3, equal_nan=True)
                assert differs.sum() <= 4 * ("flow" in key), key


def everything(batch, points):
    """The results of each helper, metric and exporter."""
    batch = {**batch, "homography": torch.eye(3, device=points.device).expand(len(points), 3, 3)}
    xy1, xy2, valid = pairdata.sample_matches(batch, 64, torch.Generator().manual_seed(0))
    return [
        valid,
        pairdata.gather(batch["depth2"][:, None], xy2),
        pairdata.masked_mean(pairdata.warp(batch["depth2"][:, None], batch["aflow"]), batch["visible"]),
        pairdata.to_grid(batch["aflow"], (100, 132)),
        pairdata.epipolar_distance(xy1, xy2 + 1, batch),
        pairdata.match_keypoints(torch.cat([xy1.cummax(1).values + 0.3, points], 1), points, batch),
        pairdata.coarse_matches(batch),
        metrics.mean_matching_accuracy(xy1 + 0.2, xy2 + 2, batch),
        metrics.repeatability(points, points, batch),
        metrics.end_point_error(batch["flow"].nan_to_num() + 1, batch),
        metrics.corner_error(batch["homography"], batch["K1"], 9),
        pairdata.to_raft(batch, pad=True),
        pairdata.to_loftr(batch),
        pairdata.to_roma(batch),
        pairdata.to_gluefactory(batch),
    ]


@pytest.mark.parametrize("deterministic", [False, True])
def test_helpers_metrics_and_exporters_give_what_they_give_on_the_cpu(posed, deterministic, coarse_arithmetic):
    batch = collate([posed[epoch, 0] for epoch in range(3)])
    points = torch.rand(3, 200, 2, generator=torch.Generator().manual_seed(0)) * 96
    torch.use_deterministic_algorithms(deterministic)
    try:
        found = tree_leaves(everything(*to_device((batch, points), "cuda")))
    finally:
        torch.use_deterministic_algorithms(False)
    for value, expected in zip(found, tree_leaves(everything(batch, points)), strict=True):
        if torch.is_tensor(value):
            assert value.is_cuda
            torch.testing.assert_close(value.cpu(), expected, atol=1e-3, rtol=1e-5, equal_nan=True)


def pinned_batch(loader):
    batch = collate([loader.compact()[k, 0] for k in range(8)])
    return {key: value.pin_memory() if torch.is_tensor(value) else value for key, value in batch.items()}


@pytest.mark.parametrize("recipe", [recipes.r2d2, recipes.lightglue, recipes.raft])
def test_finishing_never_waits(recipe):
    loader = recipe(crop=96, seed=0)
    batch = pinned_batch(loader)
    loader.finish(to_device(batch, "cuda"))  # Loading a kernel for the first time waits.
    with never_waiting():
        loader.finish(to_device(batch, "cuda"))


def test_helpers_metrics_and_exporters_never_wait(posed):
    batch, points = posed.finish(to_device(pinned_batch(posed), "cuda")), torch.rand(8, 50, 2, device="cuda") * 96
    with waits_refused():  # They take more launches than CUDA queues, so they cannot all run ahead of the GPU.
        everything(batch, points)


@pytest.mark.parametrize("wait", [lambda: torch.ones(1, device="cuda").item(), lambda: torch.cuda.synchronize()])
def test_a_planted_wait_is_noticed(wait):
    with pytest.raises(RuntimeError, match="synchroniz"), never_waiting():
        wait()


def test_the_device_refuses_a_batch_that_would_be_mislabelled():
    script = (
        "import torch; from pairdata import *\n"
        f"loader = PairLoader(auto_pairs(DemoImages(1)), 32, what={POSES!r})\n"
        "to_loftr(to_device(collate([loader[0]]), 'cuda')); torch.cuda.synchronize()"
    )  # In another process, since the assertion leaves CUDA unusable.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode and "to_loftr: a pair has no pose" in done.stderr, done.stderr


@pytest.mark.parametrize(("busy", "low", "high"), [(0, 0.8, 1), (0.1, 0, 0.2)])
def test_profile_counts_only_the_waits_that_leave_the_gpu_idle(busy, low, high):
    ready = torch.ones(1, device="cuda")
    keep_busy(0)
    torch.cuda.synchronize()
    profiled = pairdata.profile(time.sleep(0.02) or ready for _ in range(10))
    for _ in profiled:
        keep_busy(busy)
    assert low <= profiled.share <= high


class NoisyFlow(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, first, second):
        assert first.is_cuda and second.is_cuda
        return self.gain * torch.rand_like(first[:2])


def test_a_model_is_scored_and_labels_on_its_gpu_and_leaves_the_generator_alone():
    model, pairs = NoisyFlow().cuda(), PairLoader(pairdata.auto_pairs(pairdata.DemoImages(2)), 64, seed=0)
    frame = np.zeros((32, 48, 3), np.uint8)
    results = []
    for seed in (1, 2):
        torch.cuda.manual_seed(seed)
        before = torch.cuda.get_rng_state()
        results.append((pairdata.evaluate(pairs, model, "flow")["epe"], FlowModel(model, "noisy")(frame, frame).sum()))
        assert torch.equal(torch.cuda.get_rng_state(), before)
    assert results[0] == results[1]
