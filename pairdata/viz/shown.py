"""What the pictures are drawn from: one pair's pixels and labels, out of a plan, a sample or a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from ..planning.plan import Plan, SampleSpec
from ..samples.normalize import tensor2img
from ..samples.sample import Sample, render_sample
from ..samples.sealed import SealedBatch
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import at_most, corners, inside, resizing
from ..transforms.rendering.render import render_all
from ..transforms.rendering.view import View
from ..truth.labels import BACKWARD, FORWARD, Link, key_of
from ..truth.pair import Pair
from .cameras import depth_tiles, rays_of
from .direction import COLOURS, DirectionMap, Status, completed, direction_of

_THUMBNAIL = 320
_EVERYTHING = SampleSpec(("aflow", "visible", "aflow21", "visible21", "real1", "real2"), "known", None)


Tile = tuple[str, Array]  # A caption and (H, W, 3) uint8 pixels.


class Thumbnail(NamedTuple):
    """A whole image in small, and the crop's outline on it, (n, 2)."""

    image: Array
    outline: Array
    size: tuple[int, int]


@dataclass
class Shown:
    images: list[Array]  # Two, (H, W, 3) uint8.
    forward: DirectionMap
    backward: DirectionMap | None = None
    origins: list[Thumbnail] = field(default_factory=list)
    title: str = ""
    note: str = ""
    command: str = ""
    is_sparse: bool = False
    zooms: tuple[tuple[float, float], ...] = ((1, 1), (1, 1))  # For each image, the `unit`s in a pixel along x and y.
    unit: str = "crop px"
    depths: list[Tile] = field(default_factory=list)
    rays: tuple[Array, Array] | None = None
    fixed: "Shown | None" = None  # The pair as it would be with the audit's fix.
    index: int = 0
    extras: list[Tile] = field(default_factory=list)  # Further pictures, such as a prediction.


def from_plan(plan: Plan, longest: int | None = None) -> Shown:
    """Whole images may be shrunk to `longest`. The page's numbers are still in their own pixels."""
    whole = plan.pair
    pair = whole if longest is None else whole.with_views(*(fitted(view, longest) for view in whole.views))
    sample = render_sample(replace(plan, views=pair, output=_EVERYTHING))
    forward, backward = (_direction(sample, pair, link) for link in (FORWARD, BACKWARD))
    known, sizes = (
        forward.status < Status.UNKNOWN,
        [(a.size, b.size) for a, b in zip(whole.views, pair.views, strict=True)],
    )
    are_files = all(np.array_equal(view.view_from_original.matrix, np.eye(3)) for view in whole.views)  # type: ignore[arg-type]
    return Shown(
        [sample[key].permute(1, 2, 0).contiguous().numpy() for key in ("img1", "img2")],
        forward,
        backward if pair.truth.is_listed else completed(backward, forward),
        _origins(pair.views),
        title=f"pair {plan.index}: {plan.source} {plan.name}",
        note="" if plan.overlap is None or np.isnan(plan.overlap) else f"overlap {plan.overlap:.2f}",
        is_sparse=bool(cv2.erode(known.view(np.uint8), np.ones((3, 3), np.uint8)).sum() < 0.6 * known.sum()),
        zooms=tuple((own[0] / shown[0], own[1] / shown[1]) for own, shown in sizes),
        unit="file px" if are_files else "crop px",
        depths=depth_tiles(pair) if pair.frames else [],
        rays=rays_of(pair),
        index=plan.index,
    )


def unreadable(index: int, name: str) -> Shown:
    """Stands for a pair of which only its name and its fault can be shown."""
    image = np.full((120, 160, 3), COLOURS[Status.UNKNOWN])
    cv2.putText(image, "cannot be read", (18, 65), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (240, 130, 60), 1, cv2.LINE_AA)
    nothing = DirectionMap(np.full((2, 120, 160), np.nan), np.full((120, 160), Status.UNKNOWN, np.uint8))
    return Shown([image, image], nothing, nothing, title=f"pair {index}: {name}", index=index)


def fitted(view: View, longest: int) -> View:
    size = at_most(view.size, longest)
    return view.warped(resizing(view.size, size), size)


def _direction(sample: Sample, pair: Pair, link: Link) -> DirectionMap:
    aflow, visible, real = sample[link.key("aflow")], sample[link.key("visible")], sample[key_of("real", link.view)]
    return direction_of(aflow, pair.pair(*link).lands(*aflow), visible, real)


def _origins(views: tuple[View, View]) -> list[Thumbnail]:
    wholes, origins = [view.original(_THUMBNAIL) for view in views], []
    for view, whole, image in zip(views, wholes, render_all(wholes), strict=True):
        quad = corners(view.size)
        rim = np.linspace(quad, np.roll(quad, -1, axis=0), 12, endpoint=False, axis=1).reshape(-1, 2)
        outline = np.stack(whole.view_from_original(*view.view_from_original.inverse()(*rim.T)), axis=1)
        origins.append(Thumbnail(image, outline[np.isfinite(outline).all(axis=1)], view.original_size))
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
    return Shown(images, direction_of(aflow.astype(np.float32), landed, visible), title=str(labels.get("name", "")))


def from_samples(given: Any, count: int, norm: Any) -> list[Shown]:
    """From a sample, a list of samples or a batch."""
    if isinstance(given, list | tuple):
        return [shown for sample in given[:count] for shown in from_samples(sample, 1, norm)]
    if not isinstance(given, Mapping | SealedBatch) or not {"img1", "img2"} <= given.keys():
        raise TypeError("show takes a sample or a batch with 'img1' and 'img2'; finish a compact batch first")
    if isinstance(given["img1"], list) or given["img1"].ndim == 4:
        keys = given.keys() & {"img1", "img2", "aflow", "flow", "mask", "visible", "name"}
        return from_samples([{key: given[key][k] for key in keys} for k in range(len(given["img1"]))], count, norm)
    return [from_labels([np.asarray(tensor2img(given[key], norm)) for key in ("img1", "img2")], dict(given))]
