"""The verdict on one pair."""

import math
from dataclasses import dataclass

import numpy as np

from ..datasets.pairs import identify
from ..errors import READ_ERRORS, SizeError
from ..io.paths import without_credentials
from ..loading.loader import PairLoader
from ..planning.probes import evidence
from ..planning.windows import whole_overlap
from ..transforms.basics.bugs import is_users_bug
from .alignment import Evidence
from .mistakes import Guess, best_offset, guesses

OFFSET = "constant offset"
# Real truth is itself up to 0.35 px off (Middlebury's and FlyingChairs' are), and half a pixel must still be caught.
LEAST_OFFSET = 0.38
_ALIGNED = 0.2


@dataclass
class Finding:
    """What the audit found of one pair. `cause` is None if nothing is wrong."""

    index: int
    name: str
    cause: str | None = None
    detail: str = ""
    alignment: float | None = None  # A correlation of local contrast: about 0 for unrelated images, and at most 1.
    corrected: float | None = None  # The same with the cause undone.
    offset: tuple[float, float] | None = None  # From the best alignment, in pixels of image 2, if that is clear.
    overlap: float | None = None
    scale: float | None = None

    def summary(self) -> str:
        """The finding in one line."""
        scores = "" if self.alignment is None else f"alignment {self.alignment:.2f}"
        scores += "" if self.corrected is None else f", {self.corrected:.2f} when corrected"
        if self.cause is None:
            return scores
        return f"{self.cause}: {self.detail}" + (f" ({scores})" if scores else "")


def examine(loader: PairLoader, index: int) -> Finding:
    """Judge a pair of a loader that has no crop. A bad pair is the finding, so nothing stands in for it."""
    finding = Finding(index, without_credentials(identify(loader.dataset, index).name))
    attempts = loader.attempts_at(0, index)
    rng = attempts.request.rng
    try:
        pair = attempts.plan().pair
        seen = Evidence(pair, rng)
    except SizeError as error:
        finding.cause, finding.detail = "size mismatch", f"{error}{_size_hint(error)}"
        return finding
    except READ_ERRORS as error:
        if is_users_bug(error):
            raise
        finding.cause, finding.detail = "unreadable", without_credentials(str(error))
        return finding
    if not len(seen.x):
        finding.cause, finding.detail = "empty mask", "no pixel has truth"
        return finding
    finding.overlap = whole_overlap(pair)
    if scales := [a.scale for a in evidence(pair).anchors(pair.view1.size, 8, rng) if a.scale > 0]:
        finding.scale = float(np.median(scales))
    if seen.is_textured():
        _judge(finding, seen)
    if finding.cause is None and not seen.lands().any():
        finding.cause, finding.detail = "no overlap", "no pixel lands inside image 2"
    return finding


def _size_hint(error: SizeError) -> str:
    if len(error.found) == 2 and min(error.found) > 4:
        if error.found == error.expected[::-1]:
            return " Likely cause: EXIF rotation, as width and height are swapped."
        if math.isclose(error.found[0] / error.expected[0], error.found[1] / error.expected[1], rel_tol=0.02):
            return " Likely cause: flow at another scale."
    return ""


def _judge(finding: Finding, seen: Evidence) -> None:
    given = finding.alignment = seen.score(seen.x2, seen.y2)
    best = Guess("", "", -1)
    for guess in guesses(seen):
        best = guess if guess.score > best.score + 0.01 else best
    shift = best_offset(seen, wide=given < 0.6)
    length, shifted = math.hypot(shift.x, shift.y), seen.score(seen.x2 + shift.x, seen.y2 + shift.y)

    if best.score > max(_ALIGNED, given + 0.03, 1 - 0.8 * (1 - given), shifted - 0.01):
        finding.cause, finding.detail, finding.corrected = best
    elif max(given, shifted) < 0.75 * _ALIGNED:
        if seen.lands().any():
            finding.cause, finding.detail = (
                "misaligned",
                "the truth does not align the images, and no usual mistake explains it",
            )
    else:
        if shift.scatter < max(0.8 * seen.pixel, length / 2):
            finding.offset = -shift.x, -shift.y
        # Measured poses are noisy, and move each pair by a few pixels of its own. Only a shared offset is a mistake.
        least = 10 if seen.truth.frames else LEAST_OFFSET * seen.pixel
        if length >= least and length > 1.15 * shift.scatter and shifted > given:
            finding.cause, finding.detail, finding.corrected = OFFSET, offset_detail(-shift.x, -shift.y), shifted


def offset_detail(x: float, y: float) -> str:
    return f"the truth is off by ({x:+.2f}, {y:+.2f}) px in image 2"
