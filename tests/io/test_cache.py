import errno
import gc
import multiprocessing
import os
import shutil
import signal
import struct
import time

import cv2
import numpy as np
import pytest
from helpers import REAL, assert_same, real_pair, reference, save, waves

from pairdata import Cache, ImgFolder, PairList, PairLoader, threaded_loader
from pairdata.cli import main
from pairdata.io.cache.entry import Entry

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def folder(photos, tmp_path):
    shutil.copytree(photos, tmp_path / "photos")
    save(tmp_path / "photos/6.png", waves((1301, 907), 90))
    return tmp_path / "photos"


def epochs(folder, count=2, **options):
    loader = reference(ImgFolder(folder), crop=48, scale="RandomScale(0.3, 1.0)", seed=0, **options)
    return [loader[epoch, i] for epoch in range(count) for i in range(len(loader))]


def entries(cache):
    return sorted(cache.rglob("*.entry"))


def forbid_decoding(monkeypatch):
    monkeypatch.setattr(cv2, "imdecode", None)
    monkeypatch.setattr("simplejpeg.decode_jpeg", None)
    monkeypatch.setattr("pairdata.io.arrays.containers._rest", None)


def test_samples_are_the_same_cold_warm_and_without_a_cache(folder, tmp_path, monkeypatch):
    expected, before = epochs(folder, 6), sorted(folder.rglob("*"))
    assert_same(epochs(folder, 1, cache=tmp_path / "cache"), expected[:7])
    forbid_decoding(monkeypatch)
    assert_same(epochs(folder, 6, cache=tmp_path / "cache"), expected)
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize("sample", sorted(REAL.keys() - {"graf 1-6", "leuven 1-6", "Venus"}))
def test_every_adapter_reads_from_the_cache(data, tmp_path, monkeypatch, sample):
    pair, options = (
        real_pair(data, sample),
        {"crop": 96, "scale": "RandomScale(0.4, 1.0)", "what": "aflow visible depth2", "seed": 0},
    )
    expected = [PairLoader(pair, **options)[epoch, 0] for epoch in (0, 1)]
    cached = PairLoader(pair, cache=tmp_path, **options)
    assert_same(cached[0], expected[0])
    forbid_decoding(monkeypatch)
    assert_same([cached[0, 0], cached[1, 0]], expected)


def test_a_changed_source_is_read_again(folder, tmp_path):
    path = save(folder / "7.bmp", waves((300, 300)))
    epochs(folder, cache=tmp_path / "cache")
    status = path.stat()
    save(path, waves((300, 300), seed=1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_same(epochs(folder, cache=tmp_path / "cache"), epochs(folder))
    assert len(entries(tmp_path / "cache")) == 8


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:8] + struct.pack("<I", 99) + data[12:],
        lambda data: data[:30] + b"x" + data[31:],
        lambda data: data[:400] + bytes(len(data) - 400),
        lambda data: (
            data[:400] + (np.frombuffer(data[400:], "u1") ^ (np.arange(len(data) - 400) % 4999 == 0)).tobytes()
        ),
    ],
)
def test_damaged_entries_are_rebuilt(folder, tmp_path, damage):
    expected = epochs(folder, 1, cache=tmp_path / "cache")
    intact = {path: path.read_bytes() for path in entries(tmp_path / "cache")}
    for path, content in intact.items():
        path.write_bytes(damage(content))
    assert_same(epochs(folder, 1, cache=tmp_path / "cache"), expected)
    assert all(path.read_bytes() == content for path, content in intact.items())


@pytest.mark.parametrize("workers", [0, 2])
def test_past_the_budget_loading_goes_on_with_one_warning(folder, tmp_path, workers):
    precious = save(tmp_path / "cache/notes.txt", "mine")
    loaders = [
        reference(ImgFolder(folder), crop=48, seed=0, cache=cache)
        for cache in (Cache(precious.parent, max_gb=0.002), None)
    ]
    batches, plain = (threaded_loader(loader, threads=workers, shuffle=False) for loader in loaders)
    with pytest.warns(match="max_gb=0.002") as caught:
        assert_same([*batches, *batches], [*plain, *plain])
    own = [each for each in caught if "use of fork()" not in str(each.message)]  # Python 3.12 warns of those.
    assert len(own) == 1
    assert precious.read_text() == "mine"
    assert 1e6 < sum(path.stat().st_size for path in entries(precious.parent)) <= 2e6


def test_on_a_full_disk_loading_goes_on_with_one_warning(folder, tmp_path, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", no_space)
    with pytest.warns(match="No space left") as caught:
        assert_same(epochs(folder, cache=tmp_path / "cache"), epochs(folder))
    assert len(caught) == 1
    assert not any(path.stat().st_size for path in (tmp_path / "cache").rglob("*") if path.is_file())


def fill(folder, cache, die_after=None):
    """A run of its own, which may be killed just before an entry is put in place."""
    cv2.setNumThreads(0)
    replace = os.replace

    def replace_or_die(*paths):
        if len(entries(cache)) == die_after:
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*paths)

    os.replace = replace_or_die
    epochs(folder, 1, cache=cache)


def run_together(*argument_lists):
    runs = [multiprocessing.get_context("fork").Process(target=fill, args=arguments) for arguments in argument_lists]
    for run in runs:
        run.start()
    for run in runs:
        run.join(60)
    return [run.exitcode for run in runs]


def test_a_run_killed_while_filling_and_two_that_fill_together(folder, tmp_path, monkeypatch):
    cache, expected = tmp_path / "cache", epochs(folder)
    assert run_together((folder, cache, 2)) == [-signal.SIGKILL]
    assert len(entries(cache)) == 2
    assert run_together((folder, cache), (folder, cache)) == [0, 0]
    others = [path for path in cache.rglob("*") if path.is_file() and path.suffix != ".entry" and path.name != "lock"]
    assert [int(path.read_text()) for path in others] == [Cache(cache).size()]
    forbid_decoding(monkeypatch)
    assert_same(epochs(folder, cache=cache), expected)


def test_the_command_fills_ahead_and_lists_bad_files(folder, tmp_path, capsys, monkeypatch):
    expected, bad = epochs(folder), save(folder / "bad.jpg", "text")
    assert main(["cache", str(folder), str(tmp_path / "cache"), "-j", "2"]) == 1
    said = capsys.readouterr()
    assert "7 of 8 pairs" in said.out
    assert "bad.jpg: not an image" in said.err
    bad.unlink()
    forbid_decoding(monkeypatch)
    assert_same(epochs(folder, cache=tmp_path / "cache"), expected)


def test_a_sample_lets_go_of_its_entries_at_once(tmp_path):
    save(tmp_path / "a.png", waves((60, 50)))
    np.save(tmp_path / "flow.npy", np.ones((50, 60, 2), np.float32))
    (tmp_path / "pairs.csv").write_text("img1,img2,flow\na.png,a.png,flow.npy\n")
    loader = PairLoader(PairList(tmp_path / "pairs.csv"), 32, cache=tmp_path / "cache")
    loader[0]
    gc.collect()
    gc.disable()
    try:
        loader[0]
        assert not any(type(each) is Entry for each in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:.*max_gb")
@pytest.mark.parametrize("is_running", [False, True], ids=["in the next run", "in the same run"])
@pytest.mark.parametrize("sampled", [2000, 1], ids=["counted", "sampled"])
def test_a_cache_that_was_emptied_from_outside_fills_again(photos, tmp_path, monkeypatch, is_running, sampled):
    monkeypatch.setattr("pairdata.io.cache.disk._ENOUGH_ENTRIES", sampled)
    cache = Cache(tmp_path, max_gb=0.002)
    epochs(photos, 1, cache=cache)
    full = cache.size()
    for entry in tmp_path.rglob("*.entry"):
        entry.unlink()
    later = time.monotonic() + 600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    epochs(photos, 1, cache=cache if is_running else Cache(tmp_path, max_gb=0.002))
    assert 0 < cache.size() == full < 2e6
