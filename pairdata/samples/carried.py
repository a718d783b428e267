"""Further maps, such as segment ids or weights, that are cropped along with an image."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args

import numpy as np

from ..planning.plan import CarriedMap
from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Array
from ..transforms.rendering.maps import cut_map
from ..truth.labels import CARRIED_KEY, carried_label
from ..truth.pair import Pair

CarryMethod = Literal["nearest", "linear"]


def checked_carry(carry: Any, taken: Collection[str]) -> tuple[CarriedMap, ...]:
    """Check a loader's `carry` argument and return its maps. `taken` holds the keys that pairdata itself uses."""
    if not isinstance(carry, Mapping):
        raise TypeError(f"carry must be a dict such as {{'seg1': 'nearest', 'weight2': 'linear'}}, got {carry!r:.80}")
    maps = []
    for key, method in carry.items():
        if not isinstance(key, str) or not CARRIED_KEY.fullmatch(key):
            raise ValueError(f"carry: a map's name must end in 1 or 2 to name its image, as in 'seg1', got {key!r:.80}")
        if key in taken:
            raise ValueError(f"carry: {key!r} is one of pairdata's own keys. Name it in `what`, or rename the map.")
        maps.append(CarriedMap(key, carried_label(key), one_of(f"carry[{key!r}]", method, get_args(CarryMethod))))
    return tuple(maps)


def carried_maps(pair: Pair, carry: Collection[CarriedMap]) -> dict[str, Array]:
    """Return each carried map of the pair's crops, as (H, W) or (C, H, W)."""
    maps = {}
    for key, label, method in carry:
        values = cut_map(pair.views[label.view], label.kind, method)
        if values.ndim == 3:
            values = np.ascontiguousarray(np.moveaxis(values, 2, 0))
        maps[key] = values
    return maps
