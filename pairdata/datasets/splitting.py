"""Dividing a dataset so that nothing seen in training comes back in validation."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array


class SplitUnits(NamedTuple):
    """What holds a dataset's items together. Many items may share one unit, so that millions need no Python loop."""

    unit_of: Array  # For each item, its place in `units`.
    units: Sequence[tuple[str, Iterable[Hashable]]]  # A scene, and what tells its images from all others.


def first_part(ties: SplitUnits, fraction: float, seed: int) -> Array | None:
    """Which items make up about `fraction` of all, in whole groups. None if there is only one group."""
    counts = np.bincount(ties.unit_of, minlength=len(ties.units))
    used = np.flatnonzero(counts)
    names, group_of = np.unique(groups(ties.units)[used], return_inverse=True)
    if len(names) < 2:
        return None
    order, sizes = np.random.default_rng(seed).permutation(len(names)), np.bincount(group_of, counts[used])
    count = np.abs(np.cumsum([0, *sizes[order]]) - fraction * len(ties.unit_of)).argmin()
    is_first = np.zeros(len(counts), bool)
    is_first[used] = np.isin(group_of, order[: count.clip(1, len(names) - 1) if 0 < fraction < 1 else count])
    return is_first[ties.unit_of]


def groups(items: Iterable[tuple[str, Iterable[Hashable]]]) -> Array:
    """For each unit, given as its scene and its images, the least name among the scenes that shared images join."""
    scenes, leader, first_scene = [], dict[str, str](), dict[Hashable, str]()

    def leader_of(scene: str) -> str:
        while (above := leader.get(scene, scene)) != scene:
            leader[scene], scene = leader.get(above, above), above  # Halving the path keeps later walks short.
        return scene

    for scene, images in items:
        scenes.append(scene)
        for image in images:
            if (other := first_scene.setdefault(image, scene)) != scene:
                least, greatest = sorted((leader_of(scene), leader_of(other)))
                leader[greatest] = least
    return np.array([leader_of(scene) for scene in scenes])
