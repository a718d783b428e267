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
    """An adapter's record of what it assumes, leaves out and does not read. An adapter gets it as `folder.notes`.

    The dataset's `summary()` shows all the notes. Those that may affect the labels are also given in one warning. Equal
    notes are counted, and the first example is kept.

    Example:
        >>> from pairdata.extend import ListedImages
        >>> class Sharp(ListedImages):
        ...     def list_images(self, folder):
        ...         folder.notes.leave_out("image", "1.jpg", "are blurred", is_expected=True)
        ...         return ["0.jpg", "2.jpg"]
        >>> Sharp("photos").summary().left_out
        [{'kind': 'image', 'count': 1, 'reason': 'are blurred', 'example': '1.jpg', 'warned': False}]
    """

    def __init__(self) -> None:
        self.tallies: dict[Note, Occurrences] = {}

    def convention(self, name: str, value: str, source: Source = "assumed") -> None:
        """Record a convention by which the files are read. It gives no warning.

        Args:
            name: What the convention is about, such as 'depth unit'.
            value: The convention, such as 'millimetres'.
            source: How it is known: 'read from the files', 'passed' by the user, or 'assumed'.
        """
        self._count(Note("convention", name, value, source, matters=False))

    def caution(self, text: str, example: str = "") -> None:
        """Record a reason why labels may be wrong. It gives a warning.

        Args:
            text: The reason, as a clause such as 'things move in this scene'.
            example: The name of a file or scene that it applies to, if there is one.
        """
        self._count(Note("caution", "", text), example)

    def leave_out(self, kind: str, example: str, reason: str, *, is_expected: bool = False) -> None:
        """Record one item that is left out of the dataset.

        Args:
            kind: What the item is, in the singular, such as 'scene', 'frame' or 'pair'.
            example: The item's name.
            reason: Why it is left out, as words that can follow '3 frames', such as 'have no pose'.
            is_expected: Whether the loss is normal, as for a test split. It then gives no warning.
        """
        self._count(Note("left out", kind, reason, matters=not is_expected), example)

    def unused(self, kind: str, names: Iterable[str], harmless: Iterable[str] = (), example: str = "") -> None:
        """Record parts of the dataset that were seen and not read.

        Args:
            kind: What they are, in the singular, such as 'key', 'column' or 'folder'.
            names: Their names.
            harmless: Glob patterns for the names that cannot affect the labels. Any other name gives a warning.
            example: Where they were seen, such as the name of a file.
        """
        patterns = list(harmless)
        for name in names:
            matters = not any(fnmatchcase(name, pattern) for pattern in patterns)
            self._count(Note("unused", kind, name, matters=matters), example)

    def warnings(self) -> list[str]:
        """Internal. Return a clause for each note that belongs in the warning."""
        clauses = [described(note, tally) for note, tally in self.of("caution", "left out") if note.matters]
        return clauses + unused_clauses(self)

    def of(self, *sections: Section) -> Iterator[tuple[Note, Occurrences]]:
        """Internal. Yield the notes of these sections, each with its count and example."""
        return (
            (note, tally) for section in sections for note, tally in self.tallies.items() if note.section == section
        )

    def has_convention(self, name: str) -> bool:
        """Internal. Return whether a convention of this name has been recorded."""
        return any(note.subject == name for note, _ in self.of("convention"))

    def rows(self) -> list[Any]:
        """Internal. Return the notes in a form for JSON, which `add_rows` takes."""
        return list(self.tallies.items())

    def add_rows(self, rows: Iterable[Any]) -> None:
        """Internal. Add the notes that `rows` has returned."""
        for note, (times, example) in rows:
            self._count(Note(*note), example, times)

    def _count(self, note: Note, example: str = "", times: int = 1) -> None:
        earlier = self.tallies.get(note, Occurrences(0, str(example)))
        self.tallies[note] = Occurrences(earlier.times + times, earlier.example)


def unused_clauses(notes: Notes) -> list[str]:
    """Return a clause for each kind of thing that is not used and could affect the labels."""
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
    if note.section == "left out" and tally.times == 1:
        return f"{note.subject}s that {note.text} are left out, which here is only {tally.example}"
    if note.section == "left out":
        return f"{tally.times:,} {note.subject}s {note.text} and are left out, such as {tally.example}"
    if not tally.example:
        return note.text
    others = f" and {tally.times - 1:,} more" if tally.times > 1 else ""
    return f"{note.text} ({tally.example}{others})"
