"""Keeping a trainer's global settings, its default device and autocast, away from samples and labels."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def on_cpu() -> AbstractContextManager[Any]:
    """A block in which new tensors are on the CPU. That slows each torch call, so it is only done under such a mode."""
    return torch.device("cpu") if torch.overrides.has_torch_function_unary(0) else nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Switch autocast off: half precision cannot hold a pixel position."""
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()
