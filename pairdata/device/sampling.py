"""Reading maps and labels at points, in place of `x[mask]`. Positions are (x, y) in pixels, centres at integers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.functional import grid_sample

from ..loading.transfer import move, together
from ..transforms.core.arguments import sides, whole_number
from ..transforms.core.arrays import Size
from ..transforms.core.torch_modes import full_precision
from ..transforms.geometry.matrices import inside
from ..truth.labels import FORWARD, Link, key_of

Batch = Mapping[str, Any]


class Matches(NamedTuple):
    xy1: torch.Tensor
    xy2: torch.Tensor
    valid: torch.Tensor


def check_shape(name: str, tensor: torch.Tensor, pattern: str) -> None:
    """Compare a shape with a pattern such as 'B 2 H W', in which a letter is any length."""
    axes = pattern.split()
    if tensor.ndim != len(axes) or any(a.isdigit() and int(a) != n for a, n in zip(axes, tensor.shape, strict=True)):
        raise ValueError(f"{name} must have shape ({', '.join(axes)}), got {tuple(tensor.shape)}")


def require(batch: Batch, *keys: str) -> None:
    if missing := [key for key in keys if key not in batch]:
        raise ValueError(f"the batch has no {missing[0]!r}: add it to the loader's `what`")


def size_of(maps: Any) -> Size:
    return maps.shape[-1], maps.shape[-2]


def at_least_float32(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def exact(name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Return positions, depths or cameras as float32 or float64, and refuse them if they were rounded to fewer bits."""
    if tensor.is_floating_point() and tensor.dtype.itemsize < 4:
        raise TypeError(
            f"{name} is {tensor.dtype}, and half precision moves positions by whole pixels: it must stay float32. "
            "If your trainer casts the batch, pass keep_float32=True to threaded_loader. If a model predicts "
            "positions, add its offsets to the pixel coordinates in float32."
        )
    return at_least_float32(tensor)


def as_flags(mask: torch.Tensor, flow: torch.Tensor) -> torch.Tensor:
    """A mask of a (B, 2, H, W) flow as bool. It may have a channel axis, or be one value for all."""
    return (mask.reshape(len(flow), *flow.shape[2:]) if mask.ndim else mask) != 0


def visible_flow(batch: Batch, link: Link = FORWARD) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a link's `aflow` and where it can be seen in the other image, on one device."""
    require(batch, link.key("aflow"))
    masks = [batch[key] for key in (link.key("visible"), link.key("mask")) if key in batch]
    aflow, *masks = together(batch[link.key("aflow")], *masks)
    check_shape(link.key("aflow"), aflow, "B 2 H W")
    aflow = exact(link.key("aflow"), aflow)
    if link.key("visible") in batch:
        visible = aflow.isfinite().all(1)
    else:
        visible = inside(aflow[:, 0], aflow[:, 1], size_of(batch.get(key_of("image", link.other), aflow)))
    for mask in masks:
        visible = visible & as_flags(mask, aflow)
    return aflow, visible


def sample_matches(batch: Batch, n: int, generator: torch.Generator | None = None) -> Matches:
    """Draw `n` matches per pair, uniformly and with replacement over `visible`.

    Without that key, they are drawn where `aflow` is finite, unmasked and inside `img2`. Returns `xy1` and `xy2`,
    (B, n, 2), and `valid`, (B, n). For a pair with nothing visible, `valid` is false and the positions are zero.
    """
    aflow, visible = visible_flow(batch)
    running = visible.flatten(1).cumsum(1)
    count = running[:, -1:]
    home = aflow.device if generator is None else generator.device
    # MPS cannot be asked for wide random integers. Two of 24 bits make 48, enough for the remainder to be uniform.
    draws = torch.randint(1 << 24, (2, len(aflow), whole_number("n", n)), generator=generator, device=home)
    high, low = move(draws, aflow.device)
    ranks = (high * (1 << 24) + low) % count.clamp(min=1)
    valid = (count > 0).expand_as(ranks).contiguous()
    pixel = torch.where(valid, torch.searchsorted(running, ranks, right=True), 0)
    xy1 = torch.stack([pixel % aflow.shape[-1], pixel // aflow.shape[-1]], -1).to(aflow.dtype)
    xy2 = aflow.flatten(2).transpose(1, 2).gather(1, pixel[..., None].expand(-1, -1, 2))
    return Matches(xy1, torch.where(valid[..., None], xy2, 0), valid)


def to_grid(aflow: torch.Tensor, size: Sequence[int] | int, align_corners: bool = False) -> torch.Tensor:
    """Turn `aflow`, (B, 2, H, W), into a (B, H, W, 2) grid for `grid_sample` on maps whose `size` is (height, width).

    Unknown positions go outside the map, where `grid_sample` reads zero.
    """
    (aflow,) = together(aflow)
    check_shape("aflow", aflow, "B 2 H W")
    known = aflow.isfinite().all(1)
    axes = []
    for position, side in zip(exact("aflow", aflow).unbind(1), sides("size", size)[::-1], strict=True):
        position = torch.where(known, position, -2.0 * side)
        axes.append(2 * position / max(side - 1, 1) - 1 if align_corners else (2 * position + 1) / side - 1)
    return torch.stack(axes, -1)


def warp(maps: torch.Tensor, aflow: torch.Tensor) -> torch.Tensor:
    """Pull (B, C, H2, W2) maps of image 2 onto image 1 by `aflow`, (B, 2, H, W), bilinearly. Returns (B, C, H, W).

    The result is zero, with finite gradients, where `aflow` is unknown or outside the maps. In their outer half pixel
    the edge is repeated, so every `visible` pixel gets a full value.
    """
    maps, aflow = together(maps, aflow)
    check_shape("maps", maps, "B C H W")
    check_shape("aflow", aflow, f"{len(maps)} 2 H W")
    width, height = size_of(maps)
    x, y = exact("aflow", aflow).unbind(1)
    shown = inside(x, y, (width, height))
    clamped = [torch.where(shown, axis, 0).clamp(0, side - 1) for axis, side in ((x, width), (y, height))]
    with full_precision(maps.device):
        values = at_least_float32(maps)
        grid = to_grid(torch.stack(clamped, 1), (height, width)).to(values.dtype)
        values = torch.where(shown[:, None], grid_sample(values, grid, align_corners=False), 0)
    return values.to(maps.dtype) if maps.is_floating_point() else values


def gather(maps: torch.Tensor, xy: torch.Tensor) -> torch.Tensor:
    """Sample (B, C, H, W) maps at `xy`, (B, n, 2), as `warp` does. Returns (B, n, C) on the device of `xy`.

    Maps that were left on the CPU are read there, to spare the device's memory; that waits for `xy`.
    """
    (maps,), (xy,) = together(maps), together(xy)
    check_shape("maps", maps, "B C H W")
    check_shape("xy", xy, f"{len(maps)} n 2")
    xy = exact("xy", xy)
    points = xy if xy.is_meta else move(xy, maps.device)  # A meta tensor has no values to bring over.
    return move(warp(maps, points.transpose(1, 2)[..., None])[..., 0].transpose(1, 2), xy.device)


def masked_mean(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The mean of `values` where `mask` is non-zero, and 0 if it is empty. The rest may be NaN, and gets no gradient.

    The mask broadcasts, and may lack the channel axis: (B, H, W) for (B, C, H, W), or (B, n) for (B, n, C).
    """
    values, mask = together(values, mask)
    if values.ndim == 4 and mask.shape == (values.shape[0], *values.shape[2:]):
        mask = mask[:, None]
    elif mask.shape == values.shape[:-1]:
        mask = mask[..., None]
    if mask.ndim > values.ndim or any(
        m not in (1, v) for m, v in zip(mask.shape[::-1], values.shape[::-1], strict=False)
    ):
        raise ValueError(f"a mask of shape {tuple(mask.shape)} does not fit values of shape {tuple(values.shape)}")
    mask = (mask != 0).expand_as(values)
    return torch.where(mask, at_least_float32(values), 0).sum() / mask.sum().clamp(min=1)
