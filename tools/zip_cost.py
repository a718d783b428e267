"""What a pair costs from a zip file, as a ratio to its cost from the folder: `python tools/zip_cost.py DATA`."""

import argparse
import tempfile
import zipfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from timing import print_head, print_row, take_turns

import pairdata
from pairdata import recipes
from pairdata.io.storage.recent import RECENT_FILES

METHODS = {"stored": zipfile.ZIP_STORED, "deflated": zipfile.ZIP_DEFLATED}
ROWS = {
    "photos, `r2d2`": ("photos", lambda root: recipes.r2d2(pairdata.ImgFolder(root, recursive=True), seed=0)),
    "Sintel, `raft`": ("flow/sintel", lambda root: recipes.raft(pairdata.Sintel(root), crop=(368, 768), seed=0)),
    "KITTI, `raft`": ("flow/kitti2015", lambda root: recipes.raft(pairdata.KittiFlow(root), crop=(288, 960), seed=0)),
    "FlyingChairs, `raft`": (
        "flow/flyingchairs",
        lambda root: recipes.raft(pairdata.FlyingChairs(root), crop=(368, 496), seed=0),
    ),
    "TartanAir": ("depth_pose/tartanair_v2", lambda root: pairdata.PairLoader(pairdata.TartanAir(root), 560, seed=0)),
}


def first_visit(loader: Any, k: int) -> Any:
    RECENT_FILES.clear()  # As in a large dataset, no pair finds its files left over from an earlier one.
    return loader[divmod(k, len(loader))]


def packed(folder: Path, target: Path, method: int) -> Path:
    with zipfile.ZipFile(target, "w", method) as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real samples")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--pairs", type=int, default=6, help="in each round")
    args = parser.parse_args()
    print_head("data", "folder, ms", *METHODS)
    for title, (name, make) in ROWS.items():
        with tempfile.TemporaryDirectory() as scratch:
            roots = {key: packed(args.data / name, Path(scratch, f"{key}.zip"), way) for key, way in METHODS.items()}
            roots["folder"] = args.data / name
            jobs = {key: partial(first_visit, make(root)) for key, root in roots.items()}
            seconds = take_turns(dict(jobs), args.pairs, args.rounds)
        ratios = (median(a / b for a, b in zip(seconds[key], seconds["folder"], strict=True)) for key in METHODS)
        print_row(title, f"{1000 * median(seconds['folder']):.1f}", *(f"{ratio:.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
