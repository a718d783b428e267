"""What the audit says about one pair."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..datasets.posed.misread import Mistake

ALIGNED = 0.2  # A correction is believed only if it reaches this alignment.
UNREAD = "unreadable", "size mismatch"  # With these causes, the pair cannot be loaded at all.

NO_GROUND_TRUTH = "not judged: it has no ground truth"  # This is the detail of such a pair's finding.

UNSETTLED = "The data cannot settle the depth scale"  # The detail of a pair with no fault may begin with this.

# This sentence ends the detail of a size mismatch whose sizes are each other's transpose.
SIDES_SWAPPED = " Likely cause: EXIF rotation, as width and height are swapped."


@dataclass
class Finding:
    """What the audit found for one pair.

    Attributes:
        index: The pair's index in the dataset.
        name: The pair's name.
        cause: The name of the mistake, or None if nothing is wrong.
        detail: A description of the mistake, why the pair was not judged, or a doubt about a pair that passed.
        alignment: The correlation of local contrast between points and their matches: about 0 for unrelated images,
            and at most 1. It is None if the pair was not judged.
        corrected: The alignment with the cause undone.
        offset: The (x, y) by which the ground truth misses the best alignment, in pixels of image 2, if that is clear.
        overlap: How much the two images overlap, from 0 to 1.
        scale: The median local change of scale between the two images.
        fix: The argument to pass to the dataset, as Python code, if an argument undoes the cause.
        file: For a fault, the file that holds the ground truth, or else image 1.
        table: For a fault in a `PairList`, the table that lists the pair.
        line: The pair's line in that table.
        shared_by: The dataset's name, if the cause is a mistake of the whole dataset.
        correction: How `fixed_pair` undoes the cause. Its form is internal.
    """

    index: int
    name: str
    cause: str | None = None
    detail: str = ""
    alignment: float | None = None
    corrected: float | None = None
    offset: tuple[float, float] | None = None
    overlap: float | None = None
    scale: float | None = None
    fix: str = ""
    file: str | None = None
    table: str | None = None
    line: int | None = None
    shared_by: str | None = None
    correction: tuple[Any, ...] | None = None

    def summary(self) -> str:
        """Return the finding as one line of text."""
        scores = ""
        if self.alignment is not None:
            scores += f"alignment {self.alignment:.2f}"
        if self.corrected is not None:
            scores += f", {self.corrected:.2f} when corrected"
        scores = scores.removeprefix(", ")
        if self.cause is None:
            return scores or self.detail

        places = []
        if self.file:
            places.append(str(self.file))
        if self.line:
            places.append(f"line {self.line} of {self.table}")

        text = f"{self.cause}: {self.detail}"
        if scores:
            text += f" ({scores})"
        if self.fix:
            text += f". Pass {self.fix}"
        if places:
            text += f" [{'; '.join(places)}]"
        return text


class Guess(NamedTuple):
    """A mistake, and the alignment with that mistake undone."""

    mistake: Mistake
    score: float


def blame(finding: Finding, mistake: Mistake, corrected: float | None) -> None:
    """Record a mistake as the finding's cause. `corrected` is the alignment with the mistake undone."""
    finding.cause = mistake.cause
    finding.detail = mistake.detail
    finding.correction = mistake.correction
    finding.fix = mistake.fix
    finding.corrected = corrected


def is_clearly_better(corrected: float, given: float) -> bool:
    """Return whether a correction aligns the images, and closes at least a fifth of the gap to a perfect score."""
    return corrected > max(ALIGNED, given + 0.03, 1 - 0.8 * (1 - given))
