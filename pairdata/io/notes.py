"""What a reader has met while it listed a dataset: its conventions, and all that it left out or did not use."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

Source = Literal["read from the files", "passed", "assumed"]
Section = Literal["convention", "caution", "left out", "unused"]

_SHOWN_NAMES = 4


class Note(NamedTuple):
    section: Section
    subject: str  # A convention's name, or the kind of thing: 'frame', 'key', 'folder'.
    text: str  # A convention's value, a reason, a caution, or the name of what is unused.
    source: str = ""
    matters: bool = True  # Whether it belongs in the warning.


class Occurrences(NamedTuple):
    times: int
    example: str


class Notes:
    """An adapter's account of a dataset, which `summary()` shows. An adapter finds it as `folder.notes`.

    Equal notes are counted, and the first example is kept. Those that matter are given in one warning.

    Example:
        >>> notes = Notes()
        >>> notes.leave_out("frame", "0007.png", "have no pose")
        >>> notes.unused("key", ["exposure", "rolling_shutter"], harmless=["exposure"])
        >>> notes.warnings()
        ['1 frames have no pose and are left out, such as 0007.png', "the key 'rolling_shutter' is not used"]
    """

    def __init__(self) -> None:
        self.tallies: dict[Note, Occurrences] = {}

    def convention(self, name: str, value: str, source: Source = "assumed") -> None:
        """Record how something is read, such as the 'depth unit', and how that is known."""
        self._count(Note("convention", name, value, source, matters=False))

    def caution(self, text: str, example: str = "") -> None:
        """Record a reason why labels may be wrong, as a clause such as 'things move in this scene'."""
        self._count(Note("caution", "", text), example)

    def leave_out(self, kind: str, example: str, reason: str, *, is_expected: bool = False) -> None:
        """Record one 'scene', 'frame', 'pair' or the like that is left out.

        The reason follows a plural, as in 'have no pose'. What `is_expected`, such as a test split, gives no warning.
        """
        self._count(Note("left out", kind, reason, matters=not is_expected), example)

    def unused(self, kind: str, names: Iterable[str], harmless: Iterable[str] = (), example: str = "") -> None:
        """Record the names of each 'key', 'column' or 'folder' that is not read.

        Those that match a glob pattern in `harmless` are known not to bear on a label, and give no warning.
        """
        patterns = list(harmless)
        for name in names:
            matters = not any(fnmatchcase(name, pattern) for pattern in patterns)
            self._count(Note("unused", kind, name, matters=matters), example)

    def warnings(self) -> list[str]:
        """Return a clause for each thing that matters."""
        clauses = [described(note, tally) for note, tally in self.of("caution", "left out") if note.matters]
        return clauses + unused_clauses(self)

    def of(self, *sections: Section) -> Iterator[tuple[Note, Occurrences]]:
        return (
            (note, tally) for section in sections for note, tally in self.tallies.items() if note.section == section
        )

    def has_convention(self, name: str) -> bool:
        return any(note.subject == name for note, _ in self.of("convention"))

    def rows(self) -> list[Any]:
        """Return the notes in a form for JSON, which `add_rows` takes."""
        return list(self.tallies.items())

    def add_rows(self, rows: Iterable[Any]) -> None:
        for note, (times, example) in rows:
            self._count(Note(*note), example, times)

    def _count(self, note: Note, example: str = "", times: int = 1) -> None:
        earlier = self.tallies.get(note, Occurrences(0, str(example)))
        self.tallies[note] = Occurrences(earlier.times + times, earlier.example)


def unused_clauses(notes: Notes) -> list[str]:
    """Return a clause for each kind of thing that is not used and could bear on a label."""
    names_by_kind: dict[str, list[str]] = {}
    for note, _ in notes.of("unused"):
        if note.matters:
            names_by_kind.setdefault(note.subject, []).append(repr(note.text[:60]))
    clauses = []
    for kind, names in names_by_kind.items():
        listed = ", ".join(names[:_SHOWN_NAMES])
        if len(names) > _SHOWN_NAMES:
            listed += f" and {len(names) - _SHOWN_NAMES:,} more"
        if len(names) > 1:
            clauses.append(f"the {kind}s {listed} are not used")
        else:
            clauses.append(f"the {kind} {listed} is not used")
    return clauses


def described(note: Note, tally: Occurrences) -> str:
    """Return a caution, or what was left out, as a clause."""
    if note.section == "left out":
        return f"{tally.times:,} {note.subject}s {note.text} and are left out, such as {tally.example}"
    if not tally.example:
        return note.text
    others = f" and {tally.times - 1:,} more" if tally.times > 1 else ""
    return f"{note.text} ({tally.example}{others})"
