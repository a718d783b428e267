"""The label maps of a batch of pairs whose ground truth has a closed form, computed in torch.

All arithmetic is elementwise in float32: a matmul is 2.4 px off under bf16 autocast, and 0.14 px under TF32.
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

    Matrix 0 maps view 1 to view 2, and matrix 1 is its inverse. Matrices 2 and 3 map each view's pixels to normalised
    coordinates of its source image, which run from -0.5 to 0.5.
    """
    if pair.closed_form is None:
        return None
    matrices = [pair.closed_form.matrix, pair.closed_form.inverse().matrix]
    for view in pair.views:
        source_from_view = view.view_from_source.inverse().matrix
        if source_from_view is None or view.usable is not None:
            return None
        matrices.append(_normalised_from_source(view.source.size).dot(source_from_view))
    return np.array(matrices, np.float32)


@lru_cache(maxsize=1024)
def _normalised_from_source(size: Size) -> Array:
    return resizing(size, (1, 1))


def closed_maps(matrices: torch.Tensor, sizes: Sequence[Size], needed: Collection[Label]) -> Maps:
    """Return the `needed` maps for a batch of `closed_form` matrices, (B, 4, 3, 3)."""
    longest_side = max(*sizes[0], *sizes[1])
    coordinates = torch.arange(longest_side, dtype=torch.float32, device=matrices.device)
    other_from_view = matrices[:, :2]
    own_edges = _edges(matrices[:, 2:])
    # Multiplying each line by the matrix gives the other source's edges as this view sees them.
    other_edges = (own_edges.flip(1)[..., None] * other_from_view[:, :, None]).sum(-2)
    # Both results have the axes (pair, view, own or other source, row).
    first_x, last_x = _spans(torch.stack([own_edges, other_edges], 2), coordinates)
    maps = {}
    for link in (FORWARD, BACKWARD):
        real, aflow, visible = Label("real", link.view), link.label("aflow"), link.label("visible")
        occlusion_known = link.label("occlusion_known")
        if {real, aflow, visible, occlusion_known}.isdisjoint(needed):
            continue
        width, height = sizes[link.view]
        x, y = coordinates[:width], coordinates[:height, None]
        own_span = first_x[:, link.view, 0, :height, None], last_x[:, link.view, 0, :height, None]
        other_span = first_x[:, link.view, 1, :height, None], last_x[:, link.view, 1, :height, None]
        maps[real] = _between(x, *own_span)
        if occlusion_known in needed:  # Under a homography, it is known of every real pixel.
            maps[occlusion_known] = maps[real].clone()
        if aflow in needed or visible in needed:
            maps[aflow] = _project(other_from_view[:, link.view], x, y, maps[real])
        if visible in needed:
            lands_in_crop = inside(maps[aflow][:, 0], maps[aflow][:, 1], sizes[link.other])
            maps[visible] = lands_in_crop & _between(x, *other_span)
    return {label: maps[label] for label in needed}


def _edges(normalised_from_view: torch.Tensor) -> torch.Tensor:
    """Return a source's four edges in its view as lines (a, b, c), (..., 4, 3).

    A pixel lies on the source if a x + b y + c >= 0 for all four lines.
    """
    # In normalised coordinates, (u, v, w) lies on the source if u / w and v / w are within ±1/2.
    uv = normalised_from_view[..., :2, :]
    half_w = normalised_from_view[..., 2:, :] / 2
    return torch.cat([half_w + uv, half_w - uv], -2)


def _spans(edges: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the least and the greatest x inside (..., 4, 3) edges on each row, both (..., len(y)).

    The inside is convex, so it meets a row in one span. Finding the spans is far cheaper than projecting every pixel.
    """
    a, b, c = edges[..., None].unbind(-2)
    # A horizontal edge is given a tiny tilt. It then crosses each row far to the left or far to the right.
    crossing = -c.addcmul(b, y) / torch.where(a == 0, 1e-30, a)
    is_left_edge = a >= 0
    first = torch.where(is_left_edge, crossing, -torch.inf).amax(-2)
    last = torch.where(is_left_edge, torch.inf, crossing).amin(-2)
    return first, last


def _between(x: torch.Tensor, first: torch.Tensor, last: torch.Tensor) -> torch.Tensor:
    return (x >= first) & (x <= last)


def _project(matrix: torch.Tensor, x: torch.Tensor, y: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
    """Return where a (B, 3, 3) matrix puts each pixel, (B, 2, H, W), with NaN past the horizon and outside `where`."""
    x_column, y_column, constant = matrix[..., None, None].unbind(2)
    points = x_column * x + (y_column * y + constant)
    w = points[:, 2:]
    has_position = (w > HORIZON) & where[:, None]
    return points[:, :2] / torch.where(has_position, w, torch.nan)
