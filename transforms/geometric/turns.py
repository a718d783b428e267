"""Quarter turns, which move whole pixels and so blur nothing."""

from typing import Literal, get_args

import numpy as np

from ..base import Transform, transform
from ..core import arguments as check
from ..core.arrays import Size
from ..core.randomness import Rng
from ..rendering.view import View

TurnTarget = Literal["random", "crop"]


@transform
class QuarterTurn(Transform):
    """Rotate the image by a multiple of 90 degrees. Pixels move, and the labels and the camera follow.

    The rotation blurs nothing and cuts nothing off: after 90 or 270 degrees, the width and the height are swapped.

    Args:
        to: "random" draws 0, 90, 180 or 270 degrees with equal probability. "crop" draws nothing: it rotates a portrait
            image clockwise if the loader's crop is a landscape, and the reverse, so that the crop covers more of the
            image.

    Example:
        >>> from pairdata import DemoImages, PairLoader, QuarterTurn, SyntheticPairDataset, TransformedPairs
        >>> landscapes = SyntheticPairDataset(DemoImages(1), "Scale((96, 64))")  # 96 wide and 64 high.
        >>> pairs = TransformedPairs(landscapes, both=QuarterTurn("crop"))
        >>> sample = PairLoader(pairs, crop=(96, 64))[0]  # The crop is 96 high and 64 wide.
        >>> bool(sample["mask"].all())  # The rotated image fills the whole crop.
        True
    """

    to: TurnTarget = "random"

    def __post_init__(self) -> None:
        check.one_of("QuarterTurn: to", self.to, get_args(TurnTarget))

    def apply(self, view: View, rng: Rng) -> View:
        if self.to == "crop":
            return view.but(turns_to_crop=True)
        for _ in range(rng.integers(4)):
            view = _turned_clockwise(view)
        return view


def turned_to_crop(view: View, crop: Size) -> View:
    """Carry out a `QuarterTurn('crop')`, now that the crop is known."""
    width, height = view.size
    is_crossed = (width - height) * (crop[0] - crop[1]) < 0
    return _turned_clockwise(view) if view.turns_to_crop and is_crossed else view


def _turned_clockwise(view: View) -> View:
    width, height = view.size
    return view.warped(np.array([[0, -1, height - 1], [1, 0, 0], [0, 0, 1]], np.float64), (height, width))
