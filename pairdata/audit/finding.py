"""What the audit says of one pair."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..datasets.posed.misread import Mistake

ALIGNED = 0.2  # The least alignment that a correction must reach to be believed.
UNREAD = "unreadable", "size mismatch"
SIDES_SWAPPED = " Likely cause: EXIF rotation, as width and height are swapped."  # Ends the detail of a size mismatch.


@dataclass
class Finding:
    """What the audit found of one pair. `cause` is None if nothing is wrong, and `alignment` if it was not judged."""

    index: int
    name: str
    cause: str | None = None
    detail: str = ""
    alignment: float | None = None  # A correlation of local contrast: about 0 for unrelated images, and at most 1.
    corrected: float | None = None  # The same with the cause undone.
    offset: tuple[float, float] | None = None  # From the best alignment, in pixels of image 2, if that is clear.
    overlap: float | None = None
    scale: float | None = None
    fix: str = ""  # The argument to pass to the dataset, as Python, if one undoes the cause.
    file: str | None = None  # Of a fault: the file that holds the truth, or else image 1.
    table: str | None = None  # Of a fault in a `PairList`: its table, and the `line` of the pair.
    line: int | None = None
    shared_by: str | None = None  # The dataset, if the cause is a mistake of all of it.
    correction: tuple[Any, ...] | None = None  # How `fixed_pair` undoes the cause. Its form is internal.

    def summary(self) -> str:
        """The finding in one line."""
        scores = "" if self.alignment is None else f"alignment {self.alignment:.2f}"
        scores += "" if self.corrected is None else f", {self.corrected:.2f} when corrected"
        if self.cause is None:
            return scores or self.detail
        text = f"{self.cause}: {self.detail}" + f" ({scores})" * bool(scores)
        places = [self.file] * bool(self.file) + [f"line {self.line} of {self.table}"] * bool(self.line)
        return text + f". Pass {self.fix}" * bool(self.fix) + f" [{'; '.join(map(str, places))}]" * bool(places)


class Guess(NamedTuple):
    """A mistake, and the score with it undone."""

    mistake: Mistake
    score: float


def blame(finding: Finding, mistake: Mistake, corrected: float | None) -> None:
    finding.cause, finding.detail, finding.correction, finding.fix = mistake
    finding.corrected = corrected


def is_clearly_better(corrected: float, given: float) -> bool:
    """Whether a correction aligns the images, and removes a fifth of what was amiss."""
    return corrected > max(ALIGNED, given + 0.03, 1 - 0.8 * (1 - given))
