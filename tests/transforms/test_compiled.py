"""Compiling, in new processes: never at import, once for all workers, and wherever the code can be kept."""
# ruff: noqa: SLF001

import inspect
import os
from functools import partial

import pytest
from helpers import Pairs, save, warped_scene
from processes import run, run_together
from scene import frames

import pairdata
from pairdata import PairLoader, recipes
from pairdata.transforms.core import compiled

ONE_LOOP = """
import numpy as np
from pairdata.transforms.geometry import points
assert points.on_image(np.array([1.0, 9.0]), np.zeros(2), (5, 5)).tolist() == [True, False]
print(len(points._on_image.compiled().stats.cache_hits))
"""
# Permissions do not bind the superuser, so a read-only install is one where numba tries only its own setting.
READ_ONLY = """
from numba.core import caching
caching.CacheImpl._locator_classes[1:] = []
"""
WORKERS = """
import sys, torch, pairdata
from pairdata.transforms.basics import compiled

def report(samples):
    return [sum(len(loop.compiled().stats.cache_misses) for loop in compiled._kernels if loop._compiled),
            sum(loop._compiled is None for loop in compiled._kernels)]

if __name__ == "__main__":
    loader = pairdata.recipes.r2d2()
    assert "numba" not in sys.modules and not any("field" in loop.__module__ for loop in compiled._kernels)
    batches = torch.utils.data.DataLoader(loader, num_workers=1, collate_fn=report, multiprocessing_context=sys.argv[1])
    print(*next(iter(batches)), sum(loop._compiled is None for loop in compiled._kernels))
"""


def one_loop(folder, before="", count=1, **environment):
    """How often the loop was found on disk, and the warnings, in the last of `count` processes that start at once."""
    out, err = run_together(folder, [save(folder / "loop.py", before + ONE_LOOP)], [environment] * count)[-1]
    return int(out), err


def test_ranks_compile_at_once_and_the_next_run_loads_it(tmp_path):
    one_loop(tmp_path, count=3, NUMBA_CACHE_DIR=tmp_path)
    assert one_loop(tmp_path, NUMBA_CACHE_DIR=tmp_path) == (1, "")
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:20])
    assert one_loop(tmp_path, NUMBA_CACHE_DIR=tmp_path, TMPDIR=tmp_path)[0] == 0


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs Unix permissions")
def test_with_no_usual_place_it_is_kept_in_a_private_folder_or_nowhere(tmp_path):
    again = partial(one_loop, tmp_path, READ_ONLY, NUMBA_CACHE_DIR="", TMPDIR=tmp_path)
    assert [again(), again()] == [(0, ""), (1, "")]
    next(tmp_path.glob("pairdata-kernels-*")).chmod(0o777)
    hits, warning = again()
    assert hits == 0 and "NUMBA_CACHE_DIR" in warning


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_the_parent_compiles_and_the_workers_do_not(tmp_path, context):
    printed = run(tmp_path, save(tmp_path / "train.py", WORKERS), context)
    compiled_in_worker, missing_in_worker, missing_in_parent = printed.split()
    assert missing_in_parent == "0" and (missing_in_worker if context == "fork" else compiled_in_worker) == "0"


def from_flow():
    img1, img2, aflow = warped_scene()
    return Pairs((img1, img2, {"aflow": aflow}))


def through_lens(folder):
    pairs = pairdata.PosedFrames(*frames(folder), depth_scale=1, distortion=(0.1, 0, 0, 0))
    return pairs.subset([0])


@pytest.mark.parametrize(
    "build",
    [
        lambda _: recipes.r2d2(seed=0),
        lambda _: recipes.lightglue(crop=64, seed=0),
        lambda _: recipes.raft(crop=64, seed=0),
        lambda _: recipes.raft(from_flow(), crop=64, seed=0),
        lambda folder: PairLoader(through_lens(folder), 64, what="aflow visible", seed=0),
        lambda folder: PairLoader(through_lens(folder), 64, what="K1 depth1", seed=0),
        lambda _: PairLoader(pairdata.ParallaxPairs(pairdata.DemoImages(1)), 64, what="visible depth2", seed=0),
    ],
)
def test_a_loader_announces_the_loops_that_it_needs(build, tmp_path, monkeypatch):
    """Those are compiled before a fork. The others are not, or the first sample would take much longer."""
    usual = [loop for loop in compiled._kernels if "@kernel" in inspect.getsource(loop)]
    called, call = set(), compiled._Kernel.__call__
    monkeypatch.setattr(compiled, "_kernels", usual.copy())
    monkeypatch.setattr(compiled._Kernel, "__call__", lambda loop, *given: called.add(loop) or call(loop, *given))
    loader = build(tmp_path)
    announced = set(compiled._kernels)
    for epoch in range(6):
        loader[epoch, 0]
    assert called <= announced and (announced == set(usual)) == (called <= set(usual))
