"""Uploading small lookup tables to a device without waiting, and reading them there."""

import torch

from ..core.arrays import Array


def uploaded(values: Array, device: torch.device) -> torch.Tensor:
    """Return the values as a tensor on the device. On the CPU, they are not copied."""
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        tensor = tensor.pin_memory()  # CUDA queues a copy only from pinned memory.
    # MPS would read the host's memory after it is freed, so a copy to MPS must block.
    return tensor.to(device, non_blocking=device.type != "mps")


def looked_up(tables: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Replace uint8 `values`, (B, ...), each by its entry in its own row of `tables`, (B, 256)."""
    # This avoids `gather`, whose int64 indices would double the bytes to move.
    starts = torch.arange(0, tables.numel(), 256, dtype=torch.int32, device=values.device)
    indices = (values.flatten(1) + starts[:, None]).flatten()
    return tables.flatten().index_select(0, indices).view(values.shape)
