"""The compact form of a sample with several views, and how a batch of those is finished on a device.

The form is private. `_packed` holds each view's uint8 crop and its float32 depth, which makes 7 bytes a pixel, and the
matrices from which point maps and the labels of links follow. A sample whose links do not follow from depth, such as
a clip, also has a row of `_fields` with their maps.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ...planning.plan import Plan
from ...planning.several_views import ViewsSpec, links_among
from ...transforms.core.arrays import Array, Size
from ...transforms.core.torch_modes import full_precision
from ...truth.labels import Label, Link
from ...truth.poses import CropCamera
from ..buffers import BufferLayout, Slot
from ..collation import FIELDS
from ..compact import PACKED
from ..deferred import LAYOUT, STEPS_SHAPE, Effects, deferred_images, layout_text, normalised, read_layout, with_effects
from ..labels import Maps, derive, map_shape, needed_maps, true_maps
from ..norm_check import UsersNorm
from ..sample import SampleDict
from .rigid import BEYOND_IMAGE, IGNORED, link_maps, transformed_pixels
from .sample import (
    LINK_KEYS,
    VIEW_MAP_KEYS,
    cameras_of,
    depths_of,
    facts_of_views,
    images_of,
    link_labels,
    world_from_pixel,
)


def render_compact_views(plan: Plan, effects: Effects) -> SampleDict:
    spec: Any = plan.output
    views, cameras = plan.views.views, cameras_of(plan)
    links = links_among(len(views), spec.links)
    needed = needed_maps(link_labels(spec.what, links), "known")
    to_world = [world_from_pixel(camera) for camera in cameras]
    link_matrices = [_link_matrix(to_world[view], cameras[other]) for view, other in links]
    has_field = bool(needed) and bool(np.isnan(to_world).any())
    parts: dict[Any, Any] = {
        "world_from_pixel": np.array(to_world, np.float32),
        "link_matrices": np.array(link_matrices, np.float32),
        "has_field": np.array(has_field),
    }
    sample, images = facts_of_views(plan, cameras), []
    if isinstance(spec.norm, UsersNorm):  # A user's norm runs here and comes last, so the device gets finished images.
        sample["images"] = images_of(plan)
    else:
        images = deferred_images(views, effects)
        parts["crops"] = np.array([image.crop for image in images])
        parts["steps"] = np.array([image.params for image in images])
    if _ships_depth(spec.what):
        parts["depth"] = _marked_depths(plan)

    packed, fields = _buffer_layouts(spec.what, spec.links, len(views), views[0].size, bool(images))
    if has_field:
        rows = fields.join(true_maps(plan.views, needed))[None]
    else:
        rows = np.empty((0, fields.length), np.uint8)
    return {PACKED: packed.join(parts), FIELDS: rows, LAYOUT: layout_text(views, images), **sample}


def _link_matrix(to_world: Array, other: CropCamera) -> Array:
    """Return a link's (3, 4) matrix. It is computed in float64, so cameras far from the origin lose no precision."""
    return other.intrinsics @ other.camera_from_world[:3] @ np.vstack([to_world, (0, 0, 0, 1)])


def _ships_depth(what: Sequence[str]) -> bool:
    return any(key in what for key in (*VIEW_MAP_KEYS, *LINK_KEYS))


def _marked_depths(plan: Plan) -> Array:
    """Return each view's depth, with a negative mark where a pixel is not real."""
    depths = depths_of(plan)
    for view, depth in zip(plan.views.views, depths, strict=True):
        if view.usable is not None:
            depth[~view.real_pixels()] = IGNORED
        whole = view.but(usable=None)
        if not whole.is_all_real():
            depth[~whole.real_pixels()] = BEYOND_IMAGE
    return depths


def finish_views(batch: Mapping[str, Any], spec: ViewsSpec, effects: Effects) -> SampleDict:
    """Turn a collated batch of compact samples into the ordinary batch, on the same device."""
    layout = read_layout(batch, PACKED, effects)
    count, has_crops = len(layout.sizes), not isinstance(spec.norm, UsersNorm)
    packed, fields = _buffer_layouts(spec.what, spec.links, count, layout.sizes[0], has_crops)
    parts = packed.split(batch[PACKED])
    result: SampleDict = {}
    with full_precision(batch[PACKED].device):
        if has_crops:
            chains = [chain for sample in layout.chains for chain in sample]
            images = with_effects(parts["crops"].flatten(0, 1), parts["steps"].flatten(0, 1), chains)
            result["images"] = normalised(images, spec.norm).unflatten(0, (-1, count))
        if "real" in spec.what:
            result["real"] = parts["depth"] >= 0
        if "depth" in spec.what:
            result["depth"] = parts["depth"].clamp(min=0)
        if "points" in spec.what:
            result["points"] = transformed_pixels(parts["world_from_pixel"], parts["depth"], -1)
        links = links_among(count, spec.links)
        wanted = link_labels(spec.what, links)
        if wanted:
            maps = _link_maps(parts, links, needed_maps(wanted, "known"), fields, batch[FIELDS].flatten(0, -2))
            maps = derive(maps, frozenset(wanted), "known")
            for kind in LINK_KEYS:
                if kind in spec.what:
                    result[kind] = torch.stack([maps.pop(link.label(kind)) for link in links], 1)
    return result | {key: value for key, value in batch.items() if key not in (PACKED, FIELDS, LAYOUT)}


def _link_maps(
    parts: dict[Any, torch.Tensor],
    links: Sequence[Link],
    needed: Sequence[Label],
    fields: BufferLayout,
    rows: torch.Tensor,
) -> Maps:
    """Return the maps of all samples: from a sample's row of `_fields` if it has one, and else from its depth."""
    has_field, depth = parts["has_field"], parts["depth"]
    if len(rows) == len(has_field):
        return fields.split(rows)
    kinds = {label.kind for label in needed}
    maps: Maps = {}
    for number, link in enumerate(links):
        own = link_maps(parts["link_matrices"][:, number], depth[:, link.view], depth[:, link.other], kinds)
        maps |= {link.label(kind): own[kind] for kind in kinds}
    if len(rows):
        row_of_sample = (has_field.cumsum(0) - 1).clamp(min=0)
        for label, value in fields.split(rows).items():
            is_shipped = has_field.view(-1, *[1] * (value.ndim - 1))
            maps[label] = torch.where(is_shipped, value[row_of_sample], maps[label])
    return maps


@lru_cache(maxsize=1024)
def _buffer_layouts(
    what: tuple[str, ...], pattern: str, count: int, size: Size, has_crops: bool
) -> tuple[BufferLayout, BufferLayout]:
    """Return the layouts of `_packed` and of a row of `_fields`."""
    width, height = size
    links = links_among(count, pattern)
    packed: dict[Any, Slot] = {
        "world_from_pixel": (torch.float32, (count, 3, 4)),
        "link_matrices": (torch.float32, (len(links), 3, 4)),
        "has_field": (torch.bool, ()),
    }
    if has_crops:
        packed["steps"] = torch.float32, (count, *STEPS_SHAPE)
        packed["crops"] = torch.uint8, (count, height, width, 3)
    if _ships_depth(what):
        packed["depth"] = torch.float32, (count, height, width)
    fields: dict[Any, Slot] = {}
    for label in needed_maps(link_labels(what, links), "known"):
        dtype = torch.float32 if label.kind == "aflow" else torch.bool
        fields[label] = dtype, map_shape(label, [size] * count)
    return BufferLayout(packed), BufferLayout(fields)
