"""Plant every mistake in every real sample that it applies to, and print the table of docs/audit.md.

python tools/planted.py DATA [WORD ...]    With words, only the samples whose names hold one.
"""

import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

import pairdata as p
from pairdata.datasets.base import Request

Planted = Iterator[tuple[str | None, Any]]  # The cause that should be named, None for a clean sample, and the pairs.

_MOST_FRAMES = 5


class OnePair:
    npairs = 1

    def __init__(self, img1: Any, img2: Any, **meta: Any) -> None:
        self.pair = img1, img2, meta

    def get_pair(self, i: int, output: Any = ()) -> Any:
        return self.pair


def in_flow(pairs: Any, index: int = 0) -> Planted:
    yield None, pairs
    a, b, meta = pairs.get_pair(index, "flow occluded homography")
    flow, hidden = meta["flow"], meta["occluded"]
    height, width = hidden.shape
    grid, known = np.indices((height, width))[::-1].transpose(1, 2, 0), np.isfinite(flow[..., 0])
    yield "flow negated", OnePair(a, b, flow=-flow)
    yield "x and y swapped", OnePair(a, b, flow=flow[..., ::-1])
    yield "absolute flow given as relative", OnePair(a, b, flow=flow + grid)
    yield "relative flow given as absolute", OnePair(a, b, aflow=flow)
    yield "flow at another scale", OnePair(a, b, flow=flow / 2)
    yield "constant offset", OnePair(a, b, flow=flow + 1)
    yield "EXIF rotation", OnePair(a, b.transpose(Image.Transpose.ROTATE_90), flow=flow)
    if "homography" in meta:
        yield "homography inverted", OnePair(a, b, homography=np.linalg.inv(meta["homography"]))
        return
    yield "truth of the other view", OnePair(b, a, flow=flow)
    if (hidden | ~known).any():
        yield "mask inverted", OnePair(a, b, flow=flow, mask=hidden | ~known)
    holes = np.nan_to_num(flow)
    holes[height // 3 : 2 * height // 3, width // 3 : 2 * width // 3] = 0
    yield "holes are labelled", OnePair(a, b, flow=holes)


def in_frames(pairs: Any, folder: Path) -> Planted:
    """The first frames of a posed dataset are given to `PosedFrames` again, each time with one thing wrong."""
    yield None, pairs
    found: dict[str, Any] = {}
    for i in range(len(pairs)):
        names = pairs.identify_pair(i, 0).name.split(" -> ")
        found |= dict(zip(names, pairs.describe_pair(i, Request()).frames, strict=True))
    names = sorted(found, key=lambda name: (len(name), name))[:_MOST_FRAMES]
    images, frames = [Path(pairs.root, name) for name in names], [found[name] for name in names]
    poses = np.array([frame.camera.world_from_camera for frame in frames])
    intrinsics = np.array([frame.camera.intrinsics for frame in frames])
    has_depth, lens = frames[0].inverse_depth is not None, frames[0].camera.lens

    def saved(name: str, change: Any) -> list[Path] | None:
        if not has_depth:
            return None
        for k, frame in enumerate(frames):
            y, x = np.indices(frame.size[::-1], np.float32)
            depth = np.nan_to_num(1 / frame.inverse_depth_at(x, y, False))
            np.save(folder / f"{name}{k}.npy", change(depth, *frame.camera.rays(x, y)))
        return [folder / f"{name}{k}.npy" for k in range(len(frames))]

    def holed(z: Any, u: Any, v: Any) -> Any:
        return np.where((z == 0) | (np.hypot(u, v) < 0.15), np.float32(0.25 * np.median(z[z > 0])), z)

    depths = saved("z", lambda z, u, v: z)

    def given(**changes: Any) -> Any:
        options: dict[str, Any] = {"images": images, "depths": depths, "poses": poses, "intrinsics": intrinsics}
        options |= changes
        count, scale = len(options["images"]), {"depth_scale": 1} if has_depth else {}
        links = [(i, j) for i in range(count) for j in range(i + 1, min(i + 3, count))]
        options |= {"distortion": lens.coefficients, "lens": "opencv"} if lens else {}
        return p.PosedFrames(**{**scale, **options}, pairs=links)

    yield None, given()
    yield "pose inverted", given(poses=np.linalg.inv(poses))
    yield "OpenGL axes", given(poses=poses @ np.diag([1, -1, -1, 1]))
    turns = np.array([cv2.Rodrigues(pose[:3, :3].copy())[0].ravel() for pose in poses])
    angles = np.linalg.norm(turns, axis=1, keepdims=True)
    w_first = np.hstack([np.cos(angles / 2), turns / (angles + 1e-30) * np.sin(angles / 2)])
    yield "quaternion order", given(poses=np.hstack([poses[:, :3, 3], w_first]))
    yield "intrinsics at another resolution", given(intrinsics=np.diag([1.2, 1.2, 1]) @ intrinsics)
    if len(images) > 3:  # With fewer, no pair has the frames beside it that would show the shift.
        shorter = {"images": images[:-1], "depths": depths and depths[:-1], "intrinsics": intrinsics[:-1]}
        yield "frames shifted", given(poses=poses[1:], **shorter)
    if has_depth:
        yield "depth at another scale", given(depths=saved("mm", lambda z, u, v: 1000 * z))
        yield "depth at another scale", given(depth_scale=5)
        yield "depth is distance", given(depths=saved("ray", lambda z, u, v: z * np.sqrt(1 + u * u + v * v)))
        yield "holes are labelled", given(depths=saved("holed", holed))


def samples(data: Path, folder: Path) -> Iterator[tuple[str, Planted]]:
    for name in ("graf", "leuven", "wall"):
        yield name, in_flow(p.HPatches(data / "homography/oxford_affine" / name), 1)
    for index, name in enumerate(("RubberWhale", "Venus")):
        yield name, in_flow(p.MiddleburyFlow(data / "flow/middlebury").subset([index]))
    yield "Sintel clean", in_flow(p.Sintel(data / "flow/sintel/training", "clean"))
    yield "Sintel final", in_flow(p.Sintel(data / "flow/sintel/training", "final"))
    yield "KITTI flow", in_flow(p.KittiFlow(data / "flow/kitti2015"))
    yield "FlyingChairs", in_flow(p.FlyingChairs(data / "flow/flyingchairs"))
    yield "Motorcycle", in_flow(p.MiddleburyStereo(data / "stereo/middlebury2014"))
    yield "cones", in_flow(p.MiddleburyStereo(data / "stereo/middlebury_v2/cones"))
    yield "KITTI stereo", in_flow(p.KittiStereo(data / "stereo/kitti2015"))
    posed = data / "depth_pose"
    yield "TartanAir flow", in_flow(p.TartanAir(posed / "tartanair_v2", "flow"))
    tum = p.PosedFrames.from_tum(posed / "tum_rgbd/rgbd_dataset_freiburg1_rpy", (517.3, 516.5, 318.6, 255.3))
    yield "TUM", in_frames(tum, folder)
    yield "TartanAir depth", in_frames(p.TartanAir(posed / "tartanair_v2"), folder)
    yield "toycars", in_frames(p.Colmap(posed / "colmap_dense_toycars"), folder)
    yield "Infinigen", in_frames(infinigen(posed / "infinigen"), folder)
    yield "fox", in_frames(p.NerfStudio(data / "posed/fox"), folder)
    yield "MVSNet", in_frames(p.MVSNet(data / "posed/mvsnet"), folder)
    yield "maupertuis", iter([(None, p.Colmap(posed / "colmap_text_maupertuis"))])
    yield "ParallaxPairs", iter([(None, p.ParallaxPairs(data / "photos/web"))])
    yield "RoadScene", in_thermal(data / "cross_modal/roadscene")


def infinigen(root: Path) -> Any:
    images = sorted((root / "images").iterdir())
    poses = [np.array((root / f"cameras/{image.stem}.txt").read_text().split()[:12], float) for image in images]
    depths = [root / f"depths/{image.stem}.npy" for image in images]
    return p.PosedFrames(images, depths, np.reshape(poses, (-1, 3, 4)), (240, 240, 255.5, 143.5), depth_scale=1)


def in_thermal(root: Path) -> Planted:
    yield None, (pairs := p.PairFolders(root / "visible", root / "thermal"))
    for i in range(len(pairs)):
        visible, thermal = map(np.asarray, pairs.get_pair(i)[:2])
        yield "constant offset", OnePair(visible[4:, :-7], thermal[:-4, 7:], homography=np.eye(3))
        yield "constant offset", OnePair(visible, thermal, homography=np.array([[1, 0, -12], [0, 1, 5], [0, 0, 1]]))


def main(data: str, *words: str) -> None:
    warnings.simplefilter("ignore")
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for name, planted in samples(Path(data), Path(folder)):
            for cause, pairs in planted if not words or any(word in name for word in words) else ():
                report = p.check(pairs, 20, workers=0, progress=False)
                named = Counter(finding.cause for finding in report.faults)
                is_right = bool(named) and named[cause] > named.total() / 2
                counts[cause].update(planted=1, found=bool(named), named=is_right, pairs=len(report.pairs))
                if not is_right and (cause or named):
                    print(f"{name}, with {cause or 'no mistake'}:\n{report}", file=sys.stderr, flush=True)
    clean = counts.pop(None)
    print("| mistake | planted | found | named rightly |\n|---|---|---|---|")
    for cause, row in (*counts.items(), ("all", sum(counts.values(), Counter[str]()))):
        print(f"| {cause} | {row['planted']} | {row['found']} | {row['named']} |")
    print(f"\nOf {clean['planted']} clean samples, with {clean['pairs']} pairs, {clean['found']} have a fault.")


if __name__ == "__main__":
    main(*sys.argv[1:])
