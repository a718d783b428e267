"""How the files of a table's column are encoded. This is decided once, from a few of the files, and reported.

An ambiguous file is read like the rest of its column. A file that clearly has another encoding is read in its own.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np

from ...errors import DataError, warn_once
from ...io.maps.depth import disparity_holes, has_tiny_disparities, read_disparity_of_column
from ...io.maps.flow import flow_and_encoding
from ...io.maps.masks import GRADED, GRADED_ADVICE, mask_encoding_of, read_mask_of_column
from ...io.notes import Notes
from ...io.store import Reader
from ...transforms.core.arrays import Array
from ..listed.rows import Row

Column = tuple[str, str, str]  # A row's key, the kind of file there, and its extension.

_SAMPLED_FILES = 5
_TINY_DISPARITIES = (
    "16-bit disparities are divided by 256, as KITTI's are, but then stay under 1% of the width. Pass "
    "disparity_scale=1 for whole pixels, 16 for OpenCV's, or 256 to confirm it"
)


def read_marked_flow(path: str, encoding: str | None, markers: Collection[float] | None, usual: Any = None) -> Array:
    flow, found = flow_and_encoding(path, encoding)
    if usual not in (None, found):
        warn_once(f"some flows in {os.path.dirname(path)} are read as {found!r}, but most of their column as {usual!r}")
    if markers:
        flow[np.isin(flow, np.array(markers, np.float32)).all(axis=2)] = np.nan
    return flow


def column_of(key: str, name: str, reader: Reader) -> Column:
    function = getattr(reader, "func", None)
    kind = _KINDS.get(function, "") if callable(function) else ""
    if kind == "mask":
        kind = "invalid" if reader.keywords.get("invert") else key  # type: ignore[attr-defined]
    return key, kind, os.path.splitext(name)[1].lower()


def usual_readers(rows: Iterable[Row], path_of: Callable[[str], str], notes: Notes) -> dict[Column, Reader]:
    """Return for each column a reader that knows the column's most common encoding."""
    cells: dict[Column, list[tuple[str, Any]]] = {}
    for row in rows:
        for key, cell in row.items():
            if isinstance(cell, tuple):
                key, kind, ending = column_of(key, *cell)
                if kind:
                    cells.setdefault((key, kind, ending), []).append(cell)
    readers: dict[Column, Reader] = {}
    for column, own in cells.items():
        reader = own[0][1]
        if any(other is not reader for _, other in own):  # A subclass has given its rows readers of their own.
            continue
        step = math.ceil(len(own) / _SAMPLED_FILES)
        paths = [path_of(name) for name, _ in own[::step]]
        usual = _decided(column, reader, paths, notes)
        if usual is not None:
            readers[column] = partial(reader, usual=usual)
    return readers


def _decided(column: Column, reader: Any, paths: list[str], notes: Notes) -> Any:
    """Return the most common encoding of the sampled files, and note it. Return None if there is nothing to decide."""
    _, kind, ending = column
    options, name = reader.keywords, f"{kind} encoding ({ending})"
    look: Callable[[str], Any]
    if kind == "disparity":
        scale = options["scale"]
        unit = "256 for a 16-bit PNG, and 1 for floats" if scale is None else f"{scale:g}"
        notes.convention("disparity units for each pixel", unit, "assumed" if scale is None else "passed")
        if scale is None and ending == ".png" and all(map(has_tiny_disparities, paths)):
            notes.caution(_TINY_DISPARITIES, paths[0])
        name, passed = f"disparity holes ({ending})", options["markers"]
        look = partial(disparity_holes, scale=scale)
    elif kind == "flow":
        passed, look = options["encoding"], _flow_encoding_of
    else:
        passed, look = options["encoding"], mask_encoding_of
    if passed is not None:
        notes.convention(name, str(passed), "passed")
        return None
    if kind == "flow" and ending != ".png":  # Other formats say what they hold.
        return None

    votes = Counter[Any]()
    for path in paths:
        try:
            votes[look(path)] += 1
        except DataError:  # The loader reports the file when it reads that pair.
            notes.convention(name, "unknown for a file that cannot be read")
    plain_files = votes.pop(None, 0)  # These files give the same result in every encoding.
    if not votes:
        if plain_files:
            plainly = "the usual markers, if any" if kind == "disparity" else "set where it is not zero"
            notes.convention(name, plainly, "read from the files")
        return None
    if GRADED in votes:
        notes.caution(f"the column {kind!r} has masks that {GRADED_ADVICE}")
    usual = votes.most_common(1)[0][0]
    notes.convention(name, str(usual), "read from the files")
    if len(votes) > 1:
        notes.caution(f"the files in the column {kind!r} look differently encoded: {', '.join(map(str, votes))}")
    return usual


def _flow_encoding_of(path: str) -> str:
    return flow_and_encoding(path, None)[1]


_KINDS: dict[Any, str] = {read_marked_flow: "flow", read_disparity_of_column: "disparity", read_mask_of_column: "mask"}
