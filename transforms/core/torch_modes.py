"""Contexts that keep a trainer's global settings (its default device and autocast) away from samples and labels."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def on_cpu() -> AbstractContextManager[Any]:
    """Return a context in which new tensors are created on the CPU.

    Such a context slows each torch call, so it is used only if a function mode, such as a default device, is active.
    """
    if torch.overrides.has_torch_function_unary(0):
        return torch.device("cpu")
    return nullcontext()


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context in which autocast is off, since half precision cannot hold a pixel position."""
    if torch.amp.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
