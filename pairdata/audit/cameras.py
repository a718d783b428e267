"""The usual mistakes with cameras and depth, tried on one pair."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ..datasets.pairs import Provenance
from ..datasets.posed.base import PosedPairs
from ..datasets.posed.misread import Frames, Mistake, Passed, agreement, borrowing, misreadings, reread
from ..truth.depth import Depth
from ..truth.pair import Pair
from .alignment import Evidence, visible_matches
from .epipolar import Features

_QUICK = slice(1000)  # These points suffice for a rough score.
_CLEAR_CHANGE = 0.025  # If the agreement of the depth maps changes by more, the depth maps overrule the images.
_DOUBTFUL = 0.6  # The depth maps of other frames are read only if the alignment is lower than this.


class CorrectionScore(NamedTuple):
    """How well a pair aligns after a correction.

    Attributes:
        score: The alignment after the correction.
        gain: The improvement in the alignment and in the agreement of the two depth maps. The depth maps can reveal
            mistakes that the images cannot.
    """

    score: float
    gain: float


class Cameras:
    """Scores corrections of a pair's frames: on pixels if the pair has depth, and otherwise on matched features."""

    def __init__(self, pair: Pair, origin: Provenance, evidence: Evidence | Features) -> None:
        self._frames: Frames = pair.frames  # type: ignore[assignment]
        self._is_swapped = pair.is_swapped
        self._origin = origin
        self._evidence = evidence
        self._given_score = self._score(self._frames)
        self._given_agreement = agreement(self._frames)

    def score_correction(self, correction: tuple[Any, ...]) -> CorrectionScore | None:
        """Return the score of a correction, or None if the correction needs frames beyond the end of the scene."""
        frames = corrected_frames(self._frames, correction, self._origin, self._is_swapped)
        if frames is None:
            return None
        score = self._score(frames)
        agreement_gain = agreement(frames) - self._given_agreement
        gain = score - self._given_score + agreement_gain / 2
        # A wrong amount can compensate for a noisy pose in the images but not in the depth maps, so these have a veto.
        if agreement_gain < -_CLEAR_CHANGE and self._agrees_less_where_seen(frames):
            gain = min(gain, agreement_gain)
        if agreement_gain > _CLEAR_CHANGE:
            gain = max(gain, 0)
        return CorrectionScore(score, gain)

    def fit(self, correction: tuple[Any, ...]) -> float:
        """Return how well the images align and the depth maps agree after a correction that needs no other frames."""
        frames = reread(self._frames, correction)
        return self._score(frames) + agreement(frames) / 2

    def _agrees_less_where_seen(self, frames: Frames) -> bool:
        """Return whether the depth maps agree clearly less than before, ignoring points that merely leave the image."""
        return agreement(frames, True) < agreement(self._frames, True) - _CLEAR_CHANGE

    def mistakes(self) -> Iterator[Mistake]:
        """Yield the mistakes to try. Of two mistakes that look alike, the likelier comes first."""
        options = self._origin.options
        passed = Passed(**{name: options[name] for name in Passed._fields if name in options})
        yield from misreadings(self._frames, passed, self._rough_score)

        has_depth = isinstance(self._evidence, Evidence)
        shiftable = ["pose"]
        if has_depth and self._given_score < _DOUBTFUL:
            shiftable += ["depth", "pose and depth"]
        for parts, step in product(shiftable, (-1, 1)):
            yield _frames_shifted(parts, step, has_depth)

    def _score(self, frames: Frames) -> float:
        evidence = self._evidence
        if isinstance(evidence, Features):
            return evidence.score(frames)
        x2, y2 = visible_matches(Depth(*frames), evidence.x, evidence.y)
        return evidence.score(x2, y2)

    def _rough_score(self, correction: tuple[Any, ...]) -> float:
        """Return a quick score from fewer points and coarser bands, for the search of a mistake's amount."""
        frames = reread(self._frames, correction)
        evidence = self._evidence
        if isinstance(evidence, Features):
            return evidence.score(frames)
        x2, y2 = Depth(*frames).probe(evidence.x[_QUICK], evidence.y[_QUICK])
        return evidence.score(x2, y2, bands=(1, 2), part=_QUICK)


def _frames_shifted(parts: str, step: int, has_depth: bool) -> Mistake:
    """Return the mistake that each image belongs with the 'pose', the 'depth' or both of the frame `step` away."""
    if step < 0:
        neighbour, unshifted_slice, shifted_slice = "before", "[1:]", "[:-1]"
    else:
        neighbour, unshifted_slice, shifted_slice = "after", "[:-1]", "[1:]"
    arguments = ("images", "depths", "poses") if has_depth else ("images", "poses")
    fixes = []
    for name in arguments:
        is_shifted = name.removesuffix("s") in parts
        fixes.append(f"{name}={name}{shifted_slice if is_shifted else unshifted_slice}")
    detail = f"each image fits the {parts} of the frame {neighbour} it"
    return Mistake("frames shifted", detail, ("frames", parts, step), ", ".join(fixes))


def corrected_frames(
    frames: Frames, correction: tuple[Any, ...], origin: Provenance, is_swapped: bool
) -> Frames | None:
    """Return the frames after a correction, or None if the correction needs other frames that do not exist."""
    if correction[0] == "frames":
        return _shifted(frames, origin, is_swapped, *correction[1:])
    return reread(frames, correction)


def _shifted(frames: Frames, origin: Provenance, is_swapped: bool, parts: str, step: int) -> Frames | None:
    """Give each frame the 'pose', the 'depth' or both of the frame `step` away. Return None if there is none."""
    if not isinstance(origin.dataset, PosedPairs) or not origin.files:
        return None
    neighbours = []
    for neighbour in origin.dataset.frames_beside(origin.number, step):
        if neighbour is None or ("depth" in parts and neighbour.depth is None):
            return None
        neighbours.append(origin.dataset.open_frame(neighbour))
    if is_swapped:
        neighbours.reverse()
    for part in parts.split(" and "):
        frames = borrowing(frames[0], neighbours[0], part), borrowing(frames[1], neighbours[1], part)
    return frames
