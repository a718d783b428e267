"""The usual mistakes with cameras and depth, tried on one pair."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ..datasets.pairs import Provenance
from ..datasets.posed.base import PosedPairs
from ..datasets.posed.misread import Frames, Mistake, Passed, agreement, borrowing, misreadings, reread
from ..truth.depth import Depth
from ..truth.pair import Pair
from .alignment import Evidence, visible
from .epipolar import Features

_QUICK = slice(1000)
_VETO = 0.025
_DOUBTFUL = 0.6  # Only under this alignment are the depth maps of other frames read.


class CorrectionScore(NamedTuple):
    """What a correction does for a pair."""

    score: float
    gain: float  # In the score, and in how well the two depth maps agree, which can tell what the images cannot.


class Cameras:
    """Scores corrections of a pair's frames: on its pixels if it has depth, and otherwise on its features."""

    def __init__(self, pair: Pair, origin: Provenance, seen: Evidence | Features) -> None:
        self._frames: Frames = pair.frames  # type: ignore[assignment]
        self._is_swapped, self._origin, self._seen = pair.is_swapped, origin, seen
        self.given, self._agreement = self._score(self._frames), agreement(self._frames)

    def trial(self, correction: tuple[Any, ...]) -> CorrectionScore | None:
        """None if it needs frames beyond the end of the scene."""
        if (frames := corrected_frames(self._frames, correction, self._origin, self._is_swapped)) is None:
            return None
        score, closer = self._score(frames), agreement(frames) - self._agreement
        gain = score - self.given + closer / 2
        # A wrong amount can make up for a noisy pose in the images, but not in the depth maps, so those have a veto.
        # Points that merely leave the image are no disagreement.
        if closer < -_VETO and agreement(frames, True) < agreement(self._frames, True) - _VETO:
            gain = min(gain, closer)
        return CorrectionScore(score, max(gain, 0) if closer > _VETO else gain)

    def mistakes(self) -> Iterator[Mistake]:
        """The likelier of two that look alike comes first."""
        options = self._origin.options
        passed = Passed(**{name: options[name] for name in Passed._fields if name in options})
        yield from misreadings(self._frames, passed, self._rough_score)
        has_depth = isinstance(self._seen, Evidence) and self.given < _DOUBTFUL
        for parts, step in product(("pose", "depth", "pose and depth") if has_depth else ("pose",), (-1, 1)):
            detail = f"each image fits the {parts} of the frame {'before' if step < 0 else 'after'} it"
            early, late = ("[1:]", "[:-1]") if step < 0 else ("[:-1]", "[1:]")
            lists = ("images", "depths", "poses") if isinstance(self._seen, Evidence) else ("images", "poses")
            fix = ", ".join(f"{name}={name}{late if name[:-1] in parts else early}" for name in lists)
            yield Mistake("frames shifted", detail, ("frames", parts, step), fix)

    def _score(self, frames: Frames) -> float:
        if isinstance(seen := self._seen, Features):
            return seen.score(frames)
        return seen.score(*visible(Depth(*frames), seen.x, seen.y))

    def _rough_score(self, correction: tuple[Any, ...]) -> float:
        frames = reread(self._frames, correction)
        if isinstance(seen := self._seen, Features):
            return seen.score(frames)
        return seen.score(*Depth(*frames).probe(seen.x[_QUICK], seen.y[_QUICK]), (1, 2), _QUICK)


def corrected_frames(
    frames: Frames, correction: tuple[Any, ...], origin: Provenance, is_swapped: bool
) -> Frames | None:
    if correction[0] == "frames":
        return _shifted(frames, origin, is_swapped, *correction[1:])
    return reread(frames, correction)


def _shifted(frames: Frames, origin: Provenance, is_swapped: bool, parts: str, step: int) -> Frames | None:
    """Return the frames with the 'pose', the 'depth' or both of those `step` further on, or None if there are none."""
    if not isinstance(origin.dataset, PosedPairs) or not origin.files:
        return None
    others = []
    for other in origin.dataset.frames_beside(origin.number, step):
        if other is None or ("depth" in parts and other.depth is None):
            return None
        others.append(origin.dataset.open_frame(other))
    if is_swapped:
        others.reverse()
    for part in parts.split(" and "):
        frames = borrowing(frames[0], others[0], part), borrowing(frames[1], others[1], part)
    return frames
