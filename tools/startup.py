"""The wait for a new process's first sample, for tools/benchmark.py."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scaling import write_photo
from timing import print_head, print_row

_PROGRAM = """
import sys
from pairdata import PairList, recipes, threaded_loader
print("imported", flush=True)
job, folder = sys.argv[1:]
loader = getattr(recipes, job.split()[0])(PairList(f"{folder}/pairs.csv") if "flow" in job else folder, seed=0)
next(iter(threaded_loader(loader, workers=2) if "workers" in job else loader))
print("sampled", flush=True)
"""


def first_sample(recipe: str, photos: str, kernels: str) -> list[float]:
    """Seconds on the wall from starting Python to the end of its imports, and to its first sample."""
    command, start = [sys.executable, "-P", "-c", _PROGRAM, recipe, photos], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"NUMBA_CACHE_DIR": kernels}) as child:
        seconds = [time.perf_counter() - start for _ in child.stdout or ()]
    if child.returncode:
        raise RuntimeError(f"the process that loads a sample of {recipe} ended with status {child.returncode}")
    return seconds


def startup(rounds: int) -> None:
    print("\nSeconds on the wall from a new process to its first sample, by the state of NUMBA_CACHE_DIR.")
    print_head("Recipe", "Empty", "Filled", "Imports alone")
    with tempfile.TemporaryDirectory() as photos:
        write_photo(Path(photos, "photo.jpg"), (1024, 768))
        np.save(Path(photos, "flow.npy"), np.ones((768, 1024, 2), np.float32))
        Path(photos, "pairs.csv").write_text("img1,img2,flow\nphoto.jpg,photo.jpg,flow.npy\n")
        for recipe in ("r2d2", "lightglue", "raft", "r2d2 with workers", "raft on flow files with workers"):
            seconds = []
            for _ in range(rounds):
                with tempfile.TemporaryDirectory() as kernels:
                    _, empty = first_sample(recipe, photos, kernels)
                    imports, filled = first_sample(recipe, photos, kernels)
                seconds.append((empty, filled, imports))
            print_row(recipe, *(f"{value:.1f}" for value in np.median(seconds, axis=0)))
