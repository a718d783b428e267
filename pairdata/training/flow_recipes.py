"""Loaders for flow and stereo networks, which take one window at the same place in both images."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from ..datasets.synthetic.pairs import SyntheticPairDataset, TransformedPairs
from ..errors import warn
from ..loading.loader import PairLoader, PairLoaderOptions
from ..planning.windows import SameWindow
from ..transforms.core import arguments as check
from ..transforms.geometry.matrices import pixel_grid
from ..truth.pair import Pair
from ..types import PairSource
from .recipes import RecipeData, pairs_from

# Rectified pairs may be this many pixels apart vertically. Real rigs leave a few pixels, and some trainers add a few.
_MAX_VERTICAL_MOTION = 8
_COLOUR = "ColorJitter(0.4,0.4,0.4,0.15)"
_SECOND_IMAGE = "RandomApply(ColorJitter(0.2,0.2,0.2,0.05), 0.2), RandomErasing()"


def raft(
    data: RecipeData = None,
    *,
    zoom: float | Sequence[float] = (0.87, 1.5),
    flip: bool | Sequence[float] = True,
    **options: Unpack[PairLoaderOptions],
) -> PairLoader:
    """Make a loader for optical flow networks such as RAFT, for use with `to_raft`.

    Both frames are zoomed, flipped and colour-jittered together, and cropped at the same place to
    (height, width) = (368, 496). Rectangles of image 2 are erased at random.

    Args:
        data: As in `r2d2`.
        zoom: A range (low, high) of zoom factors, or one fixed factor. These are not logarithms, as RAFT's scales are.
            An image that is then smaller than the crop is enlarged to fit.
        flip: The probabilities of a (left-right, top-bottom) flip. True means (0.5, 0.1), and False means no flips.
        **options: Arguments of `PairLoader`, such as `crop` or `seed`, which override the recipe's own.

    Returns:
        A `PairLoader` whose samples have `img1`, `img2`, `flow` and `mask`.

    Example:
        >>> from pairdata import PairList, recipes
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> sample = recipes.raft(pairs, zoom=2, flip=False, seed=0)[0]
        >>> sample["flow"].shape, round(float(sample["flow"][0].mean()))
        ((2, 368, 496), -16)
    """
    motion = "RandomAffine(4, 0.03, 1.06, 2), RandomElastic(0.008), RandomOccluders(6, motion=0.04)"
    left_right, top_bottom = _flip_probabilities(flip, (0.5, 0.1))
    both = f"{_zoom_spec(zoom)}, RandomFlip({left_right}, {top_bottom}), {_COLOUR}"
    pairs = pairs_from(data, lambda images: SyntheticPairDataset(images, "Scale(448)", motion))
    return _loader(TransformedPairs(pairs, both=both), (368, 496), options)


def stereo(
    data: PairSource,
    *,
    zoom: float | Sequence[float] = (0.87, 1.32),
    flip: bool | Sequence[float] = True,
    **options: Unpack[PairLoaderOptions],
) -> PairLoader:
    """Make a loader for stereo networks. The pairs stay rectified, with the left image first.

    Both images are zoomed, flipped and colour-jittered together, and cropped at the same place to
    (height, width) = (320, 720). The recipe warns if the first pair is not rectified.

    Args:
        data: A dataset of rectified pairs, such as `KittiStereo(folder)`.
        zoom: As in `raft`.
        flip: The probabilities of a (left-right, top-bottom) flip. True means (0.5, 0), and False means no flips. A
            left-right flip also swaps the views. So it happens only if the right view has ground truth, and if the same
            maps are carried for both views.
        **options: Arguments of `PairLoader`, such as `crop` or `seed`, which override the recipe's own.

    Returns:
        A `PairLoader` whose samples have `img1`, `img2`, `flow` and `mask`. The disparity is `-flow[0]`.

    Example:
        >>> from pairdata import PairList, recipes
        >>> sample = recipes.stereo(PairList("stereo.csv"), zoom=1, crop=(64, 128), seed=0)[0]
        >>> disparity = -sample["flow"][0]
        >>> float(disparity.mean())
        8.0
    """
    if not hasattr(data, "get_pair"):
        raise TypeError(f"stereo takes a dataset of rectified pairs, such as KittiStereo(folder); got {data!r:.80}")
    left_right, top_bottom = _flip_probabilities(flip, (0.5, 0))
    both = f"{_zoom_spec(zoom)}, RandomFlip(0, {top_bottom}), {_COLOUR}"
    loader = _loader(TransformedPairs(data, both=both, mirror=left_right), (320, 720), options)
    if not len(loader):
        return loader
    first_plan = loader.with_seed(0).plan(0)
    rise = _vertical_motion(first_plan.pair)
    if rise > _MAX_VERTICAL_MOTION:
        warn(
            f"the first pair is not rectified: its matches are up to {rise:.0f} px higher or lower. "
            "Check that the dataset holds stereo pairs. "
            "`scale` and `distort` move image 2 alone, so keep them to colour, and resize by `zoom`."
        )
    return loader


def _vertical_motion(pair: Pair) -> float:
    """Return the largest vertical flow of the pair in pixels, measured at every fourth pixel."""
    x, y = np.broadcast_arrays(*pixel_grid(pair.view1.size))
    x, y = x[::4, ::4], y[::4, ::4]
    _, y2 = pair.probe(x, y)
    return float(np.nanmax(np.abs(y2 - y), initial=0))


def _zoom_spec(zoom: Any) -> str:
    low, high = check.fixed_or_interval("zoom (factors, not their logarithms)", zoom, 0.05, 20)
    aspect_ratio = 1 if low == high else 1.15  # A fixed zoom stretches nothing.
    return f"RandomScale({low}, {high}, ar={aspect_ratio}, can_upscale=True)"


def _flip_probabilities(flip: Any, default: tuple[float, float]) -> tuple[float, float]:
    if isinstance(flip, bool):
        return default if flip else (0, 0)
    if not check.is_sequence(flip) or len(flip) != 2:
        raise TypeError(f"flip must be True, False or the probabilities (left-right, top-bottom), got {flip!r}")
    return check.number("flip", flip[0], 0, 1), check.number("flip", flip[1], 0, 1)


def _loader(pairs: Any, crop: tuple[int, int], options: PairLoaderOptions) -> PairLoader:
    recipe: PairLoaderOptions = {"crop": crop, "search": SameWindow(), "distort": _SECOND_IMAGE, "what": "flow mask"}
    return PairLoader(pairs, **(recipe | options))
