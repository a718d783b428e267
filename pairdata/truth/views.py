"""The views of one sample, with their cameras and the ground truth between any two. No pixel has been read yet."""

from dataclasses import dataclass, replace
from typing import Self

from ..transforms.core.plain import Plain, lazy
from ..transforms.geometry.matrices import IDENTITY
from ..transforms.rendering.view import View
from .base import Truth
from .chained import Chained
from .depth import Depth
from .frame import Frame
from .homography import Homography
from .pair import Pair


@dataclass(frozen=True, repr=False)
class Views(Plain):
    """Any number of views of one scene. A subclass says what is known between two of them.

    A `Pair` has the same `views`, `frames`, `between` and `pair`, so a plan can hold either.
    """

    views: tuple[View, ...]
    frames: tuple[Frame, ...] | None = None  # The camera and depth of each view, if the scene has cameras.

    def between(self, i: int, j: int) -> Truth:
        """Return the ground truth from the original image of view i to that of view j."""
        raise NotImplementedError

    def pair(self, i: int, j: int) -> Pair:
        """Return views i and j, with their cameras and the ground truth from i to j."""
        frames = None if self.frames is None else (self.frames[i], self.frames[j])
        return Pair(self.views[i], self.views[j], self.between(i, j), frames)

    def with_views(self, *views: View) -> Self:
        """Return the same scene, seen through views that have been warped or given effects."""
        return replace(self, views=views)


class PosedViews(Views):
    """Views whose ground truth follows from depth and cameras."""

    frames: tuple[Frame, ...]

    def between(self, i: int, j: int) -> Truth:
        return Depth(self.frames[i], self.frames[j])


class WarpedViews(Views):
    """Views of one photograph. The ground truth between them follows from their warps alone."""

    def between(self, i: int, j: int) -> Truth:
        return Homography(IDENTITY)


@dataclass(frozen=True, repr=False, kw_only=True)
class ClipViews(Views):
    """Frames of a clip, with the stored ground truth of each step. The views are `gap` steps apart."""

    steps: tuple[Truth, ...]
    steps_back: tuple[Truth, ...]
    gap: int

    @lazy
    def _chains(self) -> dict[tuple[int, int], Truth]:
        """Return the cache of the ground truth between two frames. Chains from one frame share their first steps."""
        return {}

    def between(self, i: int, j: int) -> Truth:
        start, end = i * self.gap, j * self.gap
        direction = 1 if start < end else -1
        for place in range(start + direction, end + direction, direction):
            if (start, place) not in self._chains:
                step = self.steps[place - 1] if direction > 0 else self.steps_back[place]
                before = self._chains.get((start, place - direction))
                self._chains[start, place] = step if before is None else Chained(before, step)
        return self._chains[start, end]
