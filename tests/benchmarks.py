"""Writers of the benchmarks' test sets, and a model whose answer can be worked out from the files."""

import numpy as np
import torch
from helpers import save

SINTEL_SCENES = """ambush_1 ambush_3 bamboo_3 cave_3 market_1 market_4 mountain_2 PERTURBED_market_3
PERTURBED_shaman_1 temple_1 tiger wall"""


def noise_images(root, names, size=(13, 10)):
    """Write another image of noise under each name. The sides are no multiples of 8, so a model gets padding."""
    for name in names:
        rng = np.random.default_rng(list(name.encode()))
        save(root / name, rng.integers(0, 256, (size[1], size[0], 3), np.uint8))
    return root


def sintel_test_set(root, frames):
    """`frames` has the number of frames of each scene."""
    for pass_name in ("clean", "final"):
        for scene, count in frames.items():
            noise_images(root, [f"test/{pass_name}/{scene}/frame_{k + 1:04}.png" for k in range(count)])
    return root


def kitti_test_set(root, count, cameras=("image_2", "image_3")):
    left, right = cameras
    for k in range(count):
        names = f"{left}/{k:06}_10.png", f"{left}/{k:06}_11.png", f"{right}/{k:06}_10.png"
        noise_images(root / "testing", names, (13 + k % 3, 10))  # KITTI's sizes vary too.
    return root


def spring_test_set(root, count):
    for side in ("left", "right"):
        noise_images(root, [f"test/0003/frame_{side}/frame_{side}_{k + 1:04}.png" for k in range(count)])
    return root


def colours_as_flow(image1, image2):
    """A model whose u comes from the red of image 1, and whose v comes from the green of image 2."""
    return torch.stack([-1 - 100 * image1[0], 50 * image2[1] - 20])
