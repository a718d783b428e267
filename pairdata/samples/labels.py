"""Per-pixel labels: sampling them from the ground truth, and deriving further labels on arrays or on tensors."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..transforms.core.arrays import Array, Size
from ..truth.labels import Label, Link
from ..truth.pair import Pair
from ..truth.views import Views

Maps = dict[Label, Any]  # Arrays or tensors whose last two axes are H and W.

# For each kind of map, the kinds that it is made from. A kind that lists itself comes from the ground truth.
MAP_KINDS = {
    "real": ["real"],
    "aflow": ["aflow"],
    "visible": ["visible"],
    "occlusion_known": ["occlusion_known"],
    "flow": ["aflow"],
    "mask": ["aflow"],
    "no_match": ["aflow", "visible"],
}

# `valid='visible'` makes `aflow` NaN where a pixel is occluded or out of view. A metric must still tell "has no match"
# from "unknown", which the key `no_match` does. For batches without that key, such pixels get a float32 NaN
# with these bits, which arithmetic never gives. The bits are written as integers, since a GPU may rewrite a NaN.
_NO_MATCH_BITS = 0x7FC0_1DDE


def map_shape(label: Label, sizes: Sequence[Size]) -> tuple[int, ...]:
    width, height = sizes[label.view]
    if label.kind in ("aflow", "flow"):
        return 2, height, width
    return height, width


@lru_cache(maxsize=256)
def needed_maps(wanted: tuple[Label, ...], valid: str) -> tuple[Label, ...]:
    """Return the maps that must be sampled from the ground truth, so that `derive` can make the `wanted` maps."""
    needed = set()
    for label in wanted:
        for kind in MAP_KINDS.get(label.kind, ()):
            needed.add(label._replace(kind=kind))
    if valid == "visible":
        needed |= {label._replace(kind="visible") for label in needed if label.kind == "aflow"}
    return tuple(sorted(needed))


def true_maps(views: Views | Pair, needed: Collection[Label]) -> Maps:
    """Sample the ground truth at every pixel, for the labels of `needed_maps`."""
    needed = dict.fromkeys(needed)  # A sample may have a thousand links.
    maps = {label: views.views[label.view].real_pixels() for label in needed if label.kind == "real"}
    for link in links_of(needed):
        pair = views.pair(*link)
        needs_visible = link.label("visible") in needed
        aflow, occluded, occlusion_known = pair.dense_labels(needs_visible, link.label("occlusion_known") in needed)
        maps[link.label("aflow")] = aflow
        if occlusion_known is not None:
            maps[link.label("occlusion_known")] = occlusion_known
        if needs_visible:
            visible = pair.lands(*aflow)
            if occluded is not None:
                visible = visible & ~occluded
            maps[link.label("visible")] = visible
    return maps


def links_of(labels: Collection[Label]) -> list[Link]:
    """Return the ordered pairs of views that the labels connect."""
    return sorted({label.link for label in labels if label.other is not None})


def derive(maps: Maps, wanted: Collection[Label], valid: str) -> Maps:
    """Make the `wanted` maps from the result of `true_maps`, whose arrays may be overwritten."""
    maps = dict(maps)
    links = [label.link for label in maps if label.kind == "aflow"]
    for link in links:
        aflow = maps[link.label("aflow")]
        visible = maps.get(link.label("visible"))
        if link.label("no_match") in wanted:
            maps[link.label("no_match")] = _is_known(aflow) & ~visible  # type: ignore[operator]
        if valid == "visible":
            aflow = _mark_no_match(aflow, visible)
            maps[link.label("aflow")] = aflow
        if link.label("mask") in wanted:
            maps[link.label("mask")] = _is_known(aflow)
        if link.label("flow") in wanted:
            maps[link.label("flow")] = displacements(aflow, in_place=link.label("aflow") not in wanted)
    return {label: value for label, value in maps.items() if label in wanted}


def _is_known(aflow: Any) -> Any:
    return _library(aflow).isfinite(aflow[..., 0, :, :])


def _mark_no_match(aflow: Any, visible: Any) -> Any:
    """Return `aflow`, float32 (..., 2, H, W), with the no-match NaN where it is known but not `visible`."""
    library = _library(aflow)
    no_match = _is_known(aflow) & ~visible
    bits = library.where(no_match[..., None, :, :], _NO_MATCH_BITS, aflow.view(library.int32))
    return bits.view(library.float32)


def is_marked_no_match(aflow: torch.Tensor) -> torch.Tensor:
    """Return where `valid='visible'` took a known position out of a (B, 2, H, W) `aflow`."""
    return aflow[:, 0].float().view(torch.int32) == _NO_MATCH_BITS


def displacements(aflow: Any, in_place: bool = False) -> Any:
    """Return the flow for an `aflow` of shape (..., 2, H, W): each position minus the pixel's own position.

    With `in_place`, a NumPy array is overwritten. A tensor never is.
    """
    height, width = aflow.shape[-2:]
    if isinstance(aflow, torch.Tensor):
        x = torch.arange(width, dtype=aflow.dtype, device=aflow.device)
        y = torch.arange(height, dtype=aflow.dtype, device=aflow.device)
        return torch.stack([aflow[..., 0, :, :] - x, aflow[..., 1, :, :] - y[:, None]], -3)
    flow: Array = aflow if in_place else np.empty_like(aflow)
    np.subtract(aflow[0], np.arange(width, dtype=aflow.dtype), out=flow[0])
    np.subtract(aflow[1], np.arange(height, dtype=aflow.dtype)[:, None], out=flow[1])
    return flow


def _library(values: Any) -> Any:
    return torch if isinstance(values, torch.Tensor) else np
