"""The columns of a `PairList`: which it reads, and which unknown ones might be truth that would be lost."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ...io.listing import Folder
from ...io.matches import COORDINATES
from ...io.numbers import NUMBER, NumberLines, as_matrix
from ...io.table import plain_name
from ...transforms.basics.arguments import one_of
from ...transforms.geometry.matrices import checked_matrix

TRUTH = "flow", "disparity", "homography", "corres"
PATHS = "img1", "img2", *TRUTH, "mask", "invalid", "occluded", "mask2"
ENTRIES = tuple(f"h{row}{column}" for row in "123" for column in "123")
KNOWN = *PATHS, "scene", *ENTRIES

_ENTRIES_FROM_ZERO = tuple(f"h{row}{column}" for row in "012" for column in "012")
_WHOLE_SETS = ENTRIES, ENTRIES[:8], ENTRIES[:6], ("h13", "h23")  # Full, with h33 = 1, affine, and a shift.

_TRUTH_ENDINGS = (
    ".flo",
    ".flo5",
    ".pfm",
    ".npy",
    ".npz",
    ".h5",
    ".hdf5",
    ".dsp5",
    ".txt",
    ".csv",
    ".png",
    ".exr",
    ".mat",
)
_PHOTO_ENDINGS = ".jpg", ".jpeg", ".webp", ".heic", ".avif"
_HARMLESS = re.compile(
    r"\b(id|idx|index|uid|key|name|title|notes?|comments?|caption|description|weight|score|split|fold|class|category|"
    r"tags?|time|timestamp|date|exposure|frames?|url|licen[cs]e|author|source|dataset|meta|metadata|thumbnail|preview)\b"
)
_GEOMETRY = re.compile(
    r"\b([dt] ?[xyz]|d[uv]|[xyuv]( \d)?|q[wxyz]|[ha-fmrt] \d\d|homo\w*|matrix|affine|warp|transform\w*|shift\w*|"
    r"[xy]?offset\w*|[xy]shift|trans|translat\w*|rot|rotat\w*|angle|theta|scale|zoom|flip\w*|mirror\w*|disp\w*|flow|"
    r"motion|corners?|pose|match\w*|corr\w*|gt|truth)\b"
)
_MASK = re.compile(r"mask|valid|occ|(\b|_)(noc|vis|visib\w*|ignored?|roi|holes?|fg|foreground|conf\w*|known)(\b|_)")
_UNITS = re.compile(r"(flow|disp).*(scale|factor|unit|encoding|format)|^(scale|encoding)$")


def checked_columns(columns: Any) -> tuple[dict[str, str | None], dict[str, str]]:
    """A user's `columns`, by plain name: those of the table, and those of its files of matches."""
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns must map the table's names to pairdata's, or to None; got {columns!r}")
    for name, meaning in columns.items():
        if meaning is not None:
            one_of(f"columns[{name!r}]", meaning, (*KNOWN, *COORDINATES))
    plain = {plain_name(str(name)): meaning for name, meaning in columns.items()}
    of_matches = {name: meaning for name, meaning in plain.items() if meaning in COORDINATES}
    return {name: meaning for name, meaning in plain.items() if name not in of_matches}, of_matches


def sort_cells(cells: Mapping[str, Any], folder: Folder) -> dict[str, Any]:
    """A row's known cells by plain name, with a homography that is written in the row as `matrix`."""
    names = {plain_name(name): name for name in cells}
    entries = _ENTRIES_FROM_ZERO if "h00" in names or "h02" in names else ENTRIES
    known = {key: cells[names.pop(key)] for key in (*PATHS, "scene") if key in names}
    given = {key: cells[names.pop(name)] for key, name in zip(ENTRIES, entries, strict=True) if name in names}
    if given and "homography" in known:
        raise ValueError("a row may have a homography or its entries, not both")
    if given:
        known["matrix"] = _from_entries(given)
    elif _count_numbers(known.get("homography")) > 1:
        known["matrix"] = as_matrix(
            NumberLines(str(known.pop("homography")), "homography").values(), (3, 3), "homography"
        )
    if "matrix" in known:
        known["matrix"] = checked_matrix(known["matrix"], "the homography").tolist()
    _refuse_lost_truth({name: cells[name] for name in names.values()}, known, folder)
    return known


def _from_entries(given: Mapping[str, Any]) -> Any:
    if tuple(given) not in _WHOLE_SETS:
        raise ValueError(f"the homography lacks {next(key for key in ENTRIES if key not in given)}")
    matrix = np.eye(3)
    for key, value in given.items():
        if (number := _as_number(value)) is None or re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", str(value)):
            raise ValueError(f"{key} must be a number, with a point for decimals; got {value!r:.40}")
        matrix.flat[ENTRIES.index(key)] = number
    return matrix


def _as_number(value: Any) -> float | None:
    text = str(value).replace("−", "-").replace(",", ".").lower()
    return float(text.replace("d", "e")) if NUMBER.fullmatch(text) else None


def _count_numbers(value: Any) -> int:
    """How many numbers a cell lists, if it holds nothing else."""
    words = re.findall(r"[^\s,;\[\]()]+", str(value)[:2000].replace("−", "-"))
    return len(words) if all(map(NUMBER.fullmatch, words)) else 0


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=1024)
def _near_miss(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(plain_name(name)[:40], PATHS, 1, 0.75)), None)


def _refuse_lost_truth(unknown: Mapping[str, Any], known: Mapping[str, Any], folder: Folder) -> None:
    """Other columns are ignored, unless that could make a pair count as aligned, or lose its mask or its unit."""
    has_truth = any(key in known for key in (*TRUTH, "matrix"))
    numbered = Counter(_words(name).rstrip(" 0123456789") for name in unknown if name[-1:].isdigit())
    for name, value in unknown.items():
        if value in (known.get("img1"), known.get("img2")):
            continue
        words, number = _words(name), _as_number(value)
        meaning: str | None = None
        if _UNITS.search(words) and has_truth and ("disparity" in known or words != "scale"):
            raise ValueError(
                f"unknown column {name[:40]!r}. Units are given for the whole table, by disparity_scale or "
                f"flow_encoding; then pass columns={{{name[:40]!r}: None}}."
            )
        if number is not None:
            is_neutral = number == (1 if re.search("scale|zoom", words) else 0)
            is_matrix = numbered[words.rstrip(" 0123456789")] >= 6
            is_geometry = is_matrix or (bool(_GEOMETRY.search(words)) and not is_neutral)
            meaning = "h13" if is_geometry and not has_truth and not _HARMLESS.search(words) else None
        elif (count := _count_numbers(value)) > 1:
            is_geometry = bool(_GEOMETRY.search(words)) or (count in (6, 8, 9, 12, 16) and not _HARMLESS.search(words))
            meaning = "homography" if is_geometry and not has_truth else None
        else:
            meaning = _meaning_of_text(name, str(value), has_truth, folder)
        if meaning is not None:
            hint = f"Did you mean {meaning!r}?" if meaning == _near_miss(name) else "It may hold truth or a mask."
            raise ValueError(
                f"unknown column {name[:40]!r}. {hint} Say what it is, as in columns={{{name[:40]!r}: {meaning!r}}}, "
                f"or ignore it by columns={{{name[:40]!r}: None}}. The names are {', '.join(PATHS)} and h11 to h33."
            )


def _meaning_of_text(name: str, text: str, has_truth: bool, folder: Folder) -> str | None:
    """What a cell of text might be: None unless it names a file that matters, or its column is misspelt."""
    words, ending = _words(name), os.path.splitext(text.lower())[1]
    is_harmless, is_geometry = _HARMLESS.search(words), _GEOMETRY.search(words)
    if _near_miss(name) and (ending or not is_harmless):
        return _near_miss(name)
    is_mask = bool(_MASK.search(words) or (not is_harmless and ending and _MASK.search(text.lower())))
    if not is_mask and (has_truth or (ending in _PHOTO_ENDINGS and not is_geometry)):
        return None
    if is_harmless and not is_mask and not is_geometry and ending not in _TRUTH_ENDINGS:
        return None
    if ending in _TRUTH_ENDINGS or folder.kind(text.replace("\\", "/")) == "file":
        return "mask" if is_mask else "homography" if ending in ("", ".txt") else "flow"
    is_flag = text.lower() not in ("no", "none", "false", "identity", "n/a", "-")
    return "h11" if is_flag and not has_truth and re.search(r"flip|mirror|rot", words) and not is_harmless else None
