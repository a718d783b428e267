"""Labels for matchers: which keypoints, and which coarse cells, belong together."""

import math
from typing import Literal, NamedTuple, get_args

import torch
from torch.nn.functional import pad

from ..loading.transfer import together
from ..transforms.core.arguments import number, one_of, whole_number
from ..transforms.core.arrays import Size
from ..transforms.geometry.matrices import inside
from ..truth.labels import BACKWARD
from .following import Direction, Landing, direction, land
from .local_motion import labels_at, shared_slope, times
from .sampling import BatchLike, check_shape, exact, index_to_xy, size_of

CellAnchor = Literal["centre", "corner"]

NO_MATCH = -1
IGNORE = -2

_CELL = 4  # `_origins` divides image 2 into cells with sides of this many pixels.
_BLOCK = 1 << 21  # The table of distances between keypoints is computed in blocks of this many entries, which is 8 MB.
_MISS_STEPS = 1024  # `coarse_matches` compares distances in this many steps to the side of a cell.


def distances(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Return the distances, (B, n, m), between (B, n, 2) and (B, m, 2) points. A NaN point is infinitely far away."""
    # `torch.cdist` would use a matmul, which TF32 spoils.
    dx = a[:, :, None, 0] - b[:, None, :, 0]
    dy = a[:, :, None, 1] - b[:, None, :, 1]
    return torch.hypot(dx, dy).nan_to_num(nan=torch.inf, posinf=torch.inf)


def match_keypoints(
    kpts1: torch.Tensor, kpts2: torch.Tensor, batch: BatchLike, threshold: float = 3, margin: float = 5
) -> tuple[torch.Tensor, torch.Tensor]:
    """Find the ground-truth match of each detected keypoint, as labels for the loss of a matcher such as LightGlue.

    A keypoint's label is one of these:

    - The index of a keypoint in the other image, if the two are mutual nearest neighbours within `threshold` pixels.
    - -1 if the keypoint has no match: it is occluded, out of view, or over `margin` pixels from every candidate.
    - -2, to be ignored, if the distance is between `threshold` and `margin`, or if the ground truth is unknown.

    With `aflow21` in the batch, the distances must hold in both images, and fewer keypoints of image 2 are ignored.

    Args:
        kpts1: The keypoints of image 1, (B, N, 2), as (x, y) in pixels. Pad shorter lists with NaN.
        kpts2: The keypoints of image 2, (B, M, 2), in the same form.
        batch: A batch with `aflow`, and with `visible` if occlusion is to count.
        threshold: The greatest distance of a match, in pixels.
        margin: The distance in pixels beyond which a candidate is certainly not a match. It is at least `threshold`.

    Returns:
        The labels of image 1, int64 (B, N), and the labels of image 2, int64 (B, M).

    Example:
        >>> import torch
        >>> from pairdata import PairList, PairLoader, collate, match_keypoints
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="aflow visible")[0]])
        >>> kpts1 = torch.tensor([[[30.0, 20.0], [2.0, 50.0]]])  # The second keypoint leaves the image.
        >>> kpts2 = torch.tensor([[[50.0, 50.0], [22.0, 20.0]]])
        >>> match_keypoints(kpts1, kpts2, batch)
        (tensor([[ 1, -1]]), tensor([[-1,  0]]))
    """
    least_margin = number("threshold", threshold)
    number("margin", margin, least_margin)
    kpts1, kpts2, aflow, known, visible = together(kpts1, kpts2, *direction(batch))
    check_shape("kpts1", kpts1, f"{len(aflow)} N 2")
    check_shape("kpts2", kpts2, f"{len(aflow)} M 2")
    kpts1 = _with_dummy(exact("kpts1", kpts1))
    kpts2 = _with_dummy(exact("kpts2", kpts2))
    size2 = size_of(batch.get("img2", aflow))
    forward = land(kpts1, Direction(aflow, known, visible))
    backward = land(kpts2, direction(batch, BACKWARD)) if "aflow21" in batch else None
    on_image2 = inside(kpts2[..., 0], kpts2[..., 1], size2)

    # A keypoint of image 1 without ground truth might be the match of a keypoint of image 2. So a keypoint of image 2
    # is settled only if no such keypoint could land near it, or if its own backward flow is known.
    unknown1 = ~forward.known & inside(kpts1[..., 0], kpts1[..., 1], size_of(aflow))
    origins = _origins(kpts2, aflow, visible, size2)
    has_rival = _has_rival(kpts1, unknown1, kpts2, origins, aflow, margin)
    is_settled = (origins[..., 0].isfinite() & ~has_rival) | ~unknown1.any(1, keepdim=True)
    if backward is not None:
        is_settled = is_settled | backward.known

    nearest1, nearest2 = _find_nearest(kpts1, kpts2, on_image2, forward, backward)
    labels1 = _labels(nearest1, nearest2, forward.known, threshold, margin)
    labels2 = _labels(nearest2, nearest1, is_settled & on_image2, threshold, margin)
    return labels1[:, :-1], labels2[:, :-1]  # The dummy keypoints are dropped.


def _with_dummy(keypoints: torch.Tensor) -> torch.Tensor:
    """Append a NaN keypoint, which matches nothing. An empty set of keypoints then needs no special case."""
    return pad(keypoints.detach(), (0, 0, 0, 1), value=torch.nan)


def _has_rival(
    kpts1: torch.Tensor,
    unknown1: torch.Tensor,
    kpts2: torch.Tensor,
    origins: torch.Tensor,
    aflow: torch.Tensor,
    margin: float,
) -> torch.Tensor:
    """Return whether each keypoint of image 2 has a rival, (B, M).

    A rival is a keypoint of image 1 that has no ground truth (`unknown1`) and might land within `margin` pixels. It is
    assumed to move as the origin of the keypoint of image 2 does, which is good enough for this test.
    """
    # A rival would land at `aflow[origin] + slope @ (rival - origin)`. The terms with the origin go to the other side.
    slope = shared_slope(aflow)[:, None]
    rivals = torch.where(unknown1[..., None], times(slope, kpts1), torch.nan)
    targets = times(slope, origins) + kpts2 - labels_at(aflow, origins)
    has_rival = kpts2.new_zeros(kpts2.shape[:2], dtype=torch.bool)
    for rows in _blocks(len(kpts1), kpts1.shape[1], kpts2.shape[1]):
        has_rival |= (distances(rivals[:, rows], targets) <= margin).any(1)
    return has_rival


class _Nearest(NamedTuple):
    """The nearest keypoint of the other image, for each keypoint of one image. All fields are (B, n)."""

    distance: torch.Tensor  # The distance to the partner, in the image where the two are farther apart.
    partner: torch.Tensor  # The index of the nearest keypoint.
    clearance: torch.Tensor  # The least distance to any keypoint of the other image, measured in either image.


def _find_nearest(
    kpts1: torch.Tensor, kpts2: torch.Tensor, on_image2: torch.Tensor, forward: Landing, backward: Landing | None
) -> tuple[_Nearest, _Nearest]:
    """Return the nearest keypoints for image 1 and for image 2, given where the keypoints land in the other image."""
    landed1 = _visible_positions(forward)
    candidates = torch.where(on_image2[..., None], kpts2, torch.nan)
    dtype = torch.result_type(landed1, kpts2 if backward is None else backward.xy)
    nearest1 = _none_found(kpts1, dtype)
    nearest2 = _none_found(kpts2, dtype)
    for rows in _blocks(len(kpts1), kpts1.shape[1], kpts2.shape[1]):
        # With backward flow, two keypoints have a distance in each image. Otherwise they have one, in image 2.
        farther = nearer = distances(landed1[:, rows], candidates)
        if backward is not None:
            in_image1 = distances(kpts1[:, rows], _visible_positions(backward))
            farther = torch.where(backward.known[:, None], torch.maximum(nearer, in_image1), nearer)
            nearer = torch.minimum(nearer, in_image1)
        nearest_of_rows = _Nearest(*(field[:, rows] for field in nearest1))  # These are views, which write through.
        _keep_nearer(nearest_of_rows, farther, nearer, 0)
        _keep_nearer(nearest2, farther.mT, nearer.mT, rows.start)
    return nearest1, nearest2


def _visible_positions(landing: Landing) -> torch.Tensor:
    return torch.where(landing.visible[..., None], landing.xy, torch.nan)


def _labels(own: _Nearest, other: _Nearest, is_known: torch.Tensor, threshold: float, margin: float) -> torch.Tensor:
    """Return the labels of one image's keypoints. Only a keypoint that `is_known` can be labelled `NO_MATCH`."""
    partners_partner = other.partner.gather(1, own.partner)
    is_mutual = partners_partner == torch.arange(own.partner.shape[1], device=own.partner.device)
    unmatched = torch.where(is_known & (own.clearance > margin), NO_MATCH, IGNORE)
    return torch.where(is_mutual & (own.distance <= threshold), own.partner, unmatched)


def _blocks(pairs: int, rows: int, columns: int) -> list[slice]:
    """Cut the rows of a (pairs, rows, columns) table into blocks that bound the memory."""
    step = max(1, _BLOCK // max(1, pairs * columns))
    return [slice(start, start + step) for start in range(0, rows, step)]


def _none_found(points: torch.Tensor, dtype: torch.dtype) -> _Nearest:
    far = points.new_full(points.shape[:2], torch.inf, dtype=dtype)
    return _Nearest(far, torch.zeros_like(far, dtype=torch.int64), far.clone())


def _keep_nearer(best: _Nearest, farther: torch.Tensor, nearer: torch.Tensor, start: int) -> None:
    """Update `best` from (B, n, m) distances to the m keypoints from `start` on. The first wins a tie, as in `min`."""
    # The update is in place: small results that outlived their block would keep the C allocator from reusing memory.
    distance, partner = farther.min(2)
    best.partner.copy_(torch.where(distance < best.distance, partner + start, best.partner))
    best.distance.clamp_(max=distance)
    best.clearance.clamp_(max=nearer.amin(2))


def _origins(points: torch.Tensor, aflow: torch.Tensor, visible: torch.Tensor, size: Size) -> torch.Tensor:
    """Return, for (B, n, 2) points of image 2, a visible pixel of image 1 that lands in the same cell, or NaN."""
    width, height = size
    columns = math.ceil(width / _CELL) + 1
    rows = math.ceil(height / _CELL) + 1
    # Two further cells take the pixels that land nowhere and the points outside the image, so that these never meet.
    cell_of_lost_pixels = rows * columns
    cell_of_outside_points = rows * columns + 1

    def cell_of(x: torch.Tensor, y: torch.Tensor, wanted: torch.Tensor, otherwise: int) -> torch.Tensor:
        wanted = wanted & inside(x, y, size)
        column = (torch.where(wanted, x, 0) + 0.5).long() // _CELL
        row = (torch.where(wanted, y, 0) + 0.5).long() // _CELL
        return torch.where(wanted, row * columns + column, otherwise).flatten(1)

    pixel_cells = cell_of(aflow[:, 0], aflow[:, 1], visible, cell_of_lost_pixels)
    pixel_numbers = torch.arange(pixel_cells.shape[1], device=aflow.device, dtype=torch.int32).expand_as(pixel_cells)
    no_pixel = pixel_numbers.new_full((len(aflow), rows * columns + 2), -1)
    last_pixel_in_cell = no_pixel.scatter_reduce(1, pixel_cells, pixel_numbers, "amax")
    point_cells = cell_of(points[..., 0], points[..., 1], points[..., 0].isfinite(), cell_of_outside_points)
    index = last_pixel_in_cell.gather(1, point_cells)
    pixels = index_to_xy(index, aflow)
    return torch.where((index >= 0)[..., None], pixels, torch.nan)


class CoarseMatches(NamedTuple):
    """The result of `coarse_matches`, which describes the fields."""

    cell2: torch.Tensor
    valid: torch.Tensor
    xy1: torch.Tensor
    xy2: torch.Tensor


def coarse_matches(batch: BatchLike, stride: int = 8, anchor: CellAnchor = "centre") -> CoarseMatches:
    """Match the grid cells of image 1 one to one with those of image 2, as labels for a matcher such as LoFTR.

    Image 1 has L = (H // stride) * (W // stride) cells, which are numbered row by row. Each cell is represented by one
    point, its anchor. If several cells land nearest to one anchor of image 2, the closest cell gets the match. Where
    the ground truth is sparse, the cell's labelled pixel nearest to the anchor replaces the anchor, also in `xy1`.

    Args:
        batch: A batch with `aflow`, and with `visible` if occlusion is to count.
        stride: The side of a cell, in pixels.
        anchor: The point that represents a cell: its "centre", or its top-left pixel ("corner") as in LoFTR.

    Returns:
        A named tuple `(cell2, valid, xy1, xy2)`. `cell2`, int64 (B, L), is the matching cell of image 2, or -1.
        `valid`, bool (B, L), says which cells have a match. `xy1`, float (B, L, 2), is each cell's anchor. `xy2`, float
        (B, L, 2), is the anchor's exact position in image 2, or zero if the cell has no match.

    Example:
        >>> from pairdata import PairList, PairLoader, coarse_matches, collate
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="aflow visible")[0]])
        >>> coarse_matches(batch, stride=8).cell2[0, :8]  # Each cell of the first row matches its left neighbour.
        tensor([-1,  0,  1,  2,  3,  4,  5,  6])
    """
    stride = whole_number("stride", stride, 1)
    one_of("anchor", anchor, get_args(CellAnchor))
    offset = (stride - 1) / 2 if anchor == "centre" else 0
    labels = direction(batch)
    aflow = labels.aflow
    xy1 = _cell_points(labels.known, stride, offset)
    landed = land(xy1, labels, between_pixels=offset % 1 != 0)
    width2, height2 = size_of(batch.get("img2", aflow))
    columns, rows = width2 // stride, height2 // stride
    in_cells = (landed.xy.nan_to_num() - offset) / stride  # Positions in image 2, with its anchors at integers.
    column, row = (in_cells + 0.5).floor().unbind(-1)
    valid = landed.visible & inside(column, row, (columns, rows))
    spare_cell = columns * rows  # All cells without a match go to one further cell.
    cell2 = torch.where(valid, row.long() * columns + column.long(), spare_cell)

    # Several cells can land on one target. Pack (distance, cell number) into one integer, so that a single
    # scatter-min picks the nearest and breaks ties the same way on every device.
    miss = torch.hypot(in_cells[..., 0] - column, in_cells[..., 1] - row)
    cell_count = xy1.shape[1]
    cell_numbers = torch.arange(cell_count, device=aflow.device, dtype=torch.int32)
    rank = (miss * _MISS_STEPS).int() * cell_count + cell_numbers
    best_rank = rank.new_zeros(len(aflow), spare_cell + 1).scatter_reduce(1, cell2, rank, "amin", include_self=False)
    valid = valid & (best_rank.gather(1, cell2) == rank)
    return CoarseMatches(torch.where(valid, cell2, -1), valid, xy1, torch.where(valid[..., None], landed.xy, 0))


def _cell_points(known: torch.Tensor, stride: int, offset: float) -> torch.Tensor:
    """Return the point that represents each cell, (B, L, 2).

    That point is the cell's anchor or, where the ground truth is sparse, the labelled pixel nearest to the anchor.
    """
    width, height = size_of(known)
    columns, rows = width // stride, height // stride
    xs = torch.arange(columns, device=known.device) * stride
    ys = torch.arange(rows, device=known.device) * stride
    starts = _grid_points(xs, ys)
    anchors = starts.float() + offset

    # A cell owns the pixels that are nearest to its anchor, as in image 2. For a corner, half lie before the anchor.
    steps = torch.arange(stride, device=known.device) - int(stride / 2 - offset)
    pixels = (starts[:, None] + _grid_points(steps, steps)).clamp(min=0)
    labelled = known[:, pixels[..., 1], pixels[..., 0]]
    squared_distances = (pixels - anchors[:, None]).square().sum(-1)
    least_distance, nearest = torch.where(labelled, squared_distances, torch.inf).min(-1)
    replacements = pixels[torch.arange(len(pixels), device=known.device), nearest]

    # Beside a cell that is labelled throughout, missing ground truth is a hole in dense labels. A pixel on the rim of a
    # hole cannot represent the hole, so such a cell keeps its anchor.
    is_full = labelled.all(-1).view(len(known), rows, columns)
    is_dense = _dilated(is_full).flatten(1)
    keeps_anchor = is_dense | least_distance.isinf()
    return torch.where(keeps_anchor[..., None], anchors, replacements)


def _grid_points(xs: torch.Tensor, ys: torch.Tensor) -> torch.Tensor:
    """Return every (x, y) of a grid, row by row, as (len(ys) * len(xs), 2)."""
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1).flatten(0, 1)


def _dilated(flags: torch.Tensor) -> torch.Tensor:
    """Return where a (B, rows, columns) mask is true anywhere in the 3 x 3 neighbourhood."""
    rows, columns = flags.shape[1:]
    padded = pad(flags, (1, 1, 1, 1))
    shifted = []
    for top in range(3):
        for left in range(3):
            shifted.append(padded[:, top : top + rows, left : left + columns])
    return torch.stack(shifted).any(0)
