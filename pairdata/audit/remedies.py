"""Finding the file that holds each fault, and the dataset's argument that undoes the fault."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..datasets.pairs import Provenance, provenance
from ..errors import DataError
from ..io.arrays.containers import read_plane
from ..transforms.core.arrays import Array
from .finding import SIDES_SWAPPED, UNREAD, Finding
from .masks import STORED_DECIMALS
from .side_effects import spoilt_row

# With these causes, the depth map is the file to blame, if the pair has one.
_DEPTH_CAUSES = (
    "depth at another scale",
    "depth is distance",
    "holes are labelled",
    "truth of the other view",
    "empty mask",
)
_MOST_FIXES = 4  # Up to this many different fixes are tried on a table. A fix that was not tried is not offered.
_MARKER_ROUNDING = 10**-STORED_DECIMALS

Arguments = dict[str, Any]
Located = tuple[Provenance, Finding]


def add_remedies(dataset: Any, findings: Sequence[Finding], workers: int) -> None:
    """Give each fault its file, its line, and the argument of its dataset that undoes it."""
    by_dataset: dict[int, list[Located]] = {}
    for finding in findings:
        origin = provenance(dataset, finding.index)
        by_dataset.setdefault(id(origin.dataset), []).append((origin, finding))
    for located in by_dataset.values():
        faults = [(origin, finding) for origin, finding in located if finding.cause]
        passed = [origin.number for origin, finding in located if not finding.cause and finding.alignment]
        for origin, finding in faults:
            if origin.files and finding.cause not in UNREAD:  # The detail of an unreadable pair already names its file.
                finding.file = _faulty_file(origin, finding)
            # An argument applies to every pair, so it would spoil the pairs that are right. Only the marker of holes
            # may well occur in none of them.
            is_isolated = not finding.shared_by and bool(passed)
            names_marker = finding.correction is not None and finding.correction[0] == "holes"
            finding.fix = "" if is_isolated and not names_marker else _fix(origin, finding)
        if faults and faults[0][0].table:
            _add_lines(faults)
            _withdraw_harmful_fixes(faults, passed, workers)


def _add_lines(faults: Sequence[Located]) -> None:
    """Give each fault of one table its line there."""
    table = faults[0][0].dataset
    lines = table.lines_of({origin.number for origin, _ in faults})
    for origin, finding in faults:
        finding.table = origin.table
        finding.line = lines.get(origin.number)


def _withdraw_harmful_fixes(faults: Sequence[Located], passed: Sequence[int], workers: int) -> None:
    """Try each fix of one table on its other rows, and withdraw the fix if it spoils any of them."""
    by_fix: dict[str, list[Located]] = {}
    for origin, finding in faults:
        if finding.fix:
            by_fix.setdefault(finding.fix, []).append((origin, finding))

    taken: set[str] = set()  # These arguments already have a value, which mends more rows.
    for rank, group in enumerate(sorted(by_fix.values(), key=len, reverse=True)):
        origin, example = group[0]
        arguments = _arguments(origin, example)
        harm = ""
        is_offered = rank < _MOST_FIXES and taken.isdisjoint(arguments)
        if is_offered:
            harm = _harm_of(origin, arguments, {own.number for own, _ in group}, passed, workers)
        if is_offered and not harm:
            taken.update(arguments)
            continue
        for _, finding in group:
            finding.fix = ""
            if harm:
                finding.detail = f"{finding.detail.removesuffix('.')}. Mend this row: an argument for the table {harm}"
                finding.shared_by = None


def _harm_of(origin: Provenance, arguments: Arguments, mended: set[int], passed: Sequence[int], workers: int) -> str:
    """Return what the arguments would do to the table's other rows, or '' if no harm is found."""
    try:
        row = spoilt_row(origin, arguments, mended, passed, workers)
    except DataError as error:
        return f"would be refused ({error})"
    if row is None:
        return ""
    return f"would spoil line {origin.dataset.lines_of({row})[row]}"


def _faulty_file(origin: Provenance, finding: Finding) -> str:
    """Return the path of the file that is most likely at fault."""
    suspects = ["flow", "homography", "corres", "truth", "img1"]
    if finding.cause in _DEPTH_CAUSES:
        suspects.insert(0, "depth1")
    if finding.correction == ("mask",):
        suspects.insert(0, "mask")
    if finding.correction == ("occlusion",):
        suspects.insert(0, "occluded")
    return next(origin.files[key].path for key in suspects if key in origin.files)


def _fix(origin: Provenance, finding: Finding) -> str:
    """Return the arguments that undo the cause, as Python code, or '' if the dataset takes none."""
    arguments = _arguments(origin, finding)
    if not arguments and "pose" in origin.options:
        return finding.fix  # A mistake with cameras or depth comes with its own fix.
    return ", ".join(f"{name}={_as_code(value)}" for name, value in arguments.items())


def _as_code(value: Any) -> str:
    if isinstance(value, float):
        return f"{value + 0:.9g}"  # Adding zero turns -0.0 into 0.0.
    if isinstance(value, tuple):
        return f"({', '.join(map(_as_code, value))})"
    return repr(value)


def _arguments(origin: Provenance, finding: Finding) -> Arguments:
    """Return the arguments that undo the cause by reading the files otherwise. There may be none."""
    name, *values = finding.correction or ("",)
    is_turned = finding.cause == "EXIF rotation" or finding.detail.endswith(SIDES_SWAPPED)
    if origin.files and is_turned:
        return {"exif": not origin.options["exif"]} if "exif" in origin.options else {}
    if "pose" in origin.options and name == "holes":
        path, reader = origin.files["depth1"]
        return _no_data_argument(values[0], read_plane(path, "depth"), reader.keywords["markers"])
    if origin.table:
        return _table_arguments(origin, name, *values)
    return {}


def _table_arguments(origin: Provenance, name: str, *values: Any) -> Arguments:
    """Return the arguments of a `PairList` that apply the correction `(name, *values)`. There may be none."""
    files = origin.files
    columns = origin.options["columns"]
    path, reader = files.get("flow", ("", None))
    disparity_scale = _disparity_scale(path, reader)

    if name == "stretch" and disparity_scale:
        return {"disparity_scale": float(f"{disparity_scale / values[0]:.3g}")}
    if name == "holes" and reader is not None:
        u, v = values
        if disparity_scale:
            return _no_data_argument(-u * disparity_scale, read_plane(path, "disparity"), reader.keywords["markers"])
        if u == v:
            return _no_data_argument(u, reader(path), reader.keywords["markers"])
    if name == "mask":
        is_inverted = files["mask"].reader.keywords.get("invert")
        return _columns_argument(columns, {"invalid": "mask"} if is_inverted else {"mask": "invalid"})
    if name not in ("invert", "other view"):
        return {}

    if any(key in files for key in ("mask", "occluded", "mask2")):
        return {}  # After an exchange of the images, the masks would lie on the wrong image.
    exchange = _columns_argument(columns, {"img1": "img2", "img2": "img1"})
    is_negated = values == (-1,)
    if not is_negated:
        return exchange
    if disparity_scale:
        return {**exchange, "disparity_scale": -float(disparity_scale)}
    return {}


def _disparity_scale(path: str, reader: Any) -> float | None:
    """Return the scale with which a disparity file is read, or None if the file holds no disparity."""
    if reader is None or "scale" not in reader.keywords:
        return None
    default = 256 if path.lower().endswith(".png") else 1
    return reader.keywords["scale"] or default


def _no_data_argument(estimate: float, stored: Array, passed: Iterable[float] | None) -> Arguments:
    """Return the whole argument `no_data`: the markers that were passed, and one more marker.

    The audit knows the marker only as a rounded `estimate`, but `no_data` must match the `stored` values exactly.
    So the new marker is the commonest of the stored values that are nearest to the estimate.
    """
    values, counts = np.unique(stored[np.isfinite(stored)].astype(np.float32), return_counts=True)
    distances = np.abs(values - estimate)
    is_near = distances <= distances.min() + _MARKER_ROUNDING
    exact = values[is_near][counts[is_near].argmax()]
    shortest = float(str(exact))  # These are the fewest digits that give the same float32.
    markers = (*map(float, passed or ()), shortest)
    return {"no_data": markers[0] if len(markers) == 1 else markers}


def _columns_argument(passed: Mapping[str, str | None], changes: dict[str, str]) -> Arguments:
    """Return the whole argument `columns`, with each meaning that is a key of `changes` replaced by its value."""
    # A meaning that was not passed belongs to the column of the same name.
    implicit = {meaning: meaning for meaning in changes if meaning not in passed.values()}
    columns = {**passed, **implicit}
    changed = {name: changes.get(meaning or "", meaning) for name, meaning in columns.items()}
    return {"columns": changed}
