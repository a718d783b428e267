"""What pairdata costs, beside plain loaders that do the same jobs.

    python tools/benchmark.py --data DATA [--only WORD ...]
    python tools/benchmark.py --parts scaling startup
    python tools/benchmark.py FOLDER [--parts speed peers sizes workers memory] [--sintel FOLDER]

table     every recipe and every kind of truth, in Markdown. The default with --data.
scaling   time and peak memory at ten times the pixels, on generated data.
startup   seconds from a new process to its first sample, with and without compiled loops on disk.
scenes    the first and second start of 2,000 generated scenes. The first takes minutes.
shapes    time and memory with a size for each batch, against one size.
packing   peak memory and time of packing 20 and 2,000 frames.
views     time per view, in samples of 2 to 32 views.
speed, peers, sizes, workers, memory
          the reference recipe on FOLDER. The default with FOLDER is speed, peers and workers.

Jobs take turns within one run, so that a noisy machine slows them alike. Compare ratios, not milliseconds.
"""

import argparse
import os
import platform
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np
import torch
from baselines import pillow_pipeline
from many_scenes import scenes
from many_sizes import shapes
from many_views import views
from memory import memory
from packing import packing
from peers import kornia_pipeline, torchvision_pipeline
from scaling import scaling
from startup import startup
from table import table
from timing import Job, cycling, take_turns
from workloads import FOLDERS, WORKLOADS

import pairdata
from pairdata.cli.bench import rate
from pairdata.extend import Folder
from pairdata.recipes import r2d2

ROUNDS = {"table": 5, "scaling": 5, "startup": 1, "scenes": 1, "shapes": 5, "views": 5, "packing": 1}
USUAL_ROUNDS = 9  # For the other parts.


def compare(title: str, unit: Job, jobs: dict[str, Job], items: int, rounds: int) -> None:
    """Print each job's CPU time per item on one core, and the median and range over rounds of its ratio to `unit`."""
    seconds = take_turns({"the unit": unit, **jobs}, items, rounds)
    print(title)
    for name, times in seconds.items():
        ratios = [own / base for own, base in zip(times, seconds["the unit"], strict=True)]
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"  {name:<28}{statistics.median(times) * 1e3:9.2f} ms {statistics.median(ratios):8.3f}  {spread}")


def against_decoding(folder: str, jobs: dict[str, Job], rounds: int, items: int) -> None:
    files = [np.fromfile(path, np.uint8) for path in paths_in(folder)]
    items = len(files) * max(1, items // len(files))  # Every round decodes every file equally often.
    title = "CPU time per pair; the unit is one cv2.imdecode"
    compare(title, lambda k: cv2.imdecode(files[k % len(files)], cv2.IMREAD_COLOR), jobs, items, rounds)


def paths_in(folder: str) -> list[str]:
    images = pairdata.ImgFolder(folder, recursive=True)
    return [images.get_filename(i) for i in range(len(images))]


def on_files(pipeline: Callable[[str, np.random.Generator], Any], paths: list[str], k: int) -> Any:
    return pipeline(paths[k % len(paths)], np.random.default_rng(k))


def speed(folder: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        cached = r2d2(folder, seed=0, cache=cache)
        jobs = {"from files": r2d2(folder, seed=0), "cached, finished": cached, "cached, compact": cached.compact()}
        against_decoding(folder, {name: cycling(loader) for name, loader in jobs.items()}, rounds, 60)


def peers(folder: str, rounds: int) -> None:
    pipelines = {"Pillow, whole images": pillow_pipeline, "torchvision v2": torchvision_pipeline}
    if find_spec("kornia"):
        pipelines["kornia"] = kornia_pipeline
    else:
        print("kornia is left out: install the 'benchmark' extra")
    jobs: dict[str, Job] = {name: partial(on_files, each, paths_in(folder)) for name, each in pipelines.items()}
    against_decoding(folder, {"pairdata, from files": cycling(r2d2(folder, seed=0)), **jobs}, rounds, 10)


def sizes(folder: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        jobs = {f"cached, {crop} px": cycling(r2d2(folder, crop=crop, seed=0, cache=cache)) for crop in (192, 512)}
        against_decoding(folder, {**jobs, "from files, 512 px": cycling(r2d2(folder, crop=512, seed=0))}, rounds, 20)


def workers(folder: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        plain, cached = r2d2(folder, seed=0), r2d2(folder, seed=0, cache=cache)
        jobs = {
            "1 worker, from files": (plain, 1, None),
            "2 workers, from files": (plain, 2, None),
            "2 workers, from files, device='cpu'": (plain, 2, "cpu"),
            "2 workers, cached": (cached, 2, None),
            "2 workers, cached, device='cpu'": (cached, 2, "cpu"),
            "2 workers, cached, left compact": (cached.compact(), 2, None),
        }
        rates = np.array(
            [
                [rate(loader, 320, count, 32, device) for loader, count, device in jobs.values()]
                for _ in range(-(-rounds // 3))
            ]
        )
    print("Pairs per second through threaded_loader at batch 32, and the ratio to the first line")
    for name, own in zip(jobs, rates.T, strict=True):
        print(f"  {name:<38}{np.median(own):7.0f} {np.median(own / rates[:, 0]):8.2f}")


def sintel(folder: str, rounds: int) -> None:
    pairs = pairdata.Sintel(folder)
    row = {
        key: cell[0] if isinstance(cell, tuple) else cell
        for key, cell in next(pairs.list_pairs(Folder(folder))).items()
    }

    def read(k: int) -> Any:
        pictures = (np.fromfile(f"{folder}/{row[key]}", np.uint8) for key in ("img1", "img2", "mask", "occluded"))
        flow = np.fromfile(f"{folder}/{row['flow']}", np.float32, offset=12)
        return flow, [cv2.imdecode(picture, cv2.IMREAD_UNCHANGED) for picture in pictures]

    jobs = {what: cycling(r2d2(pairs.subset([0]), what=what, seed=0)) for what in ("aflow mask", "aflow mask visible")}
    compare("CPU time per Sintel pair; the unit is a plain reading of its five files", read, jobs, 10, rounds)


def main() -> None:
    on_photos = {part.__name__: part for part in (speed, peers, sizes, workers, memory)}
    layout = "\n".join(f"  {folder}\n      {holds}" for folder, holds in FOLDERS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"DATA has these sub-folders. A row whose folder is absent is skipped.\n{layout}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("folder", nargs="?", help="a folder of JPEG photographs")
    parser.add_argument("--data", help="a folder of datasets for the table, as below")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="keep the table's rows that have one of these words")
    parser.add_argument("--parts", nargs="*", choices=[*ROUNDS, *on_photos])
    parser.add_argument("--sintel", metavar="FOLDER", help="also time a pair of MPI Sintel")
    parser.add_argument(
        "--rounds",
        type=int,
        help="by default 5 for table, scaling, shapes and views, 1 for startup, scenes and packing, and otherwise 9",
    )
    args = parser.parse_args()
    if args.parts is None:
        args.parts = ["table"] if args.data else []
        if args.folder:
            args.parts += ["speed", "peers", "workers"]
    rows = [row for row in WORKLOADS if any(word.lower() in row.name.lower() for word in args.only or [""])]
    for is_wrong, message in (
        (not (args.parts or args.sintel), "give --data, a folder of photographs, or --parts"),
        (on_photos.keys() & args.parts and not args.folder, f"{', '.join(on_photos)} need a folder of photographs"),
        ("table" in args.parts and not os.path.isdir(args.data or ""), "the table needs --data, an existing folder"),
        (not rows, f"--only matches none of: {'; '.join(row.name for row in WORKLOADS)}"),
        (args.rounds is not None and args.rounds < 1, "--rounds must be 1 or more"),
    ):
        if is_wrong:
            parser.error(message)
    parts: dict[str, Callable[[int], None]] = {name: partial(part, args.folder) for name, part in on_photos.items()}
    parts |= {
        "table": partial(table, args.data, rows),
        "scaling": scaling,
        "startup": startup,
        "scenes": scenes,
        "shapes": shapes,
        "views": views,
        "packing": packing,
    }
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    print(f"{platform.machine()}, OpenCV {cv2.__version__}, torch {torch.__version__}, NumPy {np.__version__}")
    for name in args.parts:
        parts[name](args.rounds or ROUNDS.get(name, USUAL_ROUNDS))
    if args.sintel:
        sintel(args.sintel, args.rounds or USUAL_ROUNDS)


if __name__ == "__main__":
    main()
