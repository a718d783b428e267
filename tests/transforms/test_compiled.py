"""Compiling, in new processes: never at import, once for all workers, and wherever the code can be kept."""

import os
from functools import partial

import pytest
from helpers import save
from processes import run, run_together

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
from pairdata.transforms.core import compiled

def report(samples):
    return [sum(len(loop.compiled().stats.cache_misses) for loop in compiled._kernels if loop._compiled),
            sum(loop._compiled is None for loop in compiled._kernels)]

if __name__ == "__main__":
    loader = pairdata.recipes.r2d2()
    assert "numba" not in sys.modules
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
    assert hits == 0
    assert "NUMBA_CACHE_DIR" in warning


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_the_parent_compiles_and_the_workers_do_not(tmp_path, context):
    printed = run(tmp_path, save(tmp_path / "train.py", WORKERS), context)
    compiled_in_worker, missing_in_worker, missing_in_parent = printed.split()
    assert missing_in_parent == "0"
    assert (missing_in_worker if context == "fork" else compiled_in_worker) == "0"


ON_A_TERMINAL = """
import sys
sys.stderr.isatty = lambda: True
"""


def test_a_terminal_is_told_why_the_first_start_waits(tmp_path):
    first, second = (one_loop(tmp_path, ON_A_TERMINAL, NUMBA_CACHE_DIR=tmp_path)[1] for _ in range(2))
    assert first.count("is compiling its pixel loops") == 1
    assert second == ""
