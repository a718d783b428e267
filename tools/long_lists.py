"""Time and memory for very many pairs, on generated lists. No image is read.

python tools/long_lists.py [SHARE]    (SHARE scales all counts; the default is 1)
"""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import pairdata
from pairdata import extend
from pairdata.loading.sampler import EpochSampler

FRAMES, PAIRS = 500, 100_000  # In each scene.


class Scenes(extend.PosedPairs):
    def __init__(self, root: Path, count: int) -> None:
        self._count = count
        super().__init__(root)

    def list_scenes(self, folder: extend.Folder) -> Iterator[tuple[list[extend.PosedFrame], Any]]:
        for k in range(self._count):
            frames = [extend.PosedFrame(f"{k}/{n}.jpg", None, np.eye(3), np.eye(4), str(k)) for n in range(FRAMES)]
            yield frames, np.random.default_rng(k).integers(FRAMES, size=(PAIRS, 2)) * (np.arange(PAIRS) > 0)[:, None]


def seconds(job: Callable[[], Any]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def traced(job: Callable[[], Any]) -> tuple[Any, int, int]:
    """The result, the bytes that it keeps, and the most at any time."""
    tracemalloc.start()
    result, (kept, peak) = job(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return result, kept, peak


def main(root: Path, share: float) -> None:
    (root / "0").mkdir()
    (root / "0/0.jpg").touch()
    pairs, kept, peak = traced(lambda: Scenes(root, max(2, round(100 * share))))
    print(f"index of {len(pairs):,} pairs: {kept / len(pairs):.1f} bytes a pair, {peak / len(pairs):.1f} at the peak")
    print(f"split: {seconds(lambda: pairs.split(0.9)):.1f} s")
    print(f"balanced: {seconds(lambda: pairs.balanced(200)):.1f} s")
    length = round(1e8 * share)
    peak = traced(lambda: next(iter(EpochSampler(length, True, 0))))[2]
    print(f"starting an epoch of {length:,} pairs: {peak / length:.1f} bytes a pair")
    count, table = round(1e6 * share), root / "pairs.csv"
    rows = (f"0/{k}.jpg,0/{2 * k}.jpg,flow/{k:07d}.flo,masks/{k:07d}.png,scene{k // 100},{k}\n" for k in range(count))
    table.write_text("img1,img2,flow,mask,scene,id\n" + "".join(rows))
    print(f"table of {count:,} rows: {seconds(lambda: pairdata.PairList(table)):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 1)
