"""Settling the geometry of a sample with several views: jitter each view, and make it cover the crop."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import Literal, NamedTuple, get_args

import numpy as np

from ..errors import DataError
from ..transforms.base import Transform
from ..transforms.chain import apply_to_all
from ..transforms.core.arrays import Size
from ..transforms.core.randomness import Rng
from ..transforms.core.user_code import users_bugs
from ..transforms.geometric.turns import turned_to_crop
from ..transforms.geometry.matrices import scaling
from ..transforms.rendering.view import View
from ..truth.frame import Frame
from ..truth.labels import Link
from ..truth.poses import crop_camera
from ..truth.views import Views
from .plan import SampleSpec
from .probes import Window
from .windows import WholeView

LinkPattern = Literal["first", "next", "all"]
LINK_PATTERNS = get_args(LinkPattern)
OCCLUDERS_REFUSED = "RandomOccluders works on pairs, and not in a MultiViewLoader. Remove it from the transforms."

_COVER = WholeView("cover")


@dataclass(frozen=True)
class ViewsSpec(SampleSpec):
    """What the samples of a `MultiViewLoader` hold."""

    links: str = "first"
    tracks: int = 0


class ViewsRecipe(NamedTuple):
    shared: Transform
    distort: Transform
    crop: Size
    centre: str


@lru_cache(maxsize=256)
def links_among(count: int, pattern: str) -> tuple[Link, ...]:
    """Return the ordered pairs of `count` views that get labels."""
    if pattern == "first":
        return tuple(Link(0, other) for other in range(1, count))
    all_links = tuple(Link(view, other) for view, other in permutations(range(count), 2))
    if pattern == "all":
        return all_links
    return tuple(link for link in all_links if abs(link.view - link.other) == 1)


def cropped_views(scene: Views, recipe: ViewsRecipe, rng: Rng) -> Views:
    """Return the views, jittered and then cut to the crop."""
    with_shared_jitter = apply_to_all(recipe.shared, scene.views, rng)
    views = [recipe.distort.apply(view, rng) for view in with_shared_jitter]
    if any(view.sprites for view in views):
        with users_bugs():
            raise ValueError(OCCLUDERS_REFUSED)
    frames: Sequence[Frame | None] = scene.frames or [None] * len(views)
    cropped = []
    for view, frame in zip(views, frames, strict=True):
        view = turned_to_crop(view, recipe.crop)
        left, top, width, height = _window(view, frame, recipe)
        cropped.append(view.warped(scaling(recipe.crop[0] / width, recipe.crop[1] / height, left, top), recipe.crop))
    return scene.with_views(*cropped)


def _window(view: View, frame: Frame | None, recipe: ViewsRecipe) -> Window:
    """Return the largest window of the crop's aspect ratio that has the wanted centre."""
    if recipe.centre == "image" or frame is None:
        return _COVER.window(view.size, recipe.crop)
    centre = crop_camera(view, frame).intrinsics[:2, 2] + 0.5  # This is measured from the view's corner.
    room = 2 * np.minimum(centre, view.size - centre)
    if not (room >= 1).all():
        raise DataError(
            "a view cannot be centred, since its principal point is outside the image, or since the view no longer "
            "has a pinhole camera. Pass centre='image', or use milder transforms."
        )
    size = np.multiply(recipe.crop, (room / recipe.crop).min())
    left, top = (centre - size / 2).tolist()
    return left, top, float(size[0]), float(size[1])
