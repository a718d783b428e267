"""Noise from random bytes that cost one XOR each, and that are the same in a worker and on any device."""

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
_ROWS = 8191, 8209  # The two fixed tables have coprime numbers of rows, so that their XOR repeats only after 4 GB.


def draw_stream(rng: Rng) -> list[int]:
    """Draw the two numbers that choose a stream of bytes: the starting row in each table."""
    return [int(rng.random() * rows) for rows in _ROWS]


@lru_cache
def _table(rows: int) -> Array:
    return np.random.default_rng(rows).integers(256, size=rows * _ROW, dtype=np.uint8)


@lru_cache
def _table_on(device: torch.device, rows: int) -> torch.Tensor:
    return uploaded(_table(rows).reshape(rows, _ROW), device)


@lru_cache
def _amounts(is_normal: bool) -> Array:
    """Return the noise of each byte at a gain of 1: uniform within ±127.5, or normal with deviation 1 / sqrt(2)."""
    if is_normal:
        quantile = NormalDist(0, math.sqrt(0.5)).inv_cdf
        amounts = [quantile((byte + 0.5) / 256) for byte in range(256)]
    else:
        amounts = [byte - 127.5 for byte in range(256)]
    return np.array(amounts, np.float32)


def noisy_image(image: Array, params: Array, is_normal: bool) -> Array:
    """Add noise to an (H, W, 3) uint8 image. `params` starts with the stream's two numbers and the gain."""
    table1, table2 = _table(_ROWS[0]), _table(_ROWS[1])
    starts = int(params[0]) * _ROW, int(params[1]) * _ROW
    gain = params[2]
    if not is_normal:  # Uniform noise needs only arithmetic, which is twice as fast as a lookup.
        return with_uniform_noise(image, table1, table2, starts, gain)
    steps = np.floor(_amounts(is_normal) * gain + 0.5).clip(-255, 255).astype(np.int16)
    return with_noise_from(image, table1, table2, starts, steps)


def noisy_batch(images: torch.Tensor, params: torch.Tensor, is_normal: bool) -> torch.Tensor:
    """Add to each of (B, 3, H, W) images the noise that `noisy_image` would add. The sums are not saturated."""
    _, channels, height, width = images.shape
    device = images.device
    count = channels * height * width
    # For each image and each of the two tables, these are the rows to read.
    rows = torch.arange(math.ceil(count / _ROW), device=device) + params[:, :2, None].long()
    bytes1 = _table_on(device, _ROWS[0])[rows[:, 0] % _ROWS[0]]
    bytes2 = _table_on(device, _ROWS[1])[rows[:, 1] % _ROWS[1]]
    random_bytes = (bytes1 ^ bytes2).flatten(1)[:, :count]
    # Pixels are whole numbers, so the noise can be rounded first, in a table of 16-bit steps.
    amounts = uploaded(_amounts(is_normal), device) * params[:, 2:3]
    steps = (amounts + 0.5).floor().clamp(-255, 255).short()
    noise = looked_up(steps, random_bytes).unflatten(1, (height, width, channels))
    return images + noise.permute(0, 3, 1, 2)
