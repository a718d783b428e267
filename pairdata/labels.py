"""Per-pixel labels. The arithmetic is written once, for NumPy on a sample and for torch on a batch."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch

from .pair import Pair
from .transforms.matrices import HORIZON, Array, Size, inside, pixel_grid, resizing

Maps = dict[str, Any]  # Arrays or tensors whose last two axes are H and W.

MAP_KEYS = ("aflow", "mask", "visible", "flow", "real1", "real2")
CLOSED_SHAPE = (3, 9)


def map_shape(key: str, sizes: tuple[Size, Size]) -> tuple[int, ...]:
    width, height = sizes[key == "real2"]
    return (2, height, width) if "flow" in key else (height, width)


def needed_maps(what: Collection[str], valid: str) -> tuple[str, ...]:
    """The maps that come from the truth; `derive` makes the other keys from them."""
    needed = {"aflow" if key in ("mask", "flow") else key for key in what if key in MAP_KEYS}
    if valid == "visible" and "aflow" in needed:
        needed.add("visible")
    return tuple(sorted(needed))


def derive(maps: Maps, what: Collection[str], valid: str) -> Maps:
    maps = dict(maps)
    if "aflow" in maps:
        aflow, xp = maps["aflow"], _library(maps["aflow"])
        if valid == "visible":
            aflow = maps["aflow"] = xp.where(maps["visible"][..., None, :, :], aflow, np.nan)
        if "mask" in what:
            maps["mask"] = xp.isfinite(aflow[..., 0, :, :])
        if "flow" in what:
            x, y = _grid(aflow, (aflow.shape[-1], aflow.shape[-2]))
            maps["flow"] = xp.stack([aflow[..., 0, :, :] - x, aflow[..., 1, :, :] - y], -3)
    return {key: value for key, value in maps.items() if key in what}


def pair_maps(pair: Pair, needed: Collection[str]) -> Maps:
    matrices = closed_form(pair)
    if matrices is not None:
        return closed_maps(matrices, (pair.view1.size, pair.view2.size), needed, pair.all_real[0])
    maps = {
        key: view.real(*pixel_grid(view.size))
        for key, view in (("real1", pair.view1), ("real2", pair.view2))
        if key in needed
    }
    if "aflow" in needed or "visible" in needed:
        maps["aflow"], occluded = pair.dense("visible" in needed)
        if "visible" in needed:
            landed = pair.lands(*maps["aflow"])
            maps["visible"] = landed if occluded is None else landed & ~occluded
    return maps


def closed_form(pair: Pair) -> Array | None:
    """The matrices from which all of a pair's maps follow, float32 (3, 9), or None if it has no such form.

    They are view 2 from view 1, and for each view its source, shrunk to one pixel, from the view.
    """
    if pair.closed_form is None:
        return None
    matrices = [pair.homography]
    for view in (pair.view1, pair.view2):
        source_from_view = view.view_from_source.inverse().matrix
        if source_from_view is None or view.usable is not None:
            return None
        matrices.append(resizing(view.source.size, (1, 1)) @ source_from_view)
    return np.array(matrices, np.float32).reshape(-1, 9)


def closed_maps(matrices: Any, sizes: tuple[Size, Size], needed: Collection[str], all_real1: bool = False) -> Maps:
    """The maps for `closed_form`'s matrices, (..., 3, 9)."""
    xp, maps = _library(matrices), {}
    forward, unit1, unit2 = (matrices[..., k, :] for k in range(3))
    grid = _grid(matrices, sizes[0])
    real1 = None if all_real1 and "real1" not in needed else _real(unit1, *grid)
    if "aflow" in needed or "visible" in needed:
        x2, y2 = _project(forward, *grid, real1)
        maps["aflow"] = xp.stack([x2, y2], -3)
        if "visible" in needed:
            maps["visible"] = inside(x2, y2, sizes[1]) & _real(unit2, x2, y2)
    if "real1" in needed:
        maps["real1"] = real1
    if "real2" in needed:
        maps["real2"] = _real(unit2, *_grid(matrices, sizes[1]))
    return maps


def _library(values: Any) -> Any:
    return torch if isinstance(values, torch.Tensor) else np


def _grid(like: Any, size: Size) -> tuple[Any, Any]:
    options = {"device": like.device} if isinstance(like, torch.Tensor) else {}
    x, y = (_library(like).arange(side, dtype=like.dtype, **options) for side in size)
    return x[None], y[:, None]


def _project(matrix: Any, x: Any, y: Any, where: Any = None) -> tuple[Any, Any]:
    # Elementwise in float32: a matmul is 2.4 px off under bf16 autocast, and 0.14 px under TF32.
    a, b, c, d, e, f, g, h, i = (matrix[..., k, None, None] for k in range(9))
    w = g * x + (h * y + i)
    w = _library(matrix).where(w > HORIZON if where is None else (w > HORIZON) & where, w, np.nan)
    return (a * x + (b * y + c)) / w, (d * x + (e * y + f)) / w


def _real(unit_from_view: Any, x: Any, y: Any) -> Any:
    return inside(*_project(unit_from_view, x, y), (1, 1))
