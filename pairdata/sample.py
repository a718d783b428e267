"""From a planned pair to the dict that a loader yields."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .datasets.base import Request
from .datasets.pairs import identify, requested
from .labels import MAP_KEYS, derive, needed_maps, pair_maps
from .norm_check import probe_norm, sized_image
from .normalize import Normalize, recognised
from .pair import Pair
from .poses import POSE_KEYS, pose_keys
from .search.windows import whole_overlap
from .transforms.arguments import one_of
from .transforms.bugs import users_bugs
from .transforms.matrices import Array, Size
from .transforms.randomness import Rng, user_code
from .transforms.render import render_all

Sample = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    """Everything about a sample but its pixels."""

    pair: Pair
    overlap: float | None  # None if no windows were searched.
    dataset: Any
    index: int
    request: Request

    def but(self, pair: Pair) -> "Plan":
        return replace(self, pair=pair)


def _homography(plan: Plan) -> Array:
    matrix = plan.pair.homography
    return (np.full((3, 3), np.nan) if matrix is None or not matrix[2, 2] else matrix / matrix[2, 2]).astype(np.float32)


_FACTS: dict[str, Callable[[Plan], Any]] = {
    "homography": _homography,
    "corres": lambda plan: plan.pair.matches().astype(np.float32),
    "overlap": lambda plan: whole_overlap(plan.pair) if plan.overlap is None else plan.overlap,
    "index": lambda plan: plan.index,
    "name": lambda plan: identify(plan.dataset, plan.index, plan.request.epoch).name,
    "source": lambda plan: identify(plan.dataset, plan.index, plan.request.epoch).source,
}
KEYS = ("img1", "img2", *MAP_KEYS, *_FACTS, *POSE_KEYS)


class Output:
    """What a loader's samples hold."""

    def __init__(self, what: str | Iterable[str], valid: str, norm: Any, crop: Size | None) -> None:
        self.what = tuple(dict.fromkeys(one_of("what", name, KEYS) for name in requested(what)))
        self.valid = one_of("valid", valid, ("known", "visible"))
        self.norm = recognised(norm)
        self.has_users_norm = self.norm is not None and type(self.norm) is not Normalize
        self.is_posed = any(key in POSE_KEYS for key in self.what)
        self.maps = needed_maps(self.what, self.valid)
        self._is_norm_probed = not self.has_users_norm
        if crop is not None:  # A norm may be made for one size, so without a crop the probe waits for an image.
            self._probe_norm(crop)

    def finished(self, plan: Plan) -> Sample:
        maps = derive(pair_maps(plan.pair, self.maps), self.what, self.valid)
        return {**self.images(plan), **maps, **self.facts(plan)}

    def images(self, plan: Plan) -> Sample:
        crops = render_all(plan.pair.views)
        return {
            key: self._normalized(crop, plan.request.rng) for key, crop in zip(("img1", "img2"), crops, strict=True)
        }

    def facts(self, plan: Plan) -> Sample:
        """The keys that are neither images nor label maps."""
        facts = {key: _FACTS[key](plan) for key in self.what if key in _FACTS}
        return facts | pose_keys(plan.pair, self.what) if self.is_posed else facts

    def _probe_norm(self, size: Size) -> None:
        if not self._is_norm_probed:
            probe_norm(self.norm, size)
            self._is_norm_probed = True

    def _normalized(self, crop: Array, rng: Rng) -> Any:
        if self.norm is None:
            return torch.from_numpy(np.ascontiguousarray(crop.transpose(2, 0, 1)))
        if not self.has_users_norm:
            return self.norm(crop)
        size = crop.shape[1], crop.shape[0]
        with users_bugs():
            self._probe_norm(size)
            with user_code(rng):
                result = self.norm(crop)
            sized_image(result, size)
        return torch.from_numpy(np.ascontiguousarray(result)) if isinstance(result, np.ndarray) else result
