"""Moving batches to a device without blocking."""

import functools
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any

import torch

from ..samples.collation import as_tensor
from ..samples.sealed import SealedBatch
from ..transforms.core.arguments import one_of

Device = torch.device | str | int


def checked_device(device: Device) -> torch.device:
    if isinstance(device, int):
        device = f"cuda:{device}"
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device={device!r} is not a torch device; try 'cpu', 'cuda' or 'mps'") from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device={str(device)!r} was asked for, but torch finds {torch.cuda.device_count() or 'no'} CUDA devices. "
            "Check the driver and CUDA_VISIBLE_DEVICES, or pass device='cpu'."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise RuntimeError("device='mps' was asked for, but torch finds no MPS device. Pass device='cpu'.")
    return device


def move(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    # Only CUDA orders an asynchronous copy safely. One to the CPU could be read before it has arrived.
    return tensor.to(device, non_blocking=device.type not in ("cpu", "mps"))


def together(*values: Any) -> list[torch.Tensor]:
    """Arrays and tensors as tensors on one device: the first that is not the CPU, since uploads need no wait."""
    tensors = [value if torch.is_tensor(value) else torch.as_tensor(as_tensor(value), device="cpu") for value in values]
    device = next((tensor.device for tensor in tensors if tensor.device.type != "cpu"), torch.device("cpu"))
    return [move(tensor, device) for tensor in tensors]


def each_tensor(batch: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(batch, SealedBatch):
        return SealedBatch(each_tensor(dict(batch), change))
    if isinstance(batch, Mapping):
        return {key: each_tensor(value, change) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        items = [each_tensor(item, change) for item in batch]
        return type(batch)(*items) if hasattr(batch, "_fields") else type(batch)(items)
    batch = as_tensor(batch)
    return change(batch) if isinstance(batch, torch.Tensor) else batch


def to_device(batch: Any, device: Device, keep_on_cpu: str | Iterable[str] = ()) -> Any:
    """Return the batch with its tensors and arrays, at any depth, on `device`. The named keys stay, on the CPU."""
    target, cpu = checked_device(device), torch.device("cpu")
    kept = keep_on_cpu.split() if isinstance(keep_on_cpu, str) else list(keep_on_cpu)
    if not kept:
        return each_tensor(batch, lambda tensor: move(tensor, target))
    if isinstance(batch, SealedBatch):
        return SealedBatch(to_device(dict(batch), device, kept))
    if not isinstance(batch, Mapping):
        raise TypeError(f"keep_on_cpu needs a dict, got a {type(batch).__name__}")
    for key in kept:
        one_of("keep_on_cpu", key, [name for name in batch if isinstance(name, str)])
    return {key: to_device(value, cpu if key in kept else target) for key, value in batch.items()}


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all epochs: torch reuses memory only within a stream, so each new one would strand some batches."""
    return torch.cuda.Stream(device)


def prefetched(batches: Iterable[Any], device: torch.device) -> Generator[Any]:
    """Yield each batch on the device. On CUDA, the next is copied on a side stream while this one is used."""
    if device.type != "cuda":
        yield from (to_device(batch, device) for batch in batches)
        return
    side = _side_stream(torch.cuda.current_stream(device).device)

    def handed_over(batch: Any, copied: torch.cuda.Event) -> Any:
        stream = torch.cuda.current_stream(device)
        stream.wait_event(copied)
        # The memory belongs to the side stream, which could otherwise reuse it while training still reads it.
        each_tensor(batch, lambda tensor: tensor.record_stream(stream))
        return batch

    previous = None
    for batch in batches:
        with torch.cuda.stream(side):
            started = to_device(batch, device), side.record_event()
        if previous is not None:
            yield handed_over(*previous)
        previous = started
    if previous is not None:
        yield handed_over(*previous)
