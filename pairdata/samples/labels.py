"""Per-pixel labels of a pair, and the keys that follow from them, on a sample's arrays or a batch's tensors."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import resizing
from ..truth.pair import Pair

Maps = dict[str, Any]  # Arrays or tensors whose last two axes are H and W.

# Keys that end in 21 go from image 2 to image 1, and lie on image 2's grid.
MAP_KEYS = (
    "aflow",
    "mask",
    "visible",
    "flow",
    "real1",
    "real2",
    "aflow21",
    "mask21",
    "visible21",
    "no_match",
    "no_match21",
)
_MADE_FROM = {
    "flow": ["aflow"],
    "mask": ["aflow"],
    "mask21": ["aflow21"],
    "no_match": ["aflow", "visible"],
    "no_match21": ["aflow21", "visible21"],
}
CLOSED_SHAPE = (4, 3, 3)

# `valid='visible'` makes `aflow` NaN where a pixel is occluded or out of view. A metric must still tell "has no match"
# from "nobody knows", which the key `no_match` does. For batches without that key, those pixels get a float32 NaN with
# these bits, which arithmetic never gives. They are written as integers, since a GPU may rewrite a NaN.
_HIDDEN_BITS = 0x7FC0_1DDE


def map_shape(key: str, sizes: tuple[Size, Size]) -> tuple[int, ...]:
    width, height = sizes[key == "real2" or key.endswith("21")]
    return (2, height, width) if "flow" in key else (height, width)


@lru_cache
def needed_maps(what: tuple[str, ...], valid: str) -> tuple[str, ...]:
    """The maps that come from the truth; `derive` makes the other keys from them."""
    needed = {source for key in what if key in MAP_KEYS for source in _MADE_FROM.get(key, [key])}
    if valid == "visible":
        needed |= {key.replace("aflow", "visible") for key in needed}
    return tuple(sorted(needed))


def derive(maps: Maps, what: Collection[str], valid: str) -> Maps:
    maps = dict(maps)
    for way in ("", "21"):
        if (aflow := maps.get(f"aflow{way}")) is None:
            continue
        xp = _library(aflow)
        if f"no_match{way}" in what:
            maps[f"no_match{way}"] = xp.isfinite(aflow[..., 0, :, :]) & ~maps[f"visible{way}"]
        if valid == "visible":
            aflow = maps[f"aflow{way}"] = _narrowed(aflow, maps[f"visible{way}"])
        if f"mask{way}" in what:
            maps[f"mask{way}"] = xp.isfinite(aflow[..., 0, :, :])
        if not way and "flow" in what:
            maps["flow"] = displacements(aflow, in_place="aflow" not in what)
    return {key: value for key, value in maps.items() if key in what}


def _narrowed(aflow: Any, visible: Any) -> Any:
    """`aflow`, float32 (..., 2, H, W), marked as hidden where it is known but not `visible`."""
    xp = _library(aflow)
    hidden = xp.isfinite(aflow[..., 0, :, :]) & ~visible
    return xp.where(hidden[..., None, :, :], _HIDDEN_BITS, aflow.view(xp.int32)).view(xp.float32)


def is_hidden(aflow: torch.Tensor) -> torch.Tensor:
    """Where `valid='visible'` took a known position out of a (B, 2, H, W) `aflow`."""
    return aflow[:, 0].float().view(torch.int32) == _HIDDEN_BITS


def displacements(aflow: Any, in_place: bool = False) -> Any:
    """(..., 2, H, W) positions minus each pixel's own. `in_place` lets an array be overwritten."""
    height, width = aflow.shape[-2:]
    if isinstance(aflow, torch.Tensor):
        x, y = (torch.arange(side, dtype=aflow.dtype, device=aflow.device) for side in (width, height))
        return torch.stack([aflow[..., 0, :, :] - x, aflow[..., 1, :, :] - y[:, None]], -3)
    flow = aflow if in_place else np.empty_like(aflow)
    np.subtract(aflow[0], np.arange(width, dtype=aflow.dtype), out=flow[0])
    np.subtract(aflow[1], np.arange(height, dtype=aflow.dtype)[:, None], out=flow[1])
    return flow


def pair_maps(pair: Pair, needed: Collection[str]) -> Maps:
    maps = {key: view.real_pixels() for key, view in zip(("real1", "real2"), pair.views, strict=True) if key in needed}
    for way in _ways(needed):
        directed = pair.reversed() if way else pair
        maps[f"aflow{way}"], occluded = directed.dense(f"visible{way}" in needed)
        if f"visible{way}" in needed:
            landed = directed.lands(*maps[f"aflow{way}"])
            maps[f"visible{way}"] = landed if occluded is None else landed & ~occluded
    return maps


def closed_form(pair: Pair) -> Array | None:
    """The matrices from which all of a pair's maps follow, float32 (4, 3, 3), or None if it has no such form.

    They are view 2 from view 1, its inverse, and for each view its source, shrunk to one pixel, from the view.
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


def _ways(needed: Collection[str]) -> list[str]:
    return [way for way in ("", "21") if f"aflow{way}" in needed or f"visible{way}" in needed]


def _library(values: Any) -> Any:
    return torch if isinstance(values, torch.Tensor) else np
