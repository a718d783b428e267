"""Moving batches to a device without blocking."""

import functools
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any, overload

import torch

from ..samples.collation import as_tensor
from ..samples.sealed import SealedBatch
from ..transforms.core.arguments import one_of
from ..types import Batch, MultiViewBatch

Device = torch.device | str | int


def checked_device(device: Device) -> torch.device:
    """Return the argument as a `torch.device`, or raise an error if this machine has no such device."""
    if isinstance(device, int):
        device = f"cuda:{device}"
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device={device!r} is not a torch device. Try 'cpu', 'cuda' or 'mps'.") from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"device={str(device)!r} was asked for, but torch finds {torch.cuda.device_count() or 'no'} CUDA devices. "
            "Check the driver and CUDA_VISIBLE_DEVICES, or pass device='cpu'."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise RuntimeError("device='mps' was asked for, but torch finds no MPS device. Pass device='cpu'.")
    return device


def move(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Return the tensor on the device, without blocking where that is safe. MPS gets float32 in place of float64."""
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    # Only CUDA orders an asynchronous copy safely. A copy to the CPU could be read before it has arrived.
    return tensor.to(device, non_blocking=device.type not in ("cpu", "mps"))


def together(*values: Any) -> list[torch.Tensor]:
    """Return arrays and tensors as tensors on one device.

    That device is the first among the values that is not the CPU, since an upload needs no wait and a download does.
    """
    tensors = [_to_tensor(value) for value in values]
    accelerators = (tensor.device for tensor in tensors if tensor.device.type != "cpu")
    device = next(accelerators, torch.device("cpu"))
    return [move(tensor, device) for tensor in tensors]


def _to_tensor(value: Any) -> torch.Tensor:
    if torch.is_tensor(value):
        return value
    return torch.as_tensor(as_tensor(value), device="cpu")


def each_tensor(batch: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    """Return the batch with `change` applied to each tensor and array, at any depth."""
    if isinstance(batch, SealedBatch):
        return SealedBatch(each_tensor(dict(batch), change))
    if isinstance(batch, Mapping):
        return {key: each_tensor(value, change) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        items = [each_tensor(item, change) for item in batch]
        if hasattr(batch, "_fields"):  # A named tuple takes its items as separate arguments.
            return type(batch)(*items)
        return type(batch)(items)
    batch = as_tensor(batch)
    return change(batch) if isinstance(batch, torch.Tensor) else batch


@overload
def to_device(batch: Batch, device: Device, keep_on_cpu: str | Iterable[str] = ()) -> Batch: ...
@overload
def to_device(batch: MultiViewBatch, device: Device, keep_on_cpu: str | Iterable[str] = ()) -> MultiViewBatch: ...
@overload
def to_device(batch: Any, device: Device, keep_on_cpu: str | Iterable[str] = ()) -> Any: ...
def to_device(batch: Any, device: Device, keep_on_cpu: str | Iterable[str] = ()) -> Any:
    """Move a batch to a device, without blocking where that is safe.

    Args:
        batch: A tensor or a NumPy array, or dicts, lists and tuples that hold them at any depth.
        device: The device, such as "cuda" or "mps". A number means the CUDA device with that index.
        keep_on_cpu: The keys to put on the CPU instead, as a list or as one string with spaces between the keys. This
            spares the device's memory for maps that only `gather` reads.

    Returns:
        The same structure, with each tensor and numeric array as a tensor on the device. Other values are unchanged.
        On MPS, float64 becomes float32.

    Example:
        >>> import torch
        >>> from pairdata import to_device
        >>> batch = {"img1": torch.zeros(1, 3, 8, 8), "aflow": torch.zeros(1, 2, 8, 8)}
        >>> moved = to_device(batch, "meta", keep_on_cpu="aflow")  # Use "cuda" if you have a GPU.
        >>> moved["img1"].device.type, moved["aflow"].device.type
        ('meta', 'cpu')
    """
    target = checked_device(device)
    kept = keep_on_cpu.split() if isinstance(keep_on_cpu, str) else list(keep_on_cpu)
    if not kept:
        return each_tensor(batch, lambda tensor: move(tensor, target))
    if isinstance(batch, SealedBatch):
        return SealedBatch(to_device(dict(batch), device, kept))
    if not isinstance(batch, Mapping):
        raise TypeError(f"keep_on_cpu needs a dict, got a {type(batch).__name__}")
    names = [name for name in batch if isinstance(name, str)]
    for key in kept:
        one_of("keep_on_cpu", key, names)
    cpu = torch.device("cpu")
    return {key: to_device(value, cpu if key in kept else target) for key, value in batch.items()}


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the stream on which batches are copied, the same for all epochs.

    torch reuses memory only within a stream, so each new stream would strand the memory of some batches.
    """
    return torch.cuda.Stream(device)


def prefetched(batches: Iterable[Any], device: torch.device) -> Generator[Any]:
    """Yield each batch on the device. On CUDA, the next batch is copied on a side stream while the current is used."""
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
            on_device = to_device(batch, device)
            copied = side.record_event()
        if previous is not None:
            yield handed_over(*previous)
        previous = on_device, copied
    if previous is not None:
        yield handed_over(*previous)
