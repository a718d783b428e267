"""From a plan to the dict that a loader yields."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from ..datasets.meta import META_KEYS
from ..datasets.pairs import requested
from ..planning.plan import Plan, SampleSpec
from ..planning.windows import whole_overlap
from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Array, Size
from ..transforms.rendering.pixels import Blank
from ..transforms.rendering.render import render_all
from ..truth.labels import PAIR_KEYS, PAIR_LABELS, POSE_KEYS, Label, key_of
from ..truth.poses import pose_keys
from .carried import carried_maps, checked_carry
from .labels import Maps, derive, needed_maps, true_maps
from .norm_check import UsersNorm
from .normalize import Normalize, normalised_crop, recognised

Sample = dict[str, Any]


def _scaled_to_one(matrix: Array | None) -> Array:
    """Return a homography as float32 with 1 in its last entry, or NaN if there is none."""
    if matrix is None or not matrix[2, 2]:
        return np.full((3, 3), np.nan, np.float32)
    return (matrix / matrix[2, 2]).astype(np.float32)


def _source_from_crop(plan: Plan, number: int) -> Array:
    view, frames = plan.views.views[number], plan.views.frames
    is_remade = frames and (frames[number].removed_lens or not frames[number].is_photograph)
    if isinstance(view.source, Blank) or is_remade:
        return _scaled_to_one(None)
    return _scaled_to_one(view.view_from_original.inverse().matrix)


def _source_size(plan: Plan, number: int) -> Array:
    view = plan.views.views[number]
    return np.array((0, 0) if isinstance(view.source, Blank) else view.original_size, np.int64)


_FACTS: dict[str, Callable[[Plan], Any]] = {
    "homography": lambda plan: _scaled_to_one(plan.pair.homography),
    "corres": lambda plan: plan.pair.matches().astype(np.float32),
    "overlap": lambda plan: whole_overlap(plan.pair) if plan.overlap is None else plan.overlap,
    "index": lambda plan: plan.index,
    "name": lambda plan: plan.name,
    "source": lambda plan: plan.source,
    "scene": lambda plan: plan.scene,
    **{key_of("source_from_img", number): partial(_source_from_crop, number=number) for number in (0, 1)},
    **{key_of("size", number): partial(_source_size, number=number) for number in (0, 1)},
}
MAP_KEYS = (
    *("aflow", "mask", "visible", "flow", "real1", "real2"),
    *("aflow21", "mask21", "visible21", "no_match", "no_match21"),
)
KEYS = ("img1", "img2", *MAP_KEYS, *_FACTS, *POSE_KEYS)


def checked_output(what: str | Iterable[str], valid: str, norm: Any, crop: Size | None, carry: Any) -> SampleSpec:
    keys = tuple(dict.fromkeys(one_of("what", name, KEYS) for name in requested(what)))
    valid = one_of("valid", valid, ("known", "visible"))
    carried = checked_carry({} if carry is None else carry, (*KEYS, *META_KEYS, "flow21"))
    return SampleSpec(keys, valid, checked_norm(norm, crop), carried)


def checked_norm(norm: Any, crop: Size | None) -> Any:
    """Return None, a `Normalize`, or a user's function within the checks that it moves no pixel."""
    norm = recognised(norm)
    return norm if norm is None or type(norm) is Normalize else UsersNorm(norm, crop)


def is_posed(output: SampleSpec) -> bool:
    return not set(POSE_KEYS).isdisjoint(output.what)


@lru_cache(maxsize=256)
def wanted_maps(what: tuple[str, ...]) -> tuple[Label, ...]:
    return tuple(PAIR_LABELS[key] for key in what if key in MAP_KEYS)


def with_pair_keys(maps: Maps) -> Sample:
    return {PAIR_KEYS[label]: value for label, value in maps.items()}


def render_sample(plan: Plan) -> Sample:
    """Return the finished sample. It depends on the plan and on its files, and on nothing else."""
    images, wanted, valid = render_images(plan), wanted_maps(plan.output.what), plan.output.valid
    maps = derive(true_maps(plan.views, needed_maps(wanted, valid)), wanted, valid)
    return {"img1": images[0], "img2": images[1], **with_pair_keys(maps), **facts_of(plan)}


def render_images(plan: Plan) -> list[torch.Tensor]:
    """Return the image of each view, after the norm."""
    crops, norm = render_all(plan.views.views), plan.output.norm
    if norm is None:
        return [torch.from_numpy(np.ascontiguousarray(crop.transpose(2, 0, 1))) for crop in crops]
    if isinstance(norm, UsersNorm):
        return list(map(norm, crops, plan.norm_rngs))
    return [normalised_crop(crop, norm) for crop in crops]


def facts_of(plan: Plan) -> Sample:
    """Return the keys that are neither images nor made from `aflow`."""
    facts = {key: _FACTS[key](plan) for key in plan.output.what if key in _FACTS}
    facts |= carried_maps(plan.pair, plan.output.carry)
    if is_posed(plan.output):
        facts |= pose_keys(plan.pair, plan.output.what)
    return facts
