"""Further maps, such as segment ids or weights, that are cut along with an image."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..datasets.meta import MAP_NAME
from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Array
from ..transforms.rendering.maps import METHODS, cut_map
from ..truth.pair import Pair

Carry = tuple[tuple[str, str], ...]  # Each map's name, and how it is resampled.


def checked_carry(carry: Any, taken: Collection[str]) -> Carry:
    if not isinstance(carry, Mapping):
        raise TypeError(f"carry must be a dict such as {{'seg1': 'nearest', 'weight2': 'linear'}}, got {carry!r:.80}")
    for name in carry:
        if not isinstance(name, str) or not MAP_NAME.fullmatch(name):
            raise ValueError(f"carry: a map's name ends in 1 or 2, for its image, as in 'seg1'; got {name!r:.80}")
        if name in taken:
            raise ValueError(f"carry: {name!r} is one of pairdata's own keys. Name it in `what`, or rename the map.")
    return tuple((name, one_of(f"carry[{name!r}]", method, METHODS)) for name, method in carry.items())


def carried_maps(pair: Pair, carry: Carry) -> dict[str, Array]:
    """Each as (H, W) or (C, H, W)."""
    cut = {name: cut_map(pair.views[name[-1] == "2"], name[:-1], method) for name, method in carry}
    return {name: np.ascontiguousarray(np.moveaxis(map, 2, 0)) if map.ndim == 3 else map for name, map in cut.items()}
