"""From a plan to the dict that a loader yields."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from ..datasets.pairs import requested
from ..planning.plan import Output, Plan
from ..planning.windows import whole_overlap
from ..transforms.basics.arguments import one_of
from ..transforms.basics.types import Array, Size
from ..transforms.rendering.render import render_all
from .labels import MAP_KEYS, derive, needed_maps, pair_maps
from .norm_check import UsersNorm
from .normalize import Normalize, recognised
from .poses import POSE_KEYS, pose_keys

Sample = dict[str, Any]


def _homography(plan: Plan) -> Array:
    matrix = plan.pair.homography
    return (np.full((3, 3), np.nan) if matrix is None or not matrix[2, 2] else matrix / matrix[2, 2]).astype(np.float32)


_FACTS: dict[str, Callable[[Plan], Any]] = {
    "homography": _homography,
    "corres": lambda plan: plan.pair.matches().astype(np.float32),
    "overlap": lambda plan: whole_overlap(plan.pair) if plan.overlap is None else plan.overlap,
    "index": lambda plan: plan.index,
    "name": lambda plan: plan.name,
    "source": lambda plan: plan.source,
}
KEYS = ("img1", "img2", *MAP_KEYS, *_FACTS, *POSE_KEYS)


def checked_output(what: str | Iterable[str], valid: str, norm: Any, crop: Size | None) -> Output:
    keys = tuple(dict.fromkeys(one_of("what", name, KEYS) for name in requested(what)))
    valid, norm = one_of("valid", valid, ("known", "visible")), recognised(norm)
    return Output(keys, valid, norm if norm is None or type(norm) is Normalize else UsersNorm(norm, crop))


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
    else:
        images = list(map(norm, crops, plan.norm_forks) if isinstance(norm, UsersNorm) else map(norm, crops))
    return {"img1": images[0], "img2": images[1]}


def facts_of(plan: Plan) -> Sample:
    """The keys that are neither images nor label maps."""
    facts = {key: _FACTS[key](plan) for key in plan.output.what if key in _FACTS}
    return facts | pose_keys(plan.pair, plan.output.what) if is_posed(plan.output) else facts
