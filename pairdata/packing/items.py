"""The work of packing, as numbered items. Each encodes one image, one frame or one pair, in any process."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..datasets.base import Request, overrides, view_of
from ..datasets.listed.base import ListedPairs
from ..datasets.meta import BACKWARD_FLOWS, META_KEYS
from ..datasets.packed.index import Record
from ..datasets.pairs import PairDataset, describe, own_pairs
from ..datasets.posed.base import PosedPairs
from ..errors import warn_once
from ..loading.base import Loader
from ..seeding import seeded_rng
from ..transforms.core.user_code import user_code
from ..truth.labels import CARRIED_KEY, POSE_KEYS
from .encoding import array_blob, camera_record, image_record, pair_record, shrunk, truth_record
from .names import identity_record

_EVERYTHING = frozenset([*POSE_KEYS, "aflow21"])


@dataclass(frozen=True)
class PackOptions:
    max_side: int | None
    seed: int

    def request(self, number: int, **fields: Any) -> Request:
        return Request(seeded_rng(self.seed, 0, number), **fields)

    def note_on_draws(self, number: int, request: Request) -> Record:
        """Note if a user's code has drawn its seed from a request. A pack draws the same, so that the jitter agrees."""
        has_drawn = request.rng.bit_generator.state != self.request(number).rng.bit_generator.state
        return {"is_from_user_code": True} if has_drawn else {}


Encoder = Callable[[Any, int, PackOptions], Record]


class Item(NamedTuple):
    encode: Encoder
    dataset: Any
    number: int  # Of the image, frame or pair in that dataset.


class Items:
    """The items of a pack, in the order in which they are stored."""

    def __init__(self, settings: PackOptions) -> None:
        self.settings = settings
        self.listed: list[Item] = []
        self._places: dict[bytes, int] = {}

    def add(self, item: Item, key: object = None) -> int:
        """Return the item's place. If an earlier item had a `key` that prints alike, that one serves for both."""
        place = len(self.listed)
        if key is not None:
            digest = hashlib.blake2b(ascii(key).encode(), digest_size=16).digest()  # It is shorter than the key.
            place = self._places.setdefault(digest, place)
        if place == len(self.listed):
            self.listed.append(item)
        return place

    def encode(self, place: int) -> Record:
        encode, dataset, number = self.listed[place]
        return encode(dataset, number, self.settings)


def encode_image(dataset: Any, number: int, settings: PackOptions) -> Record:
    request = settings.request(number)
    view = view_of(dataset, number, request)
    return image_record(view, settings.max_side) | settings.note_on_draws(number, request)


def encode_frame(dataset: PosedPairs, number: int, settings: PackOptions) -> Record:
    request = settings.request(number)
    scene = dataset.describe_frames([number], request)
    (view,), (frame,) = scene.views, scene.frames
    size = shrunk(view, settings.max_side).size
    image = image_record(view, settings.max_side) | settings.note_on_draws(number, request)
    return {"image": image, **camera_record(frame, size)}


def encode_points(dataset: PosedPairs, number: int, settings: PackOptions) -> Record:
    points = dataset.points_of_pair(number)
    return {} if points is None else {"points": array_blob("points", np.asarray(points, np.float64))}


def encode_truth(dataset: ListedPairs, number: int, settings: PackOptions) -> Record:
    request = settings.request(number, wanted=_EVERYTHING, maps=frozenset(dataset.map_names(number)))
    record = truth_record(dataset.describe_pair(number, request), settings.max_side, {})
    return record | ({"is_from_user_code": True} if dataset.row_of(number).get("is_from_user_code") else {})


def encode_pair(dataset: Any, number: int, settings: PackOptions) -> Record:
    request = settings.request(number, wanted=_EVERYTHING, maps=frozenset(_map_names(dataset, number)))
    pair = describe(dataset, number, request)
    draws = {} if pair.parts is None else settings.note_on_draws(number, request)
    return pair_record(pair, settings.max_side, {}) | draws


def encode_sample(loader: Loader, number: int, settings: PackOptions) -> Record:
    plan = loader.plan((0, number))
    methods = {carried.key: carried.method for carried in plan.output.carry}
    identity = identity_record(plan.source, plan.name.split(" -> "), plan.scene, plan.labelled_by)
    pair = plan.pair.with_views(*plan.pair.views)  # It counts as changed, so its maps are cut as the loader cuts them.
    inherited = {"shrunk_to": plan.shrunk_to} if plan.shrunk_to else {}
    return identity | inherited | pair_record(pair, settings.max_side, methods)


def _map_names(dataset: Any, number: int) -> list[str]:
    ((origin, _, (own,)),) = own_pairs(dataset, np.array([number]))
    if overrides(origin, PairDataset, "get_pair"):
        return _volunteered_maps(origin, int(own))
    if isinstance(origin, ListedPairs) and not (isinstance(origin, PosedPairs) and origin.is_posed):
        return origin.map_names(int(own))
    return []


def _volunteered_maps(dataset: Any, number: int) -> list[str]:
    """Return the keys of the further maps that a user's `get_pair` gives without being asked for them."""
    with user_code(np.random.default_rng(0)):
        image1, image2, meta = dataset.get_pair(number, META_KEYS)
    names = []
    for key in meta.keys() - {*META_KEYS, *BACKWARD_FLOWS, *POSE_KEYS}:
        if isinstance(key, str) and CARRIED_KEY.fullmatch(key):
            image = image1 if key.endswith("1") else image2
            if np.shape(meta[key])[:2] == np.shape(image)[:2]:
                names.append(key)
            else:
                warn_once(f"get_pair's {key!r} is not packed, since it is no map of its image's size")
    return names
