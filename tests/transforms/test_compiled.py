"""Compiling, in new processes: never at import, once for all workers, and wherever the code can be kept."""

import os
import subprocess
import sys

import pytest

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
    assert "numba" not in sys.modules
    batches = torch.utils.data.DataLoader(loader, num_workers=1, collate_fn=report, multiprocessing_context=sys.argv[1])
    print(*next(iter(batches)), sum(loop._compiled is None for loop in compiled._kernels))
"""


def start(*arguments, **env):
    env = {**os.environ, **{name: str(value) for name, value in env.items()}}
    return subprocess.Popen([sys.executable, *arguments], env=env, stdout=-1, stderr=-1, text=True)


def finished(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out.split(), err


def test_ranks_compile_at_once_and_the_next_run_loads_it(tmp_path):
    for rank in [start("-c", ONE_LOOP, NUMBA_CACHE_DIR=tmp_path) for _ in range(3)]:
        finished(rank)
    assert finished(start("-c", ONE_LOOP, NUMBA_CACHE_DIR=tmp_path)) == (["1"], "")
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:20])
    assert finished(start("-c", ONE_LOOP, NUMBA_CACHE_DIR=tmp_path, TMPDIR=tmp_path))[0] == ["0"]


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs Unix permissions")
def test_with_no_usual_place_it_is_kept_in_a_private_folder_or_nowhere(tmp_path):
    def run():
        return finished(start("-c", READ_ONLY + ONE_LOOP, NUMBA_CACHE_DIR="", TMPDIR=tmp_path))

    assert [run(), run()] == [(["0"], ""), (["1"], "")]
    next(tmp_path.glob("pairdata-kernels-*")).chmod(0o777)
    hits, warning = run()
    assert hits == ["0"] and "NUMBA_CACHE_DIR" in warning


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_the_parent_compiles_and_the_workers_do_not(tmp_path, context):
    (script := tmp_path / "train.py").write_text(WORKERS)
    compiled_in_worker, missing_in_worker, missing_in_parent = finished(start(script, context))[0]
    assert missing_in_parent == "0" and (missing_in_worker if context == "fork" else compiled_in_worker) == "0"
