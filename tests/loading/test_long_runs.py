"""Order, ranks, resuming, mixing and clean shutdown."""

import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest
import torch
from helpers import Images, assert_same, reference, save, waves

from pairdata import DemoImages, ImgFolder, Mix, PairLoader, TransformedPairs, auto_pairs, collate, threaded_loader
from pairdata.datasets.pairs import identify
from pairdata.loading.mix import pairs_of

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def make(count=7, seed=0, **options):
    return reference(DemoImages(count), crop=16, what="index homography", seed=seed, **options)


def stream(batches):
    """Each sample's index and jitter."""
    return [
        (i, *m.flatten().tolist())
        for batch in batches
        for i, m in zip(batch["index"].tolist(), batch["homography"], strict=True)
    ]


@pytest.fixture
def as_rank(monkeypatch):
    def become(rank, world):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(world))

    return become


@pytest.mark.parametrize("workers", [{}, {"workers": 2}, {"workers": 3, "backend": "thread"}])
def test_resuming_from_every_step_of_two_epochs(workers):
    original = threaded_loader(make(), workers=1, batch_size=3, device="cpu")
    states, history = [original.state_dict()], []
    for _ in range(4):
        for batch in original:
            history.append(batch)
            states.append(json.loads(json.dumps(original.state_dict())))
    for step, state in enumerate(states[:7]):
        resumed = threaded_loader(make(), batch_size=3, device="cpu", **workers)
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert_same(list(resumed), history[step : step // 3 * 3 + 3])
        assert_same(next(iter(resumed)), history[step // 3 * 3 + 3])


def test_a_version_1_state_still_means_the_same():
    state = {
        "version": 1,
        "epoch": 2,
        "consumed": 3,
        "order": 0,
        "length": 7,
        "dataset": 694958410,
        "seed": 0,
        "shuffle": 1,
    }
    batches = threaded_loader(make())
    batches.load_state_dict(state)
    batches.set_epoch(2)
    assert [batch["index"].item() for batch in batches] == [2, 5, 1, 6]


def test_an_unseeded_run_resumes_its_order():
    original, resumed = (threaded_loader(make(seed=None)) for _ in range(2))
    seen = [next(iter(original))["index"].item()]
    resumed.load_state_dict(original.state_dict())
    assert sorted(seen + [batch["index"].item() for batch in resumed]) == list(range(7))


def test_a_state_of_something_else_is_refused():
    state = threaded_loader(make()).state_dict()
    others = [
        (make(8), "different dataset"),
        (reference(DemoImages(7, 1), seed=0), "different dataset"),
        (make(seed=1), "seed"),
    ]
    for loader, message in others:
        with pytest.raises(ValueError, match=message):
            threaded_loader(loader).load_state_dict(state)
    for change, message in (({"version": 2}, "version 2"), ({"consumed": -1}, "consumed"), ({"shuffle": 0}, "shuffle")):
        with pytest.raises(ValueError, match=message):
            threaded_loader(make()).load_state_dict(state | change)


@pytest.mark.parametrize("count", [2, 12, 13, 16])
@pytest.mark.parametrize(("shuffle", "drop_last"), [(True, False), (True, True), (False, False)])
def test_ranks_split_one_order(as_rank, count, shuffle, drop_last):
    whole, ranks = stream(threaded_loader(make(count), shuffle=shuffle)), []
    for rank in range(3):
        as_rank(rank, 3)
        batches = threaded_loader(make(count), batch_size=2, shuffle=shuffle, drop_last=drop_last)
        ranks.append(list(batches))
        assert len(ranks[-1]) == len(batches)
    merged = [sample for k in range(count) for own in map(stream, ranks) for sample in own[k : k + 1]]
    if shuffle:
        assert len(set(map(len, ranks))) == 1
    expected = count // 6 * 6 if drop_last else {2: 3, 13: 15}.get(count, count) if shuffle else count
    assert merged == (whole * 2)[:expected]


def test_unseeded_ranks_share_the_order_but_no_jitter(as_rank):
    orders, jitters = [], []
    for rank in range(2):
        as_rank(rank, 2)
        torch.manual_seed(rank)
        orders += [index for _, index in make(8, None).sampler()]
        torch.manual_seed(0)
        jitters += stream([collate([make(seed=None)[0]])])
    assert sorted(orders) == list(range(8))
    assert jitters[0] != jitters[1]
    assert len(make().sampler(False, rank=0, world_size=1)) == 7


TORCHRUN = "-m torch.distributed.run --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
RANK_SCRIPT = """
import sys, torch, pairdata
torch.distributed.init_process_group("gloo")
loader = pairdata.PairLoader(pairdata.auto_pairs(pairdata.DemoImages(12)), 16, what="index homography", seed=0)
batches, steps = pairdata.threaded_loader(loader, workers=1, batch_size=2), []
for epoch in range(2):
    for batch in batches:
        torch.distributed.barrier()
        steps.append((batch, batches.state_dict()))
torch.save(steps, f"{sys.argv[1]}/{torch.distributed.get_rank()}.pt")
torch.distributed.destroy_process_group()
"""


def test_two_torchrun_ranks_against_one(tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [
            sys.executable,
            *TORCHRUN.split(),
            "--local-addr=127.0.0.1",
            save(tmp_path / "rank.py", RANK_SCRIPT),
            tmp_path,
        ],
        check=True,
        timeout=200,
        env=environment,
    )
    (batches0, states0), (batches1, states1) = (
        zip(*torch.load(tmp_path / f"{rank}.pt"), strict=True) for rank in (0, 1)
    )
    single = threaded_loader(PairLoader(auto_pairs(DemoImages(12)), 16, what="index homography", seed=0), batch_size=4)
    expected = [*single, *single]
    for whole, *halves in zip(expected, batches0, batches1, strict=True):
        assert_same(halves, [{key: value[rank::2] for key, value in whole.items()} for rank in (0, 1)])
    assert states0 == states1
    single.load_state_dict(states0[3])
    assert_same(list(single), expected[4:])


class Fatal(Images):
    def get_image(self, i):
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_ends_in_an_error():
    with pytest.raises(RuntimeError, match="worker"):
        list(threaded_loader(reference(Fatal(None)), workers=1, timeout=60))


@pytest.mark.parametrize("backend", ["process", "thread"])
def test_leaving_a_loop_early_leaks_nothing(photos, tmp_path, backend):
    def leave_early():
        for _ in batches:
            break

    def held():
        return threading.active_count(), len(multiprocessing.active_children()), len(os.listdir("/dev/fd"))

    batches = threaded_loader(reference(ImgFolder(photos), cache=tmp_path), workers=2, backend=backend, device="cpu")
    leave_early()
    leave_early()  # Sending the first block to a worker starts one thread of multiprocessing, which stays.
    gc.collect()
    before = held()
    gc.disable()  # It must not take the collector's luck.
    try:
        for _ in range(4):
            leave_early()
        for _ in range(100):  # Queues close their pipes from threads of their own, a moment later.
            if all(now <= then for now, then in zip(held(), before, strict=True)):
                return
            time.sleep(0.05)
    finally:
        gc.enable()
    pytest.fail(f"threads, processes and descriptors went from {before} to {held()}")


def test_an_epoch_with_corrupt_files_has_full_batches(tmp_path):
    for k in range(60):
        save(tmp_path / f"{k:02d}.jpg", "corrupt" if k % 20 == 7 else waves((64, 64)))
    loader = reference(ImgFolder(tmp_path), crop=16, on_error="resample", cache=tmp_path / "cache")
    assert [len(batch["img1"]) for batch in threaded_loader(loader, workers=2, batch_size=10)] == [10] * 6
    assert [f"{k:02d}.jpg" in line for k, line in zip((7, 27, 47), loader.skipped, strict=True)] == [True] * 3


def test_a_saved_list_walks_no_directory(tmp_path, monkeypatch):
    for name in ("a b.png", "#1.png", "sub/é.png"):
        save(tmp_path / name, waves((8, 8)))
    ImgFolder(tmp_path, recursive=True).save_list(tmp_path / "list.txt")
    assert (tmp_path / "list.txt").read_text() == "# pairdata image list, version 1\n./#1.png\na b.png\nsub/é.png\n"
    (tmp_path / "typed.txt").write_bytes("./#1.png\r\n\r\n a b.png \r\nsub\\é.png".encode("utf-16"))
    monkeypatch.setattr(os, "scandir", None)
    for name in ("list.txt", "typed.txt"):
        assert ImgFolder(tmp_path, tmp_path / name).imgs == ["#1.png", "a b.png", "sub/é.png"]


@pytest.mark.parametrize("of_loaders", [False, True])
def test_a_mix_keeps_its_weights_and_reaches_every_pair(of_loaders):
    members, options = (
        [auto_pairs(DemoImages(2, 0)), auto_pairs(DemoImages(10, 1))],
        {"crop": 16, "what": "name homography", "seed": 0},
    )
    mix = Mix(
        [PairLoader(member, **options) for member in members] if of_loaders else members, weights=[3, 1], length=8
    )
    batches = threaded_loader(mix if of_loaders else PairLoader(mix, **options), batch_size=8)
    epochs = [batch for _ in range(5) for batch in batches]
    assert all(Counter(name[:6] for name in batch["name"]) == {"demo-0": 6, "demo-1": 2} for batch in epochs)
    assert len({name for batch in epochs for name in batch["name"]}) == 12
    assert len({tuple(matrix.flatten().tolist()) for batch in epochs for matrix in batch["homography"]}) == 40


@pytest.mark.parametrize(
    ("weights", "length"),
    [([99, 1], 5), ([1, 1], 3), ([1, 1, 1], 1), ([0.6, 0.004, 0.396], 7), ([1, 2, 0, 5, 0], 4), ([3, 1, 1, 1, 4], 2)],
)
def test_a_mix_carries_remainders_over_and_each_member_goes_on(weights, length):
    mix = Mix([auto_pairs(DemoImages(5, k)) for k in range(len(weights))], weights, length)
    seen = [[] for _ in weights]
    for epoch in range(300):
        for i in range(length):
            name = identify(mix, i, epoch).name
            seen[int(name[5])].append(name)
        due = [(epoch + 1) * length * weight / sum(weights) for weight in weights]
        assert [len(names) for names in seen] == pytest.approx(due, abs=1)
    assert len(mix) == length
    for names, weight in zip(seen, weights, strict=True):
        assert len(set(names[:5])) == (5 if weight else 0)
        assert names[5:] == names[:-5]


def test_a_small_weight_reaches_batches_and_bare_indices():
    def rare(samples):
        return sum(sample["name"].startswith("demo-1") for sample in samples)

    def mix(seed):
        members = [PairLoader(auto_pairs(DemoImages(2, k)), 8, what="name", seed=seed) for k in (0, 1)]
        return Mix(members, [9, 1], 2)

    seeded, fresh = mix(0), mix(None)
    assert rare(seeded[epoch, i] for epoch in range(20) for i in (0, 1)) == 4
    torch.manual_seed(0)
    assert 8 <= rare(fresh[1] for _ in range(100)) <= 35
    assert str(seeded).endswith("weights=[1.8, 0.2], length=2)")


def test_a_member_that_the_first_epoch_lacks_is_not_forgotten():
    mix = Mix([auto_pairs(DemoImages(4, 0)), auto_pairs(DemoImages(3, 1))], [99, 1], 4)
    assert pairs_of(mix).npairs == pairs_of(PairLoader(TransformedPairs(mix, "RandomFlip()"))).npairs == 7
    with pytest.warns(UserWarning, match="Split the members before"):
        mix.split(0.5)


def test_a_mix_of_loaders_keeps_compact_and_resume():
    def batches(**options):
        return threaded_loader(
            Mix([make(3, norm=None), make(4, 1, norm=None, distort="RandomRotation(90)")], length=9),
            batch_size=3,
            **options,
        )

    original, resumed = batches(), batches(device="cpu", workers=1)
    running = iter(original)
    next(running)
    resumed.load_state_dict(original.state_dict())
    for found, expected in zip(resumed, running, strict=True):
        assert stream([found]) == stream([expected])
        assert (found["img2"].int() - expected["img2"]).abs().max() <= 2


def test_a_split_of_a_mix_does_not_leak_in_later_epochs():
    parts = Mix([auto_pairs(DemoImages(10))], length=4).split(0.5)
    first, second = (
        {PairLoader(part, 16, what="name", seed=0)[epoch, i]["name"] for epoch in range(5) for i in (0, 1)}
        for part in parts
    )
    assert not first & second


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Mix([make(), make().dataset]), "not some of each"),
        (lambda: Mix([make(), make()], weights=[1]), "weights must be 2"),
        (lambda: Mix([make(), make()], weights=[1, -1]), "weights"),
        (lambda: Mix([make(), reference(DemoImages())]), "same `what`"),
        (lambda: Mix([make(), make(norm=None)]).compact(), "same `norm`"),
    ],
)
def test_bad_mixes(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
