"""The compact form of a pair's sample, and how a batch of such samples is finished on a device.

The form is private, and has three keys of its own:

- `_packed` is one buffer of numbers and uint8 crops.
- `_fields` is a buffer of label maps if the pair has no closed form, and is empty otherwise.
- `_layout` is the text from `deferred.layout_text`.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..planning.plan import Plan, SampleSpec
from ..transforms.core.arrays import Size
from ..transforms.core.torch_modes import full_precision
from ..truth.labels import Label, key_of
from .buffers import BufferLayout, Slot
from .closed import CLOSED_SHAPE, closed_form, closed_maps
from .collation import FIELDS
from .deferred import (
    LAYOUT,
    STEPS_SHAPE,
    BatchLayout,
    Effects,
    deferred_images,
    layout_text,
    normalised,
    read_layout,
    with_effects,
)
from .labels import Maps, derive, map_shape, needed_maps, true_maps
from .norm_check import UsersNorm
from .sample import SampleDict, facts_of, render_images, wanted_maps, with_pair_keys

PACKED = "_packed"


def render_compact(plan: Plan, effects: Effects) -> SampleDict:
    """Return the compact sample that a plan describes. `effects` are the effect classes that the device may run."""
    views = plan.pair.views
    sample = facts_of(plan)
    needed = _needed_maps_of(plan.output)
    has_users_norm = isinstance(plan.output.norm, UsersNorm)
    matrices = closed_form(plan.pair)
    has_field = matrices is None and bool(needed)
    parts: dict[Any, Any] = {
        "matrices": np.zeros(CLOSED_SHAPE, np.float32) if matrices is None else matrices,
        "has_field": np.array(has_field),
    }
    images = []
    if has_users_norm:  # A user's norm runs here and comes last, so no work on the images is left for the device.
        sample["img1"], sample["img2"] = render_images(plan)
    else:
        images = deferred_images(views, effects)
    for number, image in enumerate(images):
        parts[Label("image", number)] = image.crop
        parts[Label("steps", number)] = image.params

    packed, fields = _buffer_layouts((views[0].size, views[1].size), needed, has_users_norm)
    if has_field:
        rows = fields.join(true_maps(plan.pair, needed))[None]
    else:
        rows = np.empty((0, fields.length), np.uint8)
    return {PACKED: packed.join(parts), FIELDS: rows, LAYOUT: layout_text(views, images), **sample}


def _needed_maps_of(output: SampleSpec) -> tuple[Label, ...]:
    return needed_maps(wanted_maps(output.what), output.valid)


def finish_batch(batch: Mapping[str, Any], output: SampleSpec, effects: Effects) -> SampleDict:
    """Turn a collated batch of compact samples into the ordinary batch, on the same device."""
    layout = read_layout(batch, PACKED, effects)
    needed = _needed_maps_of(output)
    has_users_norm = isinstance(output.norm, UsersNorm)
    packed, fields = _buffer_layouts(layout.sizes, needed, has_users_norm)
    parts = packed.split(batch[PACKED])
    result: SampleDict = {}
    with full_precision(batch[PACKED].device):
        if not has_users_norm:
            # Images of one size go through the effects as one batch, which halves the kernel launches.
            groups = [[0, 1]] if layout.sizes[0] == layout.sizes[1] else [[0], [1]]
            for numbers in groups:
                result |= _finish_images(parts, layout, numbers, output.norm)
        if needed:
            maps = _finish_maps(needed, layout.sizes, parts, fields, batch[FIELDS].flatten(0, -2))
            result |= with_pair_keys(derive(maps, wanted_maps(output.what), output.valid))
    already_finished = {key: value for key, value in batch.items() if key not in (PACKED, FIELDS, LAYOUT)}
    return result | already_finished


def _finish_images(parts: dict[Any, torch.Tensor], layout: BatchLayout, numbers: list[int], norm: Any) -> SampleDict:
    """Apply the effects and the norm to the images of the views in `numbers`, which must have one size."""
    crops = torch.cat([parts[Label("image", number)] for number in numbers])
    params = torch.cat([parts[Label("steps", number)] for number in numbers])
    chains = []
    for number in numbers:
        chains += [sample_chains[number] for sample_chains in layout.chains]
    images = with_effects(crops, params, chains)
    by_view = zip(numbers, images.chunk(len(numbers)), strict=True)
    return {key_of("image", number): normalised(part, norm) for number, part in by_view}


def _finish_maps(
    needed: tuple[Label, ...],
    sizes: tuple[Size, ...],
    parts: dict[Any, torch.Tensor],
    fields: BufferLayout,
    rows: torch.Tensor,
) -> Maps:
    """Return the label maps of all pairs: from a pair's row of `_fields` if it has one, and else from its matrices."""
    has_field = parts["has_field"]
    if len(rows) == len(has_field):
        return {label: value.contiguous() for label, value in fields.split(rows).items()}
    maps = closed_maps(parts["matrices"], sizes, needed)
    if len(rows):
        row_of_pair = (has_field.cumsum(0) - 1).clamp(min=0)
        for label, value in fields.split(rows).items():
            per_pair_shape = [-1] + [1] * (value.ndim - 1)
            maps[label] = torch.where(has_field.view(per_pair_shape), value[row_of_pair], maps[label])
    return maps


@lru_cache
def _buffer_layouts(
    sizes: tuple[Size, ...], maps: tuple[Label, ...], has_users_norm: bool
) -> tuple[BufferLayout, BufferLayout]:
    """Return the layouts of `_packed` and of a row of `_fields`."""
    packed: dict[Any, Slot] = {"matrices": (torch.float32, CLOSED_SHAPE), "has_field": (torch.bool, ())}
    if not has_users_norm:
        for number, (width, height) in enumerate(sizes):
            packed[Label("steps", number)] = torch.float32, STEPS_SHAPE
            packed[Label("image", number)] = torch.uint8, (height, width, 3)
    fields: dict[Any, Slot] = {}
    for label in maps:
        dtype = torch.float32 if label.kind == "aflow" else torch.bool
        fields[label] = dtype, map_shape(label, sizes)
    return BufferLayout(packed), BufferLayout(fields)
