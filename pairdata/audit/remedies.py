"""For each fault: the file that holds it, and the argument of its dataset that undoes it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..datasets.pairs import Provenance, provenance
from .finding import SIDES_SWAPPED, UNREAD, Finding

_DEPTH_CAUSES = "depth at another scale", "depth is distance", "holes are labelled", "truth of the other view"


def add_remedies(dataset: Any, findings: Sequence[Finding]) -> None:
    """Give each fault its file, its line, and the argument that its dataset takes for it."""
    origins = [(provenance(dataset, finding.index), finding) for finding in findings]
    with_right_pairs = {id(origin.dataset) for origin, finding in origins if finding.alignment and not finding.cause}
    faults = [(origin, finding) for origin, finding in origins if finding.cause]
    for origin, finding in faults:
        if origin.files and finding.cause not in UNREAD:  # Those name their file themselves.
            finding.file = _file(origin, finding)
        # An argument applies to every pair, and would spoil those that are right. Naming a marker harms none.
        is_lone = not finding.shared_by and id(origin.dataset) in with_right_pairs
        names_marker = finding.correction is not None and finding.correction[0] == "holes"
        finding.fix = "" if is_lone and not names_marker else _fix(origin, finding)
    _add_lines([(origin, finding) for origin, finding in faults if origin.table])


def _add_lines(faults: list[tuple[Provenance, Finding]]) -> None:
    for table in {id(origin.dataset): origin.dataset for origin, _ in faults}.values():
        own = [(origin, finding) for origin, finding in faults if origin.dataset is table]
        lines = table.lines_of({origin.number for origin, _ in own})
        for origin, finding in own:
            finding.table, finding.line = origin.table, lines.get(origin.number)


def _file(origin: Provenance, finding: Finding) -> str:
    """Return the path of the file that is most likely at fault."""
    suspects = ["flow", "homography", "corres", "truth", "img1"]
    if finding.cause in (*_DEPTH_CAUSES, "empty mask"):
        suspects.insert(0, "depth1")
    if finding.correction == ("mask",):
        suspects.insert(0, "mask")
    if finding.correction == ("occlusion",):
        suspects.insert(0, "occluded")
    return next(origin.files[key].path for key in suspects if key in origin.files)


def _fix(origin: Provenance, finding: Finding) -> str:
    """Return the argument that undoes the cause, if the dataset takes one."""
    name, *values = finding.correction or ("",)
    if origin.files and (finding.cause == "EXIF rotation" or finding.detail.endswith(SIDES_SWAPPED)):
        return f"exif={not origin.options['exif']}" if "exif" in origin.options else ""
    if "pose" in origin.options:
        if name == "holes":
            return _no_data(values[0], origin.files["depth1"].reader.keywords["markers"])
        return finding.fix
    return _table_fix(origin, name, *values) if origin.table else ""


def _table_fix(origin: Provenance, name: str, *values: Any) -> str:
    files, columns = origin.files, origin.options["columns"]
    path, reader = files.get("flow", ("", None))
    scale = None  # Of a disparity.
    if reader is not None and "scale" in reader.keywords:
        scale = reader.keywords["scale"] or (256 if path.lower().endswith(".png") else 1)
    if name == "stretch" and scale:
        return f"disparity_scale={scale / values[0]:.3g}"
    if name == "holes" and reader is not None and (scale or values[0] == values[1]):
        return _no_data(-values[0] * scale if scale else values[0], reader.keywords["markers"])
    if name == "mask":
        is_inverted = files["mask"].reader.keywords.get("invert")
        return _columns(columns, {"invalid": "mask"} if is_inverted else {"mask": "invalid"})
    has_masks = not files.keys().isdisjoint(("mask", "occluded", "mask2"))  # Those would be on the wrong image.
    if name not in ("invert", "other view") or has_masks:
        return ""
    swap = _columns(columns, {"img1": "img2", "img2": "img1"})
    if values != (-1,):
        return swap
    return f"{swap}, disparity_scale={-scale:g}" if scale else ""


def _no_data(value: float, passed: Iterable[float] | None) -> str:
    markers = [f"{marker + 0:g}" for marker in (*(passed or ()), value)]
    return f"no_data={markers[0]}" if len(markers) == 1 else f"no_data=({', '.join(markers)})"


def _columns(passed: Mapping[str, str | None], changes: dict[str, str]) -> str:
    """Return the whole argument `columns`, with the meanings of some changed."""
    unnamed = {name: name for name in changes if name not in passed.values()}
    changed = {name: changes.get(meaning or "", meaning) for name, meaning in {**passed, **unnamed}.items()}
    return f"columns={changed!r}"
