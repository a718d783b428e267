"""Lists of matches, whose header says which column is which."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...errors import DataError, reading
from ...transforms.core.arrays import Array, no_data
from ..arrays.containers import container_of
from .lines import read_text
from .numbers import MAX_TABLE_BYTES, NumberLines, read_numbers, unjoined
from .table import plain_name

COORDINATES = "x1", "y1", "x2", "y2"

_AXES = {"x": "x", "u": "x", "col": "x", "column": "x", "y": "y", "v": "y", "row": "y"}
# These pairs of labels mean image 1 and image 2, in whatever order the columns come.
_SIDES = [("0", "1"), ("1", "2"), ("a", "b"), ("l", "r"), ("", "1"), ("", "2"), ("", "'"), ("", "")]
# Each of these labels tells by itself whether it means image 1 (-1) or image 2 (1).
_RANKS = dict.fromkeys(("src", "source", "from", "prev", "previous", "left", "first"), -1)
_RANKS |= dict.fromkeys(("dst", "dest", "tgt", "trg", "target", "to", "next", "right", "second"), 1)
_FILLERS = {"px", "pixel", "pixels", "im", "img", "image", "p", "pt", "pts", "point", "kp", "kpt", "kpts", "mkpts"}
_MOTIONS = {"d", "delta", "flow", "offset", "shift", "disp", "motion", "diff"}
_NUMBERED_COLUMN = re.compile(r"(?:|V|X|col|Col|column|Column)[ _]?(\d)")


class _CoordinateColumn(NamedTuple):
    position: int
    axis: str  # "x" or "y".
    side: str  # The label of its image, such as "1" or "left".


def read_matches(path: str, columns: Mapping[str, str] | None = None) -> Array:
    """Return (N, 2, 2) matches from rows of x1, y1, x2, y2, or in the order that a header gives.

    `columns` maps the header's names to those four.
    """
    if container_of(path) == "npy":
        values = read_numbers(path)
    else:
        table = NumberLines(read_text(path, MAX_TABLE_BYTES), path)
        values = table.values(_positions(table, columns or {}, path))
    with reading(path):
        matches = checked_matches(values)
        if len(matches) > 2 and np.abs(matches).max() <= 1 and (matches % 1).any():
            raise ValueError(
                "all its coordinates are within ±1, so they seem to be normalised coordinates. Give them in pixels."
            )
    return matches


def checked_matches(matches: Array) -> Array:
    """Return (N, 2, 2) float64, without the rows in which NaN, (-1, -1) or another marker stands for no match."""
    matches = np.asarray(matches)
    if matches.size and matches.shape[1:] not in ((2, 2), (4,)):
        raise ValueError(f"corres must have shape (N, 2, 2) as [n, image, xy], or (N, 4), got {matches.shape}")
    matches = matches.reshape(-1, 2, 2).astype(np.float64)
    is_marker = no_data(matches).any(axis=2) | (matches == -1).all(axis=2)  # (N, 2), for each point.
    return matches[~is_marker.any(axis=1)]


def _positions(table: NumberLines, columns: Mapping[str, str], path: str) -> list[int] | None:
    """Return the positions of x1, y1, x2 and y2 in a row, or None if there is no header."""
    header = table.header()
    if header is None:
        # A line that names the coordinates but has too many words for a header must agree with the usual order.
        for line in table.above:
            words = [word for word in re.split(r"[\s,;]+", line) if _axis_and_side(word)]
            if _order(words) not in (None, [0, 1, 2, 3]):
                raise DataError(f"{path}: its header, {line[:80]!r}, does not have one name for each column")
        return None

    names = [columns.get(plain_name(name), name) for name in header]
    if _are_numbered(names):
        return [position for position, name in enumerate(names) if name]
    order = _order(names)
    if order is None:
        raise DataError(
            f"{path}: its header, {' '.join(header)[:80]!r}, does not say the order of x1, y1, x2 and y2. "
            "Give those names to its columns, as in PairList(..., columns={'name': 'x1', ...})."
        )
    return order


def _are_numbered(names: list[str]) -> bool:
    """Return whether four columns are numbered as pandas, R and spreadsheets do it, perhaps after an unnamed index."""
    digits = ""
    for name in names:
        if not name:
            continue
        numbered = _NUMBERED_COLUMN.fullmatch(name)
        if not numbered:
            return False
        digits += numbered[1]
    return digits in ("0123", "1234")


def _order(names: list[str]) -> list[int] | None:
    """Return the positions of x1, y1, x2 and y2 among the names, or None if the names do not tell."""
    coordinates = []
    for position, name in enumerate(names):
        axis_and_side = _axis_and_side(name)
        if axis_and_side:
            coordinates.append(_CoordinateColumn(position, *axis_and_side))
    xs = [column for column in coordinates if column.axis == "x"]
    ys = [column for column in coordinates if column.axis == "y"]
    if len(xs) != 2 or sorted(x.side for x in xs) != sorted(y.side for y in ys):
        return None
    if _could_be_flow([names[column.position] for column in coordinates]):
        return None

    if ys[0].side != xs[0].side:
        ys.reverse()
    if _is_image2_first(xs[0].side, xs[1].side):
        xs.reverse()
        ys.reverse()
    sides = (xs[0].side, xs[1].side)
    if sides not in _SIDES and "" in sides:
        return None
    return [xs[0].position, ys[0].position, xs[1].position, ys[1].position]


def _is_image2_first(first_side: str, second_side: str) -> bool:
    if _RANKS.get(first_side, 0) > _RANKS.get(second_side, 0):
        return True
    return first_side != second_side and (second_side, first_side) in _SIDES


def _axis_and_side(name: str) -> tuple[str, str] | None:
    """Return ('x', '1') for x1, X_1, kp1_x, 'x 1 (px)' and the like, or None if the name is no coordinate's."""
    words = re.findall(r"[a-z]+|\d+|'", unjoined(name))
    words = [word for word in words if word not in _FILLERS]
    if len(words) == 1 and re.fullmatch(r"[xyuv][ablr]|[ablr][xyuv]", words[0]):
        words = list(words[0])
    axes = [word for word in words if word in _AXES]
    others = [word for word in words if word not in _AXES]
    if len(axes) != 1 or _MOTIONS.intersection(others):
        return None
    return _AXES[axes[0]], "".join(others)


def _could_be_flow(names: list[str]) -> bool:
    """Return whether the names use both x and u. Beside x and y, u and v are as often a displacement as a position."""
    letters = set()
    for name in names:
        letters.update(re.findall(r"(?<![a-z])[xu](?![a-z])", name.lower()))
    return letters == {"x", "u"}
