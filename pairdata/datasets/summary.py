"""What a dataset holds, how it is read, and what it leaves out: the result of `summary()`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from ..io.notes import Notes, described
from ..io.storage.folder import Folder
from ..io.storage.unreadable import archive_advice
from ..io.text.lines import counted, printable
from ..transforms.core.messages import warn, without_credentials

VERSION = 1

_WARNED_CLAUSES = 3
_LISTED_NAMES = 30
_LISTED_VALUES = 3


class Contents(NamedTuple):
    """A dataset's own part of its summary: its notes, and its kinds of ground truth."""

    notes: Notes
    truths: Mapping[str, int] = {}  # For each kind of ground truth, the number of pairs that have it.


@dataclass(frozen=True, repr=False)
class Summary:
    """The result of a dataset's `summary()`: what it holds, how it is read, and what it leaves out.

    Print it, or read its fields.

    Attributes:
        name: A short description of the dataset.
        scenes: The number of scenes, as `split` counts them.
        frames: The number of distinct images, or None if the dataset does not say which images its pairs have.
        pairs: The number of pairs, or None for a dataset of single images.
        ground_truth: The number of pairs that have each kind of ground truth, such as `{"flow": 1041}`.
        conventions: How the files are read, such as the depth unit. Each is a dict of `name`, `value` and `source`,
            where the source is 'read from the files', 'passed' or 'assumed'.
        cautions: Reasons why labels may be wrong.
        left_out: The scenes, frames, pairs or files that were skipped. Each entry is a dict of `kind`, `count`,
            `reason`, `example`, and `warned`, which says whether a warning was given.
        unused: The keys, columns, bands and folders that were seen and not read. Each entry is a dict of `kind`,
            `name`, `count` and `warned`.
        members: The summaries of the datasets that this dataset is made from, as for a subset or a mix.

    Example:
        >>> from pairdata import PairList
        >>> summary = PairList("pairs.csv").summary()
        >>> summary.frames, summary.ground_truth
        (2, {'flow': 1})
    """

    name: str
    scenes: int
    frames: int | None
    pairs: int | None
    ground_truth: dict[str, int]
    conventions: list[dict[str, str]]
    cautions: list[str]
    left_out: list[dict[str, Any]]
    unused: list[dict[str, Any]]
    members: list["Summary"]

    def to_json(self) -> str:
        """Serialise the summary.

        Returns:
            The text of a JSON object with all the fields, and with the `version` of this format.
        """
        return json.dumps({"version": VERSION, **asdict(self)}, indent=1)

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        yield self.name
        counts = {"scene": self.scenes, "frame": self.frames, "pair": self.pairs}
        yield "  " + ", ".join(counted(count, noun) for noun, count in counts.items() if count is not None)
        sections = {
            "ground truth": [f"{kind}: {counted(count, 'pair')}" for kind, count in self.ground_truth.items()],
            "conventions": [f"{each['name']}: {each['value']} ({each['source']})" for each in self.conventions],
            "cautions": self.cautions,
            "left out": list(map(_left_out_line, self.left_out)),
            "not used, and may bear on the labels": _unused_lines([each for each in self.unused if each["warned"]]),
            "not used": _unused_lines([each for each in self.unused if not each["warned"]]),
        }
        for title, lines in sections.items():
            if lines:
                yield f"  {title}"
                yield from (f"    {line}" for line in lines)
        if self.members:
            yield "  made from"
        for member in self.members:
            yield from (f"    {line}" for line in member._lines())  # noqa: SLF001


def _left_out_line(entry: Mapping[str, Any]) -> str:
    return f"{entry['kind']}s that {entry['reason'].rstrip(',')}: {entry['count']:,}, such as {entry['example']}"


def _unused_lines(entries: Sequence[Mapping[str, Any]]) -> list[str]:
    by_kind: dict[str, list[str]] = {}
    for entry in entries:
        by_kind.setdefault(entry["kind"], []).append(entry["name"])
    lines = []
    for kind, names in by_kind.items():
        rest = f", and {len(names) - _LISTED_NAMES:,} more" if len(names) > _LISTED_NAMES else ""
        lines.append(f"{kind}s: {', '.join(names[:_LISTED_NAMES])}{rest}")
    return lines


def new_summary(
    name: str, counts: tuple[int, int | None, int | None], contents: Contents, members: list[Summary]
) -> Summary:
    """Make the summary of a dataset with those numbers of scenes, frames and pairs."""
    notes = contents.notes
    cautions = [without_credentials(described(note, tally)) for note, tally in notes.of("caution")]
    left_out, unused = [], []
    for note, (count, example) in notes.of("left out"):
        facts = {"kind": note.subject, "count": count, "reason": note.text, "example": without_credentials(example)}
        left_out.append({**facts, "warned": note.matters})
    for note, (count, _) in notes.of("unused"):
        unused.append({"kind": note.subject, "name": note.text, "count": count, "warned": note.matters})
    truths = {kind: count for kind, count in contents.truths.items() if count}
    return Summary(without_credentials(name), *counts, truths, _conventions(notes), cautions, left_out, unused, members)


def _conventions(notes: Notes) -> list[dict[str, str]]:
    values: dict[tuple[str, str], list[str]] = {}
    for note, _ in notes.of("convention"):
        values.setdefault((note.subject, note.source), []).append(without_credentials(note.text))
    conventions = []
    for (name, source), own in values.items():
        if len(own) > _LISTED_VALUES:
            own = [f"{len(own):,} different ones, such as {own[0]}"]
        conventions += [{"name": name, "value": value, "source": source} for value in own]
    return conventions


def warn_of(notes: Notes, name: str) -> None:
    """Give the one warning of a dataset, if any of its notes matters."""
    clauses = notes.warnings()
    if len(clauses) > _WARNED_CLAUSES:
        clauses[_WARNED_CLAUSES:] = [f"and {len(clauses) - _WARNED_CLAUSES} more"]
    if clauses:
        warn(printable(f"{name}: {'; '.join(clauses)}. See `pairdata info`, or the dataset's summary()."), stacklevel=4)


def as_hint(folder: Folder) -> str:
    """Return what may explain that nothing was found in a folder, as sentences that follow the error's own."""
    clauses = folder.notes.warnings()
    noted = f" Note that {'; '.join(clauses[:_WARNED_CLAUSES])}." if clauses else ""
    return f"{noted} {archive_advice(folder.root)}".rstrip()
