"""The compact form of a sample, and how a batch of those is finished on a device. The layout is private.

`_packed` is one buffer of numbers and uint8 crops. `_fields` is one more buffer, of label maps, for a pair that has no
closed form, and empty otherwise. `_layout` is text, so that the host can read it without waiting for the device.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .collation import FIELDS
from .device.placement import full_precision
from .labels import CLOSED_SHAPE, Maps, closed_form, closed_maps, derive, map_shape, pair_maps
from .sample import Output, Plan, Sample
from .transforms.effect import MAX_PARAMETERS, Drawn, Effect, to_grey_levels
from .transforms.matrices import Array, Size
from .transforms.render import apply_steps, resample
from .transforms.view import View

_PACKED, _LAYOUT = "_packed", "_layout"
_MAX_STEPS = 10
_STEPS_SHAPE = (2, _MAX_STEPS + 1, 1 + MAX_PARAMETERS)  # Per image, rows of a code and numbers; a zero row ends them.

Slots = dict[str, tuple[torch.dtype, tuple[int, ...]]]


def pack(output: Output, plan: Plan) -> Sample:
    views = plan.pair.views
    sizes = views[0].size, views[1].size
    matrices, steps = closed_form(plan.pair), np.zeros(_STEPS_SHAPE, np.float32)
    has_field = matrices is None and bool(output.maps)
    parts = {
        "matrices": np.zeros(CLOSED_SHAPE, np.float32) if matrices is None else matrices,
        "steps": steps,
        "has_field": np.array(has_field),
    }
    sample, chains = output.facts(plan), []
    if output.has_users_norm:  # It comes last, so nothing of the images can be left for the device.
        sample |= output.images(plan)
    else:
        for key, view, crop, table in zip(("img1", "img2"), views, resample(views), steps, strict=True):
            parts[key], left = _run_in_worker(view, crop)
            chains.append([step.effect.code for step in left])
            for row, step in zip(table, left, strict=False):
                row[0], row[1:] = step.effect.code, step.params
    slots = _field_slots(output, sizes)
    fields = (
        _join(pair_maps(plan.pair, output.maps), slots)[None] if has_field else np.empty((0, _length(slots)), np.uint8)
    )
    return {
        _PACKED: _join(parts, _packed_slots(output, sizes)),
        FIELDS: fields,
        _LAYOUT: json.dumps([sizes, chains]),
        **sample,
    }


def _run_in_worker(view: View, crop: Array) -> tuple[Array, list[Drawn]]:
    """Apply the steps up to the last that the device cannot do, and return the rest."""
    steps, left = list(view.steps), list[Drawn]()
    while steps and len(left) < _MAX_STEPS and isinstance(last := steps[-1], Drawn):
        left.insert(0, last)
        steps.pop()
    return apply_steps(crop, steps), left


def finish(output: Output, batch: Mapping[str, Any]) -> Sample:
    if not isinstance(batch, Mapping) or not isinstance(batch.get(_LAYOUT), list | tuple):
        raise ValueError("finish takes a collated batch of samples from loader.compact()")
    layouts = [json.loads(text) for text in sorted(set(batch[_LAYOUT]))]
    if any(layout[0] != layouts[0][0] for layout in layouts):
        raise ValueError("the images of a compact batch must have one size: give the loader a crop")
    sizes = tuple(layouts[0][0][0]), tuple(layouts[0][0][1])
    parts = _split(batch[_PACKED], _packed_slots(output, sizes))
    result = {}
    with full_precision(batch[_PACKED].device):
        for k, key in enumerate(() if output.has_users_norm else ("img1", "img2")):
            images = parts[key].permute(0, 3, 1, 2).contiguous().float()
            images = _run_effects(images, parts["steps"][:, k], {tuple(chains[k]) for _, chains in layouts})
            result[key] = images.to(torch.uint8) if output.norm is None else output.norm._on_batch(images)
        if output.maps:
            result |= derive(_maps(output, sizes, parts, batch[FIELDS]), output.what, output.valid)
    return result | {key: value for key, value in batch.items() if key not in (_PACKED, FIELDS, _LAYOUT)}


def _run_effects(images: torch.Tensor, tables: torch.Tensor, chains: set[tuple[int, ...]]) -> torch.Tensor:
    """Run one program that contains every chain. Each image takes part in an effect if that is its own next one."""
    done = torch.zeros(len(images), dtype=torch.long, device=images.device)
    for code in _merged(chains):
        row = tables.gather(1, done[:, None, None].expand(-1, 1, tables.shape[2]))[:, 0]
        active = row[:, 0] == code
        changed = to_grey_levels(Effect.by_code[code].on_batch(images, row[:, 1:] * active[:, None]))
        images = changed if len(chains) == 1 else torch.where(active[:, None, None, None], changed, images)
        done = done + active
    return images


def _merged(chains: Iterable[Sequence[int]]) -> list[int]:
    """A short sequence of which every chain is a subsequence."""
    program: list[int] = []
    for chain in sorted(chains, key=lambda chain: (-len(chain), chain)):
        position = 0
        for code in chain:
            if code not in program[position:]:
                program.insert(position, code)
            position = program.index(code, position) + 1
    return program


def _maps(output: Output, sizes: tuple[Size, Size], parts: dict[str, torch.Tensor], fields: torch.Tensor) -> Maps:
    fields, has_field = fields.flatten(0, -2), parts["has_field"]
    count = len(fields)
    shipped = _split(fields, _field_slots(output, sizes)) if count else {}
    if count == len(has_field):
        return {key: value.contiguous() for key, value in shipped.items()}
    maps = closed_maps(parts["matrices"], sizes, output.maps)
    if count:
        row = (has_field.cumsum(0) - 1).clamp(min=0)
        for key, value in shipped.items():
            maps[key] = torch.where(has_field.view(-1, *[1] * (value.ndim - 1)), value[row], maps[key])
    return maps


def _packed_slots(output: Output, sizes: tuple[Size, Size]) -> Slots:
    slots: Slots = {
        "matrices": (torch.float32, CLOSED_SHAPE),
        "steps": (torch.float32, _STEPS_SHAPE),
        "has_field": (torch.bool, ()),
    }
    if not output.has_users_norm:
        slots |= {key: (torch.uint8, (*size[::-1], 3)) for key, size in zip(("img1", "img2"), sizes, strict=True)}
    return slots


def _field_slots(output: Output, sizes: tuple[Size, Size]) -> Slots:
    return {key: (torch.float32 if "flow" in key else torch.bool, map_shape(key, sizes)) for key in output.maps}


def _spans(slots: Slots) -> list[tuple[int, int]]:
    """Each slot's first and end byte. Slots start at multiples of 4, as float32 needs."""
    spans, start = [], 0
    for dtype, shape in slots.values():
        spans.append((start, end := start + dtype.itemsize * math.prod(shape)))
        start = end + -end % 4
    return spans


def _length(slots: Slots) -> int:
    end = _spans(slots)[-1][1] if slots else 0
    return end + -end % 4


def _join(arrays: Mapping[str, Array], slots: Slots) -> Array:
    buffer = np.zeros(_length(slots), np.uint8)
    for key, (start, end) in zip(slots, _spans(slots), strict=True):
        buffer[start:end] = arrays[key].ravel().view(np.uint8)
    return buffer


def _split(buffers: torch.Tensor, slots: Slots) -> dict[str, torch.Tensor]:
    return {
        key: buffers[:, start:end].view(dtype).reshape(len(buffers), *shape)
        for (key, (dtype, shape)), (start, end) in zip(slots.items(), _spans(slots), strict=True)
    }
