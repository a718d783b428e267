"""Random bytes that cost one XOR and are the same in NumPy and torch, on any device."""

import math
from functools import lru_cache

import numpy as np
import torch

from ..basics.randomness import Rng
from ..basics.types import Array

_ROW = 64
_ROWS = 8191, 8209  # Two fixed tables with coprime lengths, so that their XOR repeats only after 4 GB.


def draw_stream(rng: Rng) -> list[int]:
    """Two numbers that choose a stream of bytes."""
    return [int(rng.random() * rows) for rows in _ROWS]


@lru_cache
def _table(rows: int) -> Array:
    return np.random.default_rng(rows).integers(256, size=(rows, _ROW), dtype=np.uint8)


@lru_cache
def _table_on(device: torch.device, rows: int) -> torch.Tensor:
    return torch.from_numpy(_table(rows)).to(device, non_blocking=True)


def noise_bytes(stream: Array, shape: tuple[int, ...]) -> Array:
    """Uniform uint8 of `shape` for one stream, (2,)."""
    count = math.prod(shape)
    length, parts = -(-count // _ROW), []
    for rows, start in zip(_ROWS, map(int, stream[:2].tolist()), strict=True):
        wraps = start + length > rows
        parts.append(
            _table(rows).take(np.arange(start, start + length), 0, mode="wrap")
            if wraps
            else _table(rows)[start:][:length]
        )
    a, b = parts
    return (a ^ b).ravel()[:count].reshape(shape)


def noise_batch(streams: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
    """For streams (B, 2), the bytes that `noise_bytes` gives each (H, W, 3) image, as float32 (B, 3, H, W)."""
    _, channels, height, width = images.shape
    count = channels * height * width
    steps = torch.arange(-(-count // _ROW), device=streams.device)
    a, b = (
        _table_on(streams.device, rows)[(steps + streams[:, k, None].long()) % rows] for k, rows in enumerate(_ROWS)
    )
    return (a ^ b).flatten(1)[:, :count].unflatten(1, (height, width, channels)).permute(0, 3, 1, 2).float()
