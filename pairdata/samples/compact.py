"""The compact form of a sample, and how a batch of those is finished on a device. The layout is private.

`_packed` is one buffer of numbers and uint8 crops. `_fields` is one more buffer, of label maps, for a pair that has no
closed form, and empty otherwise. `_layout` is JSON of both sizes and both chains of effects: text, so that the host
can read it without waiting for the device.
"""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..planning.plan import Output, Plan
from ..transforms.core.arrays import Array, Size
from ..transforms.core.torch_modes import full_precision
from ..transforms.photometric.effect import MAX_PARAMETERS, Drawn
from ..transforms.photometric.effect_codes import can_travel
from ..transforms.rendering.render import apply_steps, resample
from ..transforms.rendering.view import View
from .chains import run_chains
from .closed import closed_maps
from .collation import FIELDS
from .labels import CLOSED_SHAPE, Maps, closed_form, derive, map_shape, needed_maps, pair_maps
from .norm_check import UsersNorm
from .sample import Sample, facts_of, render_images

_PACKED, _LAYOUT = "_packed", "_layout"
_MAX_STEPS = 10
_STEPS_SHAPE = (2, _MAX_STEPS, MAX_PARAMETERS)  # For each image, the numbers of each of its effects.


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
                row[:] = step.params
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
    layouts = [json.loads(text) for text in batch[_LAYOUT]]
    if any(layout[:2] != layouts[0][:2] for layout in layouts):
        raise ValueError("the images of a compact batch must have one size: give the loader a crop")
    if len(layouts) != len(batch[_PACKED]):
        raise ValueError("the keys of a compact batch have different lengths: finish it before you split it")
    sizes = tuple(layouts[0][0]), tuple(layouts[0][1])
    packed, fields = _buffers(sizes, needed, has_users_norm)
    parts = packed.split(batch[_PACKED])
    result: Sample = {}
    with full_precision(batch[_PACKED].device):
        if not has_users_norm:
            # Images of one size go through the effects as one batch, which halves the launches.
            for sides in [(0, 1)] if sizes[0] == sizes[1] else [(0,), (1,)]:
                result |= _images(output, parts, layouts, sides)
        if needed:
            rows = batch[FIELDS].flatten(0, -2)
            maps = _maps(needed, sizes, parts, fields.split(rows) if len(rows) else {}, len(rows))
            result |= derive(maps, output.what, output.valid)
    return result | {key: value for key, value in batch.items() if key not in (_PACKED, FIELDS, _LAYOUT)}


def _images(output: Output, parts: Maps, layouts: list[Any], sides: tuple[int, ...]) -> Sample:
    keys = [f"img{side + 1}" for side in sides]
    images = torch.cat([parts[key] for key in keys]).permute(0, 3, 1, 2).contiguous()
    params = torch.cat([parts["steps"][:, side] for side in sides])
    images = run_chains(images, params, [tuple(layout[2 + side]) for side in sides for layout in layouts])
    # Each key gets memory of its own, so that writing to one does not look to autograd like writing to the other.
    finish = torch.clone if output.norm is None else output.norm.apply_to_batch
    return {key: finish(part).contiguous() for key, part in zip(keys, images.chunk(len(keys)), strict=True)}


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
