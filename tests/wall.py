"""Small datasets of a wall that moves by 6 px from each frame to the next, and ways to look at how they are read."""

import json
import os
import warnings

import numpy as np
from helpers import save, waves

import pairdata as p

CAMERA = {"fl_x": 120, "fl_y": 120, "cx": 64, "cy": 48, "w": 128, "h": 96}
WALL = waves((200, 96), 20)


def opengl_pose(k):
    return np.array([[1, 0, 0, k / 10], [0, -1, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])


def nerf(top, count=3, depth=2000, pose=opengl_pose, frame=None, file="transforms.json", **keys):
    frames = []
    for k in range(count):
        save(top / f"images/{k}.png", WALL[:, 6 * k : 6 * k + 128])
        save(top / f"depths/{k}.png", np.broadcast_to(np.uint16(depth), (96, 128)).copy())
        entry = {"file_path": f"images/{k}.png", "depth_file_path": f"depths/{k}.png"}
        frames.append({**entry, "transform_matrix": pose(k).tolist(), **(frame(k) if frame else {})})
    save(top / file, json.dumps({**CAMERA, **keys, "frames": frames}))
    return top


def step(pairs, i=0):
    """The median horizontal flow of a pair, for each frame between its images."""
    sample = p.PairLoader(pairs, what="flow name")[i]
    first, second = (int("".join(filter(str.isdigit, os.path.basename(name)))) for name in sample["name"].split(" -> "))
    return np.nanmedian(sample["flow"][0]) / (second - first)


def quietly(make, *arguments, **options):
    with warnings.catch_warnings(action="error"):
        return make(*arguments, **options)


def conventions(dataset):
    return {each["name"]: (each["value"], each["source"]) for each in dataset.summary().conventions}


def colmap(top, names=("0.png", "1.png", "2.png"), scale=1, count=30, model="sparse/0"):
    spots, images = np.random.default_rng(0).uniform(-0.4, 0.6, (count, 2)), []
    for k, name in enumerate(names):
        save(top / "images" / name, WALL[:, 6 * k : 6 * k + 128])
        keypoints = " ".join(f"{64 + 60 * x - 6 * k} {48 + 60 * y} {n}" for n, (x, y) in enumerate(spots, 1))
        images.append(f"{k + 1} 1 0 0 0 {-scale * k / 10} 0 0 1 {name}\n{keypoints}\n")
    points = [
        f"{n + 1} {scale * x} {scale * y} {scale * 2} 0 0 0 0 {' '.join(f'{k + 1} {n}' for k in range(len(names)))}\n"
        for n, (x, y) in enumerate(spots)
    ]
    for name, text in (("cameras", "1 PINHOLE 128 96 120 120 64 48\n"), ("images", images), ("points3D", points)):
        save(top / model / f"{name}.txt", "".join(text))
    return top


def npz_scene(top):
    for k in range(2):
        save(top / f"rgb/{k}.png", WALL[:, 6 * k : 6 * k + 128])
        save(top / f"depth/{k}.npy", np.full((96, 128), 2, np.float32))
        (top / "cam").mkdir(exist_ok=True)
        pose = opengl_pose(k) * (1, -1, -1, 1)
        np.savez(top / f"cam/{k}.npz", intrinsic=[[120, 0, 63.5], [0, 120, 47.5], [0, 0, 1]], pose=pose)
    return top


def table(root, columns, *rows, **options):
    for name in ("a.png", "b.png"):
        save(root / name, waves((16, 12)))
    return p.PairList(
        save(root / "t.csv", f"img1,img2,{columns}\n" + "".join(f"a.png,b.png,{row}\n" for row in rows)), **options
    )
