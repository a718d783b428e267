"""Supervising matches by the cameras alone."""

import torch

from ..loading.transfer import together
from .sampling import BatchLike, check_shape, exact, require

Tensor = torch.Tensor


def epipolar_distance(xy1: Tensor, xy2: Tensor, batch: BatchLike) -> Tensor:
    """Measure how far each match is from satisfying the epipolar constraint. This needs cameras, but no depth.

    Each of a match's two points has a distance from the other point's epipolar line. The result is their mean.

    Args:
        xy1: The matches' positions (x, y) in image 1, in pixels, (B, n, 2).
        xy2: The matches' positions in image 2, (B, n, 2).
        batch: A batch with `K1`, `K2` and `T_1to2`.

    Returns:
        The distances in pixels, float (B, n). A distance is NaN, with no gradient, if a point is NaN or if the pair has
        no pose or no baseline. Average them with `masked_mean(distance, distance.isfinite())`.

    Example:
        >>> import torch
        >>> from pairdata import epipolar_distance
        >>> sideways = torch.eye(4)[None]
        >>> sideways[0, 0, 3] = 1  # As in a stereo rig, the epipolar lines are the rows.
        >>> batch = {"K1": torch.eye(3)[None], "K2": torch.eye(3)[None], "T_1to2": sideways}
        >>> epipolar_distance(torch.tensor([[[5.0, 10.0]]]), torch.tensor([[[9.0, 13.0]]]), batch)
        tensor([[3.]])
    """
    require(batch, "K1", "K2", "T_1to2")
    names = ("xy1", "xy2", "K1", "K2", "T_1to2")
    given = together(xy1, xy2, batch["K1"], batch["K2"], batch["T_1to2"])
    given = [exact(name, tensor) for name, tensor in zip(names, given, strict=True)]
    dtype = torch.promote_types(given[0].dtype, given[1].dtype)
    xy1, xy2, intrinsics1, intrinsics2, pose = (tensor.to(dtype) for tensor in given)
    check_shape("K1", intrinsics1, "B 3 3")
    check_shape("xy1", xy1, f"{len(intrinsics1)} n 2")
    check_shape("xy2", xy2, f"{len(intrinsics1)} {xy1.shape[1]} 2")

    matrices = intrinsics1, intrinsics2, pose
    is_finite = [matrix.isfinite().flatten(1).all(1) for matrix in matrices]
    is_posed = torch.stack(is_finite).all(0)
    known = xy1.isfinite().all(-1) & xy2.isfinite().all(-1) & is_posed[:, None]
    # A NaN must not enter the arithmetic at all: masking the result would not keep the NaN out of the gradient.
    xy1 = torch.where(known[..., None], xy1, 0)
    xy2 = torch.where(known[..., None], xy2, 0)
    intrinsics1, intrinsics2, pose = (torch.where(is_posed[:, None, None], matrix, 1) for matrix in matrices)

    # The matrix products are written out in products and sums, since a matmul is too coarse under TF32 and autocast.
    rotation = pose[:, None, :3, :3]
    baseline = torch.nn.functional.normalize(pose[:, None, :3, 3], dim=-1, eps=1e-20)
    ray1 = _rays(xy1, intrinsics1)
    ray2 = _rays(xy2, intrinsics2)
    rotated_ray1 = (rotation * ray1[..., None, :]).sum(-1)
    line2 = torch.linalg.cross(baseline, rotated_ray1)
    plane_normal = torch.linalg.cross(ray2, baseline)
    line1 = (rotation * plane_normal[..., None]).sum(-2)

    # Dividing the algebraic error by its slope in an image gives the distance in that image's pixels.
    squared_slopes = torch.stack([_squared_slope(line1, intrinsics1), _squared_slope(line2, intrinsics2)])
    known = known & (squared_slopes > 1e-24).all(0)
    algebraic_error = (line2 * ray2).sum(-1).abs()
    distance = algebraic_error * torch.where(known, squared_slopes, 1).rsqrt().mean(0)
    return torch.where(known, distance, torch.nan)


def _entries(intrinsics: Tensor) -> tuple[Tensor, ...]:
    """Return fx, skew, cx, fy and cy of (B, 3, 3) intrinsics, each as (B, 1)."""
    fx = intrinsics[:, 0, 0, None]
    skew = intrinsics[:, 0, 1, None]
    cx = intrinsics[:, 0, 2, None]
    fy = intrinsics[:, 1, 1, None]
    cy = intrinsics[:, 1, 2, None]
    return fx, skew, cx, fy, cy


def _rays(xy: Tensor, intrinsics: Tensor) -> Tensor:
    """Return the ray (u, v, 1) in camera coordinates through each of (B, n, 2) points, as (B, n, 3)."""
    fx, skew, cx, fy, cy = _entries(intrinsics)
    v = (xy[..., 1] - cy) / fy
    u = (xy[..., 0] - cx - skew * v) / fx
    return torch.stack([u, v, torch.ones_like(v)], -1)


def _squared_slope(line: Tensor, intrinsics: Tensor) -> Tensor:
    """Return the squared length of the gradient of `line @ ray` with respect to the ray's pixel."""
    fx, skew, _, fy, _ = _entries(intrinsics)
    along_x = line[..., 0] / fx
    return along_x.square() + ((line[..., 1] - skew * along_x) / fy).square()
