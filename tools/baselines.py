"""Pairs under homographies built without pairdata, for tools/benchmark.py to time, and what all baselines share."""

from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageEnhance
from torchvision.transforms import ColorJitter, functional

CROP = 192
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_MILD, _LIGHT = ColorJitter(0.2, 0.2, 0.2, 0.1), ColorJitter(0.3, 0.3, 0.3, 0.05)


def open_rgb(path: str) -> Image.Image:
    image = Image.open(path)
    return image if image.mode == "RGB" else image.convert("RGB")


def with_shorter_side(image: Image.Image, side: int) -> Image.Image:
    factor = side / min(image.size)
    return image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.BILINEAR)


def to_tensor(image: np.ndarray) -> torch.Tensor:
    return functional.normalize(functional.to_tensor(image), MEAN, STD, inplace=True)


@cache
def grid(width: int, height: int) -> np.ndarray:
    """The (x, y) of each pixel. It is shared, and must not be written to."""
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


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


def one_homography(files: list[str], crop: tuple[int, int], rng: np.random.Generator) -> dict[str, Any]:
    """The job of `pairdata.recipes.r2d2`. Leaner than `pillow_pipeline`: OpenCV warps, and flow for the crop only."""
    photo, out = open_rgb(files[0]), np.array(crop[::-1])
    img1 = photo.resize(random_size(photo.size, rng), Image.Resampling.BILINEAR)
    tilt = random_tilt(img1.size, rng)
    tilted = cv2.warpPerspective(np.asarray(img1), tilt, img1.size)
    noisy = Image.fromarray(cv2.add(tilted, rng.integers(-12, 13, tilted.shape, np.int16), dtype=cv2.CV_8U))
    img2 = _MILD(noisy.resize(random_size(img1.size, rng), Image.Resampling.BILINEAR))
    forward = _onto((0, 0), np.array(img1.size), np.array(img2.size)) @ tilt

    # Windows at one scale, about a random point of image 2 and the point of image 1 that it shows.
    centre2 = rng.uniform(0.25, 0.75, 2) * img2.size
    *centre1, w = np.linalg.solve(forward, (*centre2, 1))
    zoom = np.sqrt(abs(np.linalg.det(forward) * w**3))
    sides1, sides2 = out * max(1, 1 / zoom), out * max(1, zoom)
    fit = min(1, *(img1.size / sides1), *(img2.size / sides2))
    sample, windows = dict[str, Any](), []
    for key, image, centre, sides in (("img1", img1, np.array(centre1) / w, sides1), ("img2", img2, centre2, sides2)):
        sides = (sides * fit).astype(int)
        corner = np.clip(centre - sides / 2, 0, image.size - sides).astype(int)
        window = image.crop((*corner, *(corner + sides))).resize(crop[::-1], Image.Resampling.BILINEAR)
        sample[key] = to_tensor(np.array(window))
        windows.append(_onto(corner, sides, out))
    aflow = cv2.perspectiveTransform(grid(*crop[::-1]), windows[1] @ forward @ np.linalg.inv(windows[0]))
    return sample | {
        "aflow": torch.from_numpy(aflow).permute(2, 0, 1).contiguous(),
        "mask": torch.ones(crop, dtype=torch.bool),
    }


def _onto(corner: Any, sides: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The matrix that resizes a window to `size`, with pixel centres at integers."""
    matrix = np.diag([*(size / sides), 1])
    matrix[:2, 2] = (0.5 - np.array(corner)) * size / sides - 0.5
    return matrix


def two_homographies(files: list[str], crop: tuple[int, int], rng: np.random.Generator) -> dict[str, Any]:
    """The job of `pairdata.recipes.lightglue`: two warped and relit views of a photograph, with flow both ways."""
    photo, (height, width) = np.asarray(with_shorter_side(open_rgb(files[0]), 480)), crop
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    sample, matrices = dict[str, Any](), []
    for key in ("img1", "img2"):
        half = np.array(photo.shape[1::-1]) / 2
        turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-30, 30), 1)[:, :2]
        quad = (square * half * rng.uniform(0.4, 1, (4, 2))) @ turn
        quad = half + quad / max(1, np.abs(quad / half).max())
        corners = (square + 1) / 2 * (width, height)
        matrices.append(cv2.getPerspectiveTransform(quad.astype(np.float32), corners.astype(np.float32)))
        sample[key] = to_tensor(_relit(cv2.warpPerspective(photo, matrices[-1], (width, height)), rng))
    forward = matrices[1] @ np.linalg.inv(matrices[0])
    for suffix, matrix in (("", forward), ("21", np.linalg.inv(forward))):
        aflow = torch.from_numpy(cv2.perspectiveTransform(grid(width, height), matrix)).permute(2, 0, 1).contiguous()
        x, y = aflow
        sample[f"aflow{suffix}"] = aflow
        sample[f"visible{suffix}"] = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    return sample | {"homography": torch.from_numpy(forward)}


def _relit(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gamma, colour jitter, at times a blur or a shade, and noise. The result is float32, from 0 to 1."""
    gamma = (255 * np.linspace(0, 1, 256) ** (1.5 ** rng.uniform(-1, 1))).round().astype(np.uint8)
    image = np.asarray(_LIGHT(Image.fromarray(cv2.LUT(image, gamma))))
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 1.2))
    lit = image / np.float32(255)
    if rng.random() < 0.3:
        shade = cv2.circle(np.ones((32, 32), np.float32), rng.integers(32, size=2).tolist(), 12, (0.6,), -1)
        lit *= cv2.resize(cv2.blur(shade, (5, 5)), image.shape[1::-1])[..., None]
    lit += rng.standard_normal(lit.shape, np.float32) * np.float32(rng.uniform(0, 6 / 255))
    return lit.clip(0, 1, out=lit)
