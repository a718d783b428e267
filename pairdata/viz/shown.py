"""What the pictures are drawn from: one pair's pixels and labels, out of a plan, a sample or a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch

from ..io.paths import without_credentials
from ..planning.plan import Output, Plan
from ..samples.normalize import tensor2img
from ..samples.sample import render_sample
from ..transforms.basics.types import Array
from ..transforms.geometry.matrices import corners, inside
from ..transforms.rendering.render import render_all
from ..transforms.rendering.view import View
from ..truth.pair import Pair

_THUMBNAIL = 320
_EVERYTHING = Output(("aflow", "visible", "aflow21", "visible21"), "known", None)


Tile = tuple[str, Array]  # A caption and (H, W, 3) uint8 pixels.


class Status(IntEnum):
    """Why a pixel has or lacks a match. page.js has the same order."""

    VISIBLE = 0
    OCCLUDED = 1
    OUT_OF_VIEW = 2
    UNKNOWN = 3


class Direction(NamedTuple):
    aflow: Array  # (2, H, W).
    status: Array  # (H, W) uint8.


class Origin(NamedTuple):
    """A whole image in small, and the crop's outline on it, (n, 2)."""

    image: Array
    outline: Array
    size: tuple[int, int]


@dataclass
class Shown:
    images: list[Array]  # Two, (H, W, 3) uint8.
    forward: Direction
    backward: Direction | None = None
    origins: list[Origin] = field(default_factory=list)
    title: str = ""
    note: str = ""
    command: str = ""
    is_listed: bool = False
    index: int = 0
    extras: list[Tile] = field(default_factory=list)  # Further pictures, such as a prediction.


def _direction(aflow: Array, landed: Array, visible: Array) -> Direction:
    reasons = [np.isnan(aflow).any(axis=0), ~landed, ~visible]
    return Direction(aflow, np.select(reasons, [Status.UNKNOWN, Status.OUT_OF_VIEW, Status.OCCLUDED]).astype(np.uint8))


def from_plan(plan: Plan) -> Shown:
    def direction(pair: Pair, labels: Mapping[str, Array], way: str) -> Direction:
        return _direction(labels[f"aflow{way}"], pair.lands(*labels[f"aflow{way}"]), labels[f"visible{way}"])

    pair, sample = plan.pair, render_sample(replace(plan, output=_EVERYTHING))
    backward = direction(pair.reversed(), sample, "21")
    return Shown(
        [sample[key].permute(1, 2, 0).contiguous().numpy() for key in ("img1", "img2")],
        direction(pair, sample, ""),
        None if (backward.status == Status.UNKNOWN).all() else backward,
        _origins(pair.views),
        title=without_credentials(f"pair {plan.index}: {plan.source} {plan.name}"),
        note="" if plan.overlap is None or np.isnan(plan.overlap) else f"overlap {plan.overlap:.2f}",
        index=plan.index,
        is_listed=pair.truth.is_listed,
    )


def _origins(views: tuple[View, View]) -> list[Origin]:
    wholes, origins = [view.original(_THUMBNAIL) for view in views], []
    for view, whole, image in zip(views, wholes, render_all(wholes), strict=True):
        quad = corners(view.size)
        rim = np.linspace(quad, np.roll(quad, -1, axis=0), 12, endpoint=False, axis=1).reshape(-1, 2)
        outline = np.stack(whole.view_from_original(*view.view_from_original.inverse()(*rim.T)), axis=1)
        origins.append(Origin(image, outline[np.isfinite(outline).all(axis=1)], view.original_size))
    return origins


def to_numpy(value: Any) -> Array:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    return np.asarray(value)


def from_labels(images: list[Array], labels: Mapping[str, Any]) -> Shown:
    """From two (H, W, 3) images and those of a sample's keys that are there."""
    shape = images[0].shape[:2]
    if "aflow" in labels:
        aflow = to_numpy(labels["aflow"])
    elif "flow" in labels:
        aflow = to_numpy(labels["flow"]) + np.indices(shape)[::-1]
    else:
        aflow = np.full((2, *shape), np.nan)
    if aflow.shape != (2, *shape):
        raise ValueError(f"aflow must have shape {(2, *shape)} to fit img1, got {aflow.shape}")
    if labels.get("mask") is not None:
        aflow = np.where(to_numpy(labels["mask"]), aflow, np.nan)
    landed = inside(aflow[0], aflow[1], (images[1].shape[1], images[1].shape[0]))
    visible = to_numpy(labels["visible"]) != 0 if "visible" in labels else landed
    return Shown(images, _direction(aflow.astype(np.float32), landed, visible), title=str(labels.get("name", "")))


def from_samples(given: Any, count: int, norm: Any) -> list[Shown]:
    """From a sample, a list of samples or a batch."""
    if isinstance(given, list | tuple):
        return [shown for sample in given[:count] for shown in from_samples(sample, 1, norm)]
    if not isinstance(given, Mapping) or not {"img1", "img2"} <= given.keys():
        raise TypeError("show takes a sample or a batch with 'img1' and 'img2'; finish a compact batch first")
    if isinstance(given["img1"], list) or given["img1"].ndim == 4:
        keys = given.keys() & {"img1", "img2", "aflow", "flow", "mask", "visible", "name"}
        return from_samples([{key: given[key][k] for key in keys} for k in range(len(given["img1"]))], count, norm)
    return [from_labels([np.asarray(tensor2img(given[key], norm)) for key in ("img1", "img2")], given)]
