"""A plan: everything about a sample but its pixels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..transforms.core.plain import Plain, is_same
from ..transforms.core.printing import literal
from ..transforms.core.randomness import FrozenRng
from ..truth.labels import Label
from ..truth.pair import Pair
from ..truth.views import Views


class CarriedMap(NamedTuple):
    """A further map that is cut along with an image."""

    key: str
    label: Label
    method: str  # The method of resampling: 'nearest' or 'linear'.


@dataclass(frozen=True)
class SampleSpec:
    """What a loader's samples hold: the keys besides the images, which pixels count as valid, and the norm."""

    what: tuple[str, ...]
    valid: str
    norm: Any
    carry: tuple[CarriedMap, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Plain):
    """The files, warps, effects and ground truth of one sample, as `loader.plan(key)` returns them.

    A plan can be printed, compared and pickled. `loader.render(plan)` makes its sample.

    Attributes:
        index: The index of the pair that the sample shows.
        name: The names of the images, joined by " -> ".
        source: The name of the pair's dataset.
        overlap: The overlap of the windows, from 0 to 1. It is None if no windows were searched, and may be NaN if the
            pair has no pixel-wise ground truth.
        scene: The pair's scene.

    Example:
        >>> from pairdata import PairList, PairLoader
        >>> loader = PairLoader(PairList("pairs.csv"), crop=64, seed=0)
        >>> plan = loader.plan(0)
        >>> plan.name
        'a.png -> b.png'
        >>> loader.render(plan)["img1"].equal(loader[0]["img1"])
        True
    """

    index: int
    name: str
    source: str
    overlap: float | None
    views: Views | Pair
    output: SampleSpec
    norm_rngs: tuple[FrozenRng, ...] = ()  # The randomness for a user's norm, for each image.
    scene: str = ""
    labelled_by: str = ""  # The model whose estimates are the labels, if the labels are not ground truth.
    shrunk_to: int = 0  # If the pair comes from a pack that shrank its images, their longest side in pixels.
    track_seed: int = 0  # The seed that chooses the points of a sample's tracks.

    @property
    def pair(self) -> Pair:
        """The first two views, with the ground truth from the first to the second."""
        return self.views.pair(0, 1)

    def __eq__(self, other: object) -> bool:
        return is_same(self, other)

    def __repr__(self) -> str:
        lines = [f"Plan of pair {self.index} ({self.source} {self.name}), overlap {self.overlap}"]
        for number, view in enumerate(self.views.views, start=1):
            lines.append(f"  img{number}: {view.size[0]} x {view.size[1]} of {view.source!r}")
            lines.append(f"    {view.view_from_source!r}")
            lines += [f"    {literal(part, brief=True)}" for part in (*view.sprites, *view.steps)]
        lines.append(f"  truth: {self.pair.truth!r}")
        lines.append(f"  {self.output!r}")
        return "\n".join(lines)
