"""Loaders for well-known ways of training."""

import os
from collections.abc import Callable
from typing import Any

from ..datasets.demo import DemoImages
from ..datasets.images import ImgFolder
from ..datasets.synthetic import SyntheticPairDataset, TransformedPairs, auto_pairs
from ..loading.base import Loader, is_loader
from ..loading.loader import PairLoader
from ..planning.windows import BestWindow, SameWindow
from .skew import SkewFreePairs


def r2d2(data: Any = None, **options: Any) -> PairLoader:
    """192 px crops at one scale, with `aflow` and `mask`: the reference recipe."""
    recipe: dict[str, Any] = {
        "scale": "RandomScale(256,1024,can_upscale=True)",
        "distort": "ColorJitter(0.2,0.2,0.2,0.1)",
        "crop": 192,
    }
    return PairLoader(_pairs(data, auto_pairs), **recipe | options)


def lightglue(data: Any = None, **options: Any) -> PairLoader:
    """640 x 480 pairs under two homographies and strong changes of light, for `match_keypoints` or `to_gluefactory`."""
    light = (
        "RandomGamma(), ColorJitter(0.3,0.3,0.3,0.05), RandomApply(RandomBlur(), 0.3), RandomApply(RandomShade(), 0.3)"
    )
    jitter = f"RandomHomography(0.6, 30), {light}, GaussianNoise((0, 6))"
    pairs = SkewFreePairs(_pairs(data, SyntheticPairDataset), jitter, first=jitter, both="Scale(480)")
    recipe: dict[str, Any] = {
        "crop": (480, 640),
        "search": BestWindow(match_scale=False),
        "what": "aflow visible aflow21 visible21 homography",
    }
    return PairLoader(pairs, **recipe | options)


def raft(data: Any = None, **options: Any) -> PairLoader:
    """496 x 368 windows at one place in both frames, for `to_raft`. Single images get made-up motion."""
    motion = "RandomAffine(4, 0.03, 1.06, 2), RandomElastic(0.008), RandomOccluders(6, motion=0.04)"
    pairs = _pairs(data, lambda images: SyntheticPairDataset(images, "Scale(448)", motion))
    both = "RandomScale(0.87, 1.5, ar=1.15, can_upscale=True), RandomFlip(0.5, 0.1), ColorJitter(0.4,0.4,0.4,0.15)"
    distort = "RandomApply(ColorJitter(0.2,0.2,0.2,0.05), 0.2), RandomErasing()"
    recipe: dict[str, Any] = {"crop": (368, 496), "search": SameWindow(), "distort": distort, "what": "flow mask"}
    return PairLoader(TransformedPairs(pairs, both=both), **recipe | options)


def as_loader(given: Any, crop: Any = None) -> Loader:
    """A loader as it is; pairs in a plain loader with that crop; single images in the reference recipe."""
    if is_loader(given):
        return given
    return PairLoader(given, crop) if hasattr(given, "get_pair") else r2d2(given)


def _pairs(data: Any, from_images: Callable[[Any], Any]) -> Any:
    data = (
        DemoImages()
        if data is None
        else ImgFolder(data, recursive=True)
        if isinstance(data, str | os.PathLike)
        else data
    )
    return data if hasattr(data, "get_pair") else from_images(data)
