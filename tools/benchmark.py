"""CPU time per pair on one core for the reference recipe, in plain JPEG decodes of the same files.

    python tools/benchmark.py FOLDER

All jobs take turns within one run, so that a noisy machine slows them alike. Compare ratios, not milliseconds.
"""

import argparse
import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from baselines import pillow_pipeline

import pairdata
from pairdata.bench import rate

Job = Callable[[int], Any]  # Does the work for the k-th item.


def reference(images: Any, crop: int = 192, **options: Any) -> pairdata.PairLoader:
    scale, distort = "RandomScale(256,1024,can_upscale=True)", "ColorJitter(0.2,0.2,0.2,0.1)"
    return pairdata.PairLoader(pairdata.auto_pairs(images), crop, scale, distort, seed=0, **options)


def cycling(loader: Any) -> Job:
    return lambda k: loader[divmod(k, len(loader))]


def compare(unit: Job, jobs: dict[str, Job], items: int, rounds: int) -> None:
    """Print each job's CPU time per item, and the median over rounds of its ratio to `unit`."""
    jobs = {"unit": unit, **jobs}
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(rounds + 1):
        for name, job in jobs.items():
            start = time.process_time()
            for k in range(turn * items, (turn + 1) * items):
                job(k)
            if turn:  # The first round warms up.
                seconds[name].append((time.process_time() - start) / items)
    for name, times in seconds.items():
        ratios = [own / base for own, base in zip(times, seconds["unit"], strict=True)]
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"  {name:<32}{statistics.median(times) * 1e3:9.2f} ms {statistics.median(ratios):8.3f}  {spread}")


def speed(folder: str, rounds: int, peers: bool = False) -> None:
    images = pairdata.ImgFolder(folder)
    paths = [images.get_filename(i) for i in range(len(images))]
    files = [np.fromfile(path, np.uint8) for path in paths]
    with tempfile.TemporaryDirectory() as cache:
        jobs = {
            "from files": cycling(reference(images)),
            "cached, finished": cycling(reference(images, cache=cache)),
            "cached, compact": cycling(reference(images, cache=cache).compact()),
        }
        if peers:
            jobs["Pillow, whole images"] = lambda k: pillow_pipeline(paths[k % len(paths)], np.random.default_rng(k))
        print("CPU time per pair; the unit is one cv2.imdecode")
        items = len(paths) * max(1, 40 // len(paths))
        compare(lambda k: cv2.imdecode(files[k % len(files)], cv2.IMREAD_COLOR), jobs, items, rounds)


def sintel(folder: str, rounds: int) -> None:
    pairs = pairdata.Sintel(folder).subset([0])
    row = pairdata.Sintel(folder)._rows[0]
    pictures = [np.fromfile(f"{folder}/{row[key]}", np.uint8) for key in ("img1", "img2", "mask", "occluded")]

    def read(k: int) -> Any:
        flow = np.fromfile(f"{folder}/{row['flow']}", np.float32, offset=12)
        return flow, [cv2.imdecode(picture, cv2.IMREAD_UNCHANGED) for picture in pictures]

    scale, distort = "RandomScale(256,1024,can_upscale=True)", "ColorJitter(0.2,0.2,0.2,0.1)"
    jobs = {
        what: cycling(pairdata.PairLoader(pairs, 192, scale, distort, what=what, seed=0))
        for what in ("aflow mask", "aflow visible")
    }
    print("CPU time per Sintel pair; the unit is a plain reading of its five files")
    compare(read, jobs, 10, rounds)


def workers(folder: str, rounds: int) -> None:
    loader = reference(pairdata.ImgFolder(folder))
    routes = {"finished by the workers": None, "compact, finished on the cpu": "cpu"}
    jobs = [(count, name, device) for name, device in routes.items() for count in (1, 2)]
    rates = [[rate(loader, 256, count, 32, device) for count, _, device in jobs] for _ in range(-(-rounds // 3))]
    print("Pairs per second through threaded_loader at batch 32, and the ratio to the first line")
    for (count, name, _), own in zip(jobs, np.transpose(rates), strict=True):
        print(f"  {count} x {name:<36}{np.median(own):7.0f} {np.median(own / np.array(rates)[:, 0]):8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="a folder of JPEG photographs")
    parser.add_argument("--sintel", metavar="FOLDER", help="also time a pair of MPI Sintel")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    print(f"{platform.machine()}, OpenCV {cv2.__version__}, torch {torch.__version__}, NumPy {np.__version__}")
    speed(args.folder, args.rounds)
    workers(args.folder, args.rounds)
    if args.sintel:
        sintel(args.sintel, args.rounds)


if __name__ == "__main__":
    main()
