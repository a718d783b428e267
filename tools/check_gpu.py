"""On a CUDA machine: run the CUDA tests, check that the device stage never waits, and print its rates.

python tools/check_gpu.py [FOLDER]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

import pairdata
from pairdata.cli.bench import rate, timed

BATCH = 32


def run_tests() -> bool:
    tests = Path(__file__).parent.parent / "tests"
    return subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda", tests], check=False).returncode == 0


def check_no_wait(images: Any) -> None:
    """Raises if a step makes the host wait for the GPU."""
    loader = pairdata.recipes.r2d2(images, what="aflow flow mask visible real1 real2")
    batches = pairdata.threaded_loader(loader, threads=2, batch_size=4, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in batches:
            xy1, xy2, valid = pairdata.sample_matches(batch, 256)
            pairdata.masked_mean(pairdata.gather(batch["img1"], xy1) - pairdata.gather(batch["img2"], xy2), valid)
            pairdata.masked_mean(pairdata.warp(batch["img2"], batch["aflow"]), batch["visible"])
    finally:
        torch.cuda.set_sync_debug_mode("default")


def print_rates(loader: pairdata.PairLoader, device: str, workers: int) -> None:
    compact = loader.compact()
    batch = pairdata.collate([compact[divmod(k, len(loader))] for k in range(BATCH)])
    for place in ("cpu", device):
        moved = pairdata.to_device(batch, place)
        loader.finish(moved)
        seconds = timed(lambda: [len(loader.finish(moved)) for _ in range(30)], place)[1]  # noqa: B023
        print(f"finish on {place}: {30 * BATCH / seconds:,.0f} pairs per second")
    for route, name in ((None, "by the workers"), (device, f"on {device}")):
        speed = rate(loader, 1024, workers, BATCH, route)
        print(f"end to end, {workers} workers, finished {name}: {speed:,.0f} pairs per second")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", help="photographs (default: generated scenes)")
    parser.add_argument("--workers", type=int, default=max(1, min(os.cpu_count() or 1, 16) - 2))
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("check_gpu: torch finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    passed = run_tests()
    images = pairdata.ImgFolder(args.folder) if args.folder else pairdata.DemoImages()
    check_no_wait(images)
    print("no wait under set_sync_debug_mode('error')")
    with tempfile.TemporaryDirectory() as cache:
        print_rates(pairdata.recipes.r2d2(images, cache=cache), "cuda", args.workers)
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
