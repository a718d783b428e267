"""Loaders for well-known ways of training."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..datasets.base import Request
from ..datasets.images import ImgFolder
from ..datasets.synthetic.demo import DemoImages
from ..datasets.synthetic.pairs import SyntheticPairDataset, TransformedPairs, auto_pairs
from ..loading.base import Loader, is_loader
from ..loading.loader import PairLoader
from ..planning.windows import BestWindow
from ..transforms.geometry.matrices import about_centre
from ..transforms.rendering.view import View
from ..truth.frame import Frame
from ..truth.pair import Pair


def r2d2(data: Any = None, **options: Any) -> PairLoader:
    """192 px crops at one scale, with `aflow` and `mask`: the reference recipe."""
    recipe: dict[str, Any] = {
        "scale": "RandomScale(256,1024,can_upscale=True)",
        "distort": "ColorJitter(0.2,0.2,0.2,0.1)",
        "crop": 192,
    }
    return PairLoader(pairs_from(data, auto_pairs), **recipe | options)


def lightglue(data: Any = None, **options: Any) -> PairLoader:
    """640 x 480 pairs under two homographies and strong changes of light, for `match_keypoints` or `to_gluefactory`."""
    light = (
        "RandomGamma(), ColorJitter(0.3,0.3,0.3,0.05), RandomApply(RandomBlur(), 0.3), RandomApply(RandomShade(), 0.3)"
    )
    jitter = f"RandomHomography(0.6, 30), {light}, GaussianNoise((0, 6))"
    pairs = SkewFreePairs(pairs_from(data, SyntheticPairDataset), jitter, first=jitter, both="Scale(480)")
    recipe: dict[str, Any] = {
        "crop": (480, 640),
        "search": BestWindow(match_scale=False),
        "what": "aflow visible aflow21 visible21 homography",
    }
    return PairLoader(pairs, **recipe | options)


def as_loader(given: Any, crop: Any = None) -> Loader:
    """A loader as it is; pairs in a plain loader with that crop; single images in the reference recipe."""
    if is_loader(given):
        return given
    return PairLoader(given, crop) if hasattr(given, "get_pair") else r2d2(given)


def pairs_from(data: Any, from_images: Callable[[Any], Any]) -> Any:
    data = (
        DemoImages()
        if data is None
        else ImgFolder(data, recursive=True)
        if isinstance(data, str | os.PathLike)
        else data
    )
    return data if hasattr(data, "get_pair") else from_images(data)


class SkewFreePairs(TransformedPairs):
    """`TransformedPairs`, except that a sample which is to have a K is sheared until that has no skew."""

    def describe_pair(self, i: int, request: Request) -> Pair:
        pair = super().describe_pair(i, request)
        if not request.pinhole or pair.frames is None:
            return pair
        return pair.with_views(*map(_without_skew, pair.views, pair.frames))


def _without_skew(view: View, frame: Frame) -> View:
    if (matrix := view.view_from_original.matrix) is None:  # After an elastic warp there is no K.
        return view
    # The projection is K @ R. Its second row, less the part along the third, is fy times the camera's downward axis;
    # and the first row has as much of that axis as K has skew.
    first, second, third = matrix @ frame.camera.intrinsics
    down = second - (second @ third) / (third @ third) * third
    lean = (first @ down) / (down @ down)
    zoom = 1 + abs(lean) * view.size[1] / view.size[0]  # Just enough that the shear brings in no fill.
    return view.warped(about_centre(np.array([[zoom, -zoom * lean, 0], [0, zoom, 0], [0, 0, 1]]), view.size))
