"""Plain loaders for pairs with depth and poses: resize whole frames, and project whole grids with torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from baselines import grid, open_rgb, to_tensor
from PIL import Image
from torch.nn import functional


def read_packed_depth(path: str) -> np.ndarray:
    """TartanAir V2's: the four channels are the bytes of a float32."""
    return np.asarray(cv2.imread(path, cv2.IMREAD_UNCHANGED)).view("<f4")[..., 0]


def read_tum_depth(path: str) -> np.ndarray:
    return np.asarray(cv2.imread(path, cv2.IMREAD_UNCHANGED), np.float32) / 5000


@dataclass
class Camera:
    """What the frames of a sequence share. The maps that undo its lens are made once, not for each pair."""

    intrinsics: np.ndarray
    read_depth: Callable[[str], np.ndarray]
    maps: tuple[np.ndarray, np.ndarray] | None = None

    def with_lens(self, distortion: tuple[float, ...], size: tuple[int, int]) -> "Camera":
        matrix = self.intrinsics
        maps = cv2.initUndistortRectifyMap(matrix, np.array(distortion), np.eye(3), matrix, size, cv2.CV_32FC1)
        return Camera(matrix, self.read_depth, maps)


def posed(files: list[str], crop: tuple[int, int], camera: Camera, motion: np.ndarray) -> dict[str, Any]:
    """From two images and two depth maps. `motion` is from camera 1 to camera 2."""
    sample = {"T_1to2": torch.tensor(motion, dtype=torch.float32)}
    for n, image_path, depth_path in zip("12", files[:2], files[2:], strict=True):
        image, depth = open_rgb(image_path), camera.read_depth(depth_path)
        if camera.maps:
            image = Image.fromarray(cv2.remap(np.asarray(image), *camera.maps, cv2.INTER_LINEAR))
            depth = cv2.remap(depth, *camera.maps, cv2.INTER_NEAREST)
        x, y = crop[1] / image.width, crop[0] / image.height
        resizing = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        sample[f"img{n}"] = to_tensor(np.array(image.resize(crop[::-1], Image.Resampling.BICUBIC)))
        sample[f"depth{n}"] = functional.interpolate(torch.from_numpy(depth)[None, None], crop, mode="bilinear")[0, 0]
        sample[f"K{n}"] = torch.tensor(resizing @ camera.intrinsics, dtype=torch.float32)
    return sample


def posed_dense(files: list[str], crop: tuple[int, int], camera: Camera, motion: np.ndarray) -> dict[str, Any]:
    """As `posed`, with where each pixel lands in the other image and whether it is seen there."""
    sample = posed(files, crop, camera, motion)
    (height, width), forward = crop, sample["T_1to2"]
    pixels = torch.cat([torch.from_numpy(grid(width, height)).view(-1, 2).T, torch.ones(1, height * width)])
    for own, other, move, suffix in (("1", "2", forward, ""), ("2", "1", forward.inverse(), "21")):
        depth = sample[f"depth{own}"].view(-1)
        points = sample[f"K{own}"].inverse() @ pixels * depth
        seen = sample[f"K{other}"] @ (move[:3, :3] @ points + move[:3, 3:])
        landed = seen[:2] / seen[2]
        where = ((2 * landed + 1) / torch.tensor([[width], [height]]) - 1).T[None, None]
        found = functional.grid_sample(sample[f"depth{other}"][None, None], where, align_corners=False).view(-1)
        sample[f"aflow{suffix}"] = landed.view(2, *crop)
        sample[f"visible{suffix}"] = ((depth > 0) & ((found - seen[2]).abs() < 0.05 * found)).view(crop)
    return sample
