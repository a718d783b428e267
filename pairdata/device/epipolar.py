"""Supervising matches by the cameras alone."""

import torch

from ..loading.transfer import together
from .sampling import Batch, check_shape, exact, require

Tensor = torch.Tensor


def epipolar_distance(xy1: Tensor, xy2: Tensor, batch: Batch) -> Tensor:
    """For matches, (B, n, 2) in each image, the mean distance in pixels of each point from the other's epipolar line.

    Returns (B, n), from a batch with `K1`, `K2` and `T_1to2`. It is NaN, with no gradient, for a point that is NaN and
    for a pair with no pose or no baseline: take `masked_mean(distance, distance.isfinite())`.
    """
    require(batch, "K1", "K2", "T_1to2")
    given = together(xy1, xy2, batch["K1"], batch["K2"], batch["T_1to2"])
    given = [exact(name, tensor) for name, tensor in zip(("xy1", "xy2", "K1", "K2", "T_1to2"), given, strict=True)]
    dtype = torch.promote_types(given[0].dtype, given[1].dtype)
    xy1, xy2, first, second, motion = (tensor.to(dtype) for tensor in given)
    check_shape("K1", first, "B 3 3")
    check_shape("xy1", xy1, f"{len(first)} n 2")
    check_shape("xy2", xy2, f"{len(first)} {xy1.shape[1]} 2")
    is_posed = torch.stack([matrix.isfinite().flatten(1).all(1) for matrix in (first, second, motion)]).all(0)
    known = xy1.isfinite().all(-1) & xy2.isfinite().all(-1) & is_posed[:, None]
    # A NaN must not enter at all: masking the result would not keep it out of the gradient.
    xy1, xy2 = (torch.where(known[..., None], xy, 0) for xy in (xy1, xy2))
    first, second, motion = (torch.where(is_posed[:, None, None], matrix, 1) for matrix in (first, second, motion))

    # Written out in products and sums, since a matmul is too coarse under TF32 and autocast.
    rotation, baseline = motion[:, None, :3, :3], motion[:, None, :3, 3]
    baseline = torch.nn.functional.normalize(baseline, dim=-1, eps=1e-20)
    ray1, ray2 = _rays(xy1, first), _rays(xy2, second)
    line2 = torch.linalg.cross(baseline, (rotation * ray1[..., None, :]).sum(-1))
    line1 = (rotation * torch.linalg.cross(ray2, baseline)[..., None]).sum(-2)
    slopes = torch.stack([_squared_slope(line1, first), _squared_slope(line2, second)])
    known = known & (slopes > 1e-24).all(0)
    distance = (line2 * ray2).sum(-1).abs() * torch.where(known, slopes, 1).rsqrt().mean(0)
    return torch.where(known, distance, torch.nan)


def _entries(intrinsics: Tensor) -> tuple[Tensor, ...]:
    """fx, skew, cx, fy and cy, each (B, 1)."""
    return tuple(intrinsics[:, row, column, None] for row, column in ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2)))


def _rays(xy: Tensor, intrinsics: Tensor) -> Tensor:
    fx, skew, cx, fy, cy = _entries(intrinsics)
    v = (xy[..., 1] - cy) / fy
    return torch.stack([(xy[..., 0] - cx - skew * v) / fx, v, torch.ones_like(v)], -1)


def _squared_slope(line: Tensor, intrinsics: Tensor) -> Tensor:
    """The square of how fast `line @ ray` grows per pixel."""
    fx, skew, _, fy, _ = _entries(intrinsics)
    along_x = line[..., 0] / fx
    return along_x.square() + ((line[..., 1] - skew * along_x) / fy).square()
