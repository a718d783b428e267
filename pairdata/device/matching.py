"""Labels for matchers: which keypoints, and which coarse cells, belong together."""

from typing import NamedTuple

import torch
from torch.nn.functional import pad

from ..loading.transfer import together
from ..transforms.core.arguments import number, one_of, whole_number
from ..transforms.geometry.matrices import inside
from ..truth.labels import BACKWARD
from .following import Direction, direction, land
from .local_motion import labels_at, shared_slope, times
from .sampling import Batch, check_shape, exact, size_of

NO_MATCH, IGNORE = -1, -2

_CELL = 4  # Pixels to a side of the cells in which it is noted that some visible pixel lands.
_BLOCK = 1 << 21  # Distances to a block of the table between two sets of keypoints: 8 MB.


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
    kpts1, kpts2, aflow, known, visible = together(kpts1, kpts2, *direction(batch))
    check_shape("kpts1", kpts1, f"{len(aflow)} N 2")
    check_shape("kpts2", kpts2, f"{len(aflow)} M 2")
    # One more keypoint that matches nothing lets an empty set go through.
    kpts1, kpts2 = exact("kpts1", kpts1), exact("kpts2", kpts2)
    kpts1, kpts2 = (pad(kpts.detach(), (0, 0, 0, 1), value=torch.nan) for kpts in (kpts1, kpts2))
    size2 = size_of(batch.get("img2", aflow))
    forward = land(kpts1, Direction(aflow, known, visible))
    backward = land(kpts2, direction(batch, BACKWARD)) if "aflow21" in batch else None
    on_image2 = inside(kpts2[..., 0], kpts2[..., 1], size2)

    # Unless it is known where a keypoint of image 2 comes from, one of image 1 without truth might be its match.
    unknown = ~forward.known & inside(kpts1[..., 0], kpts1[..., 1], size_of(aflow))
    origins = _origins(kpts2, aflow, visible, size2)
    # Those are taken to move as the origin does, which is good enough to tell whether one comes within the margin.
    slope = shared_slope(aflow)[:, None]
    rivals = torch.where(unknown[..., None], times(slope, kpts1), torch.nan)
    targets = times(slope, origins) + kpts2 - labels_at(aflow, origins)
    has_rival = torch.zeros_like(on_image2)
    blocks = _blocks(len(aflow), kpts1.shape[1], kpts2.shape[1])
    for rows in blocks:
        has_rival |= (distances(rivals[:, rows], targets) <= margin).any(1)
    is_settled = (origins[..., 0].isfinite() & ~has_rival) | ~unknown.any(1, keepdim=True)
    if backward is not None:
        is_settled = is_settled | backward.known

    seen = torch.where(forward.visible[..., None], forward.xy, torch.nan)
    candidates = torch.where(on_image2[..., None], kpts2, torch.nan)
    dtype = torch.result_type(seen, kpts2 if backward is None else backward.xy)
    first, second = _none_found(kpts1, dtype), _none_found(kpts2, dtype)
    for rows in blocks:
        farther = nearer = distances(seen[:, rows], candidates)
        if backward is not None:
            back = distances(kpts1[:, rows], torch.where(backward.visible[..., None], backward.xy, torch.nan))
            farther = torch.where(backward.known[:, None], torch.maximum(nearer, back), nearer)
            nearer = torch.minimum(nearer, back)
        _keep_nearer(_Nearest(*(field[:, rows] for field in first)), farther, nearer, 0)
        _keep_nearer(second, farther.mT, nearer.mT, rows.start)

    labels = []
    for own, other, is_sure in ((first, second, forward.known), (second, first, is_settled & on_image2)):
        is_mutual = other.partner.gather(1, own.partner) == torch.arange(own.partner.shape[1], device=aflow.device)
        unmatched = torch.where(is_sure & (own.clearance > margin), NO_MATCH, IGNORE)
        labels.append(torch.where(is_mutual & (own.distance <= threshold), own.partner, unmatched)[:, :-1])
    return labels[0], labels[1]


class _Nearest(NamedTuple):
    """For each keypoint of one image, (B, n): the nearest of the other's."""

    distance: torch.Tensor  # Measured in the image where the two are farther apart.
    partner: torch.Tensor
    clearance: torch.Tensor  # The least distance to any of them, in either image.


def _blocks(pairs: int, rows: int, columns: int) -> list[slice]:
    """Cut the rows of a (pairs, rows, columns) table into blocks that bound the memory."""
    step = max(1, _BLOCK // max(1, pairs * columns))
    return [slice(start, start + step) for start in range(0, rows, step)]


def _none_found(points: torch.Tensor, dtype: torch.dtype) -> _Nearest:
    far = points.new_full(points.shape[:2], torch.inf, dtype=dtype)
    return _Nearest(far, torch.zeros_like(far, dtype=torch.int64), far.clone())


def _keep_nearer(best: _Nearest, farther: torch.Tensor, nearer: torch.Tensor, start: int) -> None:
    """Update `best` from (B, n, m) distances to the m keypoints from `start` on. The first wins a tie, as in `min`."""
    # In place: small results that outlived their block would keep the C allocator from reusing its memory.
    distance, partner = farther.min(2)
    best.partner.copy_(torch.where(distance < best.distance, partner + start, best.partner))
    best.distance.clamp_(max=distance)
    best.clearance.clamp_(max=nearer.amin(2))


def _origins(points: torch.Tensor, aflow: torch.Tensor, visible: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    """For (B, n, 2) points of image 2, a visible pixel of image 1 that lands near each; NaN if none does."""
    columns, rows = (-(-side // _CELL) + 1 for side in size)

    def cell(x: torch.Tensor, y: torch.Tensor, wanted: torch.Tensor, otherwise: int) -> torch.Tensor:
        wanted = wanted & inside(x, y, size)
        column, row = ((torch.where(wanted, axis, 0) + 0.5).long() // _CELL for axis in (x, y))
        return torch.where(wanted, row * columns + column, otherwise).flatten(1)

    landed = cell(aflow[:, 0], aflow[:, 1], visible, rows * columns)
    numbers = torch.arange(landed.shape[1], device=aflow.device, dtype=torch.int32).expand_as(landed)
    last = numbers.new_full((len(aflow), rows * columns + 2), -1).scatter_reduce(1, landed, numbers, "amax")
    index = last.gather(1, cell(points[..., 0], points[..., 1], points[..., 0].isfinite(), rows * columns + 1))
    pixels = torch.stack([index % aflow.shape[-1], index // aflow.shape[-1]], -1).to(aflow.dtype)
    return torch.where((index >= 0)[..., None], pixels, torch.nan)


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

    Where the truth is sparse, a cell's labelled pixel nearest to the anchor takes the anchor's place, also in `xy1`.
    """
    stride = whole_number("stride", stride, 1)
    offset = (stride - 1) / 2 if one_of("anchor", anchor, ("centre", "corner")) == "centre" else 0
    labels = direction(batch)
    aflow, xy1 = labels.aflow, _cell_points(labels.known, stride, offset)
    landed = land(xy1, labels, between_pixels=offset % 1 != 0)
    columns, rows = (side // stride for side in size_of(batch.get("img2", aflow)))
    cells = (landed.xy.nan_to_num() - offset) / stride
    column, row = (cells + 0.5).floor().unbind(-1)
    valid = landed.visible & inside(column, row, (columns, rows))
    cell2 = torch.where(valid, row.long() * columns + column.long(), columns * rows)

    # Several cells can land on one target. Pack (distance, cell number) into one integer, so that a single
    # scatter-min picks the nearest and breaks ties the same way on every device.
    miss = torch.hypot(cells[..., 0] - column, cells[..., 1] - row)
    rank = (miss * 1024).int() * xy1.shape[1] + torch.arange(xy1.shape[1], device=aflow.device, dtype=torch.int32)
    best = rank.new_zeros(len(aflow), columns * rows + 1).scatter_reduce(1, cell2, rank, "amin", include_self=False)
    valid = valid & (best.gather(1, cell2) == rank)
    return CoarseMatches(torch.where(valid, cell2, -1), valid, xy1, torch.where(valid[..., None], landed.xy, 0))


def _cell_points(known: torch.Tensor, stride: int, offset: float) -> torch.Tensor:
    """The point that speaks for each cell, (B, L, 2): its anchor, or in sparse truth its nearest labelled pixel."""
    columns, rows = (side // stride for side in size_of(known))
    xs, ys = (torch.arange(count, device=known.device) * stride for count in (columns, rows))
    starts = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1).flatten(0, 1)
    anchors = starts.float() + offset

    # A cell owns the pixels that are nearest to its anchor, as in image 2. For a corner, half lie before the anchor.
    steps = torch.arange(stride, device=known.device) - int(stride / 2 - offset)
    steps = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1).flatten(0, 1)
    pixels = (starts[:, None] + steps).clamp(min=0)
    labelled = known[:, pixels[..., 1], pixels[..., 0]]
    distance, nearest = torch.where(labelled, (pixels - anchors[:, None]).square().sum(-1), torch.inf).min(-1)
    stand_ins = pixels[torch.arange(len(pixels), device=known.device), nearest]

    # Beside a cell that is labelled throughout, missing truth is a hole, and the rim of a hole cannot speak for it.
    full = pad(labelled.all(-1).view(len(known), rows, columns), (1, 1, 1, 1))
    is_dense = torch.stack([full[:, i : i + rows, j : j + columns] for i in range(3) for j in range(3)]).any(0)
    return torch.where((is_dense.flatten(1) | distance.isinf())[..., None], anchors, stand_ins)
