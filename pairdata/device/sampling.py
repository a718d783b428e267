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

BatchLike = Mapping[str, Any]  # A `Batch` or `MultiViewBatch` of `pairdata.types`, or a user's dict with such keys.

_DRAW_RANGE = 1 << 24  # Each random integer has 24 bits.


class Matches(NamedTuple):
    """The result of `sample_matches`: positions in both images, (B, n, 2), and which matches are valid, (B, n)."""

    xy1: torch.Tensor
    xy2: torch.Tensor
    valid: torch.Tensor


def check_shape(name: str, tensor: torch.Tensor, pattern: str) -> None:
    """Raise an error unless the shape fits a pattern such as 'B 2 H W', in which a letter stands for any length."""
    axes = pattern.split()
    if not _fits_axes(tensor.shape, axes):
        raise ValueError(f"{name} must have shape ({', '.join(axes)}), got {tuple(tensor.shape)}")


def _fits_axes(shape: Sequence[int], axes: list[str]) -> bool:
    if len(shape) != len(axes):
        return False
    return all(int(axis) == length for axis, length in zip(axes, shape, strict=True) if axis.isdigit())


def require(batch: BatchLike, *keys: str) -> None:
    """Raise an error if the batch lacks one of the keys."""
    for key in keys:
        if key not in batch:
            raise ValueError(f"The batch has no {key!r}: add it to the loader's `what`.")


def size_of(maps: Any) -> Size:
    """Return the (width, height) of (..., H, W) maps."""
    return maps.shape[-1], maps.shape[-2]


def index_to_xy(index: torch.Tensor, aflow: torch.Tensor) -> torch.Tensor:
    """Return the (x, y) of pixels of `aflow` that are numbered row by row, (..., 2), in the type of `aflow`."""
    width = aflow.shape[-1]
    return torch.stack([index % width, index // width], -1).to(aflow.dtype)


def flow_at_index(aflow: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """Read a (B, 2, H, W) flow at (B, n) pixels that are numbered row by row. Return (B, n, 2)."""
    per_pixel = aflow.flatten(2).transpose(1, 2)
    return per_pixel.gather(1, index[..., None].expand(-1, -1, 2))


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
    """Return the mask of a (B, 2, H, W) flow as bool. The mask may have a channel axis, or be a single value."""
    if mask.ndim:
        mask = mask.reshape(len(flow), *flow.shape[2:])
    return mask != 0


def visible_flow(batch: BatchLike, link: Link = FORWARD) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a link's `aflow`, and the mask of pixels that are visible in the other image, both on one device."""
    require(batch, link.key("aflow"))
    masks = [batch[key] for key in (link.key("visible"), link.key("mask")) if key in batch]
    aflow, *masks = together(batch[link.key("aflow")], *masks)
    check_shape(link.key("aflow"), aflow, "B 2 H W")
    aflow = exact(link.key("aflow"), aflow)
    if link.key("visible") in batch:
        visible = aflow.isfinite().all(1)
    else:
        other_image = batch.get(key_of("image", link.other), aflow)  # If it is missing, both have one size.
        visible = inside(aflow[:, 0], aflow[:, 1], size_of(other_image))
    for mask in masks:
        visible = visible & as_flags(mask, aflow)
    return aflow, visible


def sample_matches(batch: BatchLike, n: int, generator: torch.Generator | None = None) -> Matches:
    """Draw a fixed number of ground-truth matches from each pair of a batch.

    The matches are drawn uniformly, with replacement, from the pixels that are `visible`. If the batch has no
    `visible`, they are drawn where `aflow` is finite, unmasked and inside `img2`.

    Args:
        batch: A batch with `aflow`, and preferably with `visible`.
        n: The number of matches for each pair.
        generator: The source of random numbers, on any device. The default is torch's global generator.

    Returns:
        A named tuple `(xy1, xy2, valid)`. `xy1` and `xy2` are float (B, n, 2): the positions (x, y) in pixels in each
        image. `valid` is bool (B, n). For a pair with no visible pixel, `valid` is false and the positions are zero.

    Example:
        >>> from pairdata import PairList, PairLoader, collate, sample_matches
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="aflow visible")[0]])
        >>> xy1, xy2, valid = sample_matches(batch, 2)
        >>> (xy2 - xy1).tolist()
        [[[-8.0, 0.0], [-8.0, 0.0]]]
    """
    aflow, visible = visible_flow(batch)
    running_count = visible.flatten(1).cumsum(1)
    count = running_count[:, -1:]
    draw_device = aflow.device if generator is None else generator.device
    # MPS cannot draw wide random integers. Two draws of 24 bits make 48, enough for the remainder to be uniform.
    shape = (2, len(aflow), whole_number("n", n))
    draws = torch.randint(_DRAW_RANGE, shape, generator=generator, device=draw_device)
    high, low = move(draws, aflow.device)
    ranks = (high * _DRAW_RANGE + low) % count.clamp(min=1)
    valid = (count > 0).expand_as(ranks).contiguous()
    index = torch.where(valid, torch.searchsorted(running_count, ranks, right=True), 0)
    xy1 = index_to_xy(index, aflow)
    xy2 = flow_at_index(aflow, index)
    return Matches(xy1, torch.where(valid[..., None], xy2, 0), valid)


def to_grid(aflow: torch.Tensor, size: Sequence[int] | int, align_corners: bool = False) -> torch.Tensor:
    """Convert `aflow` to a grid for torch's `grid_sample`.

    Args:
        aflow: Positions (x, y) in pixels, (B, 2, H, W), with NaN where a position is unknown.
        size: The (height, width) of the maps that will be sampled, or one number for a square.
        align_corners: The value that you will pass to `grid_sample`.

    Returns:
        Normalised coordinates, float (B, H, W, 2), in which the maps span -1 to 1. An unknown position lies outside the
        maps, where `grid_sample` reads zero.

    Example:
        >>> import torch
        >>> from pairdata import to_grid
        >>> top_right = torch.tensor([3.0, 0.0]).view(1, 2, 1, 1)
        >>> to_grid(top_right, size=(2, 4)).flatten().tolist()
        [0.75, -0.5]
    """
    (aflow,) = together(aflow)
    check_shape("aflow", aflow, "B 2 H W")
    known = aflow.isfinite().all(1)
    x, y = exact("aflow", aflow).unbind(1)
    height, width = sides("size", size)
    axes = []
    for position, side in ((x, width), (y, height)):
        position = torch.where(known, position, -2.0 * side)
        if align_corners:
            axes.append(2 * position / max(side - 1, 1) - 1)
        else:
            axes.append((2 * position + 1) / side - 1)
    return torch.stack(axes, -1)


def warp(maps: torch.Tensor, aflow: torch.Tensor) -> torch.Tensor:
    """Warp maps of image 2, such as features or the image itself, onto image 1 by bilinear interpolation.

    In the outer half pixel of the maps the edge value is repeated, so every `visible` pixel gets a full value.

    Args:
        maps: The maps of image 2, (B, C, H2, W2), at the resolution to which `aflow` refers.
        aflow: The position (x, y) in `maps` of each pixel of image 1, (B, 2, H, W).

    Returns:
        The warped maps, (B, C, H, W), in the dtype of `maps`, or in float32 if `maps` holds integers. They are zero,
        with finite gradients, where `aflow` is unknown or points outside the maps.

    Example:
        >>> import torch
        >>> from pairdata import warp
        >>> maps = torch.tensor([[[[10.0, 20.0, 30.0]]]])
        >>> aflow = torch.tensor([[[[1.0, 2.0, 3.0]], [[0.0, 0.0, 0.0]]]])  # Three pixels that move 1 px to the right.
        >>> warp(maps, aflow).flatten()
        tensor([20., 30.,  0.])
    """
    maps, aflow = together(maps, aflow)
    check_shape("maps", maps, "B C H W")
    check_shape("aflow", aflow, f"{len(maps)} 2 H W")
    width, height = size_of(maps)
    x, y = exact("aflow", aflow).unbind(1)
    on_maps = inside(x, y, (width, height))
    x = torch.where(on_maps, x, 0).clamp(0, width - 1)
    y = torch.where(on_maps, y, 0).clamp(0, height - 1)
    with full_precision(maps.device):
        values = at_least_float32(maps)
        grid = to_grid(torch.stack([x, y], 1), (height, width)).to(values.dtype)
        values = torch.where(on_maps[:, None], grid_sample(values, grid, align_corners=False), 0)
    return values.to(maps.dtype) if maps.is_floating_point() else values


def gather(maps: torch.Tensor, xy: torch.Tensor) -> torch.Tensor:
    """Read maps, such as dense descriptors, at a list of points by bilinear interpolation.

    Maps that were left on the CPU are read there, to spare the device's memory. The host then has to wait for `xy`.

    Args:
        maps: The maps, (B, C, H, W).
        xy: The positions (x, y) in pixels of `maps`, (B, n, 2). The centre of the top-left pixel is (0, 0).

    Returns:
        The values, (B, n, C), on the device of `xy`. They are zero for a point that is NaN or outside the maps.

    Example:
        >>> import torch
        >>> from pairdata import gather
        >>> maps = torch.tensor([[[[10.0, 20.0]]]])
        >>> gather(maps, torch.tensor([[[0.5, 0.0]]]))
        tensor([[[15.]]])
    """
    # Each is converted to a tensor by itself, so that neither moves to the other's device.
    (maps,) = together(maps)
    (xy,) = together(xy)
    check_shape("maps", maps, "B C H W")
    check_shape("xy", xy, f"{len(maps)} n 2")
    xy = exact("xy", xy)
    points = xy if xy.is_meta else move(xy, maps.device)  # A meta tensor has no values to bring over.
    as_flow = points.transpose(1, 2)[..., None]  # The points become an `aflow` that is one pixel wide: (B, 2, n, 1).
    values = warp(maps, as_flow)[..., 0]
    return move(values.transpose(1, 2), xy.device)


def masked_mean(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Average a loss over the valid entries. Unlike `values[mask].mean()`, this does not wait for the device.

    Args:
        values: A tensor of any shape. Entries outside the mask may be NaN, and get no gradient.
        mask: Non-zero where an entry counts. The mask broadcasts, and may lack the channel axis: (B, H, W) for values
            of shape (B, C, H, W), or (B, n) for values of shape (B, n, C).

    Returns:
        The mean as a scalar tensor of at least float32, or 0 if the mask is empty.

    Example:
        >>> import torch
        >>> from pairdata import masked_mean
        >>> masked_mean(torch.tensor([1.0, 3.0, torch.nan]), torch.tensor([True, True, False]))
        tensor(2.)
    """
    values, mask = together(values, mask)
    if values.ndim == 4 and mask.shape == (values.shape[0], *values.shape[2:]):
        mask = mask[:, None]
    elif mask.shape == values.shape[:-1]:
        mask = mask[..., None]
    if not _broadcasts_to(mask.shape, values.shape):
        raise ValueError(f"a mask of shape {tuple(mask.shape)} does not fit values of shape {tuple(values.shape)}")
    mask = (mask != 0).expand_as(values)
    total = torch.where(mask, at_least_float32(values), 0).sum()
    return total / mask.sum().clamp(min=1)


def _broadcasts_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    if len(shape) > len(target):
        return False
    trailing_axes = zip(reversed(shape), reversed(target), strict=False)
    return all(length in (1, target_length) for length, target_length in trailing_axes)
