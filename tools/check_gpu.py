"""On a CUDA machine: run the CUDA tests, and print what the device stage costs and delivers.

python tools/check_gpu.py [FOLDER]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from timing import print_head, print_row

import pairdata
from pairdata import recipes

BATCH = 32
SECONDS = 3


def run_tests() -> bool:
    tests = Path(__file__).parent.parent / "tests" / "device"
    return subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda", tests], check=False).returncode == 0


def finishing(loader: pairdata.PairLoader) -> tuple[float, float]:
    """The median milliseconds of `finish` for a batch: on the host, and on a GPU that need not wait for the host."""
    compact, host, gpu = loader.compact(), [], []
    batches = [pairdata.collate([compact[BATCH * b + k, k % len(loader)] for k in range(BATCH)]) for b in range(4)]
    for batch in pairdata.to_device(batches, "cuda") * 5:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(100_000_000)  # The host queues all its launches meanwhile.  # noqa: SLF001
        start.record()
        began = time.perf_counter()
        loader.finish(batch)
        host.append((time.perf_counter() - began) * 1e3)
        end.record()
        end.synchronize()
        gpu.append(start.elapsed_time(end))
    return statistics.median(host), statistics.median(gpu)


def delivered(loader: pairdata.PairLoader, workers: int, **options: Any) -> float:
    """Finished pairs per second on the GPU, once the workers are under way."""
    keys = [divmod(k, len(loader)) for k in range(BATCH * 10_000)]
    batches = iter(pairdata.threaded_loader(loader, True, workers, BATCH, sampler=keys, **options))
    for batch in islice(batches, 6 * workers):
        pairdata.to_device(batch, "cuda")
    torch.cuda.synchronize()
    start, count = time.perf_counter(), 0
    while count % workers or time.perf_counter() < start + SECONDS:  # Whole rounds, since workers deliver together.
        pairdata.to_device(next(batches), "cuda")
        count += 1
    torch.cuda.synchronize()
    return count * BATCH / (time.perf_counter() - start)


def print_rates(folder: str | None, workers: int) -> None:
    print(f"batches of {BATCH}, cached; pairs per second from {workers} workers")
    print_head("recipe", "`finish`, host ms", "`finish`, GPU ms", "finished by workers", "finished on the GPU")
    makers: list[Callable[..., Any]] = [recipes.r2d2, recipes.raft, recipes.lightglue]
    with tempfile.TemporaryDirectory() as cache:
        for recipe in makers:
            loader = recipe(folder, cache=cache, seed=0)
            costs = [f"{cost:.1f}" for cost in finishing(loader)]
            rates = [f"{delivered(loader, workers, device=device):,.0f}" for device in (None, "cuda")]
            print_row(f"`{recipe.__name__}`", *costs, *rates)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", help="photographs (default: generated scenes)")
    parser.add_argument("--workers", type=int, default=max(1, min(os.cpu_count() or 1, 16) - 2))
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("check_gpu: torch finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    passed = run_tests()
    print_rates(args.folder, args.workers)
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
