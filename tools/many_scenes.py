"""The first and the second start of a posed dataset of many scenes, on generated ones."""

import json
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import pairdata

SCENES, FRAMES = 2000, 50


def write_scenes(root: Path, scenes: int, frames: int) -> None:
    """Write nerfstudio scenes of a wall 2 m away. The frames of a scene are links to two files, to spare the disk."""
    camera = {"fl_x": 32, "fl_y": 32, "cx": 16, "cy": 12, "w": 32, "h": 24}
    listed = [
        {
            "file_path": f"images/{k}.png",
            "depth_file_path": f"depths/{k}.png",
            "transform_matrix": [[1, 0, 0, k / 16], [0, -1, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]],
        }
        for k in range(frames)
    ]
    pictures: dict[str, np.ndarray] = {
        "images": np.zeros((24, 32, 3), np.uint8),
        "depths": np.full((24, 32), 2000, np.uint16),
    }
    for scene in range(scenes):
        for kind, pixels in pictures.items():
            folder = root / f"{scene:04d}" / kind
            folder.mkdir(parents=True)
            cv2.imwrite(str(folder / "0.png"), pixels)
            for k in range(1, frames):
                os.link(folder / "0.png", folder / f"{k}.png")
        (root / f"{scene:04d}/transforms.json").write_text(json.dumps({**camera, "frames": listed}))


def scenes(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_scenes(Path(scratch, "data"), SCENES, FRAMES)
        print(f"Seconds on the wall to start NerfStudio on {SCENES:,} scenes of {FRAMES} frames, with a cache")
        for start in ["first", *["second"] * rounds]:
            began = time.perf_counter()
            pairs = pairdata.NerfStudio(Path(scratch, "data"), cache=Path(scratch, "cache"))
            print(f"  {start:<8}{time.perf_counter() - began:8.1f}   ({len(pairs):,} pairs)")
