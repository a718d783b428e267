"""Noise from random bytes that cost one XOR and are the same in a worker and on any device."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np
import torch

from ..core.arrays import Array
from ..core.randomness import Rng
from .loops import with_noise_from, with_uniform_noise
from .tables import looked_up, uploaded

_ROW = 64
_ROWS = 8191, 8209  # Two fixed tables with coprime lengths, so that their XOR repeats only after 4 GB.


def draw_stream(rng: Rng) -> list[int]:
    """Two numbers that choose a stream of bytes."""
    return [int(rng.random() * rows) for rows in _ROWS]


@lru_cache
def _table(rows: int) -> Array:
    return np.random.default_rng(rows).integers(256, size=rows * _ROW, dtype=np.uint8)


@lru_cache
def _table_on(device: torch.device, rows: int) -> torch.Tensor:
    return uploaded(_table(rows).reshape(rows, _ROW), device)


@lru_cache
def _amounts(is_normal: bool) -> Array:
    """What each of the 256 bytes adds at a gain of 1: uniform within ±127.5, or normal with deviation 1 / sqrt(2)."""
    quantile = NormalDist(0, math.sqrt(0.5)).inv_cdf
    return np.array([quantile((byte + 0.5) / 256) if is_normal else byte - 127.5 for byte in range(256)], np.float32)


def noisy_image(image: Array, params: Array, is_normal: bool) -> Array:
    """Add noise to an (H, W, 3) uint8 image. `params` starts with the stream's two numbers and the gain."""
    a, b, starts = _table(_ROWS[0]), _table(_ROWS[1]), (int(params[0]) * _ROW, int(params[1]) * _ROW)
    if not is_normal:  # Arithmetic is twice as fast as a lookup.
        return with_uniform_noise(image, a, b, starts, params[2])
    steps = np.floor(_amounts(is_normal) * params[2] + 0.5).clip(-255, 255).astype(np.int16)
    return with_noise_from(image, a, b, starts, steps)


def noisy_batch(images: torch.Tensor, params: torch.Tensor, is_normal: bool) -> torch.Tensor:
    """Add to each of (B, 3, H, W) images what `noisy_image` does. The sums are not saturated."""
    (_, channels, height, width), device = images.shape, images.device
    count = channels * height * width
    places = torch.arange(-(-count // _ROW), device=device) + params[:, :2, None].long()
    a, b = (_table_on(device, rows)[places[:, k] % rows] for k, rows in enumerate(_ROWS))
    # Pixels are whole numbers, so the noise can be rounded first, in a table of 16-bit steps.
    steps = (uploaded(_amounts(is_normal), device) * params[:, 2:3] + 0.5).floor().clamp(-255, 255).short()
    noise = looked_up(steps, (a ^ b).flatten(1)[:, :count])
    return images + noise.unflatten(1, (height, width, channels)).permute(0, 3, 1, 2)
