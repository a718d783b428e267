"""Dividing a dataset so that nothing seen in training comes back in validation."""

from collections.abc import Hashable, Iterable

import numpy as np

from ..transforms.basics.types import Array


def groups(items: Iterable[tuple[str, Iterable[Hashable]]]) -> Array:
    """For each item, given as its scene and its images, the least name among the scenes that shared images join."""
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
