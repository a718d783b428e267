"""Dividing a dataset so that nothing seen in training comes back in validation."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array


class SplitUnits(NamedTuple):
    """The groups of items that a split must keep together. Items share units, so that millions need no Python loop."""

    unit_of: Array  # For each item, its index in `units`.
    units: Sequence[tuple[str, Iterable[Hashable]]]  # The name of a scene, and an identifier for each of its images.


def first_part(split_units: SplitUnits, fraction: float, seed: int) -> Array | None:
    """Choose whole groups that hold about `fraction` of the items. Return a mask, or None if there is one group."""
    unit_of, units = split_units
    counts = np.bincount(unit_of, minlength=len(units))
    used = np.flatnonzero(counts)
    names, group_of = np.unique(groups(units)[used], return_inverse=True)
    if len(names) < 2:
        return None
    order = np.random.default_rng(seed).permutation(len(names))
    sizes = np.bincount(group_of, counts[used])
    totals = np.cumsum([0, *sizes[order]])
    group_count = np.abs(totals - fraction * len(unit_of)).argmin()
    if 0 < fraction < 1:  # Neither part may be empty.
        group_count = group_count.clip(1, len(names) - 1)
    is_first = np.zeros(len(counts), bool)
    is_first[used] = np.isin(group_of, order[:group_count])
    return is_first[unit_of]


def groups(items: Iterable[tuple[str, Iterable[Hashable]]]) -> Array:
    """Merge the scenes that share an image (union-find). Return each unit's group, as the group's smallest name."""
    scenes, leader, first_scene = [], dict[str, str](), dict[Hashable, str]()

    def leader_of(scene: str) -> str:
        while (above := leader.get(scene, scene)) != scene:
            leader[scene], scene = leader.get(above, above), above  # Halving the path keeps later walks short.
        return scene

    for scene, images in items:
        scenes.append(scene)
        for image in images:
            other = first_scene.setdefault(image, scene)
            if other != scene:
                least, greatest = sorted((leader_of(scene), leader_of(other)))
                leader[greatest] = least
    return np.array([leader_of(scene) for scene in scenes])
