"""From a plan to the dict that a loader yields."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any, Literal, get_args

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

SampleDict = dict[str, Any]  # A sample or batch while it is being built. Users see the types of `pairdata.types`.
ValidPixels = Literal["known", "visible"]


def _scaled_to_one(matrix: Array | None) -> Array:
    """Return a homography as float32 with 1 in its last entry, or NaN if there is none."""
    if matrix is None or not matrix[2, 2]:
        return np.full((3, 3), np.nan, np.float32)
    return (matrix / matrix[2, 2]).astype(np.float32)


def _source_from_crop(plan: Plan, number: int) -> Array:
    """Return the homography from a view's crop to its file, or NaN if no homography leads there."""
    view = plan.views.views[number]
    frames = plan.views.frames
    if isinstance(view.source, Blank):
        return _scaled_to_one(None)
    if frames and (frames[number].removed_lens or not frames[number].is_photograph):
        return _scaled_to_one(None)
    return _scaled_to_one(view.view_from_original.inverse().matrix)


def _source_size(plan: Plan, number: int) -> Array:
    """Return the (width, height) of a view's file, or zeros for a blank view."""
    view = plan.views.views[number]
    size = (0, 0) if isinstance(view.source, Blank) else view.original_size
    return np.array(size, np.int64)


# For each key that describes the pair as a whole, the function that reads its value from a plan.
_FACTS: dict[str, Callable[[Plan], Any]] = {
    "homography": lambda plan: _scaled_to_one(plan.pair.homography),
    "corres": lambda plan: plan.pair.matches().astype(np.float32),
    "overlap": lambda plan: whole_overlap(plan.pair) if plan.overlap is None else plan.overlap,
    "index": lambda plan: plan.index,
    "name": lambda plan: plan.name,
    "source": lambda plan: plan.source,
    "scene": lambda plan: plan.scene,
    key_of("source_from_img", 0): partial(_source_from_crop, number=0),
    key_of("source_from_img", 1): partial(_source_from_crop, number=1),
    key_of("size", 0): partial(_source_size, number=0),
    key_of("size", 1): partial(_source_size, number=1),
}
MAP_KEYS = (
    "aflow",
    "mask",
    "visible",
    "flow",
    "real1",
    "real2",
    "aflow21",
    "mask21",
    "visible21",
    "no_match",
    "no_match21",
    "occlusion_known",
    "occlusion_known21",
)
KEYS = ("img1", "img2", *MAP_KEYS, *_FACTS, *POSE_KEYS)


def checked_output(what: str | Iterable[str], valid: str, norm: Any, crop: Size | None, carry: Any) -> SampleSpec:
    """Check the loader's arguments that say what a sample holds, and return them as a `SampleSpec`."""
    names = [one_of("what", name, KEYS) for name in requested(what)]
    keys = tuple(dict.fromkeys(names))
    valid = one_of("valid", valid, get_args(ValidPixels))
    reserved_keys = (*KEYS, *META_KEYS, "flow21")
    carried = checked_carry({} if carry is None else carry, reserved_keys)
    return SampleSpec(keys, valid, checked_norm(norm, crop), carried)


def checked_norm(norm: Any, crop: Size | None) -> Any:
    """Return None, a `Normalize`, or a user's function wrapped in a `UsersNorm`, which checks that no pixel moves."""
    norm = recognised(norm)
    if norm is None or type(norm) is Normalize:
        return norm
    return UsersNorm(norm, crop)


def is_posed(output: SampleSpec) -> bool:
    """Return whether the samples hold any of the pose keys."""
    return not set(POSE_KEYS).isdisjoint(output.what)


@lru_cache(maxsize=256)
def wanted_maps(what: tuple[str, ...]) -> tuple[Label, ...]:
    """Return the labels of the per-pixel maps among the keys in `what`."""
    return tuple(PAIR_LABELS[key] for key in what if key in MAP_KEYS)


def with_pair_keys(maps: Maps) -> SampleDict:
    """Return the maps under the keys that a pair's sample gives them, such as 'aflow21'."""
    return {PAIR_KEYS[label]: value for label, value in maps.items()}


def render_sample(plan: Plan) -> SampleDict:
    """Return the finished sample. It depends on the plan and on its files, and on nothing else."""
    images = list(render_images(plan))
    wanted = wanted_maps(plan.output.what)
    valid = plan.output.valid
    needed = needed_maps(wanted, valid)
    maps = derive(true_maps(plan.views, needed), wanted, valid)
    return {"img1": images[0], "img2": images[1], **with_pair_keys(maps), **facts_of(plan)}


def render_images(plan: Plan) -> Iterator[torch.Tensor]:
    """Yield the image of each view, after the norm."""
    norm = plan.output.norm
    for view, crop in enumerate(render_all(plan.views.views)):
        if norm is None:
            yield torch.from_numpy(np.ascontiguousarray(crop.transpose(2, 0, 1)))
        elif isinstance(norm, UsersNorm):
            yield norm(crop, plan.norm_rngs[view])
        else:
            yield normalised_crop(crop, norm)


def facts_of(plan: Plan) -> SampleDict:
    """Return the entries of a sample that are neither images nor per-pixel maps of its correspondences."""
    facts = {key: _FACTS[key](plan) for key in plan.output.what if key in _FACTS}
    facts |= carried_maps(plan.pair, plan.output.carry)
    if is_posed(plan.output):
        facts |= pose_keys(plan.pair, plan.output.what)
    return facts
