"""Loaders that follow well-known training recipes."""

import os
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from ..datasets.base import Request
from ..datasets.images import ImgFolder
from ..datasets.synthetic.demo import DemoImages
from ..datasets.synthetic.pairs import SyntheticPairDataset, TransformedPairs, auto_pairs
from ..errors import StrPath
from ..loading.base import Loader, is_loader
from ..loading.loader import PairLoader, PairLoaderOptions
from ..planning.windows import BestWindow, WholeView
from ..transforms.geometry.matrices import about_centre
from ..transforms.rendering.view import View
from ..truth.frame import Frame
from ..truth.pair import Pair
from ..types import ImageSource, PairSource

RecipeData = PairSource | ImageSource | StrPath | None


def r2d2(data: RecipeData = None, **options: Unpack[PairLoaderOptions]) -> PairLoader:
    """Make a loader for keypoint detectors and descriptors, in the manner of R2D2.

    Image 2 is rescaled at random and has its colours jittered. Both crops are 192 x 192 pixels, and show the scene at
    the same scale.

    Args:
        data: A pair dataset, an image dataset, or a folder of images, which is searched recursively. Single images are
            made into synthetic pairs. The default is `DemoImages()`.
        **options: Arguments of `PairLoader`, such as `crop` or `seed`, which override the recipe's own.

    Returns:
        A `PairLoader` whose samples have `img1`, `img2`, `aflow` and `mask`.

    Example:
        >>> from pairdata import recipes
        >>> recipes.r2d2("photos", seed=0)[0]["aflow"].shape
        (2, 192, 192)
    """
    recipe: PairLoaderOptions = {
        "scale": "RandomScale(256,1024,can_upscale=True)",
        "distort": "ColorJitter(0.2,0.2,0.2,0.1)",
        "crop": 192,
    }
    return PairLoader(pairs_from(data, auto_pairs), **(recipe | options))


def lightglue(data: RecipeData = None, **options: Unpack[PairLoaderOptions]) -> PairLoader:
    """Make a loader for sparse matchers such as LightGlue, for use with `match_keypoints` or `to_gluefactory`.

    Each image gets its own homography and strong changes of light. The crops are (height, width) = (480, 640). If
    `what` asks for cameras, the views are sheared so that K has no skew.

    Args:
        data: As in `r2d2`.
        **options: Arguments of `PairLoader`, such as `crop` or `seed`, which override the recipe's own.

    Returns:
        A `PairLoader` whose samples have the images, `aflow`, `visible`, `aflow21`, `visible21` and `homography`.

    Example:
        >>> from pairdata import recipes
        >>> sample = recipes.lightglue("photos", crop=(120, 160), seed=0)[0]
        >>> sample["aflow21"].shape, sample["homography"].shape
        ((2, 120, 160), (3, 3))
    """
    light = (
        "RandomGamma(), ColorJitter(0.3,0.3,0.3,0.05), RandomApply(RandomBlur(), 0.3), RandomApply(RandomShade(), 0.3)"
    )
    jitter = f"RandomHomography(0.6, 30), {light}, GaussianNoise((0, 6))"
    pairs = SkewFreePairs(pairs_from(data, SyntheticPairDataset), jitter, first=jitter, both="Scale(480)")
    recipe: PairLoaderOptions = {
        "crop": (480, 640),
        "search": BestWindow(match_scale=False),
        "what": "aflow visible aflow21 visible21 homography",
    }
    return PairLoader(pairs, **(recipe | options))


def dense(data: RecipeData = None, *, swap: float = 0.5, **options: Unpack[PairLoaderOptions]) -> PairLoader:
    """Make a loader for dense matchers such as RoMa and UFM, with flow and covisibility in both directions.

    Each batch has one of five aspect ratios, from (height, width) = (336, 588) to (588, 336), with sides that are
    multiples of 14. Each image is scaled to cover the crop, and its middle is taken.

    Args:
        data: As in `r2d2`.
        swap: The probability of exchanging the two images, for pairs that have labels in both directions.
        **options: Arguments of `PairLoader`, such as `crop` or `seed`, which override the recipe's own.

    Returns:
        A `PairLoader` whose samples have the images, `aflow`, `visible` and `occlusion_known`, and the same three maps
        from image 2 to image 1, whose keys end in 21.

    Example:
        >>> from pairdata import recipes
        >>> sample = recipes.dense(seed=0)[0]
        >>> [side % 14 for side in sample["occlusion_known"].shape]
        [0, 0]
    """
    light = "ColorJitter(0.2,0.2,0.2,0.05)"
    pairs = pairs_from(data, lambda images: SyntheticPairDataset(images, distort="RandomHomography(0.4, 20)"))
    recipe: PairLoaderOptions = {
        "crop": [(448, 448), (392, 518), (336, 588), (518, 392), (588, 336)],
        "search": WholeView("cover"),
        "what": "aflow visible occlusion_known aflow21 visible21 occlusion_known21",
    }
    return PairLoader(TransformedPairs(pairs, light, first=light, swap=swap), **(recipe | options))


def as_loader(given: Any, crop: Any = None) -> Loader:
    """Return a loader unchanged, a pair dataset in a plain loader with that crop, and images in the `r2d2` recipe."""
    if is_loader(given):
        return given
    if hasattr(given, "get_pair"):
        return PairLoader(given, crop)
    return r2d2(given)


def pairs_from(data: Any, from_images: Callable[[Any], Any]) -> Any:
    """Return a recipe's `data` as a pair dataset. `from_images` makes the pairs if `data` holds single images."""
    if is_loader(data):
        raise TypeError("a recipe takes datasets, or a Mix of them, but not loaders. Mix the recipes' loaders instead.")
    if data is None:
        data = DemoImages()
    elif isinstance(data, str | os.PathLike):
        data = ImgFolder(data, recursive=True)
    if hasattr(data, "get_pair"):
        return data
    return from_images(data)


class SkewFreePairs(TransformedPairs):
    """`TransformedPairs` whose views are sheared so that K has no skew, if the sample is to have a K."""

    def describe_pair(self, i: int, request: Request) -> Pair:
        pair = super().describe_pair(i, request)
        if not request.pinhole or pair.frames is None:
            return pair
        return pair.with_views(*map(_without_skew, pair.views, pair.frames))


def _without_skew(view: View, frame: Frame) -> View:
    """Return the view, sheared so that its K has no skew."""
    matrix = view.view_from_original.matrix
    if matrix is None:  # After an elastic warp there is no K.
        return view
    # The projection is K @ R. Its second row, less the part along the third row, is fy times the camera's downward
    # axis. The first row's part along that axis is the skew of K.
    first_row, second_row, third_row = matrix @ frame.camera.intrinsics
    down = second_row - (second_row @ third_row) / (third_row @ third_row) * third_row
    shear = (first_row @ down) / (down @ down)
    width, height = view.size
    zoom = 1 + abs(shear) * height / width  # This zoom is just enough for the shear to bring in no fill.
    correction = np.array([[zoom, -zoom * shear, 0], [0, zoom, 0], [0, 0, 1]])
    return view.warped(about_centre(correction, view.size))
