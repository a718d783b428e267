"""What a view costs in samples of more and more views."""

import statistics
import tempfile

import numpy as np
from timing import cycling, print_head, print_row, take_turns

import pairdata

COUNTS = 2, 4, 8, 16, 32
SIDE, CROP = 640, (392, 518)


def wall(folder: str) -> pairdata.PosedFrames:
    """Write frames of a camera that moves along a wall."""
    images, depths = ([f"{folder}/{k}.{kind}" for k in range(max(COUNTS))] for kind in ("png", "npy"))
    for k, (image, depth) in enumerate(zip(images, depths, strict=True)):
        pairdata.DemoImages().get_image(k % 4).resize((SIDE, SIDE)).save(image)
        np.save(depth, np.full((SIDE, SIDE), 4, np.float32))
    poses = [[0.05 * k, 0, 0, 0, 0, 0, 1] for k in range(len(images))]
    return pairdata.PosedFrames(images, depths, poses, (320, 320, 319.5, 319.5), depth_scale=1)


def views(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        frames = wall(scratch)
        print_head("ms per view", *(f"{count} views" for count in COUNTS))
        for title, cache, is_compact in (
            ("from files", None, False),
            ("cached", f"{scratch}/cache", False),
            ("cached, left compact", f"{scratch}/cache", True),
        ):
            jobs = {}
            for count in COUNTS:
                what, jitter = "K cam_from_world depth points", "ColorJitter(0.3, 0.4, 0.2, 0.1)"
                loader = pairdata.MultiViewLoader(frames, count, CROP, distort=jitter, what=what, seed=0, cache=cache)
                jobs[str(count)] = cycling(loader.compact() if is_compact else loader)
            seconds = take_turns(jobs, 3, rounds)
            print_row(title, *(f"{statistics.median(seconds[str(count)]) / count * 1e3:.1f}" for count in COUNTS))
