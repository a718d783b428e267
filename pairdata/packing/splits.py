"""What a pack must keep of its original, so that `split` divides both alike.

`split` keeps together the pairs that share an image, and shuffles the groups in the order of their names. In a pack,
one original image may have become several crops, equal images share a file, and whole paths have been shortened.
"""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from ..datasets.base import Dataset
from ..transforms.core.arrays import Array
from .names import portable_file, portable_folder


class ImageNumbers:
    """Gives each distinct image of the original a number, which does not tell where the image was."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def of(self, images: Iterable[Hashable]) -> list[int]:
        return [self._numbers.setdefault(image, len(self._numbers)) for image in images]


def sort_keys(dataset: Any, places: Array) -> dict[str, str]:
    """For each scene whose name is shortened in the pack, return a text that sorts as its whole name did."""
    if not isinstance(dataset, Dataset):
        return {}
    unit_of, units = dataset.split_units(places)
    names = sorted({units[unit][0] for unit in np.unique(unit_of).tolist()})
    keys = {}
    for rank, name in enumerate(names):
        if portable_folder(name) != name:
            start = re.split(r"(?<=[/\\])", name)[0]  # This is '/' or 's3:/', which places it among relative names.
            for shortened in (portable_folder(name), portable_file(name)):  # A pair with no scene has its image's name.
                keys[shortened] = f"{start}{rank:09}-{shortened}"
    return keys
