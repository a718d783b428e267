"""The main table of tools/benchmark.py."""

import os
import sys
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch
from baselines_flow import read_flo
from timing import cycling, print_head, print_row, take_turns
from workloads import PAIRS, Workload

import pairdata


def _decode(path: str) -> Any:
    if path.endswith(".flo"):
        return read_flo(path)
    return np.load(path) if path.endswith(".npy") else cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)


def floor(files: list[str], crop: tuple[int, int]) -> list[np.ndarray]:
    """Decode a pair's files whole, and warp two images to the output size. No labels, jitter or normalising."""
    images = [_decode(path) for path in files][:2]
    return [
        cv2.warpAffine(image, np.eye(2, 3) * (crop[1] / image.shape[1], crop[0] / image.shape[0], 0), crop[::-1])
        for image in (images[0], images[-1])
    ]


def _megabytes(paths: Iterable[Any]) -> float:
    return sum(os.path.getsize(path) for path in set(paths) if os.path.isfile(path)) / 1e6


def _measure(row: Workload, root: Path, rounds: int) -> tuple[dict[str, list[float]], list[float]]:
    """Return each way's seconds per pair in each round, and the MB per pair of the files, the pack and the cache."""
    torch.manual_seed(0)  # torchvision's jitter draws from torch.
    with tempfile.TemporaryDirectory() as scratch:
        work = row.prepare(root, row.crop, Path(scratch))
        pairs, pack, cache = len(work.files), Path(scratch, "pack"), Path(scratch, "cache")
        dataset = work.dataset.subset(range(pairs))
        jobs = {
            "files": cycling(work.loader(dataset, seed=0)),
            "packed": cycling(work.loader(pairdata.pack(dataset, pack, workers=0, progress=False), seed=0)),
            "cached": cycling(work.loader(dataset, seed=0, cache=cache)),
            "baseline": work.baseline,
            "floor": lambda k: floor(work.files[k % pairs], row.crop),
        }
        seconds = take_turns(jobs, PAIRS // pairs * pairs, rounds)
        stored = chain.from_iterable(work.files), pack.rglob("*"), cache.rglob("*")
        return seconds, [_megabytes(paths) / pairs for paths in stored]


def table(data: str, rows: list[Workload], rounds: int) -> None:
    root = Path(data).resolve()
    present = [row for row in rows if (root / row.folder).is_dir()]
    for row in rows:
        if row not in present:
            print(f"Skipped {row.name}: no folder {root / row.folder}", file=sys.stderr)
    print(f"\nCPU ms per pair on one thread. Times and ratios are each the median of {rounds} rounds.")
    titles = "from files", "packed", "cached", "baseline", "floor", "MB: files / pack / cache"
    print_head("job", "output", *titles, "baseline over files / packed / cached")
    for row in present:
        seconds, megabytes = _measure(row, root / row.folder, rounds)
        times = [f"{median(each) * 1e3:.1f}" for each in seconds.values()]
        ratios = [np.median(np.divide(seconds["baseline"], seconds[way])) for way in ("files", "packed", "cached")]
        joined = (" / ".join(f"{value:.1f}" for value in values) for values in (megabytes, ratios))
        print_row(row.name, f"{row.crop[1]} x {row.crop[0]}", *times, *joined)
