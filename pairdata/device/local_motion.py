"""How the mapping zooms, turns and tilts around a labelled pixel, fitted to the labels near it.

Every function takes `aflow`, (B, 2, H, W), with NaN where there is no label. Products are written out, since TF32 and
autocast would spoil a matmul.
"""

from typing import NamedTuple

import torch

from ..transforms.geometry.matrices import inside
from .sampling import size_of

Tensor = torch.Tensor

_GROUP = 9  # Labels to a fit. A homography needs four, and the rest reveal a motion edge.
_POOL = 128  # Labels that stand for a whole pair.
_MISFIT = 0.1  # In pixels of the first image. A group with a label farther from the fit is not one surface.
_STEEP = 0.02  # A tilt whose horizon is 50 pixels away.


class _Fit(NamedTuple):
    """A homography about one pixel: a step `d` from it moves the match by `slope @ d / (1 + tilt @ d)`."""

    slope: Tensor  # (..., 2, 2); NaN if the labels lie on one line.
    tilt: Tensor  # (..., 2).
    misfit: Tensor  # (...), as a share of what is allowed; NaN if the fit cannot be checked.


def labels_at(aflow: Tensor, pixels: Tensor) -> Tensor:
    """`aflow` at whole pixels, (B, ..., 2); NaN outside the image."""
    (width, height), (x, y) = size_of(aflow), pixels.unbind(-1)
    on_image = inside(x, y, (width, height))
    index = torch.where(on_image, y, 0).long() * width + torch.where(on_image, x, 0).long()
    values = aflow.flatten(2).transpose(1, 2).gather(1, index.flatten(1)[..., None].expand(-1, -1, 2))
    return torch.where(on_image[..., None], values.reshape(pixels.shape), torch.nan)


def times(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(..., 2, 2) matrices times (..., 2) vectors."""
    return matrices[..., 0] * vectors[..., :1] + matrices[..., 1] * vectors[..., 1:]


def moved_by(aflow: Tensor, pixels: Tensor, steps: Tensor) -> Tensor:
    """How far the matches of labelled `pixels` move when those take `steps` of under a pixel. All are (B, n, 2).

    Several groups of neighbours are fitted, and the nearest that lies on the pixel's own surface decides. If none does,
    the step follows `shared_slope`.
    """
    pool, block = _pool(aflow), _square(3, pixels)
    around = pixels[:, :, None] + _square(7, pixels)
    around = torch.where(labels_at(aflow, around).isnan(), torch.nan, around)
    # The 3 x 3 block around the pixel, and the four that have it as a corner: beside an edge, one of them is clear.
    blocks = pixels[:, :, None, None] + block[::2, None] + block
    scattered = [_nearest(pixels, candidates)[:, :, None] for candidates in (around, pool[:, None])]
    fit = _fit(aflow, pixels[:, :, None], torch.cat([blocks, *scattered], 2))
    moves = times(fit.slope, steps[:, :, None]) / (1 + (fit.tilt * steps[:, :, None]).sum(-1, keepdim=True))

    # The blocks compete by misfit. Each wider group has its turn only if all before it have failed.
    turn = (torch.arange(fit.misfit.shape[2], device=aflow.device) - (blocks.shape[2] - 1)).clamp(min=0)
    cost, best = torch.where(fit.misfit < 1, fit.misfit + turn, torch.inf).min(2, keepdim=True)
    fitted = moves.gather(2, best[..., None].expand(-1, -1, 1, 2))[:, :, 0]
    return torch.where(cost.isfinite(), fitted, times(_median_slope(aflow, pool)[:, None], steps))


def shared_slope(aflow: Tensor) -> Tensor:
    """The zoom, turn and mirror that most of each pair shares, (B, 2, 2); the identity if its labels lie on a line."""
    return _median_slope(aflow, _pool(aflow))


def _median_slope(aflow: Tensor, pool: Tensor) -> Tensor:
    slopes = _fit(aflow, pool, _nearest(pool, pool[:, None])).slope
    count = slopes.isfinite().sum(1, keepdim=True)
    # Sorted by hand, with NaN last: `nanmedian` is refused on CUDA when torch is set to be deterministic.
    median = slopes.sort(1).values.gather(1, (count - 1).clamp(min=0) // 2)
    return torch.where(count > 0, median, torch.eye(2, device=aflow.device, dtype=aflow.dtype))[:, 0]


def _square(side: int, like: Tensor) -> Tensor:
    """The steps from the middle of a square to each of its pixels, (side * side, 2)."""
    steps = torch.arange(side, device=like.device, dtype=like.dtype) - side // 2
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).view(-1, 2)


def _pool(aflow: Tensor) -> Tensor:
    """Different labelled pixels from all over each pair, (B, _POOL, 2), padded with NaN."""
    running = aflow[:, 0].isfinite().flatten(1).cumsum(1, dtype=torch.int32)
    count, k = running[:, -1:], torch.arange(_POOL + 1, device=aflow.device)
    # One label from each of equal runs, at a scrambled place: the first of each run could all fall in one column.
    starts = k * count.clamp(min=_POOL) // _POOL
    ranks = starts[:, :-1] + (k[:-1] ** 2 * 2654435761 // 4096) % starts.diff()
    index = torch.searchsorted(running, ranks.int(), right=True)
    pixels = torch.stack([index % aflow.shape[-1], index // aflow.shape[-1]], -1).to(aflow.dtype)
    return torch.where((ranks < count)[..., None], pixels, torch.nan)


def _nearest(pixels: Tensor, candidates: Tensor) -> Tensor:
    """For (B, n, 2) pixels, the nearest of their (B, n or 1, m, 2) candidates, as (B, n, _GROUP, 2). NaN comes last."""
    dx, dy = (candidates[..., k] - pixels[..., k, None] for k in (0, 1))
    index = (dx * dx + dy * dy).nan_to_num(torch.inf).topk(_GROUP, largest=False).indices
    return candidates.expand(*dx.shape, 2).gather(2, index[..., None].expand(-1, -1, -1, 2))


def _fit(aflow: Tensor, pixels: Tensor, groups: Tensor) -> _Fit:
    """Fit a homography through the label of each of `pixels`, (B, ..., 2), to its group, (B, ..., _GROUP, 2)."""
    after = labels_at(aflow, groups) - labels_at(aflow, pixels)[..., None, :]
    labelled = after[..., 0].isfinite()
    # Steps (x, y) in one image become (u, v) in the other. The group is the first axis, and both have unit length.
    x, y, radius = _normalised(groups - pixels[..., None, :], labelled)
    u, v, reach = _normalised(after, labelled)
    xx, xy, yy = (x * x).sum(0), (x * y).sum(0), (y * y).sum(0)
    xx = torch.where(xx * yy - xy * xy > 1e-3, xx, torch.nan)  # Labels on one line say nothing of the slope across it.

    def gradient(values: Tensor) -> tuple[Tensor, Tensor]:
        return _solve(xx, xy, yy, (x * values).sum(0), (y * values).sum(0))

    def unexplained(values: Tensor) -> Tensor:
        along_x, along_y = gradient(values)
        return values - along_x * x - along_y * y

    # u * (1 + tilt @ d) and v * (1 + tilt @ d) are linear in d. So the tilt cancels what no slope can explain.
    rest, p, q = (torch.cat([unexplained(u * factor), unexplained(v * factor)]) for factor in (1, x, y))
    ridge = 1e-6  # With too few labels to tell, there is no tilt.
    tilt = _solve(
        (p * p).sum(0) + ridge, (p * q).sum(0), (q * q).sum(0) + ridge, -(p * rest).sum(0), -(q * rest).sum(0)
    )
    bend = tilt[0] * x + tilt[1] * y
    misfit = (rest + tilt[0] * p + tilt[1] * q).abs().amax(0) * radius / _MISFIT
    # A steep tilt can imitate a motion edge, so it must fit more closely, and keep its horizon away from the group.
    misfit = misfit * (1 + torch.hypot(*tilt) / radius / _STEEP)
    is_checked = labelled.all(-1) & (bend.abs().amax(0) < 0.5)
    slope = torch.stack([torch.stack(gradient(values * (1 + bend)), -1) for values in (u, v)], -2)
    return _Fit(
        slope * (reach / radius)[..., None, None],
        torch.stack(tilt, -1) / radius[..., None],
        torch.where(is_checked, misfit, torch.nan),
    )


def _normalised(steps: Tensor, labelled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The x and y of (..., _GROUP, 2) steps as (_GROUP, ...), zero without a label, over their joint length; and it."""
    x, y = torch.where(labelled[..., None], steps, 0).movedim((-1, -2), (0, 1)).contiguous()
    length = (x * x + y * y).sum(0).sqrt().clamp(min=1e-6)
    return x / length, y / length, length


def _solve(a: Tensor, b: Tensor, c: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Solve [[a, b], [b, c]] @ result = [first, second]. `torch.linalg.solve` would wait for the device."""
    determinant = a * c - b * b
    return (c * first - b * second) / determinant, (a * second - b * first) / determinant
