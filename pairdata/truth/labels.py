"""How a label is addressed inside pairdata, and the one table that gives it the name that users know."""

import re
from typing import NamedTuple


class Link(NamedTuple):
    """An ordered pair of a sample's views, which are counted from 0."""

    view: int
    other: int

    def reversed(self) -> "Link":
        return Link(self.other, self.view)

    def label(self, kind: str) -> "Label":
        return Label(kind, self.view, self.other)

    def key(self, kind: str) -> str:
        """Return the key of a pair's sample that holds this link's label of that kind."""
        return PAIR_KEYS[self.label(kind)]


FORWARD, BACKWARD = Link(0, 1), Link(1, 0)


class Label(NamedTuple):
    """A kind of value that belongs to one view. A label such as flow also points to an `other` view."""

    kind: str
    view: int
    other: int | None = None

    @property
    def link(self) -> Link:
        """Return the label's view and the view that it points to, which is the same view if there is no `other`."""
        other = self.view if self.other is None else self.other
        return Link(self.view, other)


PAIR_LABELS = {
    "img1": Label("image", 0),
    "img2": Label("image", 1),
    "real1": Label("real", 0),
    "real2": Label("real", 1),
    "aflow": Label("aflow", 0, 1),
    "aflow21": Label("aflow", 1, 0),
    "flow": Label("flow", 0, 1),
    "flow21": Label("flow", 1, 0),
    "mask": Label("mask", 0, 1),
    "mask21": Label("mask", 1, 0),
    "visible": Label("visible", 0, 1),
    "visible21": Label("visible", 1, 0),
    "no_match": Label("no_match", 0, 1),
    "no_match21": Label("no_match", 1, 0),
    "occlusion_known": Label("occlusion_known", 0, 1),
    "occlusion_known21": Label("occlusion_known", 1, 0),
    "occluded": Label("occluded", 0, 1),
    "occluded21": Label("occluded", 1, 0),
    "K1": Label("K", 0),
    "K2": Label("K", 1),
    "depth1": Label("depth", 0),
    "depth2": Label("depth", 1),
    "T_1to2": Label("motion", 0, 1),
    "source_from_img1": Label("source_from_img", 0),
    "source_from_img2": Label("source_from_img", 1),
    "size1": Label("size", 0),
    "size2": Label("size", 1),
}
PAIR_KEYS = {label: key for key, label in PAIR_LABELS.items()}

POSE_KEYS = ("K1", "K2", "T_1to2", "depth1", "depth2")
BACKWARD_KEYS = frozenset(key for key, label in PAIR_LABELS.items() if label.link == BACKWARD)

# The key of a user's own map is its name, followed by the number of the image on which it lies.
CARRIED_KEY = re.compile(r"([^\W\d_][\w -]*)([12])")


def key_of(kind: str, view: int) -> str:
    """Return the key of a pair's sample that holds one view's label of that kind."""
    return PAIR_KEYS[Label(kind, view)]


def carried_label(key: str) -> Label:
    """Return the label of a carried map, such as Label('seg', 1) for 'seg2'."""
    parts = CARRIED_KEY.fullmatch(key)
    if parts is None:
        raise ValueError(f"a map's name ends in 1 or 2, for its image, as in 'seg1'; got {key!r:.80}")
    name, image_number = parts.groups()
    return Label(name, int(image_number) - 1)
