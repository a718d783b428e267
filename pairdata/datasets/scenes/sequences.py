"""The scenes of listed pairs: pairs that share an image are edges of one scene, such as the frames of a video."""

from collections.abc import Iterable, Iterator

import numpy as np

from .frame import PosedFrame
from .frame_table import FrameTable
from .scene import SceneTable


def scenes_of_pairs(pairs: Iterable[tuple[str, str, str]]) -> SceneTable:
    """Find the scenes of pairs that are given as the names of both images and of their scene.

    A scene whose pairs form one chain is ordered, and its frames are listed along the chain.
    """
    numbers, scene_names, edges = dict[str, int](), list[str](), list[int]()
    for first, second, scene in pairs:
        for image in (first, second):
            edges.append(numbers.setdefault(image, len(numbers)))
            if len(scene_names) < len(numbers):
                scene_names.append(scene)
    images = list(numbers)
    neighbours: list[set[int]] = [set() for _ in images]
    for one, other in zip(edges[::2], edges[1::2], strict=True):
        if one != other:
            neighbours[one].add(other)
            neighbours[other].add(one)

    order, starts, is_ordered = list[int](), [0], []
    for members in _connected_groups(neighbours):
        chain = _as_chain(members, neighbours, images)
        order += chain or sorted(members)
        starts.append(len(order))
        is_ordered.append(chain is not None)
    new_numbers = np.empty(len(order), np.int32)
    new_numbers[order] = np.arange(len(order))
    frames = FrameTable.of([PosedFrame(images[number], None, None, None, scene_names[number]) for number in order])
    return SceneTable(frames, new_numbers[edges].reshape(-1, 2), None, np.array(starts), np.array(is_ordered, bool))


def _connected_groups(neighbours: list[set[int]]) -> Iterator[list[int]]:
    is_seen = [False] * len(neighbours)
    for start in range(len(neighbours)):
        if is_seen[start]:
            continue
        is_seen[start], members = True, [start]
        for member in members:  # The list grows while it is walked.
            for other in neighbours[member]:
                if not is_seen[other]:
                    is_seen[other] = True
                    members.append(other)
        yield members


def _as_chain(members: list[int], neighbours: list[set[int]], images: list[str]) -> list[int] | None:
    """Return connected frames from one end to the other, starting at the earlier name, or None if they branch."""
    ends = [member for member in members if len(neighbours[member]) == 1]
    if len(ends) != 2 or any(len(neighbours[member]) > 2 for member in members):
        return None
    chain = [min(ends, key=lambda end: (len(images[end]), images[end]))]
    while len(chain) < len(members):
        (following,) = neighbours[chain[-1]] - set(chain[-2:])
        chain.append(following)
    return chain
