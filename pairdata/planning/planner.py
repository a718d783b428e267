"""Settling a sample's geometry: describe a pair, jitter it, and search for windows."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..datasets.base import Request
from ..datasets.pairs import describe
from ..errors import DataError
from ..transforms.base import Transform
from ..transforms.core.arrays import Size
from ..transforms.core.randomness import Rng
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
    """How a loader jitters image 2, and cuts both."""

    scale: Transform
    distort: Transform
    crop: Size | None
    search: Search
    n_samples: int


def plan_windows(dataset: Any, index: int, request: Request, recipe: Recipe) -> tuple[Pair, float | None] | None:
    """The pair with both views cut to the crop, and their overlap; None if no draw of the jitter has a window."""
    rng = request.rng
    for _ in range(_REDRAWS):
        pair = describe(dataset, index, request).jittered(recipe.scale, rng).jittered(recipe.distort, rng)
        _check_carried_maps(pair, request)
        if recipe.crop is None:
            return pair, None
        if pair.has_only_cameras:
            return _without_truth(pair, recipe.crop, recipe, rng), math.nan
        if chosen := recipe.search.choose_windows(pair, recipe.crop, recipe.n_samples, rng):
            return chosen
    return None


def _check_carried_maps(pair: Pair, request: Request) -> None:
    for key in request.maps:
        label = carried_label(key)
        if label.kind not in dict(pair.views[label.view].maps):
            raise DataError(f"it has no {key!r} to carry, as a key of get_pair's dict or a column of its table")


def _without_truth(pair: Pair, crop: Size, recipe: Recipe, rng: Rng) -> Pair:
    """Windows for cameras alone. The scene is taken for a wall where their axes meet, or else for far away."""
    first, second = cameras = [frame.camera for frame in pair.frames or ()]
    guess, inverse_depth = second.pinhole_from(first), np.nan_to_num(1 / meeting_depths(cameras)[0])
    wall = guess[:, :3] + np.outer(guess[:, 3], (0, 0, inverse_depth))
    same_place = resizing(pair.view1.original_size, pair.view2.original_size)
    for matrix, search in ((wall, recipe.search), (same_place, recipe.search), (same_place, WholeView())):
        guessed = Pair(pair.view1, pair.view2, Homography(matrix))
        if np.linalg.cond(matrix) < 1e12 and (chosen := search.choose_windows(guessed, crop, recipe.n_samples, rng)):
            break
    return pair.with_views(*chosen.pair.views)  # type: ignore[union-attr]  # Whole views can always be had.


def blank_pair(size: Size, like: Pair | None) -> Pair:
    """Black images with no truth. They keep the carried maps of `like`, for their types."""
    blank = View.of(Blank(size)).but(usable=np.zeros((1, 1), bool))
    first, second = (blank, blank) if like is None else (blank.but(maps=view.maps) for view in like.views)
    return Pair(first, second, Truth())
