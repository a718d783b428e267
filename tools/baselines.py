"""The reference recipe built without pairdata, for tools/benchmark.py to time."""

from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageEnhance
from torchvision.transforms import functional

CROP = 192
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def random_size(size: tuple[int, int], rng: np.random.Generator) -> tuple[int, int]:
    factor = 256 * 4 ** rng.random() / min(size)
    return round(size[0] * factor), round(size[1] * factor)


def random_tilt(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Tilted from plain, with pixel corners at integers."""
    plain = np.array([[0, 0], [size[0], 0], size, [0, size[1]]], np.float32)
    tilted, amount = plain.copy(), rng.uniform(1, 0.5 * max(size))
    first, second, axis = ((0, 3, 1), (1, 2, 1), (0, 1, 0), (3, 2, 0))[rng.integers(4)]
    tilted[first, axis] -= amount
    tilted[second, axis] += amount
    return cv2.getPerspectiveTransform(plain, tilted)


def pillow_pipeline(path: str, rng: np.random.Generator) -> dict[str, Any]:
    """Every step on whole images, then a whole flow field, and only then the crops."""
    photo = Image.open(path).convert("RGB")
    img1 = photo.resize(random_size(photo.size, rng), Image.Resampling.BILINEAR)
    tilt = random_tilt(img1.size, rng)
    back = np.linalg.inv(tilt)
    img2 = img1.transform(
        img1.size, Image.Transform.PERSPECTIVE, (back / back[2, 2]).ravel()[:8].tolist(), Image.Resampling.BILINEAR
    )
    noisy = np.asarray(img2) + rng.uniform(-12.5, 12.5, (img2.height, img2.width, 3))
    img2 = Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
    img2 = img2.resize(random_size(img2.size, rng), Image.Resampling.BILINEAR)
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        img2 = enhancer(img2).enhance(rng.uniform(0.8, 1.2))
    img2 = functional.adjust_hue(img2, rng.uniform(-0.1, 0.1))

    rows, columns = np.mgrid[: img1.height, : img1.width] + 0.5
    matrix = np.diag([img2.width / img1.width, img2.height / img1.height, 1]) @ tilt
    landed = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ matrix.T
    aflow = (landed[..., :2] / landed[..., 2:]).astype(np.float32)

    (x1, y1, side1), (x2, y2, side2) = _best_windows(aflow, img2.size, rng)
    window = cv2.resize(aflow[y1 : y1 + side1, x1 : x1 + side1], (CROP, CROP))
    sample = {"aflow": ((window - (x2, y2)) * (CROP / side2) - 0.5).transpose(2, 0, 1).astype(np.float32)}
    for key, image, x, y, side in (("img1", img1, x1, y1, side1), ("img2", img2, x2, y2, side2)):
        crop = image.resize((CROP, CROP), Image.Resampling.BILINEAR, (x, y, x + side, y + side))
        sample[key] = functional.normalize(functional.to_tensor(crop), MEAN, STD)
    return sample


def _best_windows(aflow: np.ndarray, size2: tuple[int, int], rng: np.random.Generator) -> list[tuple[int, int, int]]:
    size1 = aflow.shape[1], aflow.shape[0]
    rows, columns = np.nonzero(((aflow >= 0) & (aflow < size2))[:-1, :-1].all(axis=-1))
    scored = []
    for pick in rng.integers(len(rows), size=5):
        x, y = columns[pick], rows[pick]
        scale = np.sqrt(abs(np.linalg.det([aflow[y, x + 1] - aflow[y, x], aflow[y + 1, x] - aflow[y, x]])))
        sides = CROP * np.array([max(1, 1 / scale), max(1, scale)])
        sides = (sides * min(1, min(size1) / sides[0], min(size2) / sides[1])).astype(int)
        windows = [
            (int(np.clip(u - side / 2, 0, size[0] - side)), int(np.clip(v - side / 2, 0, size[1] - side)), int(side))
            for (u, v), side, size in zip(((x, y), aflow[y, x]), sides, (size1, size2), strict=True)
        ]
        (x1, y1, side1), (x2, y2, side2) = windows
        cells = np.floor((aflow[y1 : y1 + side1, x1 : x1 + side1] - (x2, y2)) * (16 / side2)).astype(int)
        landed = ((cells >= 0) & (cells < 16)).all(axis=-1)
        hit = np.count_nonzero(np.bincount(cells[landed] @ (1, 16)))
        scored.append((min(landed.mean(), hit / 256), windows))
    return max(scored)[1]
