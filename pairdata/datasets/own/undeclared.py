"""A table's columns that pairdata does not know.

Such a column gives a warning, unless its name shows that it cannot affect the labels. A few are refused, since they
nearly always are ground truth, a mask or a unit.
"""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ...io.storage.folder import Folder
from ...io.text.numbers import NUMBER, unjoined
from ...io.text.table import plain_name

_TRUTH_ENDINGS = ".flo", ".flo5", ".pfm", ".npy", ".npz", ".h5", ".hdf5", ".dsp5", ".txt", ".csv", ".png", ".exr"
_MATRIX_SIZES = 6, 8, 9, 12, 16
_MASK = re.compile("mask|valid|occ")
_UNIT = re.compile(r"(flow|disp).*(scale|factor|unit|encoding|format)|^encoding$")

# A column whose name ends in one of these words identifies a row, or says where it is from.
_BOOKKEEPING = {
    *("id", "uid", "uuid", "idx", "index", "name", "sequence", "seq", "video", "clip", "split", "subset", "fold"),
    *("note", "notes", "comment", "comments", "description", "caption", "category", "class", "tag", "tags"),
    *("date", "time", "timestamp", "dataset", "author", "license", "licence", "iso"),
}
# Beside ground truth, these only describe a pair. In a row without any, the user may expect labels to follow from them.
_STATISTICS = {"weight", "score", "overlap", "difficulty", "label", "frame", "source", "width", "height", "w", "h"}


def is_harmless(name: str, row_has_truth: bool) -> bool:
    """Return whether a column's last word shows that it cannot affect the labels, as in `pair_id` and `notes`."""
    words = re.findall(r"[^\W\d_]+", unjoined(name))
    if not words or words == ["unnamed"]:  # This is the index that pandas and R write.
        return row_has_truth
    return words[-1] in _BOOKKEEPING or (row_has_truth and words[-1] in _STATISTICS)


def has_truth(known: Mapping[str, Any]) -> bool:
    return any(key in known for key in ("flow", "disparity", "homography", "corres", "matrix"))


def refuse_likely_truth(
    unknown: Mapping[str, Any], known: Mapping[str, Any], names: Sequence[str], folder: Folder
) -> None:
    """Raise for an unknown cell that is most likely ground truth, a mask or a unit. `names` are the known columns."""
    for name in unknown:
        shown = repr(name[:40])
        is_unit = _UNIT.search(plain_name(name)) or (plain_name(name) == "scale" and "disparity" in known)
        if has_truth(known) and is_unit:
            raise ValueError(
                f"unknown column {shown}. Units are given for the whole table, by disparity_scale or flow_encoding; "
                f"then pass columns={{{shown}: None}}."
            )
    for name in likely_truth(unknown, known, names, folder):
        nearest, shown = _near_miss(name, tuple(names)), repr(name[:40])
        hint = "It may be ground truth or a mask."
        if nearest and "mask" not in nearest:
            hint = f"Did you mean {nearest!r}?"
        raise ValueError(
            f"unknown column {shown}. {hint} Ignore it by columns={{{shown}: None}}, or say what it is by "
            f"columns={{{shown}: NAME}}. NAME is 'flow', 'disparity', 'homography', 'corres', an entry from 'h11' "
            "to 'h33' (a shift is 'h13' and 'h23'), 'mask' (set where the ground truth is valid), 'invalid' (set where "
            "it is not), 'occluded', or 'mask2' (set where image 2 is usable). For a map to carry, NAME is the "
            "column's own name, which ends in 1 or 2."
        )


def likely_truth(
    unknown: Mapping[str, Any], known: Mapping[str, Any], names: Sequence[str], folder: Folder
) -> Iterator[str]:
    """Yield the unknown columns that are probably ground truth or a mask.

    Such a column is a misspelling of a known one, names the file of a mask, or, in a row with no ground truth, holds a
    matrix or names a file of numbers.
    """
    for name, value in unknown.items():
        if value in (known.get("img1"), known.get("img2")):
            continue
        if count_numbers(value) or as_number(value) is not None:
            if not has_truth(known) and count_numbers(value) in _MATRIX_SIZES:
                yield name
            continue
        for text in map(str, value if isinstance(value, list) else [value]):
            ending = os.path.splitext(text.lower())[1]
            may_be_truth = ending in _TRUTH_ENDINGS or (not ending and folder.kind(text.replace("\\", "/")) == "file")
            is_misspelt = bool(ending and _near_miss(name, tuple(names)))
            if is_misspelt or (may_be_truth and (not has_truth(known) or _MASK.search(plain_name(name)))):
                yield name
                break


def could_be_map(name: str, names: tuple[str, ...]) -> bool:
    """Whether a name that ends in 1 or 2 suggests neither a mask nor a known column."""
    return not (_MASK.search(plain_name(name)) or _near_miss(name, names))


def as_number(value: Any) -> float | None:
    text = str(value).replace("−", "-").replace(",", ".").lower()
    return float(text.replace("d", "e")) if NUMBER.fullmatch(text) else None


def count_numbers(value: Any) -> int:
    """Return how many numbers a cell lists, if it holds nothing else."""
    words = re.findall(r"[^\s,;\[\]()]+", str(value)[:2000].replace("−", "-"))
    return len(words) if all(map(NUMBER.fullmatch, words)) else 0


@lru_cache(maxsize=1024)
def _near_miss(name: str, names: tuple[str, ...]) -> str | None:
    """Return the known name that `name` is probably a misspelling of, if there is one."""
    close = difflib.get_close_matches(plain_name(name)[:40], names, 1, 0.75)
    return close[0] if close else None
