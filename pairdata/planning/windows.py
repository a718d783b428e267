"""The strategies that `PairLoader(search=...)` takes."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..transforms.core import arguments as check
from ..transforms.core.arrays import Size
from ..transforms.core.randomness import Rng
from ..transforms.geometry.matrices import scaling
from ..transforms.rendering.view import View
from ..transforms.spec import parse
from ..truth.pair import Pair
from .probes import Anchor, Window, evidence, surveyed_scales

Fit = Literal["pad", "cover", "stretch"]

_USUAL_SCALE = 5
_TRIES_PER_SAMPLE = 50
_DISPLACEMENTS = 6


class Choice(NamedTuple):
    """The result of a window search."""

    pair: Pair  # Both views are cut to the crop.
    overlap: float


class Search:
    """Base of the strategies that choose a window in each view."""

    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        """Internal. Cut both views to `crop`, or return None if no pair of windows is suitable."""
        raise NotImplementedError


@dataclass(frozen=True)
class BestWindow(Search):
    """The default `search` of `PairLoader`, for keypoints and matching: crop both images around the same content.

    It centres the loader's `n_samples` pairs of windows on random matches, and keeps the pair that overlaps most. The
    overlap is the smaller of two fractions: the part of window 1 that lands in window 2, and the part of window 2 that
    is hit. With sparse matches, the windows that hold the most matches win.

    Args:
        match_scale: Whether to size the windows so that both crops show the scene at the same scale. If false, the
            crops keep the zoom between the two images.
        overlap: A range (low, high) within 0 to 1. Window 2 is then displaced, so that the overlap comes near a value
            drawn from this range. By default the overlap is as large as possible.
        max_scale: The largest zoom factor between the images, from 1.01 to 100. Matches where one image is zoomed in
            further are skipped. Raise this limit for aerial and zoom pairs.

    Example:
        >>> from pairdata import BestWindow, PairList, PairLoader
        >>> search = BestWindow(overlap=(0.5, 0.5))
        >>> sample = PairLoader(PairList("pairs.csv"), crop=64, search=search, what="overlap", seed=0)[0]
        >>> round(sample["overlap"], 1)
        0.5
    """

    match_scale: bool = True
    overlap: tuple[float, float] | None = None
    max_scale: float = _USUAL_SCALE

    def __post_init__(self) -> None:
        if self.overlap is not None:
            object.__setattr__(self, "overlap", check.interval("BestWindow: overlap", self.overlap, 0, 1))
        check.number("BestWindow: max_scale", self.max_scale, 1.01, 100)

    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        probes = evidence(pair)
        tries = _TRIES_PER_SAMPLE * n_samples
        if self.max_scale > _USUAL_SCALE:
            # A zoomed-in image covers less of the other image, so hitting it takes proportionally more tries.
            # So many tries take long, so first make sure that there is anything to hit.
            if not any(self._allows(scale) for scale in surveyed_scales(pair, crop)):
                return None
            tries = round(tries * (self.max_scale / _USUAL_SCALE) ** 2)
        usable = (anchor for anchor in probes.anchors(crop, tries, rng) if self._allows(anchor.scale))
        room = _fit(crop, pair.view1.size), _fit(crop, pair.view2.size)
        windows = [self._around(anchor, pair, crop, room) for anchor in islice(usable, n_samples)]
        if not windows:
            return None
        if self.overlap is None:
            overlap, merit = probes.score(windows)
        else:
            target = rng.uniform(*self.overlap)
            windows += _with_window2_displaced(windows, pair.view2.size, target, rng)
            overlap = probes.score(windows).overlap
            # Windows that do not overlap at all rank below any others.
            merit = np.where(overlap > 0, -np.abs(overlap - target), -2)
        best = int(merit.argmax())
        if overlap[best] > 0:
            return _cut(pair, windows[best], crop, overlap[best])
        return None

    def _allows(self, scale: float) -> bool:
        return 1 / self.max_scale < scale < self.max_scale

    def _around(self, anchor: Anchor, pair: Pair, crop: Size, room: tuple[float, float]) -> tuple[Window, Window]:
        """Return the two windows around an anchor. `room` is the largest zoom of the crop that fits each view."""
        # A scale that is 1 except for rounding must give whole-pixel windows, which are copied and not blurred.
        scale = anchor.scale if self.match_scale and abs(anchor.scale - 1) > 1e-4 else 1
        # The view that shows the scene larger gets the larger window. Both shrink if either window does not fit.
        zoom1, zoom2 = max(1, 1 / scale), max(1, scale)
        zoom = min(1, room[0] / zoom1, room[1] / zoom2)
        width, height = crop[0] * zoom, crop[1] * zoom
        return (
            _centred(anchor.x1, anchor.y1, width * zoom1, height * zoom1, pair.view1.size),
            _centred(anchor.x2, anchor.y2, width * zoom2, height * zoom2, pair.view2.size),
        )


@dataclass(frozen=True)
class SameWindow(Search):
    """A `search` of `PairLoader` for flow and stereo: crop both images at the same random place.

    The window lies on whole pixels, so the flow keeps its values. Images that are smaller than the crop are enlarged.

    Example:
        >>> from pairdata import PairList, PairLoader, SameWindow
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> PairLoader(pairs, crop=64, search=SameWindow(), what="flow")[0]["flow"][:, 32, 32].tolist()
        [-8.0, 0.0]
    """

    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        shared_width = min(pair.view1.size[0], pair.view2.size[0])
        shared_height = min(pair.view1.size[1], pair.view2.size[1])
        shrink = min(1, _fit(crop, (shared_width, shared_height)))
        width = max(1, round(crop[0] * shrink))
        height = max(1, round(crop[1] * shrink))
        probes = evidence(pair)
        for _ in range(n_samples):
            left, top = rng.integers((shared_width - width + 1, shared_height - height + 1)).tolist()
            window = left, top, width, height
            overlap = probes.score([(window, window)]).overlap[0]
            if overlap > 0:
                return _cut(pair, (window, window), crop, overlap)
        return None


@dataclass(frozen=True)
class WholeView(Search):
    """A `search` of `PairLoader` for dense matchers: resize each whole image to the crop, with no random window.

    Args:
        fit: What happens if the aspect ratios differ. "pad" scales the image to fit in the crop, and pads it on the
            right or at the bottom. "cover" scales the image to fill the crop, and cuts both ends off the side that is
            too long. "stretch" changes the image's aspect ratio.

    Example:
        >>> from pairdata import PairList, PairLoader, WholeView
        >>> squares = PairList("pairs.csv")
        >>> sample = PairLoader(squares, crop=(50, 100), search=WholeView("pad"), what="real1")[0]
        >>> float(sample["real1"].mean())  # The right half is padding.
        0.5
    """

    fit: Fit = "pad"

    def __post_init__(self) -> None:
        check.one_of("WholeView: fit", self.fit, get_args(Fit))

    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        windows = self.window(pair.view1.size, crop), self.window(pair.view2.size, crop)
        if self.fit != "cover":
            return _cut(pair, windows, crop, whole_overlap(pair))
        return _cut(pair, windows, crop, evidence(pair).score([windows]).overlap[0])

    def window(self, size: Size, crop: Size) -> Window:
        """Internal. Return the window of a view. `size` and `crop` are (width, height)."""
        if self.fit == "stretch":
            return 0, 0, *size
        if self.fit == "cover":
            zoom = _fit(crop, size)
            width, height = min(crop[0] * zoom, size[0]), min(crop[1] * zoom, size[1])
            # A window that starts at a whole pixel is copied, and not blurred, if the view has the crop's scale.
            return (size[0] - width) // 2, (size[1] - height) // 2, width, height
        zoom = 1 / _fit(size, crop)
        return 0, 0, crop[0] * min(zoom, size[0]), crop[1] * min(zoom, size[1])  # A thin view keeps one row.


def checked_search(search: Any) -> Search:
    """Return the strategy that a user gave as an object or as a spec, or raise an error that says what is wrong."""
    names = {kind.__name__: kind for kind in (BestWindow, SameWindow, WholeView)}
    try:
        built = parse(search, names) if isinstance(search, str) else [search]
    except ValueError as error:
        raise ValueError(f"search: {error}") from error
    if len(built) == 1 and isinstance(search, str) and built[0] in names.values():
        return built[0]()  # The spec names a class without calling it, as in 'SameWindow'.
    if len(built) != 1 or not isinstance(built[0], Search):
        raise TypeError(f"search must be BestWindow(), SameWindow() or WholeView(), got {search!r}")
    return built[0]


def whole_overlap(pair: Pair) -> float:
    """Return the overlap of the two whole views, or NaN if the pair has only cameras, or no ground truth at all."""
    if not pair.truth.is_known:
        return np.nan
    windows = (0, 0, *pair.view1.size), (0, 0, *pair.view2.size)
    scores = evidence(pair).score([windows])
    return float(scores.overlap[0])


def _fit(inner: Size, outer: Size) -> float:
    """Return the largest factor by which `inner` can be scaled and still fit in `outer`."""
    return min(outer[0] / inner[0], outer[1] / inner[1])


def _centred(x: float, y: float, width: float, height: float, size: Size) -> Window:
    """Return a window that is centred on (x, y) as nearly as it can be within an image of `size`."""
    left = max(0, min(round(x + 0.5 - width / 2), size[0] - width))
    top = max(0, min(round(y + 0.5 - height / 2), size[1] - height))
    return left, top, width, height


def _with_window2_displaced(
    windows: list[tuple[Window, Window]], size2: Size, target: float, rng: Rng
) -> list[tuple[Window, Window]]:
    """Return several variants of each pair of windows, in which window 2 is displaced at random."""
    variants = []
    for window1, window2 in windows:
        for _ in range(_DISPLACEMENTS):
            variants.append((window1, _displaced(window2, size2, target, rng)))
    return variants


def _displaced(window: Window, size: Size, target: float, rng: Rng) -> Window:
    """Move a window in a random direction, until about the fraction `target` of it covers its old place."""
    left, top, width, height = window
    # The overlaps along x and y are target**split and target**(1 - split), whose product is the target.
    split = rng.random()
    signs = rng.choice((-1, 1), 2)
    dx = (1 - target**split) * signs[0]
    dy = (1 - target ** (1 - split)) * signs[1]
    centre_x = left + width * (0.5 + dx) - 0.5
    centre_y = top + height * (0.5 + dy) - 0.5
    return _centred(centre_x, centre_y, width, height, size)


def _cut(pair: Pair, windows: tuple[Window, Window], crop: Size, overlap: float) -> Choice:
    """Return the pair with each view cut to its window and resized to the crop."""

    def cut(view: View, window: Window) -> View:
        left, top, width, height = window
        return view.warped(scaling(crop[0] / width, crop[1] / height, left, top), crop)

    view1 = cut(pair.view1, windows[0])
    view2 = cut(pair.view2, windows[1])
    return Choice(pair.with_views(view1, view2), float(overlap))
