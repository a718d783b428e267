"""Plain loaders for flow, stereo and matches: jitter and resize whole frames, and crop last.

They draw from the ranges of `pairdata.recipes.raft`. Sizes are (width, height), and `crop` is (height, width).
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from baselines import grid, open_rgb, to_tensor, with_shorter_side
from PIL import Image
from torchvision.transforms import ColorJitter

Rng = np.random.Generator
Crop = tuple[int, int]

_BOTH, _SECOND = ColorJitter(0.4, 0.4, 0.4, 0.15), ColorJitter(0.2, 0.2, 0.2, 0.05)


def read_flo(path: str) -> np.ndarray:
    width, height = np.fromfile(path, "<i4", 2, offset=4)
    return np.fromfile(path, "<f4", offset=12).reshape(height, width, 2)


def read_kitti_flow(path: str) -> tuple[np.ndarray, np.ndarray]:
    """The (x, y) of the known pixels, and their flow."""
    stored = np.asarray(cv2.imread(path, cv2.IMREAD_UNCHANGED))
    y, x = np.nonzero(stored[..., 0])
    return np.stack([x, y], 1).astype(np.float32), (stored[y, x, :0:-1].astype(np.float32) - 32768) / 64


@dataclass
class Framing:
    """One resize, flip and crop, for both frames and their truth."""

    size: tuple[int, int]
    zoom: np.ndarray  # Along x and y, and negative where flipped.
    corner: tuple[int, int]
    crop: Crop

    @classmethod
    def draw(cls, size: tuple[int, int], crop: Crop, rng: Rng) -> "Framing":
        factors = 0.87 * (1.5 / 0.87) ** rng.random() * 1.15 ** (rng.uniform(-0.5, 0.5) * np.array([1, -1]))
        width, height = np.maximum(np.rint(factors * size), crop[::-1]).astype(int).tolist()
        zoom = np.where(rng.random(2) < (0.5, 0.1), -1, 1) * (width, height) / size
        corner = int(rng.integers(width - crop[1] + 1)), int(rng.integers(height - crop[0] + 1))
        return cls((width, height), zoom.astype(np.float32), corner, crop)

    def of_map(self, array: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        (x, y), (step_x, step_y) = self.corner, np.sign(self.zoom).astype(int)
        whole = cv2.resize(array, self.size, interpolation=interpolation)[::step_y, ::step_x]
        return np.ascontiguousarray(whole[y : y + self.crop[0], x : x + self.crop[1]])

    def of_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where they land, and whether that is in the crop."""
        moved = (points + 0.5) * self.zoom + ((self.zoom < 0) * self.size - 0.5 - self.corner).astype(np.float32)
        x, y = np.rint(moved).T
        return moved, (x >= 0) & (x < self.crop[1]) & (y >= 0) & (y < self.crop[0])


def _frames(first: Image.Image, second: Image.Image, crop: Crop, rng: Rng) -> tuple[dict[str, Any], Framing]:
    stacked = np.asarray(_BOTH(Image.fromarray(np.vstack([np.asarray(first), np.asarray(second)]))))
    img1, img2 = np.split(stacked, 2)
    if rng.random() < 0.2:
        img2 = np.asarray(_SECOND(Image.fromarray(img2)))
    framing = Framing.draw(first.size, crop, rng)
    img1, img2 = framing.of_map(img1), framing.of_map(img2)
    if rng.random() < 0.5:
        height, width = (np.sqrt(rng.uniform(0.02, 0.1)) * np.array(crop)).astype(int)
        y, x = rng.integers(crop[0] - height), rng.integers(crop[1] - width)
        img2[y : y + height, x : x + width] = cv2.mean(img2)[:3]
    return {"img1": to_tensor(img1), "img2": to_tensor(img2)}, framing


def _labels(flow: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    return {"flow": torch.from_numpy(flow).permute(2, 0, 1).contiguous(), "mask": torch.from_numpy(known)}


def dense_flow(files: list[str], crop: Crop, rng: Rng) -> dict[str, Any]:
    """From two images, a .flo file and a picture of its invalid pixels."""
    sample, framing = _frames(open_rgb(files[0]), open_rgb(files[1]), crop, rng)
    invalid = framing.of_map(np.asarray(Image.open(files[3]).convert("L")), cv2.INTER_NEAREST)
    return sample | _labels(framing.of_map(read_flo(files[2])) * framing.zoom, invalid == 0)


def _scattered(files: list[str], points: np.ndarray, vectors: np.ndarray, crop: Crop, rng: Rng) -> dict[str, Any]:
    sample, framing = _frames(open_rgb(files[0]), open_rgb(files[1]), crop, rng)
    moved, inside = framing.of_points(points)
    x, y = np.rint(moved[inside]).astype(int).T
    flow, known = np.zeros((*crop, 2), np.float32), np.zeros(crop, bool)
    flow[y, x], known[y, x] = vectors[inside] * framing.zoom, True
    return sample | _labels(flow, known)


def sparse_flow(files: list[str], crop: Crop, rng: Rng) -> dict[str, Any]:
    """From two images and a flow in KITTI's encoding."""
    return _scattered(files, *read_kitti_flow(files[2]), crop, rng)


def sparse_disparity(files: list[str], crop: Crop, rng: Rng) -> dict[str, Any]:
    """From two images and a disparity in KITTI's encoding."""
    stored = np.asarray(cv2.imread(files[2], cv2.IMREAD_UNCHANGED))
    y, x = np.nonzero(stored)
    vectors = np.zeros((len(x), 2), np.float32)
    vectors[:, 0] = stored[y, x] / -256.0
    return _scattered(files, np.stack([x, y], 1).astype(np.float32), vectors, crop, rng)


def sparse_matches(files: list[str], crop: Crop, rng: Rng) -> dict[str, Any]:
    """From two images and a .npy file with rows of x1, y1, x2, y2."""
    sample, framing = _frames(open_rgb(files[0]), open_rgb(files[1]), crop, rng)
    moved, inside = framing.of_points(np.load(files[2]).reshape(-1, 2))
    return sample | {"corres": torch.from_numpy(moved.reshape(-1, 2, 2)[inside.reshape(-1, 2).all(1)])}


def made_up_motion(files: list[str], crop: Crop, rng: Rng) -> dict[str, Any]:
    """From one photograph: an affine and an elastic motion, behind six discs that move by themselves."""
    img2 = np.array(with_shorter_side(open_rgb(files[0]), 448))
    height, width = img2.shape[:2]
    affine = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-4, 4), 1.06 ** rng.uniform(-1, 1))
    affine[:, 2] = affine[:, 2] + rng.uniform(-0.03, 0.03, 2) * (width, height)
    bend = rng.normal(0, 0.008 * 448, (5, 5, 2)).astype(np.float32)
    pixels = grid(width, height)
    landed = cv2.transform(pixels, affine) + cv2.resize(bend, (width, height), interpolation=cv2.INTER_CUBIC)
    # Frame 1 is drawn from frame 2, so that the map is the forward flow and needs no inverting.
    img1, flow = cv2.remap(img2, landed[..., 0], landed[..., 1], cv2.INTER_LINEAR), landed - pixels
    for _ in range(6):
        radius, reach = int(rng.uniform(0.08, 0.2) * 448), int(0.04 * 448)
        side = 2 * radius + 1
        disc = cv2.circle(np.zeros((side, side), np.uint8), (radius, radius), radius, (1,), -1) > 0
        (u, v), (x, y) = rng.integers(reach, (width - side - reach, height - side - reach), (2, 2))
        texture, (dx, dy) = img2[v : v + side, u : u + side].copy(), rng.integers(-reach, reach + 1, 2)
        np.copyto(img1[y : y + side, x : x + side], texture, where=disc[..., None])
        np.copyto(img2[y + dy : y + dy + side, x + dx : x + dx + side], texture, where=disc[..., None])
        np.copyto(flow[y : y + side, x : x + side], np.array([dx, dy], np.float32), where=disc[..., None])
    sample, framing = _frames(Image.fromarray(img1), Image.fromarray(img2), crop, rng)
    return sample | _labels(framing.of_map(flow) * framing.zoom, np.ones(crop, bool))
