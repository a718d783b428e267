"""How time and memory grow with the number of pixels, on generated data, for tools/benchmark.py."""

import tempfile
import tracemalloc
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
from timing import Job, cycling, print_head, print_row, take_turns

import pairdata

SOURCE, CROP, GROWTH, ITEMS = (640, 480), (480, 360), 10, 3


def write_photo(path: Path, size: tuple[int, int]) -> str:
    """A JPEG with the same detail per pixel at every size."""
    coarse = np.random.default_rng(0).integers(256, size=(size[1] // 8, size[0] // 8, 3), dtype=np.uint8)
    cv2.imwrite(str(path), cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC))
    return str(path)


def loaders(folder: Path, growth: float) -> dict[str, Any]:
    """One loader for each kind of truth, with `growth` times the pixels in both its files and its output."""
    # Both stay exactly 4 by 3. Otherwise only the larger job would have padding, and masks for that.
    source, output = (round(size[0] / 4 * growth**0.5) for size in (SOURCE, CROP))
    (width, height), crop = (4 * source, 3 * source), (3 * output, 4 * output)
    images = [write_photo(folder / f"{k}.jpg", (width, height)) for k in (1, 2)]
    y, x = np.mgrid[:height, :width].astype(np.float32) / width
    np.save(folder / "flow.npy", np.dstack([np.sin(6 * y), np.cos(6 * x)]) * (width / 100))
    (folder / "pairs.csv").write_text("img1,img2,flow\n1.jpg,2.jpg,flow.npy\n")
    np.save(depth := str(folder / "depth.npy"), 4 + y)  # It varies with y alone, so it holds after a step along x.
    poses = np.array([[0, 0, 0, 0, 0, 0, 1], [0.2, 0, 0, 0, 0, 0, 1]])
    frames = pairdata.PosedFrames(images, [depth] * 2, poses, (width, width, width / 2, height / 2), depth_scale=1)
    tilted = pairdata.SyntheticPairDataset(pairdata.ImgFolder(folder), "", "RandomHomography(0.3, 10)")
    both_ways = "K1 K2 T_1to2 depth1 depth2 aflow visible aflow21 visible21"
    return {
        "homography": pairdata.PairLoader(tilted, tuple(crop), distort="ColorJitter(0.2,0.2,0.2,0.1)", seed=0),
        "flow": pairdata.recipes.raft(pairdata.PairList(folder / "pairs.csv"), crop=tuple(crop), seed=0),
        "depth": pairdata.PairLoader(frames, tuple(crop), what=both_ways, search=pairdata.WholeView(), seed=0),
    }


def peak_bytes(job: Job) -> int:
    """The most that one item holds at once in Python objects and NumPy arrays, OpenCV's results among them."""
    tracemalloc.start()
    try:
        for k in range(ITEMS):
            job(k)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def scaling(rounds: int) -> None:
    print(
        f"\nFrom files, per pair. 1x is {SOURCE[0]} x {SOURCE[1]} to {CROP[0]} x {CROP[1]}. MB is tracemalloc's peak."
    )
    print_head("Truth", "ms, 1x", f"ms, {GROWTH}x", "Time ratio", "MB, 1x", f"MB, {GROWTH}x", "Memory ratio")
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large = loaders(Path(first), 1), loaders(Path(second), GROWTH)
        for name in small:
            jobs = {"small": cycling(small[name]), "large": cycling(large[name])}
            seconds = take_turns(jobs, ITEMS, rounds)
            times = [median(each) * 1e3 for each in seconds.values()]
            ratio = np.median(np.divide(seconds["large"], seconds["small"]))
            peaks = [peak_bytes(job) / 1e6 for job in jobs.values()]
            print_row(name, *(f"{value:.1f}" for value in (*times, ratio, *peaks, peaks[1] / peaks[0])))
