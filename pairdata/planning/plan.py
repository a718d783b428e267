"""A plan: everything about a sample but its pixels."""

from dataclasses import dataclass
from typing import Any

from ..transforms.core.plain import Plain, is_same, summary
from ..transforms.core.randomness import Fork
from ..truth.pair import Pair


@dataclass(frozen=True)
class Output:
    """What a loader's samples hold: the keys besides the images, which pixels count as valid, and the norm."""

    what: tuple[str, ...]
    valid: str
    norm: Any
    carry: tuple[tuple[str, str], ...] = ()  # Further maps, and how each is resampled.


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Plain):
    """The files, warps, effects and truth of one sample. It can be printed, compared and pickled.

    `index`, `name`, `source` and `scene` are as in a sample, and `overlap` is None if no windows were searched.
    """

    index: int
    name: str
    source: str
    overlap: float | None
    pair: Pair
    output: Output
    norm_forks: tuple[Fork, ...] = ()  # The randomness for a user's norm, for each image.
    scene: str = ""
    labelled_by: str = ""  # The model whose estimates are the labels, if they are no ground truth.

    def __eq__(self, other: object) -> bool:
        return is_same(self, other)

    def __repr__(self) -> str:
        lines = [f"Plan of pair {self.index} ({self.source} {self.name}), overlap {self.overlap}"]
        for key, view in zip(("img1", "img2"), self.pair.views, strict=True):
            lines += [f"  {key}: {view.size[0]} x {view.size[1]} of {view.source!r}", f"    {view.view_from_source!r}"]
            lines += [f"    {summary(part)}" for part in (*view.sprites, *view.steps)]
        return "\n".join([*lines, f"  truth: {self.pair.truth!r}", f"  {self.output!r}"])
