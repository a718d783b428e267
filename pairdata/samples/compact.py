"""The compact form of a sample, and how a batch of those is finished on a device. The layout is private.

`_packed` is one buffer of numbers and uint8 crops. `_fields` is one more buffer, of label maps, for a pair that has no
closed form, and empty otherwise. `_layout` is JSON of both sizes and both chains of effects: text, so that the host
can read it without waiting for the device.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..planning.plan import Output, Plan
from ..transforms.basics.types import Array, Size
from ..transforms.photometric.effect import MAX_PARAMETERS, Drawn, round_and_clip
from ..transforms.photometric.effect_codes import can_travel, class_of
from ..transforms.rendering.render import apply_steps, resample
from ..transforms.rendering.view import View
from .collation import FIELDS
from .labels import CLOSED_SHAPE, Maps, closed_form, closed_maps, derive, map_shape, needed_maps, pair_maps
from .norm_check import UsersNorm
from .sample import Sample, facts_of, render_images

_PACKED, _LAYOUT = "_packed", "_layout"
_MAX_STEPS = 10
_STEPS_SHAPE = (2, _MAX_STEPS + 1, 1 + MAX_PARAMETERS)  # Per image, rows of a code and numbers; a zero row ends them.


def render_compact(plan: Plan) -> Sample:
    views, (needed, has_users_norm) = plan.pair.views, _needs(plan.output)
    sizes = views[0].size, views[1].size
    matrices, steps = closed_form(plan.pair), np.zeros(_STEPS_SHAPE, np.float32)
    has_field = matrices is None and bool(needed)
    parts = {
        "matrices": np.zeros(CLOSED_SHAPE, np.float32) if matrices is None else matrices,
        "steps": steps,
        "has_field": np.array(has_field),
    }
    sample, chains = facts_of(plan), []
    if has_users_norm:  # It comes last, so nothing of the images can be left for the device.
        sample |= render_images(plan)
    else:
        for key, view, crop, table in zip(("img1", "img2"), views, resample(views), steps, strict=True):
            parts[key], left = _run_in_worker(view, crop)
            chains.append([step.code.number for step in left])
            for row, step in zip(table, left, strict=False):
                row[0], row[1:] = step.code.number, step.params
    packed, fields = _buffers(sizes, needed, has_users_norm)
    rows = fields.join(pair_maps(plan.pair, needed))[None] if has_field else np.empty((0, fields.length), np.uint8)
    return {_PACKED: packed.join(parts), FIELDS: rows, _LAYOUT: str([list(size) for size in sizes] + chains), **sample}


def _run_in_worker(view: View, crop: Array) -> tuple[Array, list[Drawn]]:
    """Apply the steps up to the last that the device cannot do, and return the rest."""
    steps, left = list(view.steps), list[Drawn]()
    while steps and len(left) < _MAX_STEPS and isinstance(last := steps[-1], Drawn):
        if not can_travel(last.code, last.effect):
            break
        left.insert(0, last)
        steps.pop()
    return apply_steps(crop, steps), left


def _needs(output: Output) -> tuple[tuple[str, ...], bool]:
    """The maps that come from the truth, and whether the norm is a user's."""
    return needed_maps(output.what, output.valid), isinstance(output.norm, UsersNorm)


def finish_batch(output: Output, batch: Mapping[str, Any]) -> Sample:
    needed, has_users_norm = _needs(output)
    if not isinstance(batch, Mapping) or not isinstance(batch.get(_LAYOUT), list | tuple):
        raise ValueError("finish takes a collated batch of samples from loader.compact()")
    layouts = [json.loads(text) for text in sorted(set(batch[_LAYOUT]))]
    if any(layout[:2] != layouts[0][:2] for layout in layouts):
        raise ValueError("the images of a compact batch must have one size: give the loader a crop")
    sizes = tuple(layouts[0][0]), tuple(layouts[0][1])
    packed, fields = _buffers(sizes, needed, has_users_norm)
    parts = packed.split(batch[_PACKED])
    result = {}
    with full_precision(batch[_PACKED].device):
        for k, key in enumerate(() if has_users_norm else ("img1", "img2")):
            images = parts[key].permute(0, 3, 1, 2).contiguous().float()
            images = _run_effects(images, parts["steps"][:, k], {tuple(layout[2 + k]) for layout in layouts})
            result[key] = images.to(torch.uint8) if output.norm is None else output.norm.apply_to_batch(images)
        if needed:
            rows = batch[FIELDS].flatten(0, -2)
            maps = _maps(needed, sizes, parts, fields.split(rows) if len(rows) else {}, len(rows))
            result |= derive(maps, output.what, output.valid)
    return result | {key: value for key, value in batch.items() if key not in (_PACKED, FIELDS, _LAYOUT)}


def _run_effects(images: torch.Tensor, tables: torch.Tensor, chains: set[tuple[int, ...]]) -> torch.Tensor:
    """Run one program that contains every chain. Each image takes part in an effect if that is its own next one."""
    done = torch.zeros(len(images), dtype=torch.long, device=images.device)
    for code in _merged(chains):
        row = tables.gather(1, done[:, None, None].expand(-1, 1, tables.shape[2]))[:, 0]
        active = row[:, 0] == code
        changed = round_and_clip(class_of(code).on_batch(images, row[:, 1:] * active[:, None]))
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


def _maps(needed: tuple[str, ...], sizes: tuple[Size, Size], parts: Maps, shipped: Maps, count: int) -> Maps:
    """Closed-form maps, with the `count` shipped ones in their places."""
    has_field = parts["has_field"]
    if count == len(has_field):
        return {key: value.contiguous() for key, value in shipped.items()}
    maps = closed_maps(parts["matrices"], sizes, needed)
    if count:
        row = (has_field.cumsum(0) - 1).clamp(min=0)
        for key, value in shipped.items():
            maps[key] = torch.where(has_field.view(-1, *[1] * (value.ndim - 1)), value[row], maps[key])
    return maps


class _Buffer:
    """Named arrays in one run of bytes. Each starts at a multiple of 4, as float32 needs."""

    def __init__(self, slots: Mapping[str, tuple[torch.dtype, tuple[int, ...]]]) -> None:
        self._slots, self.length = [], 0
        for key, (dtype, shape) in slots.items():
            end = self.length + dtype.itemsize * math.prod(shape)
            self._slots.append((key, dtype, shape, slice(self.length, end)))
            self.length = end + -end % 4

    def join(self, arrays: Mapping[str, Array]) -> Array:
        buffer = np.empty(self.length, np.uint8)
        for key, _, _, span in self._slots:
            buffer[span.stop : span.stop + 3] = 0
            buffer[span] = arrays[key].ravel().view(np.uint8)
        return buffer

    def split(self, buffers: torch.Tensor) -> dict[str, torch.Tensor]:
        return {key: buffers[:, span].view(dtype).reshape(-1, *shape) for key, dtype, shape, span in self._slots}


@lru_cache
def _buffers(sizes: tuple[Size, Size], maps: tuple[str, ...], has_users_norm: bool) -> tuple[_Buffer, _Buffer]:
    """The layouts of `_packed` and of a row of `_fields`."""
    numbers = {
        "matrices": (torch.float32, CLOSED_SHAPE),
        "steps": (torch.float32, _STEPS_SHAPE),
        "has_field": (torch.bool, ()),
    }
    images = {key: (torch.uint8, (*size[::-1], 3)) for key, size in zip(("img1", "img2"), sizes, strict=True)}
    fields = {key: (torch.float32 if "flow" in key else torch.bool, map_shape(key, sizes)) for key in maps}
    return _Buffer(numbers if has_users_norm else {**numbers, **images}), _Buffer(fields)


def full_precision(device: torch.device) -> AbstractContextManager[Any]:
    """Switch autocast off: half precision cannot hold a pixel position."""
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()
