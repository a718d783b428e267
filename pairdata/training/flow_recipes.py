"""Loaders for flow and stereo networks, which take one window at the same place in both images."""

from typing import Any

import numpy as np

from ..datasets.synthetic.pairs import SyntheticPairDataset, TransformedPairs
from ..errors import warn
from ..loading.loader import PairLoader
from ..planning.windows import SameWindow
from ..transforms.core import arguments as check
from ..transforms.geometry.matrices import pixel_grid
from ..truth.pair import Pair
from .recipes import pairs_from

_MOST_RISE = 8  # Pixels. Real rigs leave a few, and some trainers add a few.
_COLOUR = "ColorJitter(0.4,0.4,0.4,0.15)"
_SECOND_IMAGE = "RandomApply(ColorJitter(0.2,0.2,0.2,0.05), 0.2), RandomErasing()"


def raft(data: Any = None, *, zoom: Any = (0.87, 1.5), flip: Any = True, **options: Any) -> PairLoader:
    """496 x 368 windows at one place in both frames, for `to_raft`. Single images get made-up motion.

    `zoom` is a range of factors; an image that is then smaller than the crop is enlarged to fit. `flip` is False, or
    the chances of a left-right and of a top-bottom flip: (0.5, 0.1).
    """
    motion = "RandomAffine(4, 0.03, 1.06, 2), RandomElastic(0.008), RandomOccluders(6, motion=0.04)"
    across, down = _chances(flip, (0.5, 0.1))
    both = f"{_zooming(zoom)}, RandomFlip({across}, {down}), {_COLOUR}"
    pairs = pairs_from(data, lambda images: SyntheticPairDataset(images, "Scale(448)", motion))
    return _loader(TransformedPairs(pairs, both=both), (368, 496), options)


def stereo(data: Any, *, zoom: Any = (0.87, 1.32), flip: Any = True, **options: Any) -> PairLoader:
    """720 x 320 windows of rectified pairs, which stay rectified with the left image first. Disparity is -flow[0].

    `zoom` and `flip` are as for `raft`, with chances of (0.5, 0). A left-right flip also swaps the views, and so
    happens only where the right one has truth, and the same maps are carried for both.
    """
    if not hasattr(data, "get_pair"):
        raise TypeError(f"stereo takes a dataset of rectified pairs, such as KittiStereo(folder); got {data!r:.80}")
    across, down = _chances(flip, (0.5, 0))
    both = f"{_zooming(zoom)}, RandomFlip(0, {down}), {_COLOUR}"
    loader = _loader(TransformedPairs(data, both=both, mirror=across), (320, 720), options)
    if len(loader) and (rise := _vertical_motion(loader.with_seed(0).plan(0).pair)) > _MOST_RISE:
        warn(
            f"the first pair is not rectified: its matches are up to {rise:.0f} px higher or lower. Is it stereo? "
            "`scale` and `distort` move image 2 alone, so keep them to colour, and resize by `zoom`."
        )
    return loader


def _vertical_motion(pair: Pair) -> float:
    x, y = (axis[::4, ::4] for axis in np.broadcast_arrays(*pixel_grid(pair.view1.size)))
    return float(np.nanmax(np.abs(pair.probe(x, y)[1] - y), initial=0))


def _zooming(zoom: Any) -> str:
    low, high = check.fixed_or_interval("zoom (factors, not their logarithms)", zoom, 0.05, 20)
    return f"RandomScale({low}, {high}, ar={1 if low == high else 1.15}, can_upscale=True)"


def _chances(flip: Any, usual: tuple[float, float]) -> tuple[float, float]:
    if isinstance(flip, bool):
        return usual if flip else (0, 0)
    if not check.is_sequence(flip) or len(flip) != 2:
        raise TypeError(f"flip must be True, False or the chances (left-right, top-bottom), got {flip!r}")
    return check.number("flip", flip[0], 0, 1), check.number("flip", flip[1], 0, 1)


def _loader(pairs: Any, crop: tuple[int, int], options: dict[str, Any]) -> PairLoader:
    recipe: dict[str, Any] = {"crop": crop, "search": SameWindow(), "distort": _SECOND_IMAGE, "what": "flow mask"}
    return PairLoader(pairs, **recipe | options)
