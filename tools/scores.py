"""SIFT and DIS on the real samples, as a table in Markdown.

python tools/scores.py DATA    (the folder that the tests take as PAIRDATA_TEST_DATA)
"""

import sys
from pathlib import Path

import pairdata as p


def main(data: Path) -> None:
    oxford, kitti = p.HPatches(data / "homography/oxford_affine"), p.KittiStereo(data / "stereo/kitti2015")
    jobs = [
        ("Oxford", oxford, "hpatches-mma", "sift dis", "mma@1 mma@3"),
        ("Oxford", oxford, "hpatches-homography", "sift dis", "homography_auc@3 homography_auc@10"),
        ("fox", p.NerfStudio(data / "posed/fox"), "megadepth-1500", "sift dis", "pose_auc@5 pose_auc@20"),
        ("TartanAir", p.TartanAir(data / "depth_pose/tartanair_v2"), "megadepth-dense", "dis", "epe 1px"),
        ("Sintel, clean", p.Sintel(data / "flow/sintel"), "sintel", "dis", "epe 1px"),
        ("KITTI", p.KittiFlow(data / "flow/kitti2015"), "kitti-flow", "dis", "epe fl"),
        ("KITTI", kitti, "kitti-stereo", "dis", "epe d1"),
        ("Motorcycle", p.MiddleburyStereo(data / "stereo/middlebury2014"), "middlebury-stereo", "dis", "epe bad2"),
    ]
    print("| sample | pairs | protocol | scores | SIFT | DIS |\n|---|---|---|---|---|---|")
    for title, pairs, protocol, models, names in jobs:
        results = {model: p.evaluate(pairs, model, protocol) for model in models.split()}
        cells = {model: ", ".join(f"{result[name]:.3f}" for name in names.split()) for model, result in results.items()}
        scores = ", ".join(f"`{name}`" for name in names.split())
        print(f"| {title} | {len(pairs)} | `{protocol}` | {scores} | {cells.get('sift', '')} | {cells['dis']} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
