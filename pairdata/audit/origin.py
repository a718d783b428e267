"""Where a pair comes from: its own dataset, its files, and the arguments with which they were read."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..datasets.base import overrides
from ..datasets.listed import ListedPairs
from ..datasets.misread import Frames, Passed, borrowing
from ..datasets.own.folders import PairFolders
from ..datasets.own.frames import PosedFrames
from ..datasets.own.table import PairList
from ..datasets.pairs import PairDataset, Routed
from ..datasets.rows import Row
from ..io.paths import joined, without_credentials
from ..io.table import read_table
from .finding import UNREAD, Finding

# ruff: noqa: SLF001
# This is the audit's one look inside the datasets, which keep these things out of their public names.

_DEPTH_CAUSES = "depth at another scale", "depth is distance", "holes are labelled", "truth of the other view"


class Origin(NamedTuple):
    dataset: Any  # With no subset or sum around it.
    number: int

    @classmethod
    def of(cls, dataset: Any, index: int) -> "Origin":
        while isinstance(dataset, Routed):
            dataset, index, _ = dataset._route(index, 0)
        return cls(dataset, index)

    @property
    def row(self) -> Row:
        """The pair's files, if the dataset lists them and delivers them as they are."""
        is_listed = isinstance(self.dataset, ListedPairs) and not overrides(self.dataset, PairDataset, "get_pair")
        return self.dataset._rows[self.number] if is_listed else {}

    @property
    def passed(self) -> Passed:
        return self.dataset._passed if isinstance(self.dataset, PosedFrames) else Passed()

    def shifted(self, frames: Frames, is_swapped: bool, parts: str, step: int) -> Frames | None:
        """The frames with the 'pose', the 'depth' or both of those `step` further on; None if there are none."""
        numbers = self.row.get("numbers", [])[:: -1 if is_swapped else 1]
        rows = [self.dataset._rows.beside(number, step) for number in numbers]
        if not rows or None in rows or ("depth" in parts and any(row["depth"] is None for row in rows)):
            return None
        others = [self.dataset._lone_frame(row) for row in rows]
        for part in parts.split(" and "):
            frames = borrowing(frames[0], others[0], part), borrowing(frames[1], others[1], part)
        return frames


def locate(dataset: Any, findings: Sequence[Finding]) -> None:
    """Give each fault its file, its line, and the argument that its dataset takes for it."""
    tables: dict[int, list[tuple[Origin, Finding]]] = {}
    faults = [finding for finding in findings if finding.cause]
    for finding in faults:
        origin = Origin.of(dataset, finding.index)
        own, row = origin.dataset, origin.row
        finding.fix = finding.fix if isinstance(own, PosedFrames) else ""
        if not row:
            continue
        if finding.cause not in UNREAD:  # Those name their file themselves.
            finding.file = without_credentials(joined(own.root, _file(row, finding)))
        name, *values = finding.correction or ("",)
        if finding.cause == "EXIF rotation" or "Likely cause: EXIF" in finding.detail:
            finding.fix = f"exif={not own.exif}" if isinstance(own, PosedFrames | PairList | PairFolders) else ""
        elif isinstance(own, PosedFrames) and name == "holes":
            finding.fix = _no_data(values[0], row["frames"][0]["depth"][1].keywords["markers"])
        if isinstance(own, PairList) and not overrides(own, PairList, "list_pairs"):
            tables.setdefault(id(own), []).append((origin, finding))
    for found in tables.values():
        table, wanted = found[0][0].dataset, {origin.number for origin, _ in found}
        rows = enumerate(read_table(table._file, ("img1", "img2"), table._columns))
        lines = {number: line for number, (line, _) in rows if number in wanted}
        for origin, finding in found:
            finding.table, finding.line = without_credentials(table._file), lines.get(origin.number)
            finding.fix = finding.fix or _table_fix(table, origin.row, *(finding.correction or ("",)))
    # An argument applies to every pair, and would spoil those that are right. Naming a marker harms none.
    right = {id(Origin.of(dataset, each.index).dataset) for each in findings if each.alignment and not each.cause}
    for finding in faults:
        is_lone = not finding.shared_by and id(Origin.of(dataset, finding.index).dataset) in right
        if is_lone and not finding.fix.startswith("no_data"):
            finding.fix = ""


def _file(row: Row, finding: Finding) -> str:
    if "frames" in row:
        cells = [row["frames"][0]["depth"]] * (finding.cause in (*_DEPTH_CAUSES, "empty mask"))
    else:
        first = {("mask",): "mask", ("occlusion",): "occluded"}.get(finding.correction or (), "flow")
        cells = [row.get(key) for key in (first, "flow", "homography", "corres", "truth")]
    names = (cell[0] if isinstance(cell, tuple) else cell for cell in cells)
    return next((name for name in names if isinstance(name, str)), row["img1"])


def _table_fix(table: PairList, row: Row, name: str, *values: Any) -> str:
    file, reader = row.get("flow", ("", None))
    scale = None  # Of a disparity.
    if reader is not None and "scale" in reader.keywords:
        scale = reader.keywords["scale"] or (256 if file.lower().endswith(".png") else 1)
    if name == "stretch" and scale:
        return f"disparity_scale={scale / values[0]:.3g}"
    if name == "holes" and reader is not None and (scale or values[0] == values[1]):
        return _no_data(-values[0] * scale if scale else values[0], reader.keywords["markers"])
    if name == "mask":
        was, meant = ("invalid", "mask") if row["mask"][1].keywords.get("invert") else ("mask", "invalid")
        return _columns(table, {was: meant})
    is_about_image1 = "mask" in row or "occluded" in row or "mask2" in row  # Those would be on the wrong image.
    if name in ("invert", "other view") and not is_about_image1:
        swap = _columns(table, {"img1": "img2", "img2": "img1"})
        return swap if values != (-1,) else f"{swap}, disparity_scale={-scale:g}" if scale else ""
    return ""


def _no_data(value: float, passed: Iterable[float] | None) -> str:
    markers = [f"{marker + 0:g}" for marker in (*(passed or ()), value)]
    return f"no_data={markers[0]}" if len(markers) == 1 else f"no_data=({', '.join(markers)})"


def _columns(table: PairList, changes: dict[str, str]) -> str:
    """The whole `columns`, with the meanings of some changed."""
    unnamed = {name: name for name in changes if name not in table._columns.values()}
    columns = {**table._columns, **table._match_columns, **unnamed}
    return f"columns={ {name: changes.get(meaning or '', meaning) for name, meaning in columns.items()}!r}"
