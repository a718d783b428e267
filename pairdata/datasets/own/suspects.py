"""Telling which of a table's unknown columns might be truth or a mask, which must not be lost in silence."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ...io.storage.folder import Folder
from ...io.text.numbers import NUMBER, unjoined
from ...io.text.table import plain_name

_TRUTH_ENDINGS = ".flo", ".flo5", ".pfm", ".npy", ".npz", ".h5", ".hdf5", ".dsp5", ".txt", ".csv", ".png", ".exr"
_PHOTO_ENDINGS = ".jpg", ".jpeg", ".webp", ".heic", ".avif"
# These patterns are searched for in the words of a column's name.
_HARMLESS = re.compile(
    r"\b(id|idx|index|uid|key|name|title|notes?|comments?|caption|description|weight|score|split|fold|class|category|"
    r"tags?|time|timestamp|date|exposure|frames?|url|licen[cs]e|author|source|dataset|meta|metadata|thumbnail|preview|"
    r"num|count|mean|median|max|min|mag|magnitude|ratio|size|shape|res|resolution|dpi|gsd|gps|lat|lon|utm|view)\b"
)
_GEOMETRY = re.compile(
    r"\b(d|[dt] ?[xyz]|d[uv]|[xyuv]( \d)?|q[wxyz]|[ha-fmrt] \d\d|homo\w*|matrix|affine|warp|transform\w*|shift\w*|"
    r"[xy]?offset\w*|[xy]shift|trans|translat\w*|rot|rotat\w*|angle|theta|scale|zoom|flip\w*|mirror\w*|disp\w*|flow|"
    r"motion|corners?|pose|match\w*|corr\w*|gt|truth|parallax|pan|yaw|pitch|roll|crop|shear|skew)\b"
)
_MASK = re.compile(
    r"mask|valid|occ|(\b|_)(noc|vis|visib\w*|ignored?|roi|holes?|fg|foreground|conf\w*|known|exclu\w*|inclu\w*|keep|"
    r"sky|dynamic|moving|static|good|bad)(\b|_)"
)
_UNITS = re.compile(r"(flow|disp).*(scale|factor|unit|encoding|format)|^(scale|encoding)$")
_AXES = ("x", "y"), ("col", "row"), ("left", "top")
_NOTHING = "no", "none", "false", "identity", "n/a", "-"


def refuse_suspects(unknown: Mapping[str, Any], known: Mapping[str, Any], names: Sequence[str], folder: Folder) -> None:
    """Other columns are ignored, unless that could make a pair count as aligned, or lose its mask or its unit."""
    for name in suspects(unknown, known, names, folder):
        nearest, shown = _near_miss(name, tuple(names)), repr(name[:40])
        hint = f"Did you mean {nearest!r}?" if nearest and "mask" not in nearest else "It may be truth or a mask."
        raise ValueError(
            f"unknown column {shown}. {hint} Ignore it by columns={{{shown}: None}}, or say what it is by "
            f"columns={{{shown}: NAME}}. NAME is 'flow', 'disparity', 'homography', 'corres', an entry from 'h11' "
            "to 'h33' (a shift is 'h13' and 'h23'), 'mask' (set where truth is known), 'invalid' (set where it is "
            "not), 'occluded', or 'mask2' (set where image 2 is usable). For a map to carry, it is the column's own "
            "name, which ends in 1 or 2."
        )


def is_harmless(name: str, names: tuple[str, ...]) -> bool:
    """Whether a column's name is such that only a file in it could be suspect."""
    return bool(_HARMLESS.search(_words(name))) and not _UNITS.search(_words(name)) and could_be_map(name, names)


@lru_cache(maxsize=1024)
def could_be_map(name: str, names: tuple[str, ...]) -> bool:
    """Whether a name that ends in 1 or 2 suggests no truth, mask or known column."""
    words = _words(name)
    return not (_GEOMETRY.search(words) or _MASK.search(words) or _near_miss(name, names))


def suspects(
    unknown: Mapping[str, Any], known: Mapping[str, Any], names: Sequence[str], folder: Folder
) -> Iterator[str]:
    has_truth = any(key in known for key in ("flow", "disparity", "homography", "corres", "matrix"))
    numeric = tuple(name for name, value in unknown.items() if as_number(value) is not None)
    for name, value in unknown.items():
        if value in (known.get("img1"), known.get("img2")):
            continue
        words, shown = _words(name), repr(name[:40])
        if has_truth and _UNITS.search(words) and ("disparity" in known or words != "scale"):
            raise ValueError(
                f"unknown column {shown}. Units are given for the whole table, by disparity_scale or flow_encoding; "
                f"then pass columns={{{shown}: None}}."
            )
        nearest = _near_miss(name, tuple(names))
        if count_numbers(value) or name in numeric:
            is_suspect = not has_truth and _are_geometry(name, value, numeric)
        else:
            texts = value if isinstance(value, list) else [value]
            is_suspect = any(_is_suspect_text(words, str(text), bool(nearest), has_truth, folder) for text in texts)
        if is_suspect:
            yield name


def _are_geometry(name: str, value: Any, numeric: tuple[str, ...]) -> bool:
    words, number = _words(name), as_number(value)
    if _HARMLESS.search(words):
        return False
    if number is None:
        return bool(_GEOMETRY.search(words)) or count_numbers(value) in (2, 6, 8, 9, 12, 16)
    is_neutral = number == (1 if re.search("scale|zoom", words) else 0)
    return not is_neutral and (bool(_GEOMETRY.search(words)) or name in _in_sets(numeric))


@lru_cache(maxsize=64)
def _in_sets(names: tuple[str, ...]) -> set[str]:
    """Columns of numbers that belong together: an x and a y, six or more of one stem or letter, or nameless ones."""
    plain = {name: plain_name(name) for name in names}
    stems = {name: own.rstrip("0123456789") if len(own) != 1 else "a letter" for name, own in plain.items()}
    counts, found = Counter(stems.values()), set[str]()
    for name, own in plain.items():
        twins = {own[:k] + y + own[k + len(x) :] for x, y in _AXES for k in range(len(own)) if own.startswith(x, k)}
        found |= {each for other, text in plain.items() if text in twins for each in (name, other)}
    return found | {name for name, stem in stems.items() if counts[stem] >= (6 if plain[name] else 2)}


def _is_suspect_text(words: str, text: str, is_misspelt: bool, has_truth: bool, folder: Folder) -> bool:
    ending = os.path.splitext(text.lower())[1]
    is_harmless, is_geometry = bool(_HARMLESS.search(words)), bool(_GEOMETRY.search(words))
    if is_misspelt and (ending or not is_harmless):
        return True
    is_mask = bool(_MASK.search(words) or (not is_harmless and ending and _MASK.search(text.lower())))
    if not is_mask and (has_truth or (ending in _PHOTO_ENDINGS and not is_geometry)):
        return False
    if ending in _TRUTH_ENDINGS:
        return True
    if is_harmless and not is_mask and not is_geometry:
        return False
    if folder.kind(text.replace("\\", "/")) == "file":
        return True
    # An amount with its unit, such as '8 px' or 'rot90', or a yes for a mirror.
    is_change = bool(re.search("[1-9]", text) or (re.search("flip|mirror|rot", words) and text.lower() not in _NOTHING))
    return is_change and is_geometry and not is_harmless and not has_truth


def as_number(value: Any) -> float | None:
    text = str(value).replace("−", "-").replace(",", ".").lower()
    return float(text.replace("d", "e")) if NUMBER.fullmatch(text) else None


def count_numbers(value: Any) -> int:
    """How many numbers a cell lists, if it holds nothing else."""
    words = re.findall(r"[^\s,;\[\]()]+", str(value)[:2000].replace("−", "-"))
    return len(words) if all(map(NUMBER.fullmatch, words)) else 0


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    """The words of a name, or of its last part if it lies within a JSON object."""
    return " ".join(re.findall(r"[a-z]+|\d+", unjoined(name.rpartition("/")[2])))


@lru_cache(maxsize=1024)
def _near_miss(name: str, names: tuple[str, ...]) -> str | None:
    return next(iter(difflib.get_close_matches(plain_name(name)[:40], names, 1, 0.75)), None)
