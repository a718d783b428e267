"""How well truth aligns two images. The measure looks at single points, so sparse truth serves as well as dense."""

import math
from copy import copy
from typing import Any

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Points, inside, pixel_grid
from ..transforms.rendering.render import resample
from ..transforms.rendering.view import View
from ..truth.base import Truth
from ..truth.occluders import scene_of
from ..truth.pair import Pair

_LONGEST = 2048  # Larger images are compared at this size, and offsets are found less finely.
_POINTS = 12_000
_FEW = 30
BANDS = (0.8, 2.0, 6.0)  # Blur, in pixels of the image that shows the scene smaller.


class Detail:
    """An original image's contrast at each of `BANDS`, divided by its local strength, which cancels exposure."""

    def __init__(self, view: View, image: Array, zoom: float, of_edges: bool) -> None:
        self.view = view
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        grey = _edges(grey, zoom) if of_edges else grey
        self._bands = [_contrast(grey, blur * zoom) for blur in BANDS]

    def at(self, band: int, x: Array, y: Array) -> Array:
        """Values at points of the original, (N,); NaN outside it."""
        x, y = self.view.view_from_original(x, y)
        values, step = self._bands[band]
        shown = inside(x, y, self.view.size)
        if not shown.any():
            return np.full(len(x), np.nan)
        u, v = (np.where(shown, axis / step, 0).astype(np.float32)[None] for axis in (x, y))
        return np.where(shown, cv2.remap(values, u, v, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)[0], np.nan)


def _edges(grey: Array, zoom: float) -> Array:
    """The strength of edges, whichever side is the brighter. Two kinds of sensor share that, if little else."""
    smooth = cv2.GaussianBlur(grey, (0, 0), zoom)
    return zoom * np.hypot(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))


def _contrast(grey: Array, blur: float) -> tuple[Array, int]:
    step = 1
    while blur / step > 3:
        grey, step = cv2.pyrDown(grey), 2 * step
    blur /= step
    band = cv2.GaussianBlur(grey, (0, 0), blur) - cv2.GaussianBlur(grey, (0, 0), 2.5 * blur)
    reach = 2 * round(6 * blur) + 1
    return band / np.sqrt(cv2.blur(band * band, (reach, reach)).clip(0) + 1), step


class Evidence:
    """Points of a pair's original image 1 that have truth, and the means to score any guess of where they land."""

    def __init__(self, pair: Pair, rng: np.random.Generator) -> None:
        self._views = views = [view.original(_LONGEST) for view in pair.views]
        self._images = resample(views)
        self.truth, self.sizes = scene_of(pair.truth), [view.original_size for view in views]
        self.frames, self.is_posed = pair.frames, is_posed(pair)
        (self.x, self.y), (self.x2, self.y2) = _known_points(pair, views[0], rng)
        self._reduction = max(1, math.prod(self.sizes[0]) / math.prod(self.sizes[1]))  # Of the area, from 1 to 2.
        shrinks = [view.size[0] / view.original_size[0] for view in views]
        known = np.isfinite(self.x2)
        zoom = _spread(self.x2[known], self.y2[known]) / _spread(self.x[known], self.y[known]) * shrinks[1] / shrinks[0]
        # Truth that aligns nothing says nothing about the scale either.
        for tried in dict.fromkeys((1.0 if 0.8 < zoom < 1.25 else float(np.clip(zoom, 0.2, 5)), 1.0)):
            self._look(tried, of_edges=False)
            self.pixel = max(1, tried) / shrinks[1]  # The finest length that can be seen, in pixels of original 2.
            if self.score(self.x2, self.y2) > 0.3:
                break

    def _look(self, zoom: float, of_edges: bool) -> None:
        self._zoom, self.is_of_edges, zooms = zoom, of_edges, (max(1, 1 / zoom), max(1, zoom))
        self.details = [Detail(*each, of_edges) for each in zip(self._views, self._images, zooms, strict=True)]
        self._seen = [self.details[0].at(band, self.x, self.y) for band in range(len(BANDS))]

    def of_edges(self) -> "Evidence":
        """The same points, scored on where edges are: for thermal against visible, and the like."""
        other = copy(self)
        Evidence._look(other, self._zoom, of_edges=True)
        return other

    def lands(self) -> Array:
        return inside(self.x2, self.y2, self.sizes[1])

    def is_textured(self, part: Any = slice(None), least: float = 0.3) -> bool:
        return len(self.x[part]) > _FEW and float(np.nanstd(self._seen[1][part])) > least

    @property
    def chance(self) -> float:
        """The score that the best of many wrong guesses reaches by luck, which is much if the points are few."""
        return 3 / math.sqrt(max(1, len(self.x)))

    def score(
        self,
        x2: Array,
        y2: Array,
        bands: tuple[int, ...] = (0, 1),
        part: Any = slice(None),
        start: Points | None = None,
    ) -> float:
        """The correlation of contrast, up to 1, if `part` of the points land at x2, y2 (from `start`, if given)."""
        total, heaped = 0.0, None
        for band in bands:
            a = self._seen[band][part] if start is None else self.details[0].at(band, start[0][part], start[1][part])
            b = self.details[1].at(band, x2[part], y2[part])
            both = np.isfinite(a + b)
            a, b, count = a[both], b[both], np.count_nonzero(both)
            if count >= _FEW:
                a, b = a - a.sum() / count, b - b.sum() / count
                # Few points can agree by chance, as can those of a small region, or many that land in a heap.
                if heaped is None:
                    some = np.flatnonzero(both)[:: count // 200 + 1]
                    spreads = np.array([axis[part][some] for axis in (self.x, self.y, x2, y2)]).std(axis=1)
                    heaped = spreads[2] * spreads[3] / (spreads[0] * spreads[1] + 1e-9) * self._reduction
                confidence = count / (count + _FEW) * min(1, 20 * count / len(both)) * min(1, 25 * heaped)
                total += (a * b).sum() / math.sqrt((a * a).sum() * (b * b).sum() + 1e-6) * confidence
        return float(total) / len(bands)


def _spread(x: Array, y: Array) -> float:
    """The linear size of a cloud of points, unmoved by outliers."""
    if len(x) < 3:
        return 1.0
    areas = np.diff(x)[1:] * np.diff(y)[:-1] - np.diff(y)[1:] * np.diff(x)[:-1]
    return float(np.median(np.abs(areas))) ** 0.5 + 1e-9


def is_posed(pair: Pair) -> bool:
    """Whether the truth follows from the cameras of two photographs, and so can have their mistakes."""
    return pair.frames is not None and not pair.truth.is_listed and all(frame.is_photograph for frame in pair.frames)


def visible(truth: Truth, x: Array, y: Array) -> Points:
    """Where points land, or NaN if they are occluded."""
    x2, y2 = truth.map(x, y)
    # Wrong poses make everything look occluded, and must still be scored.
    if (hidden := truth.occluded(x, y, x2, y2)) is not None and hidden.mean() < 0.6:
        return np.where(hidden, np.nan, x2), np.where(hidden, np.nan, y2)
    return x2, y2


def _known_points(pair: Pair, shrunk: View, rng: np.random.Generator) -> tuple[Points, Points]:
    """Points with truth, in random order. Those that wrong poses may have hidden are kept, and land at NaN."""
    truth, size2 = scene_of(pair.truth), pair.view2.original_size
    if truth.is_listed:
        (x, y), (x2, y2) = rng.permutation(truth.matches)[:_POINTS].transpose(1, 2, 0)  # type: ignore[arg-type]
        return (x, y), (x2, y2)
    x, y = (np.rint(axis).ravel() for axis in shrunk.view_from_original.inverse()(*pixel_grid(shrunk.size)))
    x2, y2 = truth.probe(x, y)
    known, landing = np.flatnonzero(np.isfinite(x2)), np.flatnonzero(inside(x2, y2, size2))
    if pair.frames and is_posed(pair) and len(known) < len(x) / 4:
        # The others may be behind a camera that is wrongly placed.
        with_depth = np.flatnonzero(np.isfinite(pair.frames[0].inverse_depth_at(x, y)))
        known = with_depth if len(with_depth) > 2 * len(known) else known
    chosen = rng.choice(known, min(len(known), _POINTS), replace=False)
    if not len(chosen):
        return (x[:0], y[:0]), (x[:0], y[:0])
    if math.prod(size2) < math.prod(shrunk.original_size) / 4:  # Of a large map, few points land in a small tile.
        chosen = rng.permutation(np.union1d(chosen[: _POINTS // 2], rng.permutation(landing)[: _POINTS // 2]))
    x, y = x[chosen], y[chosen]
    x2, y2 = visible(truth, x, y)
    kept = np.isfinite(x2 + y2) | is_posed(pair)
    return (x[kept], y[kept]), (x2[kept], y2[kept])
