"""The label maps of a batch of pairs that have a closed form, in torch.

All of it is elementwise in float32: a matmul is 2.4 px off under bf16 autocast, and 0.14 px under TF32.
"""

from collections.abc import Collection

import torch

from ..transforms.core.arrays import Size
from ..transforms.geometry.matrices import inside
from ..transforms.geometry.points import HORIZON


def closed_maps(matrices: torch.Tensor, sizes: tuple[Size, Size], needed: Collection[str]) -> dict[str, torch.Tensor]:
    """The maps for `closed_form`'s matrices, (B, 4, 3, 3)."""
    steps = torch.arange(max(*sizes[0], *sizes[1]), dtype=torch.float32, device=matrices.device)
    other_from_view, own_edges = matrices[:, :2], _edges(matrices[:, 2:])
    # The other source's edges, as this view sees them: each line times the matrix.
    other_edges = (own_edges.flip(1)[..., None] * other_from_view[:, :, None]).sum(-2)
    first, last = _spans(torch.stack([own_edges, other_edges], 2), steps)
    maps = {}
    for side, way in enumerate(("", "21")):
        real, aflow, visible = f"real{side + 1}", f"aflow{way}", f"visible{way}"
        if {real, aflow, visible}.isdisjoint(needed):
            continue
        x, y = steps[: sizes[side][0]], steps[: sizes[side][1], None]
        own, other = ((first[:, side, k, : len(y), None], last[:, side, k, : len(y), None]) for k in (0, 1))
        maps[real] = _between(x, *own)
        if aflow in needed or visible in needed:
            maps[aflow] = _project(other_from_view[:, side], x, y, maps[real])
        if visible in needed:
            maps[visible] = inside(maps[aflow][:, 0], maps[aflow][:, 1], sizes[1 - side]) & _between(x, *other)
    return {key: maps[key] for key in needed}


def _edges(unit_from_view: torch.Tensor) -> torch.Tensor:
    """A source's four edges in its view, (..., 4, 3), as lines (a, b, c): inside, a x + b y + c >= 0 for them all."""
    # The source is shrunk to one pixel, so (u, v, w) is on it if u / w and v / w are within ±1/2.
    uv, half_w = unit_from_view[..., :2, :], unit_from_view[..., 2:, :] / 2
    return torch.cat([half_w + uv, half_w - uv], -2)


def _spans(edges: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The least and greatest x inside (..., 4, 3) edges, on each row: (..., len(y)).

    The inside is convex, so it meets a row in one span. Finding that is far cheaper than projecting every pixel.
    """
    a, b, c = edges[..., None].unbind(-2)
    # An edge along the rows is tilted by next to nothing. It then crosses far to the left or far to the right.
    crossing = -c.addcmul(b, y) / torch.where(a == 0, 1e-30, a)
    opens = a >= 0
    return torch.where(opens, crossing, -torch.inf).amax(-2), torch.where(opens, torch.inf, crossing).amin(-2)


def _between(x: torch.Tensor, first: torch.Tensor, last: torch.Tensor) -> torch.Tensor:
    return (x >= first) & (x <= last)


def _project(matrix: torch.Tensor, x: torch.Tensor, y: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    """Positions, (B, 2, H, W), for a (B, 3, 3) matrix: NaN past the horizon and outside `where`."""
    of_x, of_y, constant = matrix[..., None, None].unbind(2)
    points = of_x * x + (of_y * y + constant)
    w = points[:, 2:]
    return points[:, :2] / torch.where((w > HORIZON) & where[:, None], w, torch.nan)
