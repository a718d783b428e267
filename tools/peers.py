"""The reference job (two crops and a dense flow) built from other libraries, for tools/benchmark.py to time.

Both are given every advantage: no window search, and only the part of the photograph that a crop needs is touched.
"""

from typing import Any

import cv2
import numpy as np
import torch
from baselines import CROP, MEAN, STD, random_size, random_tilt
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

_GRID = torch.tensor(np.dstack([*np.meshgrid(np.arange(CROP), np.arange(CROP)), np.ones((CROP, CROP))])).float()
_TO_CORNERS = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
_JITTER = v2.ColorJitter(0.2, 0.2, 0.2, 0.1)


def _patches(
    path: str, rng: np.random.Generator
) -> tuple[list[tuple[torch.Tensor, list[int], np.ndarray]], torch.Tensor]:
    """For each crop a uint8 patch, its size when shrunk, and the crop from that (corners at integers); and aflow."""
    bgr = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR))
    photo = torch.from_numpy(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).permute(2, 0, 1)
    size = photo.shape[2], photo.shape[1]
    tilt = random_tilt(size, rng)
    side = CROP * size[0] / min(random_size(size, rng)[0], random_size(size, rng)[0])
    centre = side / 2 + rng.random(2) * (np.array(size) - side)
    landed = tilt @ (*centre, 1)
    zoom = np.sqrt(abs(np.linalg.det(tilt) / landed[2] ** 3))

    def window(middle: np.ndarray, width: float) -> np.ndarray:
        return np.array([[1, 0, width / 2 - middle[0]], [0, 1, width / 2 - middle[1]], [0, 0, width / CROP]])

    crops_from_photo, patches = (window(centre, side), window(landed[:2] / landed[2], side * zoom) @ tilt), []
    for matrix in crops_from_photo:
        quad = np.linalg.solve(matrix, [[0, CROP, CROP, 0], [0, 0, CROP, CROP], [1, 1, 1, 1]])
        (left, top), (right, bottom) = np.percentile(quad[:2] / quad[2], (0, 100), axis=1).clip(0, size).astype(int)
        small = np.maximum(np.array([right - left, bottom - top]) * CROP / side, 1).round().astype(int)
        photo_from_small = [[(right - left) / small[0], 0, left], [0, (bottom - top) / small[1], top], [0, 0, 1]]
        patches.append((photo[:, top:bottom, left:right], small[::-1].tolist(), matrix @ photo_from_small))
    homography = _centred(crops_from_photo[1] @ np.linalg.inv(crops_from_photo[0]))
    aflow = _GRID @ homography.T
    return patches, (aflow[..., :2] / aflow[..., 2:]).permute(2, 0, 1)


def _centred(matrix: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.linalg.solve(_TO_CORNERS, matrix @ _TO_CORNERS)).float()


def torchvision_pipeline(path: str, rng: np.random.Generator) -> dict[str, Any]:
    ((patch1, _, _), (patch2, small, matrix)), aflow = _patches(path, rng)
    img1 = functional.resize(patch1, [CROP, CROP], antialias=True)
    img2 = functional.resize(patch2, small, antialias=True)
    img2 = functional.pad(img2, [0, 0, max(0, CROP - small[1]), max(0, CROP - small[0])])
    back = np.linalg.inv(matrix)
    img2 = functional.perspective(img2, None, None, coefficients=(back / back[2, 2]).ravel()[:8].tolist())
    img2 = _JITTER((img2[:, :CROP, :CROP] / 255 + (torch.rand(3, CROP, CROP) - 0.5) * (25 / 255)).clamp(0, 1))
    return {
        "img1": functional.normalize(img1 / 255, MEAN, STD),
        "img2": functional.normalize(img2, MEAN, STD),
        "aflow": aflow,
    }


def kornia_pipeline(path: str, rng: np.random.Generator) -> dict[str, Any]:
    from kornia import enhance, geometry

    ((patch1, _, _), (patch2, small, matrix)), aflow = _patches(path, rng)
    img1 = geometry.resize(patch1[None] / 255, (CROP, CROP), antialias=True)
    img2 = geometry.resize(patch2[None] / 255, tuple(small), antialias=True)
    img2 = geometry.warp_perspective(img2, _centred(matrix)[None], (CROP, CROP))
    img2 = (img2 + (torch.rand_like(img2) - 0.5) * (25 / 255)).clamp(0, 1)
    brightness, contrast, saturation = rng.uniform(0.8, 1.2, 3).tolist()
    img2 = enhance.adjust_contrast_with_mean_subtraction(
        enhance.adjust_brightness_accumulative(img2, brightness), contrast
    )
    img2 = enhance.adjust_hue(
        enhance.adjust_saturation_with_gray_subtraction(img2, saturation), rng.uniform(-0.63, 0.63)
    )
    mean, std = torch.tensor(MEAN), torch.tensor(STD)
    return {
        "img1": enhance.normalize(img1, mean, std)[0],
        "img2": enhance.normalize(img2, mean, std)[0],
        "aflow": aflow,
    }
