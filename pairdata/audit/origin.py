"""Where a pair comes from: its own dataset, its files, and the arguments with which they were read."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..datasets.base import overrides
from ..datasets.listed.base import ListedPairs
from ..datasets.listed.rows import Row
from ..datasets.own.folders import PairFolders
from ..datasets.own.frames import PosedFrames
from ..datasets.own.table import PairList
from ..datasets.pairs import PairDataset, Routed
from ..datasets.posed.misread import Frames, Passed, borrowing
from ..io.storage.paths import joined, without_credentials
from ..io.text.table import read_table
from .finding import SIDES_SWAPPED, UNREAD, Finding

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
    def is_in_table(self) -> bool:
        is_plain = isinstance(self.dataset, PairList) and not overrides(self.dataset, PairList, "list_pairs")
        return is_plain and bool(self.row)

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
    origins = [(Origin.of(dataset, each.index), each) for each in findings]
    right = {id(origin.dataset) for origin, each in origins if each.alignment and not each.cause}
    faults = [(origin, each) for origin, each in origins if each.cause]
    for origin, finding in faults:
        if origin.row and finding.cause not in UNREAD:  # Those name their file themselves.
            finding.file = without_credentials(joined(origin.dataset.root, _file(origin.row, finding)))
        # An argument applies to every pair, and would spoil those that are right. Naming a marker harms none.
        is_lone = not finding.shared_by and id(origin.dataset) in right
        finding.fix = "" if is_lone and (finding.correction or ("",))[0] != "holes" else _fix(origin, finding)
    _add_lines([(origin, finding) for origin, finding in faults if origin.is_in_table])


def _add_lines(faults: list[tuple[Origin, Finding]]) -> None:
    """Each table is read once."""
    for table in {id(origin.dataset): origin.dataset for origin, _ in faults}.values():
        own = [(origin.number, finding) for origin, finding in faults if origin.dataset is table]
        rows, wanted = enumerate(read_table(table._file, ("img1", "img2"), table._columns)), dict(own)
        lines = {number: line for number, (line, _) in rows if number in wanted}
        for number, finding in own:
            finding.table, finding.line = without_credentials(table._file), lines.get(number)


def _fix(origin: Origin, finding: Finding) -> str:
    """The argument that undoes the cause, if the dataset takes one."""
    own, row, (name, *values) = origin.dataset, origin.row, finding.correction or ("",)
    if row and (finding.cause == "EXIF rotation" or finding.detail.endswith(SIDES_SWAPPED)):
        return f"exif={not own.exif}" if isinstance(own, PosedFrames | PairList | PairFolders) else ""
    if isinstance(own, PosedFrames) and row and name == "holes":
        return _no_data(values[0], row["frames"][0]["depth"][1].keywords["markers"])
    if isinstance(own, PosedFrames):
        return finding.fix
    return _table_fix(own, row, name, *values) if origin.is_in_table else ""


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
