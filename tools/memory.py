"""Memory and start-up with a million images, for tools/benchmark.py. Linux only."""

import hashlib
import multiprocessing
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import pairdata

PATHS, SAMPLES, BATCH = 1_000_000, 50_000, 50


class Aliased(pairdata.ImgFolder):
    """A million names that stand for a few real files."""

    real: list[str]

    def get_filename(self, i: int, root: Any = None) -> str:
        return self.real[int(self.get_key(i)[:3], 16) % len(self.real)]


def private_mb(pid: Any = "self") -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) * 1024 / 1e6


def memory(folder: str, rounds: int) -> None:
    real = pairdata.ImgFolder(folder)
    with tempfile.TemporaryDirectory() as scratch:
        with open(listing := Path(scratch, "list.txt"), "w") as file:
            for k in range(PATHS):
                name = hashlib.sha256(b"%d" % k).hexdigest()[:32]
                file.write(f"{name[:3]}/{name}.jpg\n")
        before, start = private_mb(), time.perf_counter()
        images = Aliased(folder, listing)
        print(f"{PATHS:,} paths from a saved list: {time.perf_counter() - start:.1f} s, {private_mb() - before:.0f} MB")

        images.real = [real.get_filename(i) for i in range(len(real))]
        loader = pairdata.recipes.r2d2(images, crop=32, seed=0, cache=scratch, what="aflow name")
        print("  samples   private MB of the main process and of each worker")
        for step, _ in enumerate(islice(pairdata.threaded_loader(loader, False, 2, BATCH), SAMPLES // BATCH), 1):
            if step * BATCH in (SAMPLES // 10, SAMPLES // 2, SAMPLES):
                pids = ["self", *(child.pid for child in multiprocessing.active_children())]
                print(f"  {step * BATCH:7,}", *(f"{private_mb(pid):8.1f}" for pid in pids))
