"""Keeping `torch.set_default_device` and `with torch.device(...)` away from the work on samples."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def on_cpu() -> AbstractContextManager[Any]:
    """A block in which new tensors are on the CPU. That slows each torch call, so it is only done under such a mode."""
    return torch.device("cpu") if torch.overrides.has_torch_function_unary(0) else nullcontext()
