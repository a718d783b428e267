"""On a CUDA machine: run the CUDA tests, and print what the device stage costs and delivers.

python tools/check_gpu.py [FOLDER]

With --device cpu, the same steps run without a GPU. That checks this script, and says nothing about any GPU.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from timing import print_head, print_row

import pairdata
from pairdata import recipes
from pairdata.cores import cores


def run_tests() -> bool:
    tests = Path(__file__).parent.parent / "tests" / "device"
    return subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda", tests], check=False).returncode == 0


@dataclass(frozen=True)
class Bench:
    device: torch.device
    workers: int
    batch_size: int
    seconds: float

    def finishing(self, loader: pairdata.PairLoader) -> tuple[float, float]:
        """The median milliseconds of `finish` for a batch: on the host, and on a GPU that need not wait for it."""
        compact, size = loader.compact(), self.batch_size
        batches = [pairdata.collate([compact[size * b + k, k % len(loader)] for k in range(size)]) for b in range(4)]
        times = [self._finish_once(loader, batch) for batch in pairdata.to_device(batches, self.device) * 5]
        return statistics.median(host for host, _ in times), statistics.median(device for _, device in times)

    def _finish_once(self, loader: pairdata.PairLoader, batch: Any) -> tuple[float, float]:
        if self.device.type != "cuda":
            host = _milliseconds(loader.finish, batch)
            return host, host
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(100_000_000)  # The host queues all its launches meanwhile.  # noqa: SLF001
        start.record()
        host = _milliseconds(loader.finish, batch)
        end.record()
        end.synchronize()
        return host, start.elapsed_time(end)

    def delivered(self, loader: pairdata.PairLoader, finish_on: torch.device | None) -> float:
        """Finished pairs per second on the device, once the workers are under way."""
        keys = [divmod(k, len(loader)) for k in range(self.batch_size * 10_000)]
        options: dict[str, Any] = {"sampler": keys, "device": finish_on}
        batches = iter(pairdata.threaded_loader(loader, True, self.workers, self.batch_size, **options))
        for batch in islice(batches, 6 * self.workers):
            pairdata.to_device(batch, self.device)
        start, count = self._now(), 0
        for count, batch in enumerate(batches, 1):
            pairdata.to_device(batch, self.device)
            # Whole rounds, since the workers deliver together.
            if count % self.workers == 0 and time.perf_counter() > start + self.seconds:
                break
        return count * self.batch_size / (self._now() - start)

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    def print_rates(self, folder: str | None) -> None:
        print(f"batches of {self.batch_size}, cached; pairs per second from {self.workers} workers")
        name = self.device.type
        print_head("recipe", "`finish`, host ms", f"`finish`, {name} ms", "finished by workers", f"finished on {name}")
        makers: list[Callable[..., Any]] = [recipes.r2d2, recipes.raft, recipes.lightglue]
        with tempfile.TemporaryDirectory() as cache:
            for recipe in makers:
                loader = recipe(folder, cache=cache, seed=0)
                costs = [f"{cost:.1f}" for cost in self.finishing(loader)]
                rates = [f"{self.delivered(loader, finish_on):,.0f}" for finish_on in (None, self.device)]
                print_row(f"`{recipe.__name__}`", *costs, *rates)


def _milliseconds(function: Callable[[Any], Any], argument: Any) -> float:
    began = time.perf_counter()
    function(argument)
    return (time.perf_counter() - began) * 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", help="photographs (default: generated scenes)")
    parser.add_argument("--workers", type=int, default=max(1, min(cores(), 16) - 2))
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=3, help="for each rate (default: %(default)s)")
    parser.add_argument("--no-tests", action="store_true", help="only print the figures")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        print("check_gpu: torch finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2
    name = torch.cuda.get_device_name() if args.device == "cuda" else "No GPU is checked: this runs on the CPU"
    print(f"{name}, torch {torch.__version__}", flush=True)
    passed = args.no_tests or run_tests()
    Bench(torch.device(args.device), args.workers, args.batch_size, args.seconds).print_rates(args.folder)
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
