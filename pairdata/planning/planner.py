"""The planning of a sample's geometry: describe a pair, jitter it, and search for windows."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..datasets.base import Request
from ..datasets.pairs import describe
from ..errors import DataError
from ..transforms.base import Transform
from ..transforms.core.arrays import Size
from ..transforms.core.randomness import Rng
from ..transforms.geometric.turns import turned_to_crop
from ..transforms.geometry.camera import meeting_depths
from ..transforms.geometry.matrices import resizing
from ..transforms.rendering.pixels import Blank
from ..transforms.rendering.view import View
from ..truth.base import Truth
from ..truth.homography import Homography
from ..truth.labels import carried_label
from ..truth.pair import Pair
from .windows import Search, WholeView

_REDRAWS = 4


class Recipe(NamedTuple):
    """How a loader jitters image 2, and crops both images."""

    scale: Transform
    distort: Transform
    crop: Size | None
    search: Search
    n_samples: int


def plan_windows(dataset: Any, index: int, request: Request, recipe: Recipe) -> tuple[Pair, float | None] | None:
    """Return the pair with both views cut to the crop, and their overlap.

    The jitter is drawn again if no windows are found. Return None if all draws fail.
    """
    rng = request.rng
    for _ in range(_REDRAWS):
        pair = describe(dataset, index, request)
        pair = pair.jittered(recipe.scale, rng)
        pair = pair.jittered(recipe.distort, rng)
        _check_carried_maps(pair, request)
        if recipe.crop is None:
            is_unlabelled = pair.frames is None and not pair.truth.is_known
            return pair, math.nan if is_unlabelled else None
        if pair.view1.turns_to_crop or pair.view2.turns_to_crop:
            pair = pair.with_views(*(turned_to_crop(view, recipe.crop) for view in pair.views))
        if not pair.truth.is_known:
            return _without_truth(pair, recipe.crop, recipe, rng), math.nan
        chosen = recipe.search.choose_windows(pair, recipe.crop, recipe.n_samples, rng)
        if chosen is not None:
            return chosen
    return None


def _check_carried_maps(pair: Pair, request: Request) -> None:
    """Raise a DataError if the pair lacks a map that the loader is asked to carry."""
    for key in request.maps:
        label = carried_label(key)
        if label.kind not in dict(pair.views[label.view].maps):
            raise DataError(
                f"it has no {key!r} to carry. Provide that map as a key of get_pair's dict or as a column of the "
                "table, or remove it from `carry`."
            )


def _without_truth(pair: Pair, crop: Size, recipe: Recipe, rng: Rng) -> Pair:
    """Return a pair that has only cameras, or no ground truth at all, with both views cut to the crop.

    The search runs on a guessed homography. The scene is assumed to be a wall at the depth where the optical axes meet,
    or infinitely far if they do not meet. If that gives no windows, or there are no cameras, the search assumes that
    the images are aligned. No guess ever becomes a label.
    """
    aligned = resizing(pair.view1.original_size, pair.view2.original_size)
    # The last attempt takes the whole views, which always succeeds.
    attempts = [(aligned, recipe.search), (aligned, WholeView())]
    if pair.frames is not None:
        cameras = [frame.camera for frame in pair.frames]
        first, second = cameras
        projection = second.pinhole_from(first)
        inverse_depth = np.nan_to_num(1 / meeting_depths(cameras)[0])
        wall = projection[:, :3] + np.outer(projection[:, 3], (0, 0, inverse_depth))
        attempts.insert(0, (wall, recipe.search))
    for matrix, search in attempts:
        if np.linalg.cond(matrix) < 1e12:
            guessed = Pair(pair.view1, pair.view2, Homography(matrix))
            chosen = search.choose_windows(guessed, crop, recipe.n_samples, rng)
            if chosen is not None:
                break
    return pair.with_views(*chosen.pair.views)  # type: ignore[union-attr]


def blank_pair(size: Size, like: Pair | None) -> Pair:
    """Return a pair of black images with no ground truth. It keeps the carried maps of `like`, for their dtypes."""
    blank = View.of(Blank(size)).but(usable=np.zeros((1, 1), bool))
    if like is None:
        return Pair(blank, blank, Truth())
    return Pair(blank.but(maps=like.view1.maps), blank.but(maps=like.view2.maps), Truth())
