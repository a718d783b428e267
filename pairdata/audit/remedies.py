"""Finding the file that holds each fault, and the dataset's argument that undoes the fault."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..datasets.pairs import Provenance, provenance
from .finding import SIDES_SWAPPED, UNREAD, Finding

# With these causes, the depth map is the file to blame, if the pair has one.
_DEPTH_CAUSES = (
    "depth at another scale",
    "depth is distance",
    "holes are labelled",
    "truth of the other view",
    "empty mask",
)


def add_remedies(dataset: Any, findings: Sequence[Finding]) -> None:
    """Give each fault its file, its line, and the argument of its dataset that undoes it."""
    faults = []
    datasets_with_right_pairs = set()
    for finding in findings:
        origin = provenance(dataset, finding.index)
        if finding.cause:
            faults.append((origin, finding))
        elif finding.alignment:
            datasets_with_right_pairs.add(id(origin.dataset))

    for origin, finding in faults:
        if origin.files and finding.cause not in UNREAD:  # The detail of an unreadable pair already names its file.
            finding.file = _faulty_file(origin, finding)
        # An argument applies to every pair, so it would spoil the pairs that are right. But naming the marker of holes
        # harms no pair.
        is_isolated = not finding.shared_by and id(origin.dataset) in datasets_with_right_pairs
        names_marker = finding.correction is not None and finding.correction[0] == "holes"
        if is_isolated and not names_marker:
            finding.fix = ""
        else:
            finding.fix = _fix(origin, finding)
    _add_lines([(origin, finding) for origin, finding in faults if origin.table])


def _add_lines(faults: list[tuple[Provenance, Finding]]) -> None:
    """Give each fault its table and its line there. Each table is asked for all its lines at once."""
    tables = {id(origin.dataset): origin.dataset for origin, _ in faults}
    for table in tables.values():
        own_faults = [(origin, finding) for origin, finding in faults if origin.dataset is table]
        lines = table.lines_of({origin.number for origin, _ in own_faults})
        for origin, finding in own_faults:
            finding.table = origin.table
            finding.line = lines.get(origin.number)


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
    """Return the argument that undoes the cause, or '' if the dataset takes none."""
    name, *values = finding.correction or ("",)
    is_turned = finding.cause == "EXIF rotation" or finding.detail.endswith(SIDES_SWAPPED)
    if origin.files and is_turned:
        return f"exif={not origin.options['exif']}" if "exif" in origin.options else ""
    if "pose" in origin.options:
        if name == "holes":
            return _no_data_argument(values[0], origin.files["depth1"].reader.keywords["markers"])
        return finding.fix
    if origin.table:
        return _table_fix(origin, name, *values)
    return ""


def _table_fix(origin: Provenance, name: str, *values: Any) -> str:
    """Return the argument of a `PairList` that applies the correction `(name, *values)`, or '' if there is none."""
    files = origin.files
    columns = origin.options["columns"]
    path, reader = files.get("flow", ("", None))
    disparity_scale = _disparity_scale(path, reader)

    if name == "stretch" and disparity_scale:
        return f"disparity_scale={disparity_scale / values[0]:.3g}"
    if name == "holes" and reader is not None:
        u, v = values
        if disparity_scale:
            return _no_data_argument(-u * disparity_scale, reader.keywords["markers"])
        if u == v:
            return _no_data_argument(u, reader.keywords["markers"])
    if name == "mask":
        is_inverted = files["mask"].reader.keywords.get("invert")
        return _columns_argument(columns, {"invalid": "mask"} if is_inverted else {"mask": "invalid"})
    if name not in ("invert", "other view"):
        return ""

    if any(key in files for key in ("mask", "occluded", "mask2")):
        return ""  # After an exchange of the images, the masks would lie on the wrong image.
    exchange = _columns_argument(columns, {"img1": "img2", "img2": "img1"})
    is_negated = values == (-1,)
    if not is_negated:
        return exchange
    if disparity_scale:
        return f"{exchange}, disparity_scale={-disparity_scale:g}"
    return ""


def _disparity_scale(path: str, reader: Any) -> float | None:
    """Return the scale with which a disparity file is read, or None if the file holds no disparity."""
    if reader is None or "scale" not in reader.keywords:
        return None
    default = 256 if path.lower().endswith(".png") else 1
    return reader.keywords["scale"] or default


def _no_data_argument(value: float, passed: Iterable[float] | None) -> str:
    """Return the whole argument `no_data`: the markers that were passed, and one more value."""
    markers = [*(passed or ()), value]
    printed = [f"{marker + 0:g}" for marker in markers]  # Adding zero turns -0.0 into 0.0.
    if len(printed) == 1:
        return f"no_data={printed[0]}"
    return f"no_data=({', '.join(printed)})"


def _columns_argument(passed: Mapping[str, str | None], changes: dict[str, str]) -> str:
    """Return the whole argument `columns`, with each meaning that is a key of `changes` replaced by its value."""
    # A meaning that was not passed belongs to the column of the same name.
    implicit = {meaning: meaning for meaning in changes if meaning not in passed.values()}
    columns = {**passed, **implicit}
    changed = {name: changes.get(meaning or "", meaning) for name, meaning in columns.items()}
    return f"columns={changed!r}"
