"""Running a different chain of effects on each image of a batch. The host knows the chains, so it never has to wait."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from ..transforms.photometric.effect import Effect, applied, is_by_value
from ..transforms.photometric.tables import looked_up, uploaded

EffectChain = tuple[type[Effect], ...]  # One image's effects, in order.


class _Turn(NamedTuple):
    """One call of an effect."""

    effect: type[Effect]
    images: list[int]  # Those that drew it, in rising order.
    places: list[int]  # Where it comes in the chain of each.


def run_chains(images: torch.Tensor, params: torch.Tensor, chains: Sequence[EffectChain]) -> torch.Tensor:
    """Apply `chains[i]` to image i of uint8 (B, 3, H, W), which may be overwritten. `params` is (B, steps, 15)."""
    for by_value, group in groupby(_turns(chains), lambda turn: is_by_value(turn.effect)):
        images = (_run_on_tables if by_value else _run)(images, params, list(group))
    return images


def _run(images: torch.Tensor, params: torch.Tensor, turns: list[_Turn]) -> torch.Tensor:
    for turn in turns:
        chosen, places = uploaded(np.array([turn.images, turn.places], np.int64), images.device)
        images = _put(images, chosen, applied(turn.effect, _take(images, chosen), params[chosen, places]))
    return images


def _run_on_tables(images: torch.Tensor, params: torch.Tensor, turns: list[_Turn]) -> torch.Tensor:
    """Run neighbouring effects on the 256 possible values, so that the pixels take one pass for them all."""
    ramps = torch.arange(256, dtype=torch.uint8, device=images.device).repeat(len(images), 1, 1, 1)
    tables = _run(ramps, params, turns).flatten(1)
    chosen = uploaded(np.unique([image for turn in turns for image in turn.images]).astype(np.int64), images.device)
    return _put(images, chosen, looked_up(_take(tables, chosen), _take(images, chosen)))


def _take(images: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    return images if len(chosen) == len(images) else images.index_select(0, chosen)


def _put(images: torch.Tensor, chosen: torch.Tensor, changed: torch.Tensor) -> torch.Tensor:
    return changed if len(chosen) == len(images) else images.index_put_((chosen,), changed)


def _turns(chains: Sequence[EffectChain]) -> list[_Turn]:
    """Follow one program that contains every chain. An image takes part in an effect if that is its own next one."""
    done, turns = [0] * len(chains), []
    for effect in _merged(dict.fromkeys(chains)):
        images = [image for image, chain in enumerate(chains) if chain[done[image] : done[image] + 1] == (effect,)]
        if images:
            turns.append(_Turn(effect, images, [done[image] for image in images]))
        for image in images:
            done[image] += 1
    return turns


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
