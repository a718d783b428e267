"""The parts of a pack. Each part holds the pairs of one dataset: posed scenes, or pairs with stored ground truth."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...io.notes import Notes
from ...io.packed_files import read_packed_map
from ...io.storage.names import Names
from ...io.storage.paths import absolute
from ...io.store import Store
from ...transforms.core.arrays import Array, Size
from ...transforms.rendering.view import View
from ...truth.frame import Frame
from ...truth.pair import Pair
from ...truth.views import PosedViews
from ..base import Request, checked_index
from ..listed.base import ListedPairs
from ..pairs import Identity, Provenance, StoredFile
from ..posed.base import PosedPairs, projected_points
from ..scenes.frame import PosedFrame
from ..scenes.scene import SceneTable, checked_edges
from ..summary import Contents
from .index import PackIndex, Record, Records
from .records import packed_frame, packed_pair, packed_view

_NOT_GROUND_TRUTH = "images", "names", "original_images", "scene", "source"


class PackedPart(ListedPairs):
    """What both kinds of part share. An image has a name, as in the original, and a file within the pack."""

    def __init__(self, folder: str, facts: Record) -> None:
        self.root = folder
        self.is_stereo = facts["is_stereo"]
        self.protocol: str | None = facts["protocol"]
        self.is_test_set = self.protocol is not None and set(facts["ground_truth"]) == {"unknown"}
        self._facts = facts

    def image_record(self, i: int) -> Record:
        """Return the record of image `i`. Pair k has images 2k and 2k + 1."""
        raise NotImplementedError

    def describe_image(self, i: int, request: Request) -> View:
        return packed_view(self.root, self.image_record(i), request)

    def get_filename(self, i: int, root: Any = None) -> str:
        return f"{root or self.root}/{self.image_record(checked_index(i, self.nimg))['file']}"

    def _has_own_images(self) -> bool:
        return True

    def _identified(self, original_image: int) -> Hashable:
        """Return an identifier for the original's image with that number, which is unique across datasets."""
        return absolute(self.root), original_image

    def own_summary(self) -> Contents:
        return Contents(Notes(), self._facts["ground_truth"])

    def _summary(self) -> str:
        return f"{self.npairs} pairs of {self._facts['source']}"

    __repr__ = _summary


class _PairRecords(Records):
    """The listing of a part with stored ground truth."""

    @property
    def npairs(self) -> int:
        return len(self)

    def names_of_pair(self, i: int) -> tuple[str, str, str]:
        record = self[i]
        return record["names"][0], record["names"][-1], record["scene"]


class PackedRows(PackedPart):
    """Pairs that each have a record of their images and their ground truth."""

    def __init__(self, folder: str, facts: Record, index: PackIndex) -> None:
        super().__init__(folder, facts)
        self.forms_clips = facts["forms_clips"]
        self._listing = _PairRecords(index.text("pairs"))

    def image_record(self, i: int) -> Record:
        pair, view = divmod(i, 2)
        return self._listing[pair]["images"][view]

    def describe_pair(self, i: int, request: Request) -> Pair:
        return packed_pair(self.root, self._listing[i], request)

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return map(self._identified, self._listing[i]["original_images"])

    def identify_pair(self, i: int, epoch: int) -> Identity:
        record = self._listing[i]
        names, labelled_by = tuple(record["names"]), record.get("labelled_by", "")
        return Identity(record["source"], names, record["scene"], labelled_by, self._facts["shrunk_to"])

    def provenance(self, i: int) -> Provenance:
        record = self._listing[i]
        names = {f"img{view + 1}": image["file"] for view, image in enumerate(record["images"])}
        names |= {key: record[key] for key in ("flow", "corres") if key in record}
        return Provenance(self, i, {key: StoredFile(f"{self.root}/{name}") for key, name in names.items()})

    def row_of(self, i: int) -> Record:
        record = self._listing[i]
        truth = {key: cell for key, cell in record.items() if key not in _NOT_GROUND_TRUTH}
        return truth | {"maps": list(record.get("maps", {}).items())}

    def image_keys(self, i: int) -> list[Hashable]:
        return [(self.root, repr(image)) for image in self._listing[i]["images"]]


@dataclass(frozen=True)
class _RecordedFrame(PosedFrame):
    record: Any = None


class _FrameNames(Sequence[str]):
    def __init__(self, records: Records) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, number: Any) -> Any:
        return self._records[number]["name"]


class _FrameRecords:
    """The frames of a posed part, with those methods of a `FrameTable` that are needed once a dataset is open."""

    def __init__(self, index: PackIndex) -> None:
        self.records = Records(index.text("frames"))
        self.images = _FrameNames(self.records)
        self.scene_numbers = index.array("scene_of_frame")
        self._has_depth = index.array("has_depth")
        names = Records(index.text("scenes"))
        self.scenes = Names(names[number]["name"] for number in range(len(names)))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, number: int) -> PosedFrame:
        record = self.records[number]
        depth = record["depth"]["file"] if "depth" in record else None
        scene = self.scene_of(number)
        return _RecordedFrame(record["name"], depth, record["K"], record["cam_from_world"], scene, record=record)

    def scene_of(self, number: int) -> str:
        return self.scenes[self.scene_numbers[number]]

    def have_depth(self) -> Array:
        return self._has_depth

    def has_unnamed_scene(self) -> bool:
        return "" in self.scenes


class PackedScenes(PackedPart, PosedPairs):
    """Posed scenes: frames with cameras and depth, and edges between them."""

    def __init__(self, folder: str, facts: Record, index: PackIndex) -> None:
        super().__init__(folder, facts)
        self.model_labelled_by = facts["labelled_by"]
        self._frames: Any = _FrameRecords(index)
        edges = checked_edges(index.array("edges"), len(self._frames))
        overlaps = index.array("overlaps") if facts["has_overlaps"] else None
        frames: Any = self._frames
        self._listing = SceneTable(frames, edges, overlaps, *map(index.array, ("starts", "is_ordered", "times")))
        self._original_images = index.array("original_images")
        self._points = Records(index.text("points")) if facts["has_points"] else None

    def image_record(self, i: int) -> Record:
        return self._frames.records[self.scene_table.edges[divmod(i, 2)]]["image"]

    def identify_pair(self, i: int, epoch: int) -> Identity:
        identity = super().identify_pair(i, epoch)
        return identity._replace(origin=self._facts["source"], shrunk_to=self._facts["shrunk_to"])

    def provenance(self, i: int) -> Provenance:
        files = {}
        for view, number in enumerate(self.scene_table.edges[i].tolist(), start=1):
            record = self._frames.records[number]
            files[f"img{view}"] = StoredFile(f"{self.root}/{record['image']['file']}")
            if "depth" in record:
                files[f"depth{view}"] = StoredFile(f"{self.root}/{record['depth']['file']}")
        return Provenance(self, i, files)

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return map(self.identify_frame, self.scene_table.edges[i].tolist())

    def identify_frame(self, number: int) -> Hashable:
        return self._identified(int(self._original_images[number]))

    def describe_pair(self, i: int, request: Request) -> Pair:
        pair = self.describe_frames(self.scene_table.edges[i].tolist(), request).pair(0, 1)
        points = self.points_of_pair(i)
        return pair if points is None else replace(pair, truth=projected_points(points, pair.frames or ()))

    def describe_frames(self, numbers: Sequence[int], request: Request) -> PosedViews:
        frames = [self._frames[number] for number in numbers]
        images = [packed_view(self.root, frame.record["image"], request) for frame in frames]
        return self._posed_views(frames, images, request)

    def may_have_points(self) -> bool:
        return self._points is not None

    def points_of_pair(self, i: int) -> np.ndarray | None:
        if self._points is None or "points" not in self._points[i]:
            return None
        return read_packed_map(f"{self.root}/{self._points[i]['points']}")

    def frame_key(self, number: int) -> Hashable:
        return self.root, repr(self._frames.records[number])

    def open_frame(self, frame: Any) -> Frame:
        return packed_frame(self.root, frame.record, Store())

    def _opened(self, frame: Any, size: Size, store: Store) -> Frame:
        return packed_frame(self.root, frame.record, store)
