"""`Packed`: the dataset in a folder that `pack` has written."""

import os
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from ...errors import StrPath, reading
from ...io.notes import Notes
from ...io.storage.paths import absolute
from ...transforms.core.arrays import Array
from ...transforms.core.printing import call_text, literal
from ...transforms.rendering.view import View
from ..base import Dataset, Request, checked_index
from ..pairs import Routed
from ..splitting import SplitUnits
from ..summary import Contents, warn_of
from .index import DESCRIPTION, MALFORMED, PackIndex, Records, check_whole, read_description
from .parts import PackedRows, PackedScenes
from .records import packed_view

_KINDS = {"pairs": PackedRows, "scenes": PackedScenes}


class Packed(Dataset):
    """Open the dataset that `pack`, or the command `pairdata pack`, has written to a folder.

    A pack holds a dataset in a few large files that are quick to decode. The result is a `PairDataset` with the
    original's pairs in their order, or a `Dataset` of images if images were packed. A pack that is unfinished, damaged
    or of a newer version is refused with a `DataError`.

    Args:
        folder: The pack's folder, on disk or at a URL.

    Example:
        >>> from pairdata import Packed, PairList, pack
        >>> _ = pack(PairList("pairs.csv"), "my_pack", progress=False)
        >>> img1, img2, meta = Packed("my_pack").get_pair(0, "flow")
        >>> meta["flow"][0, 100].tolist()
        [-8.0, 0.0]
    """

    def __new__(cls, folder: StrPath) -> "Packed":
        if cls is not Packed:
            raise TypeError("Packed cannot be subclassed: wrap it in a dataset of your own")
        root = os.path.expanduser(folder).rstrip("/") or "/"
        description = read_description(root)
        self = super().__new__(_PackedImages if description.get("holds") == "images" else _PackedPairs)
        self.root = root
        self._description = description
        self._spec = call_text("Packed", folder)
        return self

    _description: dict[str, Any]

    def __init__(self, folder: StrPath) -> None:
        with reading(f"{self.root}: the pack is damaged: {DESCRIPTION}", also=MALFORMED):
            check_whole(self.root, self._description)
            self._open()
        warn_of(Packed.own_summary(self).notes, f"the pack {self.root}")

    def _open(self) -> None:
        raise NotImplementedError

    def _summary(self) -> str:
        return f"Packed({len(self)} {self._description['holds']} in {literal(self.root)})"

    def own_summary(self) -> Contents:
        description, notes = self._description, Notes()
        storage = "lossless"
        sides = [part["shrunk_to"] for part in description["parts"] if part["shrunk_to"]]
        if sides:
            storage = f"images over {min(sides)} px were shrunk and stored as JPEG, and their maps rounded"
        notes.convention("pack", storage, "read from the files")
        for entry in description["left_out"]:
            for _ in range(entry["count"]):
                notes.leave_out(description["holds"][:-1], entry["example"], entry["reason"], is_expected=True)
        for caution in description["cautions"]:
            notes.caution(caution, "in the dataset that was packed")
        return Contents(notes)


class _OpenedPack(Packed):
    """The base of the two classes that `Packed(folder)` chooses between."""

    def __new__(cls) -> Self:
        """Make an empty instance, as pickle and copy need."""
        return object.__new__(cls)


class _PackedImages(_OpenedPack):
    def _open(self) -> None:
        self._records = Records(PackIndex(self.root, 0).text("images"))
        self.nimg = len(self._records)

    def get_key(self, i: int) -> str:
        return self._records[checked_index(i, self.nimg)]["name"]

    def get_filename(self, i: int, root: StrPath | None = None) -> str:
        return f"{root or self.root}/{self._records[checked_index(i, self.nimg)]['file']}"

    def describe_image(self, i: int, request: Request) -> View:
        return packed_view(self.root, self._records[checked_index(i, self.nimg)], request)

    def identify_image(self, i: int) -> Hashable:
        return absolute(self.get_filename(i))


class _PackedPairs(_OpenedPack, Routed):
    def _open(self) -> None:
        self.datasets = [
            _KINDS[facts["kind"]](self.root, facts, PackIndex(self.root, number))
            for number, facts in enumerate(self._description["parts"])
        ]
        self.npairs = sum(part.npairs for part in self.datasets)
        self.is_stereo = all(part.is_stereo for part in self.datasets)
        self._part_of = PackIndex(self.root).array("part_of_pair")
        self._place_in_part = np.empty(len(self._part_of), np.int32)
        for number, part in enumerate(self.datasets):
            self._place_in_part[self._part_of == number] = np.arange(part.npairs, dtype=np.int32)

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        return self.datasets[self._part_of[i]], int(self._place_in_part[i]), epoch

    def _route_all(self, indices: Array) -> list[tuple[Any, Any, Array]]:
        parts, own = self._part_of[indices], self._place_in_part[indices]
        return [(part, parts == number, own[parts == number]) for number, part in enumerate(self.datasets)]

    def split_units(self, indices: Array) -> SplitUnits:
        """Give the scenes names that sort as in the original, so that a seed splits the pack as it split that."""
        unit_of, units = super().split_units(indices)
        keys = Records(PackIndex(self.root).text("sort_keys"))[0]
        renamed = [(keys.get(scene, scene), images) for scene, images in units]
        # These units hold no pair. They join a scene to the same scene in another pack, where it has another key.
        links = [(key, [("scene", scene)]) for scene, key in keys.items()]
        return SplitUnits(unit_of, [*renamed, *links])

    def own_summary(self) -> Contents:
        truths: dict[str, int] = {}
        for part in self.datasets:
            for kind, count in part.own_summary().truths.items():
                truths[kind] = truths.get(kind, 0) + count
        return super().own_summary()._replace(truths=truths)
