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
    """What `check` found for one pair.

    Attributes:
        index: The pair's index in the dataset.
        name: The pair's name.
        cause: A short name for the fault, such as "unreadable", "flow negated" or "pose inverted". It is "misaligned"
            if no common mistake explains the fault, and None if no fault was found.
        detail: A description of the fault. For a pair without a fault, it may say why the pair was not judged, or raise
            a doubt.
        alignment: The correlation of local contrast between points and their ground-truth matches: about 0 for
            unrelated images, and at most 1. For a pair with cameras but no depth, it is roughly the fraction of SIFT
            matches that lie on their epipolar lines. It is None if the pair was not judged.
        corrected: The alignment after the fault is corrected, or None if no correction was found.
        offset: The (x, y) by which the ground truth misses the best alignment, in pixels of image 2. It is None unless
            the offset can be measured clearly.
        overlap: How much the two images overlap, from 0 to 1, or None if that was not measured.
        scale: The median local zoom from image 1 to image 2, or None if that was not measured.
        fix: The arguments to pass to the dataset to correct the fault, as Python code. It is "" if there are none.
        file: For a fault, the path of the file that holds the ground truth, or else of image 1.
        table: For a fault in a `PairList`, the path of the table that lists the pair.
        line: The pair's line number in that table.
        shared_by: The dataset's name if the whole dataset has this fault, and otherwise None.
        correction: The correction in an internal form, which the viewer uses to show the corrected pair.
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
        """Describe the finding.

        Returns:
            One line of text with the cause, the alignment, the fix and the file, as far as they are known.
        """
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
