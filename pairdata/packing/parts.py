"""How a dataset is divided into the parts of a pack: which items each needs, and its tables for the index."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..datasets.base import image_id, image_name, overrides
from ..datasets.listed.base import ListedPairs
from ..datasets.packed.index import Record
from ..datasets.pairs import PairDataset, identify, own_pairs
from ..datasets.posed.base import PosedPairs
from ..datasets.synthetic.pairs import TransformedPairs
from ..evaluation.run import own_protocol
from ..loading.base import is_loader
from ..transforms.core.arrays import Array
from .items import Item, Items, encode_frame, encode_image, encode_pair, encode_points, encode_sample, encode_truth
from .names import identity_record, portable_file, portable_folder
from .splits import ImageNumbers

Stored = Callable[[int], Record | None]  # Gives an item's record by its place, or None if it could not be read.


class Tables(NamedTuple):
    """What a part adds to the index."""

    facts: Record
    members: dict[str, Array | bytes]  # By name: arrays, or JSON Lines.
    is_kept: Array  # For each pair or image of the part, whether all its items could be read.


class Part:
    """Some pairs or images of `dataset`, all from one origin. `places` are their indices, in rising order."""

    def __init__(self, dataset: Any, places: Array) -> None:
        self.dataset = dataset
        self.places = places

    def fingerprint(self) -> bytes:
        """Return a hash of what the part holds. A stopped run resumes only if that is unchanged."""
        digest = hashlib.sha256()
        for place in self.places.tolist():
            digest.update(ascii(self.name(place)).encode())
        return digest.digest()

    def name(self, place: int) -> str:
        return portable_file(identify(self.dataset, place).name)

    def tables(self, stored: Stored, numbers: ImageNumbers) -> Tables:
        raise NotImplementedError


class ImagesPart(Part):
    def __init__(self, dataset: Any, places: Array, items: Items) -> None:
        super().__init__(dataset, places)
        self._items = [items.add(Item(encode_image, dataset, i), image_id(dataset, i)) for i in places.tolist()]

    def name(self, place: int) -> str:
        return portable_file(image_name(self.dataset, place))

    def tables(self, stored: Stored, numbers: ImageNumbers) -> Tables:
        is_kept = np.array([stored(item) is not None for item in self._items])
        records = (
            {"name": self.name(place), **record}
            for place, item in zip(self.places.tolist(), self._items, strict=True)
            if (record := stored(item)) is not None
        )
        is_shrunk = any("is_shrunk" in (stored(item) or {}) for item in self._items)
        return Tables({"kind": "images", "is_shrunk": is_shrunk}, {"images": _lines(records)}, is_kept)


class _PairsPart(Part):
    """Pairs that each get a record of their own."""

    origin: Any
    forms_clips = False

    def record(self, number: int, stored: Stored) -> Record | None:
        """Return the record of the part's pair with that number, or None if it could not be read."""
        raise NotImplementedError

    def _identity(self, number: int) -> Record:
        identity = identify(self.dataset, int(self.places[number]))
        return identity_record(identity.origin, identity.names, identity.scene, identity.labelled_by)

    def _original_images(self, number: int, record: Record) -> Iterable[Hashable]:
        """Return an identifier for each image that the part's pair with that number was made from."""
        place = int(self.places[number])
        if is_loader(self.dataset):
            return [(record["source"], name) for name in record["names"]]
        if isinstance(self.dataset, PairDataset):
            return self.dataset.images_in_item(place)
        return [("pair", place)]

    def tables(self, stored: Stored, numbers: ImageNumbers) -> Tables:
        is_kept, truths = np.zeros(len(self.places), bool), Counter[str]()
        facts = {"kind": "pairs", "source": "", "is_shrunk": False, "forms_clips": self.forms_clips}
        if not is_loader(self.dataset):
            facts["shrunk_to"] = identify(self.dataset, int(self.places[0])).shrunk_to

        def records() -> Iterator[Record]:
            for number in range(len(self.places)):
                if (record := self.record(number, stored)) is not None:
                    is_kept[number] = True
                    truths[_kind_of_truth(record)] += 1
                    facts["source"] = facts["source"] or record["source"]
                    facts["is_shrunk"] = facts["is_shrunk"] or any("is_shrunk" in each for each in record["images"])
                    if "shrunk_to" in record:  # A loader has made the sample from a shrunk pack.
                        facts["shrunk_to"] = record.pop("shrunk_to")
                    yield record | {"original_images": numbers.of(self._original_images(number, record))}

        lines = _lines(records())
        return Tables({**facts, **_facts_of(self.origin), "ground_truth": truths}, {"pairs": lines}, is_kept)


class ListedPart(_PairsPart):
    """Listed pairs. Their images are known by name, so each is stored once, and so is a flow that two pairs share."""

    def __init__(self, dataset: Any, places: Array, origin: ListedPairs, indices: Array, items: Items) -> None:
        super().__init__(dataset, places)
        self.origin = origin
        self.forms_clips = origin.forms_clips
        self._items = np.empty((len(indices), 3), np.int64)  # Both images, and the ground truth.
        for number, i in enumerate(indices.tolist()):
            keys = origin.image_keys(i)
            images = [items.add(Item(encode_image, origin, 2 * i + view), keys[view]) for view in (0, 1)]
            truth = {key: cell for key, cell in origin.row_of(i).items() if key not in ("img1", "img2", "scene")}
            key = (id(origin), truth if "flow" in truth else i)
            self._items[number] = *images, items.add(Item(encode_truth, origin, i), key)

    def record(self, number: int, stored: Stored) -> Record | None:
        first, second, truth = map(stored, self._items[number].tolist())
        if first is None or second is None or truth is None:
            return None
        return {**self._identity(number), "images": [first, second], **truth}


class GeneratedPart(_PairsPart):
    """Pairs that are known only once they have been made: by a user's code, by jitter, or by a loader."""

    def __init__(self, dataset: Any, places: Array, origin: Any, items: Items) -> None:
        super().__init__(dataset, places)
        self.origin = origin
        encode = encode_sample if is_loader(dataset) else encode_pair
        self._items = [items.add(Item(encode, dataset, place)) for place in places.tolist()]

    def name(self, place: int) -> str:
        return str(place) if is_loader(self.dataset) else super().name(place)

    def record(self, number: int, stored: Stored) -> Record | None:
        record = stored(self._items[number])
        if record is None or is_loader(self.dataset):
            return record
        return self._identity(number) | record


class ScenesPart(Part):
    """Posed scenes. The work goes by frames, so that millions of pairs cost next to nothing."""

    def __init__(self, dataset: Any, places: Array, origin: PosedPairs, indices: Array, items: Items) -> None:
        super().__init__(dataset, places)
        self.origin = origin
        self._indices = indices
        self._frames = np.unique(origin.scene_table.edges[indices])
        self._frame_items = [
            items.add(Item(encode_frame, origin, number), origin.frame_key(number)) for number in self._frames.tolist()
        ]
        with_points = indices.tolist() if origin.may_have_points() else []
        self._point_items = [items.add(Item(encode_points, origin, i), (id(origin), i)) for i in with_points]

    def fingerprint(self) -> bytes:
        table = self.origin.scene_table
        digest = hashlib.sha256(table.edges[self._indices].tobytes())
        for frame in map(table.frames.__getitem__, self._frames.tolist()):
            digest.update(ascii(portable_file(frame.image)).encode() + np.asarray(frame.pose).tobytes())
        return digest.digest()

    def tables(self, stored: Stored, numbers: ImageNumbers) -> Tables:
        table = self.origin.scene_table
        is_read = np.zeros(len(table.frames), bool)
        is_read[self._frames] = [stored(item) is not None for item in self._frame_items]
        is_kept = np.asarray(is_read[table.edges[self._indices]].all(axis=1))
        if self._point_items:
            is_kept &= [stored(item) is not None for item in self._point_items]
        indices = self._indices[is_kept]

        # Only the frames of the pairs that are kept are listed, and they are numbered anew.
        frames = np.unique(table.edges[indices])
        edges = np.searchsorted(frames, table.edges[indices]).astype(np.int32)
        scenes, starts = np.unique(table.scene_numbers(frames), return_index=True)
        names, scene_of_frame = np.unique(table.frames.scene_numbers[frames], return_inverse=True)
        frame_items = [self._frame_items[place] for place in np.searchsorted(self._frames, frames).tolist()]
        members: dict[str, Array | bytes] = {
            "frames": _lines(
                {"name": portable_file(table.frames.images[number]), **(stored(item) or {})}
                for number, item in zip(frames.tolist(), frame_items, strict=True)
            ),
            "scenes": _lines({"name": portable_folder(table.frames.scenes[name])} for name in names.tolist()),
            "scene_of_frame": scene_of_frame.astype(np.int32),
            "starts": np.append(starts, len(frames)),
            "is_ordered": table.is_ordered[scenes],
            "times": table.times()[frames],
            "has_depth": table.frames.have_depth()[frames],
            "edges": edges,
            "original_images": np.array(numbers.of(map(self.origin.identify_frame, frames.tolist())), np.int64),
        }
        if table.overlaps is not None:
            members["overlaps"] = table.overlaps[indices]
        points = [stored(item) or {} for item, keep in zip(self._point_items, is_kept, strict=False) if keep]
        if any(points):
            members["points"] = _lines(points)

        is_shrunk = any("is_shrunk" in (stored(item) or {})["image"] for item in frame_items)
        with_depth = int(table.frames.have_depth()[table.edges[indices, 0]].sum())
        with_points = sum(map(bool, points))
        identity = identify(self.dataset, int(self.places[0]))
        facts = {
            "kind": "scenes",
            "source": identity.origin,
            "labelled_by": identity.labelled_by,
            "is_shrunk": is_shrunk,
            "shrunk_to": identity.shrunk_to,
            "has_overlaps": "overlaps" in members,
            "has_points": "points" in members,
            **_facts_of(self.origin),
            "ground_truth": {
                "depth and cameras": with_depth,
                "shared points": with_points,
                "cameras only": len(edges) - with_depth - with_points,
            },
        }
        return Tables(facts, members, is_kept)


def parts_of(dataset: Any, places: Array, items: Items) -> list[Part]:
    """Divide the pairs or images at `places` into parts, and add the items that they need."""
    if is_loader(dataset):
        return [GeneratedPart(dataset, places, dataset, items)]
    if not hasattr(dataset, "get_pair"):
        return [ImagesPart(dataset, places, items)]

    groups: dict[tuple[int, str], tuple[Any, list[Array]]] = {}
    for origin, own_places, indices in own_pairs(dataset, places, stop_at=(TransformedPairs,)):
        source = identify(dataset, int(places[own_places[0]])).origin
        groups.setdefault((id(origin), source), (origin, []))[1].append(np.stack([places[own_places], indices]))
    parts: list[Part] = []
    for origin, pieces in groups.values():
        joined = np.concatenate(pieces, axis=1)
        own_places, indices = joined[:, np.argsort(joined[0], kind="stable")]
        is_listed = isinstance(origin, ListedPairs) and not overrides(origin, PairDataset, "get_pair")
        is_posed = is_listed and isinstance(origin, PosedPairs) and origin.is_posed
        if is_posed and origin.reads_images_alike():
            parts.append(ScenesPart(dataset, own_places, origin, indices, items))
        elif is_listed and not is_posed:
            parts.append(ListedPart(dataset, own_places, origin, indices, items))
        else:
            parts.append(GeneratedPart(dataset, own_places, origin, items))
    return parts


def _facts_of(origin: Any) -> Record:
    """Return what `evaluate` asks of a dataset."""
    return {"is_stereo": bool(getattr(origin, "is_stereo", False)), "protocol": own_protocol(origin)}


def _kind_of_truth(record: Record) -> str:
    kinds = {"flow": "flow", "homography": "homography", "corres": "listed matches", "cameras": "cameras"}
    extras = {"flow21": "both directions", "mask": "a mask", "occluded": "occlusions", "mask2": "a mask of image 2"}
    return ", ".join(name for key, name in (kinds | extras).items() if key in record) or "unknown"


def _lines(records: Iterable[Record]) -> bytes:
    text = bytearray()
    for record in records:
        text += json.dumps(record, separators=(",", ":")).encode() + b"\n"
    return bytes(text)
