"""The local motion around a labelled pixel (its zoom, rotation and perspective tilt), fitted to the labels nearby.

`aflow` is always (B, 2, H, W), with NaN where there is no label. Matrix products are written out, since TF32 and
autocast would spoil a matmul.
"""

from typing import NamedTuple

import torch

from ..transforms.geometry.matrices import inside
from .sampling import flow_at_index, index_to_xy, size_of

Tensor = torch.Tensor

_GROUP_SIZE = 9  # Each fit uses this many labels. A homography needs four, and the rest reveal a motion edge.
_POOL_SIZE = 128  # This many labels represent a whole pair.
_MAX_MISFIT = 0.1  # In pixels of the first image. A group with a label farther from the fit is not one surface.
_STEEP_TILT = 0.02  # At this tilt, the horizon is 50 pixels away.
_HASH_MULTIPLIER = 2654435761  # This is the constant of Knuth's multiplicative hash.


class _Fit(NamedTuple):
    """A homography about one pixel: a step `d` from it moves the match by `slope @ d / (1 + tilt @ d)`."""

    slope: Tensor  # (..., 2, 2); NaN if the labels lie on one line.
    tilt: Tensor  # (..., 2).
    misfit: Tensor  # (...), as a fraction of the allowed misfit; NaN if the fit cannot be checked.


def labels_at(aflow: Tensor, pixels: Tensor) -> Tensor:
    """Return `aflow` at whole pixels, (B, ..., 2), with NaN outside the image."""
    width, height = size_of(aflow)
    x, y = pixels.unbind(-1)
    on_image = inside(x, y, (width, height))
    index = torch.where(on_image, y, 0).long() * width + torch.where(on_image, x, 0).long()
    values = flow_at_index(aflow, index.flatten(1))
    return torch.where(on_image[..., None], values.reshape(pixels.shape), torch.nan)


def times(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Multiply (..., 2, 2) matrices by (..., 2) vectors."""
    return matrices[..., 0] * vectors[..., :1] + matrices[..., 1] * vectors[..., 1:]


def moved_by(aflow: Tensor, pixels: Tensor, steps: Tensor) -> Tensor:
    """Return how far the matches of labelled `pixels` move when the pixels take `steps` of under a pixel.

    `pixels`, `steps` and the result are (B, n, 2). Several groups of neighbours are fitted, and the nearest group that
    lies on the pixel's own surface decides. If no group does, the step follows `shared_slope`.
    """
    pool = _pool(aflow)
    block = _square_offsets(3, pixels)
    around = pixels[:, :, None] + _square_offsets(7, pixels)
    around = torch.where(labels_at(aflow, around).isnan(), torch.nan, around)
    # The first groups are the 3 x 3 block around the pixel, and the four blocks that have the pixel as a corner. Beside
    # a motion edge, one of these five lies wholly on the pixel's side.
    block_centres = block[::2, None]
    blocks = pixels[:, :, None, None] + block_centres + block
    # Two wider groups serve sparse labels: the nearest labels within 7 x 7 pixels, and the nearest in the pool.
    nearest_around = _nearest(pixels, around)[:, :, None]
    nearest_in_pool = _nearest(pixels, pool[:, None])[:, :, None]
    fit = _fit(aflow, pixels[:, :, None], torch.cat([blocks, nearest_around, nearest_in_pool], 2))
    moves = times(fit.slope, steps[:, :, None]) / (1 + (fit.tilt * steps[:, :, None]).sum(-1, keepdim=True))

    # The blocks compete by misfit. A wider group is used only if all groups before it have failed, so its cost has a
    # penalty of 1 or 2, which exceeds any accepted misfit.
    group_numbers = torch.arange(fit.misfit.shape[2], device=aflow.device)
    last_block = blocks.shape[2] - 1
    penalty = (group_numbers - last_block).clamp(min=0)
    costs = torch.where(fit.misfit < 1, fit.misfit + penalty, torch.inf)
    best_cost, best_group = costs.min(2, keepdim=True)
    fitted = moves.gather(2, best_group[..., None].expand(-1, -1, 1, 2))[:, :, 0]
    has_fit = best_cost.isfinite()
    fallback = times(_median_slope(aflow, pool)[:, None], steps)
    return torch.where(has_fit, fitted, fallback)


def shared_slope(aflow: Tensor) -> Tensor:
    """Return the zoom, rotation and mirroring that most of each pair shares, (B, 2, 2).

    The result is the identity for a pair whose labels lie on one line.
    """
    return _median_slope(aflow, _pool(aflow))


def _median_slope(aflow: Tensor, pool: Tensor) -> Tensor:
    """Fit a slope around each pixel of the pool, and return the median of each entry, (B, 2, 2)."""
    groups = _nearest(pool, pool[:, None])
    slopes = _fit(aflow, pool, groups).slope
    count = slopes.isfinite().sum(1, keepdim=True)
    # `nanmedian` is refused on CUDA when torch is set to be deterministic. So we sort, which puts NaN last.
    ordered = slopes.sort(1).values
    middle = (count - 1).clamp(min=0) // 2
    median = ordered.gather(1, middle)
    identity = torch.eye(2, device=aflow.device, dtype=aflow.dtype)
    return torch.where(count > 0, median, identity)[:, 0]


def _square_offsets(side: int, like: Tensor) -> Tensor:
    """Return the offsets from the middle of a square to each of its pixels, (side * side, 2)."""
    steps = torch.arange(side, device=like.device, dtype=like.dtype) - side // 2
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).view(-1, 2)


def _pool(aflow: Tensor) -> Tensor:
    """Return distinct labelled pixels from all over each pair, (B, _POOL_SIZE, 2), padded with NaN."""
    running_count = aflow[:, 0].isfinite().flatten(1).cumsum(1, dtype=torch.int32)
    count = running_count[:, -1:]
    # Split the labels, in row order, into runs of equal length, and take one label from each run. Its place in the run
    # is scrambled, since the first labels of all runs could fall in one column.
    run_numbers = torch.arange(_POOL_SIZE + 1, device=aflow.device)
    run_starts = run_numbers * count.clamp(min=_POOL_SIZE) // _POOL_SIZE
    scrambled = run_numbers[:-1] ** 2 * _HASH_MULTIPLIER // 4096
    ranks = run_starts[:, :-1] + scrambled % run_starts.diff()
    index = torch.searchsorted(running_count, ranks.int(), right=True)
    pixels = index_to_xy(index, aflow)
    return torch.where((ranks < count)[..., None], pixels, torch.nan)


def _nearest(pixels: Tensor, candidates: Tensor) -> Tensor:
    """Return the nearest candidates of each pixel, (B, n, _GROUP_SIZE, 2). Candidates that are NaN come last.

    `pixels` is (B, n, 2), and `candidates` is (B, n, m, 2), or (B, 1, m, 2) if all pixels have the same candidates.
    """
    dx = candidates[..., 0] - pixels[..., 0, None]
    dy = candidates[..., 1] - pixels[..., 1, None]
    squared_distance = (dx * dx + dy * dy).nan_to_num(torch.inf)
    index = squared_distance.topk(_GROUP_SIZE, largest=False).indices
    return candidates.expand(*dx.shape, 2).gather(2, index[..., None].expand(-1, -1, -1, 2))


def _fit(aflow: Tensor, pixels: Tensor, groups: Tensor) -> _Fit:
    """Fit a homography to each pixel's group of neighbours, by least squares, through the pixel's own label.

    `pixels` is (B, ..., 2), and `groups` is (B, ..., _GROUP_SIZE, 2).
    """
    match_steps = labels_at(aflow, groups) - labels_at(aflow, pixels)[..., None, :]
    labelled = match_steps[..., 0].isfinite()
    # A step (x, y) in the first image becomes (u, v) in the second. From here on the group is the first axis, and the
    # steps of each image are scaled to a joint length of 1.
    x, y, length1 = _normalised(groups - pixels[..., None, :], labelled)
    u, v, length2 = _normalised(match_steps, labelled)
    xx, xy, yy = (x * x).sum(0), (x * y).sum(0), (y * y).sum(0)
    xx = torch.where(xx * yy - xy * xy > 1e-3, xx, torch.nan)  # Labels on one line say nothing of the slope across it.

    def gradient(values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the coefficients of x and y in the linear function that fits the values best."""
        return _solve(xx, xy, yy, (x * values).sum(0), (y * values).sum(0))

    def unexplained(values: Tensor) -> Tensor:
        """Return what is left of the values after their best linear fit."""
        along_x, along_y = gradient(values)
        return values - along_x * x - along_y * y

    def unexplained_steps(factor: Tensor | int) -> Tensor:
        return torch.cat([unexplained(u * factor), unexplained(v * factor)])

    # For a step d, u * (1 + tilt @ d) and v * (1 + tilt @ d) are linear in d. So the tilt must cancel what no slope can
    # explain: it minimises `residual + tilt_x * per_tilt_x + tilt_y * per_tilt_y`.
    residual = unexplained_steps(1)
    per_tilt_x = unexplained_steps(x)
    per_tilt_y = unexplained_steps(y)
    ridge = 1e-6  # If there are too few labels to determine the tilt, this term makes it zero.
    tilt_x, tilt_y = _solve(
        (per_tilt_x * per_tilt_x).sum(0) + ridge,
        (per_tilt_x * per_tilt_y).sum(0),
        (per_tilt_y * per_tilt_y).sum(0) + ridge,
        -(per_tilt_x * residual).sum(0),
        -(per_tilt_y * residual).sum(0),
    )
    perspective = tilt_x * x + tilt_y * y  # This is `tilt @ d` for each label.
    worst_residual = (residual + tilt_x * per_tilt_x + tilt_y * per_tilt_y).abs().amax(0)
    misfit = worst_residual * length1 / _MAX_MISFIT
    # A steep tilt can imitate a motion edge, so it must fit more closely, and keep its horizon away from the group.
    misfit = misfit * (1 + torch.hypot(tilt_x, tilt_y) / length1 / _STEEP_TILT)
    is_checked = labelled.all(-1) & (perspective.abs().amax(0) < 0.5)
    slope_of_u = torch.stack(gradient(u * (1 + perspective)), -1)
    slope_of_v = torch.stack(gradient(v * (1 + perspective)), -1)
    slope = torch.stack([slope_of_u, slope_of_v], -2)
    return _Fit(
        slope=slope * (length2 / length1)[..., None, None],
        tilt=torch.stack([tilt_x, tilt_y], -1) / length1[..., None],
        misfit=torch.where(is_checked, misfit, torch.nan),
    )


def _normalised(steps: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Scale a group's steps, (..., _GROUP_SIZE, 2), to a joint length of 1. A step without a label becomes zero.

    Return the scaled x and y, each (_GROUP_SIZE, ...), and the joint length by which they were divided.
    """
    x, y = torch.where(labelled[..., None], steps, 0).movedim((-1, -2), (0, 1)).contiguous()
    length = (x * x + y * y).sum(0).sqrt().clamp(min=1e-6)
    return x / length, y / length, length


def _solve(a: Tensor, b: Tensor, c: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Solve [[a, b], [b, c]] @ result = [first, second]. `torch.linalg.solve` would wait for the device."""
    determinant = a * c - b * b
    return (c * first - b * second) / determinant, (a * second - b * first) / determinant
