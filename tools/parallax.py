"""What pairs with parallax cost, how far they are from a homography, and whether training on them helps.

python tools/parallax.py PHOTOS                    cost and parallax
python tools/parallax.py PHOTOS --train DATA       examples/train_keypoints.py's network on each kind of pair
"""

import argparse
import importlib.util
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

import pairdata as p
from pairdata import recipes


def cost(photos: p.ImgFolder) -> None:
    pairs, files = p.ParallaxPairs(photos), [photos.get_filename(i) for i in range(len(photos))]
    plain, jittered = p.PairLoader(pairs, 192, seed=0), recipes.r2d2(pairs, seed=0)
    everything = p.PairLoader(pairs, 192, seed=0, what="aflow visible aflow21 visible21 K1 K2 T_1to2 depth1 depth2")
    jobs: dict[str, Callable[[int, int], Any]] = {
        "decode": lambda epoch, i: cv2.imread(files[i]),
        "192 px": lambda epoch, i: plain[epoch, i],
        "192 px, the r2d2 recipe": lambda epoch, i: jittered[epoch, i],
        "192 px, all labels": lambda epoch, i: everything[epoch, i],
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for epoch in range(8):
        for name, job in jobs.items():
            start = time.process_time()
            for i in range(len(files)):
                job(epoch, i)
            times[name].append(time.process_time() - start)
    for name, own in times.items():
        print(f"{name}: {statistics.median(np.divide(own, times['decode'])[1:]):.1f} decodes")


def parallax(photos: p.ImgFolder) -> None:
    loader, left = p.PairLoader(p.ParallaxPairs(photos), 320, what="aflow visible", seed=0), []
    for sample in (loader[divmod(k, len(loader))] for k in range(100)):
        points = np.argwhere(sample["visible"])[::37, ::-1].astype(np.float32)
        landed = sample["aflow"][:, sample["visible"]].T[::37]
        fitted = cv2.perspectiveTransform(points[None], cv2.findHomography(points, landed)[0])[0]
        left.append(np.linalg.norm(fitted - landed, axis=1).mean())
    print(f"left by the best homography in 320 px: mean {np.mean(left):.1f} px, least {min(left):.1f} px")


def train(photos: p.ImgFolder, data: Path, steps: int, seeds: list[int], cache: str) -> None:
    spec: Any = importlib.util.spec_from_file_location(
        "example", Path(__file__).parents[1] / "examples/train_keypoints.py"
    )
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    tum = p.PosedFrames.from_tum(data / "depth_pose/tum_rgbd", (517.3, 516.5, 318.6, 255.3))
    posed = tum + p.TartanAir(data / "depth_pose/tartanair_v2") + p.Colmap(data / "depth_pose/colmap_dense_toycars")
    stereo = p.KittiStereo(data / "stereo/kitti2015") + p.MiddleburyStereo(data / "stereo/middlebury2014")
    stereo += p.MiddleburyStereo(data / "stereo/middlebury_v2")
    # Both get the example's own jitter, so that parallax is the only difference.
    kinds = {"planar": p.SyntheticPairDataset(photos), "parallax": p.ParallaxPairs(photos)}
    for seed in seeds:
        for kind, pairs in kinds.items():
            jittered = p.Mix([p.TransformedPairs(pairs, example.JITTER, both=example.SCALE)], length=8 * steps)
            loader = p.PairLoader(jittered, 96, what="aflow visible", seed=seed, cache=cache)
            torch.manual_seed(seed)
            net = example.Net().to(memory_format=torch.channels_last)
            optimizer = torch.optim.AdamW(net.parameters(), 3e-3)
            for batch in p.threaded_loader(loader, batch_size=8):
                optimizer.zero_grad()
                example.loss_of(net, batch).backward()
                optimizer.step()
            results = [
                p.evaluate(each, example.matcher_of(net.eval()), "matches", resize="long 640")
                for each in (posed, stereo)
            ]
            scores = (f"{result['mma@3']:.3f} on {len(result.rows)}" for result in results)
            print(f"seed {seed}, {kind}: mma@3 of posed and of stereo pairs:", *scores, sep="  ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("--train", type=Path, metavar="DATA", help="the folder of real samples to score on")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    cv2.setNumThreads(0)
    images = p.ImgFolder(args.photos, recursive=True)
    if args.train:
        with tempfile.TemporaryDirectory() as scratch:
            train(images, args.train, args.steps, args.seeds, scratch)
    else:
        cost(images)
        parallax(images)
