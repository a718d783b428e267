"""Labels for matchers: which keypoints, and which coarse cells, belong together."""

from typing import Any, NamedTuple

import torch
from torch.nn.functional import pad

from ..transforms.arguments import number, one_of, whole_number
from ..transforms.matrices import inside
from .placement import together
from .sampling import Batch, at_least_float32, check_shape, gather, size_of, visible_flow

NO_MATCH, IGNORE = -1, -2

_CELL = 4  # Pixels to a side of the cells in which it is noted that some visible pixel lands.


class Landing(NamedTuple):
    xy: torch.Tensor  # (B, n, 2) in the other image; NaN where unknown.
    known: torch.Tensor  # (B, n).
    visible: torch.Tensor  # (B, n).


def land(points: torch.Tensor, batch: Batch, way: str = "") -> Landing:
    """Follow (B, n, 2) points of image 1 (with `way='21'`, of image 2), at any position between pixels."""
    return _follow(points, *visible_flow(batch, way), batch.get(f"mask{way}", True))


def _follow(points: torch.Tensor, aflow: torch.Tensor, visible: torch.Tensor, mask: Any) -> Landing:
    points, aflow, visible, mask = together(points, aflow, visible, mask)
    check_shape("keypoints", points, f"{len(aflow)} n 2")
    points, (width, height) = at_least_float32(points), size_of(aflow)
    on_image = inside(points[..., 0], points[..., 1], (width, height))
    x, y = (
        (torch.where(on_image, points[..., k], 0) + 0.5).floor().clamp(max=side - 1)
        for k, side in enumerate((width, height))
    )
    pixel = y.long() * width + x.long()
    known = on_image & (aflow.isfinite().all(1) & (mask != 0)).flatten(1).gather(1, pixel)
    nearest = aflow.flatten(2).transpose(1, 2).gather(1, pixel[..., None].expand(-1, -1, 2))
    nearest, blended = nearest + points - torch.stack([x, y], -1), gather(aflow, points)
    # Beside a hole or a motion edge, a blend is NaN or far from the nearest pixel's motion; it is then not used.
    xy = torch.where(((blended - nearest).abs() < 1).all(-1, keepdim=True), blended, nearest)
    return Landing(torch.where(known[..., None], xy, torch.nan), known, known & visible.flatten(1).gather(1, pixel))


def distances(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """(B, n, m) between (B, n, 2) and (B, m, 2) points; inf at NaN. `cdist` would use a matmul, which TF32 spoils."""
    dx, dy = (a[:, :, None, k] - b[:, None, :, k] for k in (0, 1))
    return torch.hypot(dx, dy).nan_to_num(torch.inf, torch.inf)


def match_keypoints(
    kpts1: torch.Tensor, kpts2: torch.Tensor, batch: Batch, threshold: float = 3, margin: float = 5
) -> tuple[torch.Tensor, torch.Tensor]:
    """Label (B, N, 2) and (B, M, 2) keypoints, as (x, y) in pixels; pad with NaN. Returns int64 (B, N) and (B, M).

    A label is the index of the keypoint in the other image, if the two are each other's nearest and within `threshold`
    pixels; -1 if it has no match, being hidden, out of view or over `margin` pixels from every candidate; or -2, to be
    ignored, if it is between the two distances or the truth is unknown. With `aflow21` in the batch, distances must
    hold in both images, and fewer keypoints of image 2 are ignored.
    """
    number("margin", margin, number("threshold", threshold))
    kpts1, kpts2, aflow, visible = together(kpts1, kpts2, *visible_flow(batch))
    check_shape("kpts1", kpts1, f"{len(aflow)} N 2")
    check_shape("kpts2", kpts2, f"{len(aflow)} M 2")
    # One more keypoint that matches nothing lets an empty set go through.
    kpts1, kpts2 = (pad(at_least_float32(kpts.detach()), (0, 0, 0, 1), value=torch.nan) for kpts in (kpts1, kpts2))
    size2 = size_of(batch.get("img2", aflow))
    forward = _follow(kpts1, aflow, visible, batch.get("mask", True))
    on_image2 = inside(kpts2[..., 0], kpts2[..., 1], size2)
    apart = torch.where(forward.visible[..., None] & on_image2[:, None], distances(forward.xy, kpts2), torch.inf)

    # Unless it is known where a keypoint of image 2 comes from, one of image 1 without truth might be its match.
    is_settled = _is_reached(kpts2, aflow, visible, size2)
    is_settled = is_settled | (forward.known | ~inside(kpts1[..., 0], kpts1[..., 1], size_of(aflow))).all(
        1, keepdim=True
    )
    farther = apart
    if "aflow21" in batch:
        backward = land(kpts2, batch, "21")
        back = torch.where(backward.visible[:, None], distances(kpts1, backward.xy), torch.inf)
        farther, apart = (
            torch.where(backward.known[:, None], torch.maximum(apart, back), apart),
            torch.minimum(apart, back),
        )
        is_settled = is_settled | backward.known

    labels = []
    for axis, is_sure in ((2, forward.known), (1, is_settled & on_image2)):
        least, partner = farther.min(axis)
        is_mutual = farther.argmin(3 - axis).gather(1, partner) == torch.arange(partner.shape[1], device=partner.device)
        unmatched = torch.where(is_sure & (apart.amin(axis) > margin), NO_MATCH, IGNORE)
        labels.append(torch.where(is_mutual & (least <= threshold), partner, unmatched)[:, :-1])
    return labels[0], labels[1]


def _is_reached(
    points: torch.Tensor, aflow: torch.Tensor, visible: torch.Tensor, size: tuple[int, int]
) -> torch.Tensor:
    """Whether visible pixels of image 1 land near points of image 2."""
    columns, rows = (-(-side // _CELL) + 1 for side in size)

    def cell(x: torch.Tensor, y: torch.Tensor, wanted: torch.Tensor, otherwise: int) -> torch.Tensor:
        wanted = wanted & inside(x, y, size)
        column, row = ((torch.where(wanted, axis, 0) + 0.5).long() // _CELL for axis in (x, y))
        return torch.where(wanted, row * columns + column, otherwise).flatten(1)

    reached = torch.zeros(len(aflow), rows * columns + 2, dtype=torch.bool, device=aflow.device)
    reached = reached.scatter(1, cell(aflow[:, 0], aflow[:, 1], visible, rows * columns), True)
    return reached.gather(1, cell(points[..., 0], points[..., 1], points[..., 0].isfinite(), rows * columns + 1))


class CoarseMatches(NamedTuple):
    cell2: torch.Tensor
    valid: torch.Tensor
    xy1: torch.Tensor
    xy2: torch.Tensor


def coarse_matches(batch: Batch, stride: int = 8, anchor: str = "centre") -> CoarseMatches:
    """Match the L cells of image 1, `stride` pixels wide and numbered row by row, one to one with those of image 2.

    Returns `cell2`, int64 (B, L) and -1 without a match; `valid`, (B, L); and `xy1` and `xy2`, (B, L, 2): each cell's
    anchor, and its exact position in image 2 or zero. A cell's anchor is its 'centre', or its first pixel ('corner')
    as in LoFTR. Of the cells that land nearest to one anchor of image 2, the closest keeps it.
    """
    stride = whole_number("stride", stride, 1)
    offset = (stride - 1) / 2 if one_of("anchor", anchor, ("centre", "corner")) == "centre" else 0
    aflow, visible = visible_flow(batch)
    xs, ys = (torch.arange(side // stride, device=aflow.device) * stride + float(offset) for side in size_of(aflow))
    xy1 = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1).view(1, -1, 2).repeat(len(aflow), 1, 1)
    landed = _follow(xy1, aflow, visible, batch.get("mask", True))
    columns, rows = (side // stride for side in size_of(batch.get("img2", aflow)))
    exact = (landed.xy.nan_to_num() - offset) / stride
    column, row = (exact + 0.5).floor().unbind(-1)
    valid = landed.visible & inside(column, row, (columns, rows))
    cell2 = torch.where(valid, row.long() * columns + column.long(), columns * rows)

    # Rank by distance, and then by number so that there are no ties.
    miss = torch.hypot(exact[..., 0] - column, exact[..., 1] - row)
    rank = (miss * 1024).int() * xy1.shape[1] + torch.arange(xy1.shape[1], device=aflow.device, dtype=torch.int32)
    best = rank.new_zeros(len(aflow), columns * rows + 1).scatter_reduce(1, cell2, rank, "amin", include_self=False)
    valid = valid & (best.gather(1, cell2) == rank)
    return CoarseMatches(torch.where(valid, cell2, -1), valid, xy1, torch.where(valid[..., None], landed.xy, 0))
