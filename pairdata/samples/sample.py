"""From a plan to the dict that a loader yields."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

from ..datasets.meta import BACKWARD_KEYS, META_KEYS
from ..datasets.pairs import requested
from ..planning.plan import Output, Plan
from ..planning.windows import whole_overlap
from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Array, Size
from ..transforms.rendering.pixels import Blank
from ..transforms.rendering.render import render_all
from ..truth.poses import POSE_KEYS, pose_keys
from .carried import carried_maps, checked_carry
from .labels import MAP_KEYS, derive, needed_maps, pair_maps
from .norm_check import UsersNorm
from .normalize import Normalize, normalised_crop, recognised

Sample = dict[str, Any]


def _homography(plan: Plan) -> Array:
    matrix = plan.pair.homography
    return (np.full((3, 3), np.nan) if matrix is None or not matrix[2, 2] else matrix / matrix[2, 2]).astype(np.float32)


def _source_from_crop(plan: Plan, side: int) -> Array:
    view, frames = plan.pair.views[side], plan.pair.truth.frames
    matrix = view.view_from_original.inverse().matrix
    is_remade = frames and (frames[side].removed_lens or not frames[side].is_photograph)
    if matrix is None or not matrix[2, 2] or isinstance(view.source, Blank) or is_remade:
        return np.full((3, 3), np.nan, np.float32)
    return (matrix / matrix[2, 2]).astype(np.float32)


def _source_size(plan: Plan, side: int) -> Array:
    view = plan.pair.views[side]
    return np.array((0, 0) if isinstance(view.source, Blank) else view.original_size, np.int64)


_FACTS: dict[str, Callable[[Plan], Any]] = {
    "homography": _homography,
    "corres": lambda plan: plan.pair.matches().astype(np.float32),
    "overlap": lambda plan: whole_overlap(plan.pair) if plan.overlap is None else plan.overlap,
    "index": lambda plan: plan.index,
    "name": lambda plan: plan.name,
    "source": lambda plan: plan.source,
    "scene": lambda plan: plan.scene,
    **{f"source_from_img{side + 1}": partial(_source_from_crop, side=side) for side in (0, 1)},
    **{f"size{side + 1}": partial(_source_size, side=side) for side in (0, 1)},
}
KEYS = ("img1", "img2", *MAP_KEYS, *_FACTS, *POSE_KEYS)


def checked_output(what: str | Iterable[str], valid: str, norm: Any, crop: Size | None, carry: Any) -> Output:
    keys = tuple(dict.fromkeys(one_of("what", name, KEYS) for name in requested(what)))
    valid, norm = one_of("valid", valid, ("known", "visible")), recognised(norm)
    norm = norm if norm is None or type(norm) is Normalize else UsersNorm(norm, crop)
    return Output(keys, valid, norm, checked_carry({} if carry is None else carry, (*KEYS, *META_KEYS, *BACKWARD_KEYS)))


def is_posed(output: Output) -> bool:
    return not set(POSE_KEYS).isdisjoint(output.what)


def render_sample(plan: Plan) -> Sample:
    """The finished sample. It depends on the plan and on its files, and on nothing else."""
    images, (what, valid) = render_images(plan), (plan.output.what, plan.output.valid)
    return {**images, **derive(pair_maps(plan.pair, needed_maps(what, valid)), what, valid), **facts_of(plan)}


def render_images(plan: Plan) -> Sample:
    crops, norm = render_all(plan.pair.views), plan.output.norm
    if norm is None:
        images = [torch.from_numpy(np.ascontiguousarray(crop.transpose(2, 0, 1))) for crop in crops]
    elif isinstance(norm, UsersNorm):
        images = list(map(norm, crops, plan.norm_forks))
    else:
        images = [normalised_crop(crop, norm) for crop in crops]
    return {"img1": images[0], "img2": images[1]}


def facts_of(plan: Plan) -> Sample:
    """The keys that are neither images nor made of `aflow`."""
    facts = {key: _FACTS[key](plan) for key in plan.output.what if key in _FACTS}
    facts |= carried_maps(plan.pair, plan.output.carry)
    return facts | pose_keys(plan.pair, plan.output.what) if is_posed(plan.output) else facts
