"""Small tables on a device: getting them there without a wait, and reading them."""

import torch

from ..core.arrays import Array


def uploaded(values: Array, device: torch.device) -> torch.Tensor:
    """The values on the device. On the CPU, they are not copied."""
    tensor = torch.from_numpy(values)
    # CUDA queues a copy only from pinned memory. MPS would read the host's memory after it is freed, so it must block.
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=device.type != "mps")


def looked_up(tables: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Replace uint8 `values`, (B, ...), each by its entry in its own row of `tables`, (B, 256)."""
    # Not `gather`: its indices are int64, which doubles the bytes to move.
    starts = torch.arange(0, tables.numel(), 256, dtype=torch.int32, device=values.device)
    return tables.flatten().index_select(0, (values.flatten(1) + starts[:, None]).flatten()).view(values.shape)
