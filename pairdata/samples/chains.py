"""Running a different chain of effects on each image of a batch.

The host knows the chains, so it never has to wait for the device.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from ..transforms.photometric.effect import Effect, applied, is_by_value
from ..transforms.photometric.tables import looked_up, uploaded

EffectChain = tuple[type[Effect], ...]  # One image's effects, in order.


class _EffectCall(NamedTuple):
    """One call of an effect, on some images of the batch."""

    effect: type[Effect]
    images: list[int]  # The indices of the images that take part, in rising order.
    steps: list[int]  # For each of those images, the effect's position in its chain.


def run_chains(images: torch.Tensor, params: torch.Tensor, chains: Sequence[EffectChain]) -> torch.Tensor:
    """Apply `chains[i]` to image i of uint8 (B, 3, H, W), which may be overwritten. `params` is (B, steps, 15)."""
    for by_value, calls in groupby(_plan_calls(chains), key=lambda call: is_by_value(call.effect)):
        if by_value:
            images = _run_on_tables(images, params, list(calls))
        else:
            images = _run(images, params, list(calls))
    return images


def _run(images: torch.Tensor, params: torch.Tensor, calls: list[_EffectCall]) -> torch.Tensor:
    for call in calls:
        chosen, steps = uploaded(np.array([call.images, call.steps], np.int64), images.device)
        images = _put(images, chosen, applied(call.effect, _take(images, chosen), params[chosen, steps]))
    return images


def _run_on_tables(images: torch.Tensor, params: torch.Tensor, calls: list[_EffectCall]) -> torch.Tensor:
    """Run consecutive effects on the 256 possible values, so that one table look-up applies them all to the pixels."""
    ramps = torch.arange(256, dtype=torch.uint8, device=images.device).repeat(len(images), 1, 1, 1)
    tables = _run(ramps, params, calls).flatten(1)
    affected = np.unique([image for call in calls for image in call.images])
    chosen = uploaded(affected.astype(np.int64), images.device)
    changed = looked_up(_take(tables, chosen), _take(images, chosen))
    return _put(images, chosen, changed)


def _take(images: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    """Return the chosen images, without a copy if all are chosen."""
    return images if len(chosen) == len(images) else images.index_select(0, chosen)


def _put(images: torch.Tensor, chosen: torch.Tensor, changed: torch.Tensor) -> torch.Tensor:
    """Return the batch with the chosen images replaced. `images` may be overwritten."""
    return changed if len(chosen) == len(images) else images.index_put_((chosen,), changed)


def _plan_calls(chains: Sequence[EffectChain]) -> list[_EffectCall]:
    """Return the calls that run all the chains.

    The calls follow one sequence of effects that contains every chain. An image takes part in a call if the effect is
    the next in its own chain.
    """
    steps_done = [0] * len(chains)
    calls = []
    for effect in _merged(dict.fromkeys(chains)):
        images, steps = [], []
        for image, chain in enumerate(chains):
            step = steps_done[image]
            if step < len(chain) and chain[step] == effect:
                images.append(image)
                steps.append(step)
                steps_done[image] += 1
        if images:
            calls.append(_EffectCall(effect, images, steps))
    return calls


def _merged(chains: Iterable[EffectChain]) -> list[type[Effect]]:
    """Return a short sequence of which every chain is a subsequence."""
    program: list[type[Effect]] = []
    for chain in sorted(chains, key=len, reverse=True):
        position = 0
        for effect in chain:
            if effect not in program[position:]:
                program.insert(position, effect)
            position = program.index(effect, position) + 1
    return program
