"""Per-pixel labels, and those that follow from them, on a sample's arrays or a batch's tensors."""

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

# For each kind of map, the kinds that it is made from. Those that are made from themselves come from the ground truth.
MAP_KINDS = {
    "real": ["real"],
    "aflow": ["aflow"],
    "visible": ["visible"],
    "flow": ["aflow"],
    "mask": ["aflow"],
    "no_match": ["aflow", "visible"],
}

# `valid='visible'` makes `aflow` NaN where a pixel is occluded or out of view. A metric must still tell "has no match"
# from "nobody knows", which the key `no_match` does. For batches without that key, those pixels get a float32 NaN with
# these bits, which arithmetic never gives. They are written as integers, since a GPU may rewrite a NaN.
_HIDDEN_BITS = 0x7FC0_1DDE


def map_shape(label: Label, sizes: Sequence[Size]) -> tuple[int, ...]:
    width, height = sizes[label.view]
    return (2, height, width) if label.kind in ("aflow", "flow") else (height, width)


@lru_cache(maxsize=256)
def needed_maps(wanted: tuple[Label, ...], valid: str) -> tuple[Label, ...]:
    """Return the maps that come from the ground truth, and from which `derive` makes the wanted ones."""
    needed = {label._replace(kind=kind) for label in wanted for kind in MAP_KINDS.get(label.kind, ())}
    if valid == "visible":
        needed |= {label._replace(kind="visible") for label in needed if label.kind == "aflow"}
    return tuple(sorted(needed))


def true_maps(views: Views | Pair, needed: Collection[Label]) -> Maps:
    """Sample the ground truth at every pixel, for the labels of `needed_maps`."""
    maps = {label: views.views[label.view].real_pixels() for label in needed if label.kind == "real"}
    for link in links_of(needed):
        pair, needs_visible = views.pair(*link), link.label("visible") in needed
        aflow, occluded = pair.dense(occlusion=needs_visible)
        maps[link.label("aflow")] = aflow
        if needs_visible:
            lands = pair.lands(*aflow)
            maps[link.label("visible")] = lands if occluded is None else lands & ~occluded
    return maps


def links_of(labels: Collection[Label]) -> list[Link]:
    return sorted({label.link for label in labels if label.other is not None})


def derive(maps: Maps, wanted: Collection[Label], valid: str) -> Maps:
    """Make the wanted maps from those of `true_maps`, which may be overwritten."""
    maps = dict(maps)
    for link in [label.link for label in maps if label.kind == "aflow"]:
        aflow, visible = maps[link.label("aflow")], maps.get(link.label("visible"))
        if link.label("no_match") in wanted:
            maps[link.label("no_match")] = _is_known(aflow) & ~visible  # type: ignore[operator]
        if valid == "visible":
            aflow = maps[link.label("aflow")] = _narrowed(aflow, visible)
        if link.label("mask") in wanted:
            maps[link.label("mask")] = _is_known(aflow)
        if link.label("flow") in wanted:
            maps[link.label("flow")] = displacements(aflow, in_place=link.label("aflow") not in wanted)
    return {label: value for label, value in maps.items() if label in wanted}


def _is_known(aflow: Any) -> Any:
    return _library(aflow).isfinite(aflow[..., 0, :, :])


def _narrowed(aflow: Any, visible: Any) -> Any:
    """Return `aflow`, float32 (..., 2, H, W), marked as hidden where it is known but not `visible`."""
    xp = _library(aflow)
    hidden = _is_known(aflow) & ~visible
    return xp.where(hidden[..., None, :, :], _HIDDEN_BITS, aflow.view(xp.int32)).view(xp.float32)


def is_hidden(aflow: torch.Tensor) -> torch.Tensor:
    """Return where `valid='visible'` took a known position out of a (B, 2, H, W) `aflow`."""
    return aflow[:, 0].float().view(torch.int32) == _HIDDEN_BITS


def displacements(aflow: Any, in_place: bool = False) -> Any:
    """Return (..., 2, H, W) positions minus each pixel's own. `in_place` lets an array be overwritten."""
    height, width = aflow.shape[-2:]
    if isinstance(aflow, torch.Tensor):
        x, y = (torch.arange(side, dtype=aflow.dtype, device=aflow.device) for side in (width, height))
        return torch.stack([aflow[..., 0, :, :] - x, aflow[..., 1, :, :] - y[:, None]], -3)
    flow: Array = aflow if in_place else np.empty_like(aflow)
    np.subtract(aflow[0], np.arange(width, dtype=aflow.dtype), out=flow[0])
    np.subtract(aflow[1], np.arange(height, dtype=aflow.dtype)[:, None], out=flow[1])
    return flow


def _library(values: Any) -> Any:
    return torch if isinstance(values, torch.Tensor) else np
