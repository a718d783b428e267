"""Lists of matches, whose header says which column is which."""

import re
from collections.abc import Mapping

import numpy as np

from ...errors import DataError, reading
from ...transforms.core.arrays import Array, no_data
from ..arrays.containers import container_of
from .lines import read_text
from .numbers import MAX_TABLE_BYTES, NumberLines, read_numbers, unjoined
from .table import plain_name

COORDINATES = "x1", "y1", "x2", "y2"

_AXES = {"x": "x", "u": "x", "col": "x", "column": "x", "y": "y", "v": "y", "row": "y"}
# Names for image 1 and image 2, which hold in whatever order the columns come: in pairs, or each by itself.
_SIDES = [("0", "1"), ("1", "2"), ("a", "b"), ("l", "r"), ("", "1"), ("", "2"), ("", "'"), ("", "")]
_RANKS = dict.fromkeys(("src", "source", "from", "prev", "previous", "left", "first"), -1)
_RANKS |= dict.fromkeys(("dst", "dest", "tgt", "trg", "target", "to", "next", "right", "second"), 1)
_FILLERS = {"px", "pixel", "pixels", "im", "img", "image", "p", "pt", "pts", "point", "kp", "kpt", "kpts", "mkpts"}
_MOTIONS = {"d", "delta", "flow", "offset", "shift", "disp", "motion", "diff"}


def read_matches(path: str, columns: Mapping[str, str] | None = None) -> Array:
    """(N, 2, 2) from rows of x1, y1, x2, y2, or as a header says. `columns` gives those names to the header's."""
    if container_of(path) == "npy":
        values = read_numbers(path)
    else:
        table = NumberLines(read_text(path, MAX_TABLE_BYTES), path)
        values = table.values(_positions(table, columns or {}, path))
    with reading(path):
        matches = checked_matches(values)
        if len(matches) > 2 and np.abs(matches).max() <= 1 and (matches % 1).any():
            raise ValueError("all its coordinates are within ±1, so they are shares of the sides. Give pixels.")
    return matches


def checked_matches(matches: Array) -> Array:
    """(N, 2, 2) float64, without the rows in which NaN, (-1, -1) or another marker stands for no match."""
    matches = np.asarray(matches)
    if matches.size and matches.shape[1:] not in ((2, 2), (4,)):
        raise ValueError(f"corres must have shape (N, 2, 2) as [n, image, xy], or (N, 4), got {matches.shape}")
    matches = matches.reshape(-1, 2, 2).astype(np.float64)
    return matches[~(no_data(matches).any(axis=2) | (matches == -1).all(axis=2)).any(axis=1)]


def _positions(table: NumberLines, columns: Mapping[str, str], path: str) -> list[int] | None:
    """Where x1, y1, x2 and y2 are in a row; None if no header says."""
    if (header := table.header()) is None:
        for line in table.above:  # One that names the coordinates, but has too many words, must agree with the usual.
            words = [word for word in re.split(r"[\s,;]+", line) if _axis_and_side(word)]
            if _order(words) not in (None, [0, 1, 2, 3]):
                raise DataError(f"{path}: its header, {line[:80]!r}, does not have one name for each column")
        return None
    names = [columns.get(plain_name(name), name) for name in header]
    # As pandas, R and spreadsheets number the columns of an array, perhaps after its index.
    numbered = [re.fullmatch(r"(|V|X|col|Col|column|Column)[ _]?(\d)", name) for name in names if name]
    if "".join(found[2] if found else "?" for found in numbered) in ("0123", "1234"):
        return [k for k, name in enumerate(names) if name]
    if (order := _order(names)) is None:
        raise DataError(
            f"{path}: its header, {' '.join(header)[:80]!r}, does not say the order of x1, y1, x2 and y2. "
            "Give those names to its columns, as in PairList(..., columns={'name': 'x1', ...})."
        )
    return order


def _order(names: list[str]) -> list[int] | None:
    """Where x1, y1, x2 and y2 are among the names, if those tell."""
    parsed = {k: parts for k, name in enumerate(names) if (parts := _axis_and_side(name))}
    xs, ys = ([(side, k) for k, (axis, side) in parsed.items() if axis == wanted] for wanted in "xy")
    sides = [side for side, _ in xs]
    if len(xs) != 2 or sorted(sides) != sorted(side for side, _ in ys) or _could_be_flow(names, parsed):
        return None
    ys, (first, second) = ys if ys[0][0] == sides[0] else ys[::-1], (_RANKS.get(side, 0) for side in sides)
    order = (1, 0) if first > second or (tuple(sides[::-1]) in _SIDES and sides[0] != sides[1]) else (0, 1)
    is_told = tuple(sides[k] for k in order) in _SIDES or all(sides)
    return [axis[k][1] for k in order for axis in (xs, ys)] if is_told else None


def _axis_and_side(name: str) -> tuple[str, str] | None:
    """('x', '1') for x1, X_1, kp1_x, 'x 1 (px)' and the like."""
    words = re.findall(r"[a-z]+|\d+|'", unjoined(name))
    words = [word for word in words if word not in _FILLERS]
    if len(words) == 1 and re.fullmatch(r"[xyuv][ablr]|[ablr][xyuv]", words[0]):
        words = list(words[0])
    axes, others = [word for word in words if word in _AXES], [word for word in words if word not in _AXES]
    return (_AXES[axes[0]], "".join(others)) if len(axes) == 1 and not _MOTIONS & set(others) else None


def _could_be_flow(names: list[str], parsed: Mapping[int, tuple[str, str]]) -> bool:
    """Beside x and y, the letters u and v are as often a displacement as a position."""
    letters = {letter for k in parsed for letter in re.findall(r"(?<![a-z])[xu](?![a-z])", names[k].lower())}
    return len(letters) == 2
