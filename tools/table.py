"""The main table of tools/benchmark.py."""

import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch
from baselines_flow import read_flo
from timing import cycling, print_head, print_row, take_turns
from workloads import PAIRS, Workload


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


def _measure(row: Workload, root: Path, rounds: int) -> dict[str, list[float]]:
    torch.manual_seed(0)  # torchvision's jitter draws from torch.
    with tempfile.TemporaryDirectory() as scratch:
        work = row.prepare(root, row.crop, Path(scratch))
        pairs = len(work.files)
        jobs = {
            "files": cycling(work.loader(seed=0), pairs),
            "cached": cycling(work.loader(seed=0, cache=Path(scratch, "cache")), pairs),
            "baseline": work.baseline,
            "floor": lambda k: floor(work.files[k % pairs], row.crop),
        }
        return take_turns(jobs, PAIRS // pairs * pairs, rounds)


def table(data: str, rows: list[Workload], rounds: int) -> None:
    root = Path(data).resolve()
    present = [row for row in rows if (root / row.folder).is_dir()]
    for row in rows:
        if row not in present:
            print(f"Skipped {row.name}: no folder {root / row.folder}", file=sys.stderr)
    print(f"\nCPU ms per pair on one thread. Times and ratios are each the median of {rounds} rounds.")
    print_head("Job", "Output", "From files", "Cached", "Baseline", "Floor", "Baseline / files", "Baseline / cached")
    for row in present:
        seconds = _measure(row, root / row.folder, rounds)
        times = [f"{median(each) * 1e3:.1f}" for each in seconds.values()]
        ratios = [f"{np.median(np.divide(seconds['baseline'], seconds[way])):.1f}" for way in ("files", "cached")]
        print_row(row.name, f"{row.crop[1]} x {row.crop[0]}", *times, *ratios)
