"""The columns of a `PairList`: which it reads, and a homography that is written in the row."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ...io.storage.folder import Folder
from ...io.text.matches import COORDINATES
from ...io.text.numbers import COULD_BE_THOUSANDS, NumberLines, as_matrix
from ...io.text.table import plain_name
from ...transforms.core.arguments import one_of
from ...transforms.core.arrays import no_data
from ...transforms.geometry.matrices import checked_matrix
from ...truth.labels import CARRIED_KEY
from .undeclared import (
    as_number,
    could_be_map,
    count_numbers,
    has_truth,
    is_harmless,
    likely_truth,
    refuse_likely_truth,
)

TRUTH = "flow", "disparity", "homography", "corres"
PATHS = "img1", "img2", *TRUTH, "mask", "invalid", "occluded", "mask2"
ENTRIES = tuple(f"h{row}{column}" for row in "123" for column in "123")
LABELLER = plain_name("model_labelled_by")
TEXTS = LABELLER, "scene"  # In the order in which a row holds them.
KNOWN = *PATHS, "scene", "truth", *ENTRIES
UNKNOWN = "unknown"  # In the column `truth`, this word says that a row has no ground truth, and is not aligned.

_ENTRIES_FROM_ZERO = tuple(f"h{row}{column}" for row in "012" for column in "012")
_WHOLE_SETS = ENTRIES, ENTRIES[:8], ENTRIES[:6], ("h13", "h23")  # Full, with h33 = 1, affine, and a shift.


def checked_columns(columns: Any) -> tuple[dict[str, str | None], dict[str, str]]:
    """Check a user's `columns`. Return the entries for the table and those for files of matches, by plain name."""
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns must map the table's names to pairdata's, or to None; got {columns!r}")
    for name, meaning in columns.items():
        if meaning is not None and not _names_a_map(name, meaning):
            one_of(f"columns[{name!r}]", meaning, (*KNOWN, *COORDINATES))
    plain = {plain_name(str(name)): meaning for name, meaning in columns.items()}
    of_matches = {name: meaning for name, meaning in plain.items() if meaning in COORDINATES}
    return {name: meaning for name, meaning in plain.items() if name not in of_matches}, of_matches


def _names_a_map(column: Any, meaning: Any) -> bool:
    """Return whether `columns` declares a column to be a map to carry, and not a misspelling of a known name."""
    if not isinstance(meaning, str) or not CARRIED_KEY.fullmatch(meaning) or meaning in (*KNOWN, *COORDINATES):
        return False
    return meaning == column or could_be_map(meaning, (*PATHS, *COORDINATES))


def sort_cells(cells: Mapping[str, Any], folder: Folder, declared: Collection[Any]) -> dict[str, Any]:
    """Sort a row's cells into known and unknown columns, and return the known cells by plain name.

    The result may have four further keys. `matrix` is a homography that is written in the row. `maps` holds the files
    that a loader could carry. `doubtful` names the maps that are not `declared` and might be ground truth instead.
    `unused` says for each remaining column whether it could affect the labels.
    """
    names = {plain_name(name): name for name in cells}
    entries = _ENTRIES_FROM_ZERO if "h00" in names or "h02" in names else ENTRIES
    known = {key: cells[names.pop(key)] for key in (*PATHS, *TEXTS) if key in names}
    given = {key: cells[names.pop(name)] for key, name in zip(ENTRIES, entries, strict=True) if name in names}
    if given and "homography" in known:
        raise ValueError("a row may have a homography or its entries, not both. Remove one of them.")
    if given:
        known["matrix"] = _from_entries(given)
    elif isinstance(known.get("homography"), list) or count_numbers(known.get("homography")) > 1:
        values = NumberLines(str(known.pop("homography")), "homography").values()
        if values.size == 6:  # An affine map lacks the last row.
            values = np.append(values, (0, 0, 1))
        known["matrix"] = as_matrix(values, (3, 3), "homography")
    if "matrix" in known:
        if no_data(known["matrix"]).any():
            raise ValueError("its homography holds NaN or another marker for no data: leave the row out")
        known["matrix"] = checked_matrix(known["matrix"], "the homography").tolist()
    if "truth" in names and str(cells[names["truth"]]).lower() == UNKNOWN:
        _refuse_labels(known)
        known["truth"] = UNKNOWN
        del names["truth"]
    unknown = {name: value for name, value in cells.items() if plain_name(name) in names}
    maps = {name: file for name, file in unknown.items() if CARRIED_KEY.fullmatch(name) and is_file_name(file)}
    plain = {name: file for name, file in maps.items() if name not in declared and could_be_map(name, PATHS)}
    others = {name: value for name, value in unknown.items() if name not in plain and name not in declared}
    refuse_likely_truth(others, known, PATHS, folder)
    if "truth" in names and is_aligned(known):  # A misspelling must not make an aligned pair.
        raise ValueError(
            f"truth must be {UNKNOWN!r} or empty, got {cells[names['truth']]!r:.40}. To ignore the column, pass "
            "columns={'truth': None}."
        )
    known["unused"] = {
        name: is_file_name(value) or not is_harmless(name, not is_aligned(known)) for name, value in others.items()
    }
    if maps:
        known |= {"maps": maps, "doubtful": list(likely_truth(plain, known, PATHS, folder))}
    return known


def is_aligned(known: Mapping[str, Any]) -> bool:
    """Return whether a row is an aligned pair: it has no ground truth, and does not say that its truth is unknown."""
    return not has_truth(known) and "truth" not in known


def _refuse_labels(known: Mapping[str, Any]) -> None:
    """Raise an error if a row whose truth is unknown has ground truth, or a mask of ground truth."""
    for key in (*TRUTH, "matrix", "mask", "invalid", "occluded"):
        if key in known:
            column = "homography" if key == "matrix" else key
            raise ValueError(f"its truth is {UNKNOWN!r}, but it has {column!r}. Empty one of the two cells.")


def is_file_name(value: Any) -> bool:
    return isinstance(value, str) and bool(re.search(r"\.[a-zA-Z]\w{1,4}$", value))


def _from_entries(given: Mapping[str, Any]) -> Any:
    if tuple(given) not in _WHOLE_SETS:
        whole = next(keys for keys in _WHOLE_SETS[::-1] if given.keys() <= set(keys))
        raise ValueError(f"the homography lacks {next(key for key in whole if key not in given)}")
    matrix = np.eye(3)
    for key, value in given.items():
        if COULD_BE_THOUSANDS.fullmatch(str(value)):
            raise ValueError(f"{key} must be a number, but {value!r} could be a decimal or thousands. Use a point.")
        number = as_number(value)
        if number is None:
            raise ValueError(f"{key} must be a number, with a point for decimals; got {value!r:.40}")
        matrix.flat[ENTRIES.index(key)] = number
    return matrix
