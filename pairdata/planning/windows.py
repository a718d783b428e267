"""The strategies that `PairLoader(search=...)` takes."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..transforms.core import arguments as check
from ..transforms.core.arrays import Size
from ..transforms.core.randomness import Rng
from ..transforms.geometry.matrices import scaling
from ..transforms.rendering.view import View
from ..transforms.spec import parse
from ..truth.pair import Pair
from .probes import Anchor, Window, evidence, surveyed_scales

_USUAL_SCALE = 5
_TRIES_PER_SAMPLE = 50
_DISPLACEMENTS = 6


class Choice(NamedTuple):
    pair: Pair  # With both views cut to the crop.
    overlap: float


class Search:
    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        """Cut both views to `crop`, or return None if no pair of windows will do."""
        raise NotImplementedError


@dataclass(frozen=True)
class BestWindow(Search):
    """Centre windows on random matches, and keep the two that overlap most.

    With `match_scale`, the windows are sized so that both crops show the scene at one scale.
    With `overlap=(lo, hi)`, from 0 to 1, window 2 is displaced to come near a score drawn from that range.
    Places where one image is over `max_scale` times as zoomed in as the other are skipped.
    """

    match_scale: bool = True
    overlap: tuple[float, float] | None = None
    max_scale: float = _USUAL_SCALE

    def __post_init__(self) -> None:
        if self.overlap is not None:
            object.__setattr__(self, "overlap", check.interval("BestWindow: overlap", self.overlap, 0, 1))
        check.number("BestWindow: max_scale", self.max_scale, 1.01, 100)

    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        probes, tries = evidence(pair), _TRIES_PER_SAMPLE * n_samples
        if self.max_scale > _USUAL_SCALE:
            # A zoomed-in image covers so much less of the other, so it takes that many more tries to hit it.
            # That many tries take long, so first make sure that there is anything to hit.
            if not any(map(self._allows, surveyed_scales(pair, crop))):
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
            size2 = pair.view2.size
            windows += [(a, _displaced(b, size2, target, rng)) for a, b in windows for _ in range(_DISPLACEMENTS)]
            overlap = probes.score(windows).overlap
            merit = np.where(overlap > 0, -np.abs(overlap - target), -2)
        best = int(merit.argmax())
        return _cut(pair, windows[best], crop, overlap[best]) if overlap[best] > 0 else None

    def _allows(self, scale: float) -> bool:
        return 1 / self.max_scale < scale < self.max_scale

    def _around(self, anchor: Anchor, pair: Pair, crop: Size, room: tuple[float, float]) -> tuple[Window, Window]:
        # A scale of 1 but for rounding must give whole-pixel windows, which are copied and not blurred.
        scale = anchor.scale if self.match_scale and abs(anchor.scale - 1) > 1e-4 else 1
        zoom1, zoom2 = max(1, 1 / scale), max(1, scale)
        zoom = min(1, room[0] / zoom1, room[1] / zoom2)
        width, height = crop[0] * zoom, crop[1] * zoom
        return (
            _centred(anchor.x1, anchor.y1, width * zoom1, height * zoom1, pair.view1.size),
            _centred(anchor.x2, anchor.y2, width * zoom2, height * zoom2, pair.view2.size),
        )


@dataclass(frozen=True)
class SameWindow(Search):
    """Cut one random whole-pixel window at the same place in both views, as flow networks are trained."""

    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        shared = min(pair.view1.size[0], pair.view2.size[0]), min(pair.view1.size[1], pair.view2.size[1])
        shrink, probes = min(1, _fit(crop, shared)), evidence(pair)
        width, height = (max(1, round(side * shrink)) for side in crop)
        for _ in range(n_samples):
            left, top = rng.integers((shared[0] - width + 1, shared[1] - height + 1)).tolist()
            windows = (left, top, width, height), (left, top, width, height)
            if (overlap := probes.score([windows]).overlap[0]) > 0:
                return _cut(pair, windows, crop, overlap)
        return None


@dataclass(frozen=True)
class WholeView(Search):
    """Fit each whole view into the crop size, and pad it on the right or at the bottom."""

    def choose_windows(self, pair: Pair, crop: Size, n_samples: int, rng: Rng) -> Choice | None:
        def around(size: Size) -> Window:
            zoom = 1 / _fit(size, crop)
            return 0, 0, crop[0] * min(zoom, size[0]), crop[1] * min(zoom, size[1])  # A thin view keeps one row.

        return _cut(pair, (around(pair.view1.size), around(pair.view2.size)), crop, whole_overlap(pair))


def checked_search(search: Any) -> Search:
    """A strategy, or the spec of one."""
    names = {kind.__name__: kind for kind in (BestWindow, SameWindow, WholeView)}
    try:
        built = parse(search, names) if isinstance(search, str) else [search]
    except ValueError as error:
        raise ValueError(f"search: {error}") from error
    if len(built) == 1 and isinstance(search, str) and built[0] in names.values():
        return built[0]()
    if len(built) != 1 or not isinstance(built[0], Search):
        raise TypeError(f"search must be BestWindow(), SameWindow() or WholeView(), got {search!r}")
    return built[0]


def whole_overlap(pair: Pair) -> float:
    """The score of the two whole views; NaN if only their cameras are known."""
    if pair.has_only_cameras:
        return np.nan
    return float(evidence(pair).score([((0, 0, *pair.view1.size), (0, 0, *pair.view2.size))]).overlap[0])


def _fit(inner: Size, outer: Size) -> float:
    """The largest factor by which `inner` fits in `outer`."""
    return min(outer[0] / inner[0], outer[1] / inner[1])


def _centred(x: float, y: float, width: float, height: float, size: Size) -> Window:
    left = max(0, min(round(x + 0.5 - width / 2), size[0] - width))
    top = max(0, min(round(y + 0.5 - height / 2), size[1] - height))
    return left, top, width, height


def _displaced(window: Window, size: Size, target: float, rng: Rng) -> Window:
    """Move a window in a random direction, until about `target` of it covers its old place."""
    left, top, width, height = window
    split, signs = rng.random(), rng.choice((-1, 1), 2)
    dx, dy = (1 - target**split) * signs[0], (1 - target ** (1 - split)) * signs[1]
    return _centred(left + width * (0.5 + dx) - 0.5, top + height * (0.5 + dy) - 0.5, width, height, size)


def _cut(pair: Pair, windows: tuple[Window, Window], crop: Size, overlap: float) -> Choice:
    def cut(view: View, window: Window) -> View:
        left, top, width, height = window
        return view.warped(scaling(crop[0] / width, crop[1] / height, left, top), crop)

    return Choice(pair.with_views(cut(pair.view1, windows[0]), cut(pair.view2, windows[1])), float(overlap))
