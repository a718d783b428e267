"""Quarter turns, which move whole pixels and so blur nothing."""

import numpy as np

from ..base import Transform, transform
from ..core import arguments as check
from ..core.arrays import Size
from ..core.randomness import Rng
from ..rendering.view import View


@transform
class QuarterTurn(Transform):
    """Turn the image by a multiple of 90 degrees. Its labels and its camera turn with it.

    Args:
        to: 'random' draws one of the four orientations. 'crop' turns the image clockwise if it is a portrait and the
            loader's crop is a landscape, or the reverse, so that few of its pixels are wasted.

    Example:
        >>> pairs = TransformedPairs(auto_pairs(DemoImages(2)), both=QuarterTurn("crop"))
        >>> PairLoader(pairs, crop=(96, 64), search="WholeView('cover')")[0]["img1"].shape
        torch.Size([3, 96, 64])
    """

    to: str = "random"

    def __post_init__(self) -> None:
        check.one_of("QuarterTurn: to", self.to, ("random", "crop"))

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
