"""The label maps of a batch of pairs that have a closed form, in torch.

All of it is elementwise in float32: a matmul is 2.4 px off under bf16 autocast, and 0.14 px under TF32.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
import torch

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import inside, resizing
from ..transforms.geometry.points import HORIZON
from ..truth.labels import BACKWARD, FORWARD, Label
from ..truth.pair import Pair
from .labels import Maps

CLOSED_SHAPE = (4, 3, 3)


def closed_form(pair: Pair) -> Array | None:
    """Return the matrices from which all of a pair's maps follow, float32 (4, 3, 3), or None if there are none.

    [0] maps view 1 to view 2, and [1] is its inverse. [2] and [3] map each view's pixels to its source image, scaled
    to [-0.5, 0.5].
    """
    if pair.closed_form is None:
        return None
    matrices = [pair.closed_form.matrix, pair.closed_form.inverse().matrix]
    for view in pair.views:
        source_from_view = view.view_from_source.inverse().matrix
        if source_from_view is None or view.usable is not None:
            return None
        matrices.append(_unit_from(view.source.size).dot(source_from_view))
    return np.array(matrices, np.float32)


@lru_cache(maxsize=1024)
def _unit_from(size: Size) -> Array:
    return resizing(size, (1, 1))


def closed_maps(matrices: torch.Tensor, sizes: Sequence[Size], needed: Collection[Label]) -> Maps:
    """Return the maps for a batch of `closed_form` matrices, (B, 4, 3, 3)."""
    steps = torch.arange(max(*sizes[0], *sizes[1]), dtype=torch.float32, device=matrices.device)
    other_from_view, own_edges = matrices[:, :2], _edges(matrices[:, 2:])
    # The other source's edges, as this view sees them: each line times the matrix.
    other_edges = (own_edges.flip(1)[..., None] * other_from_view[:, :, None]).sum(-2)
    first, last = _spans(torch.stack([own_edges, other_edges], 2), steps)
    maps = {}
    for link in (FORWARD, BACKWARD):
        real, aflow, visible = Label("real", link.view), link.label("aflow"), link.label("visible")
        if {real, aflow, visible}.isdisjoint(needed):
            continue
        width, height = sizes[link.view]
        x, y = steps[:width], steps[:height, None]
        own, other = ((first[:, link.view, k, :height, None], last[:, link.view, k, :height, None]) for k in (0, 1))
        maps[real] = _between(x, *own)
        if aflow in needed or visible in needed:
            maps[aflow] = _project(other_from_view[:, link.view], x, y, maps[real])
        if visible in needed:
            maps[visible] = inside(maps[aflow][:, 0], maps[aflow][:, 1], sizes[link.other]) & _between(x, *other)
    return {label: maps[label] for label in needed}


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
