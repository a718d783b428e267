"""The device stage on a real GPU: streams, waits, TF32 and assertions on the device.

Each test that can also runs on the CPU, with the GPU's own checks left out. A mistake in a test then shows without one.
"""

import contextlib
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import every_helper, needs_cuda, posed_loader
from torch.utils._pytree import tree_leaves

import pairdata
from pairdata import PairLoader, collate, recipes, threaded_loader, to_device
from pairdata.labelling.steps import FlowModel
from pairdata.loading.transfer import prefetched

CUDA = torch.device("cuda")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device(request.param)


def keep_busy(seconds, device=CUDA):
    """Queue about that much work on the current stream, at 2 GHz. Slower GPUs take longer."""
    if device.type == "cuda":
        torch.cuda._sleep(int(seconds * 2e9))  # noqa: SLF001


def pinned(tensor, device):
    return tensor.pin_memory() if device.type == "cuda" else tensor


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
def coarse_arithmetic(device):
    """The settings of a fast trainer."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    with torch.autocast(device.type, torch.bfloat16):
        yield
    torch.set_float32_matmul_precision(before)


@contextlib.contextmanager
def deterministic_algorithms(is_on=True):
    torch.use_deterministic_algorithms(is_on)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.fixture(scope="module")
def posed(tmp_path_factory):
    return posed_loader(tmp_path_factory.mktemp("posed"))


def numbered(count, device=CUDA):
    """On CUDA these are batches of 256 MB, whose copies take far longer than a launch."""
    length = 1 << 26 if device.type == "cuda" else 4
    return [{"values": pinned(torch.full((length,), k + 1, dtype=torch.int32), device)} for k in range(count)]


@pytest.mark.parametrize("step", [0, 0.05], ids=["training outruns the copies", "the copies outrun training"])
def test_a_prefetched_batch_is_whole_when_it_is_read(step, device):
    batches = numbered(6, device)
    for order in (1, -1):  # The first pass allocates memory and loads kernels, which waits, and so hides a race.
        last = []
        for batch in prefetched(batches[::order], device):
            keep_busy(step, device)
            last.append(batch["values"][-1].clone())
        assert torch.stack(last).tolist() == [1, 2, 3, 4, 5, 6][::order]


@needs_cuda
def test_later_epochs_reserve_no_more_memory():
    batches, reserved = numbered(3), []
    for _ in range(4):
        sum(1 for _ in prefetched(batches, CUDA))
        torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[3] == reserved[1]


@needs_cuda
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
def test_a_recipe_finishes_as_in_the_workers_while_the_device_lags(photos, recipe, backend, device, coarse_arithmetic):
    length = 24 if device.type == "cuda" else 4
    loader = recipe(pairdata.Mix([pairdata.auto_pairs(pairdata.ImgFolder(photos))], length=length), norm=None, seed=0)
    kept = []
    for batch in threaded_loader(loader, threads=2, batch_size=2, device=device, backend=backend):
        kept.append(batch)
        keep_busy(0.05, device)
    for batch, expected in zip(kept, threaded_loader(loader, batch_size=2), strict=True):
        for key, value in expected.items():
            found = batch[key].cpu()
            if value.dtype == torch.bool:  # A pixel's centre may lie on an edge, to within rounding.
                assert (found != value).sum() <= 2, key
            else:
                differs = ~torch.isclose(found.float(), value.float(), 0, 2 if "img" in key else 1e-3, equal_nan=True)
                assert differs.sum() <= 4 * ("flow" in key), key


@pytest.mark.parametrize("deterministic", [False, True])
def test_helpers_metrics_and_exporters_give_the_same_under_a_fast_trainer(posed, deterministic, device, request):
    batch = collate([posed[epoch, 0] for epoch in range(3)])
    points = torch.rand(3, 200, 2, generator=torch.Generator().manual_seed(0)) * 96
    on_the_cpu = tree_leaves(every_helper(batch, points))
    request.getfixturevalue("coarse_arithmetic")
    with deterministic_algorithms(deterministic):
        found = tree_leaves(every_helper(*to_device((batch, points), device)))
    for value, expected in zip(found, on_the_cpu, strict=True):
        if torch.is_tensor(value):
            assert value.device.type == device.type
            torch.testing.assert_close(value.cpu(), expected, atol=1e-3, rtol=1e-5, equal_nan=True)


def gradients(batch):
    """Of a loss through each differentiable helper: for the maps that it reads, and for the predicted positions."""
    xy1, xy2, valid = pairdata.sample_matches(batch, 64, torch.Generator().manual_seed(0))
    maps, predicted = batch["img2"].clone().requires_grad_(), (xy2 + 0.7).requires_grad_()
    flow = torch.ones_like(batch["flow"], requires_grad=True)
    distance = pairdata.epipolar_distance(xy1, predicted, batch)
    loss = (
        pairdata.masked_mean(pairdata.warp(maps, batch["aflow"]).square(), batch["visible"])
        + pairdata.masked_mean(pairdata.gather(maps, predicted).square(), valid)
        + pairdata.masked_mean(distance, distance.isfinite())
        + pairdata.metrics.end_point_error(flow, batch)
    )
    return torch.autograd.grad(loss, [maps, predicted, flow])


def test_gradients_are_finite_and_the_same_under_a_fast_trainer(posed, device, request):
    batch = collate([posed[epoch, 0] for epoch in range(2)])
    on_the_cpu = gradients(batch)
    request.getfixturevalue("coarse_arithmetic")
    for found, expected in zip(gradients(to_device(batch, device)), on_the_cpu, strict=True):
        assert expected.any()
        torch.testing.assert_close(found.cpu(), expected, atol=1e-5, rtol=1e-3)


def test_the_backward_pass_of_sampling_is_deterministic_only_on_the_cpu(posed, device):
    """docs/device.md says so. If torch gains a deterministic `grid_sample`, this fails, and the docs can drop that."""
    batch = to_device(collate([posed[0]]), device)
    refusal = pytest.raises(RuntimeError, match="deterministic") if device.type == "cuda" else contextlib.nullcontext()
    with deterministic_algorithms(), refusal:
        assert all(map(torch.equal, gradients(batch), gradients(batch)))


def pinned_batch(loader, device):
    batch = collate([loader.compact()[k, 0] for k in range(8)])
    return {key: pinned(value, device) if torch.is_tensor(value) else value for key, value in batch.items()}


@pytest.mark.parametrize("recipe", [recipes.r2d2, recipes.lightglue, recipes.raft])
def test_finishing_never_waits(recipe, device):
    loader = recipe(crop=96, seed=0)
    batch = pinned_batch(loader, device)
    first = loader.finish(to_device(batch, device))  # Loading a kernel for the first time waits.
    with never_waiting() if device.type == "cuda" else contextlib.nullcontext():
        second = loader.finish(to_device(batch, device))
    assert torch.equal(first["img2"], second["img2"])


def test_helpers_metrics_and_exporters_never_wait(posed, device):
    batch = posed.finish(to_device(pinned_batch(posed, device), device))
    points = torch.rand(8, 50, 2, device=device) * 96
    # They take more launches than CUDA queues, so they cannot all run ahead of the GPU.
    with waits_refused() if device.type == "cuda" else contextlib.nullcontext():
        valid, *_ = every_helper(batch, points)
    assert valid.all()


@needs_cuda
@pytest.mark.parametrize("wait", [lambda: torch.ones(1, device="cuda").item(), lambda: torch.cuda.synchronize()])
def test_a_planted_wait_is_noticed(wait):
    with pytest.raises(RuntimeError, match="synchroniz"), never_waiting():
        wait()


def test_the_device_refuses_a_batch_that_would_be_mislabelled(device):
    script = (
        "from pairdata import *\n"
        "loader = PairLoader(auto_pairs(DemoImages(1)), 32, what='K1 K2 T_1to2 depth1 depth2')\n"
        f"to_loftr(to_device(collate([loader[0]]), {device.type!r}))['K0'].cpu()"
    )  # In another process, since the assertion leaves CUDA unusable.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert done.returncode
    assert "to_loftr: a pair has no pose" in done.stderr


@needs_cuda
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
        assert first.device == second.device == self.gain.device
        return self.gain * torch.rand_like(first[:2])


def scores_and_labels_after(seed, generator, device):
    model, pairs = NoisyFlow().to(device), PairLoader(pairdata.auto_pairs(pairdata.DemoImages(2)), 64, seed=0)
    frame = np.zeros((32, 48, 3), np.uint8)
    before = generator.manual_seed(seed).get_state()
    results = pairdata.evaluate(pairs, model, "flow")["epe"], FlowModel(model, "noisy")(frame, frame).sum()
    assert torch.equal(generator.get_state(), before)
    return results


def test_a_model_is_scored_and_labels_on_its_device_and_leaves_the_generator_alone(device):
    generator = torch.default_generator
    if device.type == "cuda":
        torch.cuda.init()
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
    assert scores_and_labels_after(1, generator, device) == scores_and_labels_after(2, generator, device)


def test_a_gpus_generator_is_seeded_for_the_model_and_put_back(monkeypatch):
    """A generator on the CPU takes the place of CUDA's."""
    generator, frame = torch.Generator(), np.zeros((8, 8, 3), np.uint8)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "default_generators", (generator,))
    model, flows = FlowModel(lambda a, b: torch.rand(2, 8, 8, generator=generator), "noisy"), []
    for seed in (1, 2):
        before = generator.manual_seed(seed).get_state()
        flows.append(model(frame, frame))
        assert torch.equal(generator.get_state(), before)
    assert np.array_equal(*flows)
