"""Batches lie in reused memory, and nobody who holds one can tell."""

import gc
import io
import itertools
import mmap
import os
import shutil
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import assert_same
from torch.utils.data import DataLoader, default_collate, get_worker_info

from pairdata import DemoImages, PairLoader, auto_pairs, collate, profile, threaded_loader
from pairdata.loading import memory

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

ROUTES = {
    "here": {},
    "threads": {"workers": 2, "backend": "thread"},
    "processes": {"workers": 2},
    "persistent": {"workers": 2, "persistent_workers": True},
}
every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
SIDE = 128


class Numbered:
    """Sample i is filled with i, so that a batch shows whether it has been overwritten."""

    def __init__(self, length=40):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, i):
        return {"img": torch.full((SIDE, SIDE), float(i)), "map": np.full((SIDE, SIDE), -i, np.int32), "index": i}


def numbered(route, length=40, **options):
    return threaded_loader(Numbered(length), batch_size=2, shuffle=False, **route, **options)


def is_batch(images, number):
    return bool((images[0] == 2 * number).all() and (images[1] == 2 * number + 1).all())


def warm(batches):
    """Run a pass, after which batches lie in reused memory."""
    for number, batch in enumerate(batches):
        assert is_batch(batch["img"], number)
        assert is_batch(-batch["map"], number)
    return batches


def shared_files():
    gc.collect()
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return [link for link in links if "/torch_" in link]


@pytest.fixture(autouse=True)
def no_blocks_from_other_tests(monkeypatch):
    monkeypatch.setattr(memory, "_pools", weakref.WeakValueDictionary())
    monkeypatch.setattr(memory, "_arrays_in_use", weakref.WeakValueDictionary())


@every_route
def test_memory_is_reused_from_pass_to_pass(route):
    batches, addresses, fillers = warm(warm(numbered(route))), [], []
    for batch in itertools.chain(batches, batches):
        addresses.append(batch["img"].data_ptr())
        # If a batch's memory were freed, these would take its place, and so no address could come twice by chance.
        fillers += [np.empty(batch["img"].nbytes, np.uint8), mmap.mmap(-1, batch["img"].nbytes)]
    assert len(addresses) == 40
    assert len(set(addresses)) <= 12


def saved_for_backward(images):
    weight = torch.ones(images.shape, requires_grad=True)
    loss = (weight * images).sum()
    return lambda: torch.autograd.grad(loss, weight)[0]


def array_of_a_sent_tensor(images):
    array = images.numpy()
    images.share_memory_()
    return lambda: array


def holding(view):
    return lambda images: (lambda held: lambda: held)(view(images))


@every_route
def test_what_is_held_is_never_overwritten(route):
    views = [
        lambda x: x,
        lambda x: x[:, 3:5],
        lambda x: x.detach().mT,
        lambda x: x.numpy()[:, ::2],
        np.from_dlpack,
        lambda x: torch.empty(0).set_(x.untyped_storage()).view(2, -1),
    ]
    holders = [*map(holding, views), saved_for_backward, array_of_a_sent_tensor]
    batches = warm(numbered(route))
    held = [hold(batch["img"]) for hold, batch in zip(holders, batches, strict=False)]
    gc.collect()
    for batch in batches:
        batch["img"].fill_(-1)  # Users may write into theirs.
    warm(batches)
    assert [is_batch(read(), number) for number, read in enumerate(held)] == [True] * len(holders)


@every_route
def test_abandoned_passes_do_not_disturb_later_ones(route):
    batches = warm(numbered(route))
    firsts = [next(iter(batches))["img"] for _ in range(3)]
    warm(batches)
    assert all(is_batch(images, 0) for images in firsts)


@pytest.mark.parametrize("route", ["here", "threads", "processes"])
def test_two_passes_at_once(route):
    batches = warm(numbered(ROUTES[route]))
    for number, (behind, ahead) in enumerate(zip(batches, itertools.islice(batches, 3, None), strict=False)):
        assert is_batch(behind["img"], number)
        assert is_batch(ahead["img"], number + 3)
    assert number == 16


def test_spawned_workers():
    loader = PairLoader(auto_pairs(DemoImages(12)), 96, seed=0)
    batches = threaded_loader(loader, False, 1, 2, False, multiprocessing_context="spawn", persistent_workers=True)
    for epoch in range(2):
        for number, batch in enumerate(batches):
            assert_same(batch, collate([loader[epoch, 2 * number + k] for k in range(2)]))


@every_route
@pytest.mark.parametrize("kind", ["crop", "no crop", "compact"])
def test_batches_are_those_of_a_plain_dataloader(route, kind):
    """Seven pairs end in a short batch. Elastic warps give some compact samples label maps, and not others."""
    jitter = {"distort": "RandomApply(RandomElastic(), 0.5)"} if kind == "compact" else {}
    crop = None if kind == "no crop" else 96
    loader = PairLoader(auto_pairs(DemoImages(7)), crop, what="aflow mask corres name index", seed=0, **jitter)
    batches = threaded_loader(loader.compact() if kind == "compact" else loader, batch_size=3, **route)
    workers = min(batches.num_workers, 1)
    plain = DataLoader(batches.dataset, 3, sampler=loader.sampler(), collate_fn=batches.collate_fn, num_workers=workers)
    for _ in range(2):
        assert_same(list(batches), list(plain))


class Unlike(Numbered):
    def __getitem__(self, i):
        return {"size": torch.full((SIDE + i // 2, SIDE), i), "type": np.full((SIDE, SIDE), [0, 1, 2.5][i])}


@every_route
def test_a_late_sample_of_another_size_or_type(route):
    batches = threaded_loader(Unlike(3), batch_size=3, shuffle=False, **route)
    for (batch,) in (batches, batches):
        assert [(len(rows), rows.unique().item()) for rows in batch["size"]] == [(SIDE, 0), (SIDE, 1), (SIDE + 1, 2)]
        assert batch["type"].flatten(1).unique(dim=1).tolist() == [[0], [1], [2.5]]


def odd_collate(samples):
    images = default_collate([sample["img"] for sample in samples])
    return SimpleNamespace(
        images=images,
        turned=images.mT,
        strided=images[:, ::2, 1],
        half=images.bfloat16(),
        array=images.numpy() + 1,
        empty=images[:0],
        scalar=images[1, 0, 0],
        sparse=torch.eye(2).to_sparse(),
    )


@every_route
def test_a_collate_fn_of_the_user(route):
    for number, batch in enumerate(numbered(route, collate_fn=odd_collate)):
        expected = odd_collate([Numbered()[2 * number + k] for k in range(2)])
        torch.testing.assert_close(vars(batch), vars(expected), rtol=0, atol=0)
        assert batch.turned.stride() == (SIDE * SIDE, 1, SIDE)


def shorten(_):
    get_worker_info().dataset.length = 7


class Length(Numbered):
    def __getitem__(self, i):
        return self.length


def test_worker_init_fn_sees_the_dataset():
    assert next(iter(threaded_loader(Length(), workers=1, worker_init_fn=shorten))).tolist() == [7]


@every_route
def test_saving_a_tensor_saves_nothing_else(route):
    file = io.BytesIO()
    torch.save(next(iter(warm(numbered(route))))["img"], file)
    assert file.tell() < 2 * SIDE * SIDE * 4 + 4096
    assert is_batch(torch.load(io.BytesIO(file.getvalue())), 0)


def check_later(inbox, go):
    images = inbox.get()
    sys.exit(0 if go.wait(60) and is_batch(images, 0) else 1)


@on_linux
@every_route
@pytest.mark.parametrize("way", ["sent", "inherited"])
def test_another_process_keeps_its_batch(route, way):
    context, batches = torch.multiprocessing.get_context("fork"), warm(numbered(route))
    inbox, go = context.SimpleQueue(), context.Event()
    held = [next(iter(batches))["img"]] if way == "inherited" else []
    child = context.Process(target=check_later, args=(SimpleNamespace(get=held.pop) if held else inbox, go))
    child.start()
    if way == "sent":
        inbox.put(next(iter(batches))["img"])
    held.clear()
    for batch in batches:
        batch["img"].fill_(-1)
    go.set()
    child.join()
    assert child.exitcode == 0


@on_linux
def test_both_sides_of_a_bare_fork_go_on_loading():
    batches = warm(numbered(ROUTES["processes"], timeout=30))
    if not (child := os.fork()):
        code = 1
        try:
            torch.set_num_threads(1)
            warm(batches)
            code = 0
        finally:
            os._exit(code)
    warm(batches)
    assert os.waitpid(child, 0)[1] == 0


@on_linux
def test_open_files_are_bounded_and_closed_with_the_loader():
    before = len(shared_files())
    batches = numbered(ROUTES["processes"], length=400)
    kept = list(batches)
    assert len(shared_files()) - before <= 32 + 7
    assert all(is_batch(batch["img"], number) for number, batch in enumerate(kept))
    del kept
    assert 0 < len(shared_files()) - before <= 7
    del batches
    assert len(shared_files()) == before


@on_linux
def test_a_loader_keeps_the_blocks_until_it_is_dropped():
    before, loader = len(shared_files()), PairLoader(auto_pairs(DemoImages(4)), 96)
    assert len(list(threaded_loader(loader, workers=1))) == 4
    assert len(shared_files()) > before
    del loader
    assert len(shared_files()) == before


@on_linux
def test_without_room_in_shared_memory(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.warns(UserWarning, match="backend='thread'"):
        warm(numbered(ROUTES["processes"]))


SMALL_SHM = """
import pytest, torch, pairdata as p
loader = p.PairLoader(p.auto_pairs(p.DemoImages(8)), 256, seed=0)
for device in (None, "cpu"):
    with pytest.warns(UserWarning, match="backend='thread'"):
        batches = list(p.threaded_loader(loader, False, 2, 4, False, device=device, timeout=30))
    assert torch.allclose(batches[1]["img2"][3], loader[7]["img2"], atol=0.05)
if torch.__version__ >= "2.14":  # Earlier versions may crash in the user's own call.
    with pytest.raises(RuntimeError, match="backend='thread'"):
        list(p.threaded_loader(loader, False, 1, 4, collate_fn=torch.utils.data.default_collate, timeout=30))
"""


@on_linux
def test_with_a_shared_memory_of_one_megabyte():
    private = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none /dev/shm && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs a private mount namespace")
    done = subprocess.run([*private, sys.executable, "-c", SMALL_SHM], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


class OnSecondGpu(torch.Tensor):
    is_cuda, device = True, torch.device("cuda:1")


@pytest.mark.parametrize(("batch", "gpu"), [({"img1": [OnSecondGpu()]}, 1), (torch.zeros(1), 2)], ids=["own", "in use"])
def test_profile_records_on_the_gpu_that_trains(monkeypatch, batch, gpu):
    streams = []
    event = SimpleNamespace(record=streams.append, query=lambda: True, synchronize=list, elapsed_time=lambda _: 1.0)
    fakes = {
        "is_initialized": lambda: True,
        "current_device": lambda: 0,
        "device_count": lambda: 3,
        "memory_reserved": lambda index: index == 2,
        "current_stream": lambda index: index,
        "Event": lambda enable_timing: event,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    assert len(list(profile([batch, batch]))) == 2
    assert streams == [gpu] * 4
