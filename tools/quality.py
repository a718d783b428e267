"""Label error, antialiasing and window scores, measured with the tests' own pixel-based measures.

python tools/quality.py FOLDER
"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np

import pairdata

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
helpers = importlib.import_module("helpers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="photographs, whose sizes decide the window scores")
    args = parser.parse_args()
    scale = "RandomScale(256,1024,can_upscale=True)"
    with tempfile.TemporaryDirectory() as scratch:
        helpers.save(Path(scratch, "waves.jpg"), helpers.waves((1067, 693), 50))
        for warp in ("RandomTilting(0.5)", "RandomTilting(0.5), RandomRotation(180)", "RandomElastic()"):
            pairs = pairdata.SyntheticPairDataset(pairdata.ImgFolder(scratch), scale, warp)
            errors = helpers.loader_errors(pairdata.PairLoader(pairs, 192, scale, **helpers.MEASURED), 200)
            print(f"label error, {warp}: median {np.median(errors):.4f} px, 95% {np.percentile(errors, 95):.4f} px")

    with tempfile.TemporaryDirectory() as scratch:
        for period, worst in ((1.25, max), (4, min)):
            kept = [
                helpers.grating_kept(Path(scratch, "a.jpg"), shrink, period) for shrink in np.arange(1.7, 6.55, 0.05)
            ]
            print(f"a grating of period {period} px, shrunk by 1.7 to 6.5, keeps at worst {worst(kept):.2f}")

    loader = pairdata.recipes.r2d2(args.folder, seed=0)
    scores = [helpers.dense_score(loader[divmod(k, len(loader))]["aflow"]) for k in range(1000)]
    print(f"window score: mean {np.mean(scores):.3f}, 5th percentile {np.percentile(scores, 5):.3f}")


if __name__ == "__main__":
    main()
