"""How many pixels `pairdata label` keeps, and how many of those are right, as a table in Markdown.

python tools/label_quality.py DATA    (the folder that the tests take as PAIRDATA_TEST_DATA)
"""

import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from pairdata import read_flow
from pairdata.cli import main as command

SINTEL_TRUTH = "flow/market_5/frame_0002.flo"
SAMPLES = [
    ("Middlebury, RubberWhale", "middlebury", "other-data/RubberWhale/*", "other-gt-flow/RubberWhale/flow10.flo"),
    ("Sintel, clean", "sintel/training", "clean/market_5/frame_000[23].png", SINTEL_TRUTH),
    ("Sintel, final", "sintel/training", "final/market_5/frame_000[23].png", SINTEL_TRUTH),
    ("KITTI 2015", "kitti2015/training", "image_2/000010_1[01].png", "flow_occ/000010_10.png"),
]


def main(data: Path) -> None:
    print("| sample | pixels kept | of those, within 1 px |\n|---|---|---|")
    for name, folder, frames, truth in SAMPLES:
        with tempfile.TemporaryDirectory() as given, tempfile.TemporaryDirectory() as out, redirect_stdout(sys.stderr):
            for frame in (data / "flow" / folder).glob(frames):
                shutil.copy(frame, given)
            if command(["label", given, out]):
                sys.exit(f"{name} gave no pair")
            flow = read_flow(next(Path(out).rglob("*.npz")))
        errors = np.linalg.norm(flow - read_flow(data / "flow" / folder / truth), axis=2)
        print(f"| {name} | {np.isfinite(flow).mean():.1%} | {(errors[np.isfinite(errors)] < 1).mean():.1%} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
