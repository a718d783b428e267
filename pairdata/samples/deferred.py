"""Images whose colour effects and norm are left for the device."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..transforms.core.arrays import Array, Size
from ..transforms.photometric.effect import MAX_PARAMETERS, Drawn, Effect
from ..transforms.rendering.render import apply_steps, resample
from ..transforms.rendering.view import View
from .chains import EffectChain, run_chains

LAYOUT = "_layout"
_MAX_STEPS = 10
STEPS_SHAPE = (_MAX_STEPS, MAX_PARAMETERS)  # An image has one row of parameters for each of its effects.

# The effect classes that a loader knows. A worker refers to them by index, and runs any other effect itself.
Effects = tuple[type[Effect], ...]


class DeferredImage(NamedTuple):
    """A crop, and the effects that are still to be applied to it."""

    crop: Array  # (H, W, 3) uint8.
    chain: list[tuple[int, str]]  # Each effect's index in the loader's `Effects`, and its name as a check.
    params: Array  # float32, of `STEPS_SHAPE`.


def deferred_images(views: Sequence[View], effects: Effects) -> list[DeferredImage]:
    """Resample each view, and apply its steps up to the last step that the device cannot run."""
    images = []
    for view, crop in zip(views, resample(views), strict=True):
        worker_steps = list(view.steps)
        deferred: list[Drawn] = []
        while worker_steps and len(deferred) < _MAX_STEPS:
            last = worker_steps[-1]
            if not isinstance(last, Drawn) or last.effect not in effects:
                break
            deferred.insert(0, last)
            worker_steps.pop()
        params = np.zeros(STEPS_SHAPE, np.float32)
        for row, step in zip(params, deferred, strict=False):
            row[:] = step.params
        chain = [(effects.index(step.effect), step.effect.__name__) for step in deferred]
        images.append(DeferredImage(apply_steps(crop, worker_steps), chain, params))
    return images


def layout_text(views: Sequence[View], images: Sequence[DeferredImage]) -> str:
    """Return the sizes and chains of a sample as text, which the host can read without waiting for the device."""
    sizes = [view.size for view in views]
    chains = [image.chain for image in images]
    return json.dumps([sizes, chains])


class BatchLayout(NamedTuple):
    """What the host knows of a compact batch."""

    sizes: tuple[Size, ...]  # The (width, height) of each view.
    chains: list[list[EffectChain]]  # For each sample, the effects of each view.


def read_layout(batch: Any, packed_key: str, effects: Effects) -> BatchLayout:
    """Parse and check the `layout_text` of each sample in a compact batch."""
    if not isinstance(batch, Mapping) or not isinstance(batch.get(LAYOUT), list | tuple):
        raise ValueError("finish takes a collated batch of samples from loader.compact()")
    layouts = [json.loads(text) for text in batch[LAYOUT]]
    sizes, chains = zip(*layouts, strict=True)
    if any(sample_sizes != sizes[0] for sample_sizes in sizes):
        raise ValueError("The images of a compact batch must have one size, so give the loader a crop.")
    if len(sizes) != len(batch[packed_key]):
        raise ValueError("The keys of a compact batch have different lengths. Finish the batch before you split it.")
    classes = []
    for sample_chains in chains:
        classes.append([_effect_classes(chain, effects) for chain in sample_chains])
    view_sizes = tuple((width, height) for width, height in sizes[0])
    return BatchLayout(view_sizes, classes)


def _effect_classes(chain: list[tuple[int, str]], effects: Effects) -> EffectChain:
    for index, name in chain:
        if index >= len(effects) or effects[index].__name__ != name:
            raise ValueError(
                f"The batch needs the effect {name}, which this loader lacks. Finish it with the loader that made it."
            )
    return tuple(effects[index] for index, _ in chain)


def with_effects(crops: torch.Tensor, params: torch.Tensor, chains: Sequence[EffectChain]) -> torch.Tensor:
    """Apply each image's chain to uint8 crops, (N, H, W, 3), and return them as uint8 (N, 3, H, W)."""
    channels_first = crops.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)
    return run_chains(channels_first, params, chains)


def normalised(images: torch.Tensor, norm: Any) -> torch.Tensor:
    """Apply a `Normalize` or None. The result has memory of its own, so writing to it changes no other key."""
    if norm is None:
        return images.clone().contiguous()
    return norm.apply_to_batch(images).contiguous()
