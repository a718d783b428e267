"""Measuring how well ground truth aligns two images.

The measure compares single points, so it works for sparse ground truth as well as for dense.
"""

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

_LONGEST_SIDE = 2048  # Larger images are compared at this size, so their offsets are found less precisely.
_MOST_POINTS = 12_000
_FEW_POINTS = 30

# The blur of each frequency band, from fine to coarse, in pixels of the image that shows the scene smaller.
BANDS = (0.8, 2.0, 6.0)


class LocalContrast:
    """An original image's contrast in each of `BANDS`, divided by its local strength so that exposure cancels."""

    def __init__(self, view: View, image: Array, zoom: float, uses_edges: bool) -> None:
        self.view = view
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        if uses_edges:
            grey = _edge_strength(grey, zoom)
        self._bands = [_band_contrast(grey, blur * zoom) for blur in BANDS]

    def at(self, band: int, x: Array, y: Array) -> Array:
        """Return the contrast at points of the original image, (N,), with NaN outside the image."""
        x, y = self.view.view_from_original(x, y)
        contrast, stride = self._bands[band]
        is_inside = inside(x, y, self.view.size)
        if not is_inside.any():
            return np.full(len(x), np.nan)
        u = np.where(is_inside, x / stride, 0).astype(np.float32)
        v = np.where(is_inside, y / stride, 0).astype(np.float32)
        sampled = cv2.remap(contrast, u[None], v[None], cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)[0]
        return np.where(is_inside, sampled, np.nan)


def _edge_strength(grey: Array, zoom: float) -> Array:
    """Return the gradient's magnitude, which ignores which side of an edge is brighter.

    Images from two kinds of sensor share their edges, if little else.
    """
    smooth = cv2.GaussianBlur(grey, (0, 0), zoom)
    return zoom * np.hypot(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))


def _band_contrast(grey: Array, blur: float) -> tuple[Array, int]:
    """Return a locally normalised difference of Gaussians, and the stride at which it samples the image."""
    stride = 1
    while blur / stride > 3:
        grey = cv2.pyrDown(grey)
        stride *= 2
    blur /= stride
    band = cv2.GaussianBlur(grey, (0, 0), blur) - cv2.GaussianBlur(grey, (0, 0), 2.5 * blur)
    window = 2 * round(6 * blur) + 1
    local_energy = cv2.blur(band * band, (window, window)).clip(0)
    return band / np.sqrt(local_energy + 1), stride


class Evidence:
    """A sample of a pair's labelled points, on which any guess of where they land can be scored.

    Args:
        pair: The pair, with ground truth for at least some pixels.
        rng: The generator that chooses the points.

    Attributes:
        x, y: The points, in pixels of the original image 1, in random order.
        x2, y2: Where the ground truth puts the points in the original image 2.
        pixel: The finest length that can be resolved, in pixels of the original image 2.
        uses_edges: Whether the strength of edges is compared, instead of the intensity.
    """

    def __init__(self, pair: Pair, rng: np.random.Generator) -> None:
        self._views = [view.original(_LONGEST_SIDE) for view in pair.views]
        self._images = resample(self._views)
        self.truth = scene_of(pair.truth)
        self.sizes = [view.original_size for view in self._views]
        self.frames = pair.frames
        self.is_posed = is_posed(pair)
        (self.x, self.y), (self.x2, self.y2) = _labelled_points(pair, self._views[0], rng)
        # This is how many times smaller the area of image 2 is than that of image 1.
        self._area_reduction = max(1, math.prod(self.sizes[0]) / math.prod(self.sizes[1]))

        scale1, scale2 = (view.size[0] / view.original_size[0] for view in self._views)
        is_known = np.isfinite(self.x2)
        spread1 = _spread(self.x[is_known], self.y[is_known])
        spread2 = _spread(self.x2[is_known], self.y2[is_known])
        for zoom in _zooms_to_try(spread2 / spread1 * scale2 / scale1):
            self._filter_images(zoom, uses_edges=False)
            self.pixel = max(1, zoom) / scale2
            if self.score(self.x2, self.y2) > 0.3:
                break

    def _filter_images(self, zoom: float, uses_edges: bool) -> None:
        """Compute both images' contrast, given that image 2 shows the scene `zoom` times as large as image 1."""
        self._zoom = zoom
        self.uses_edges = uses_edges
        self._contrast1 = LocalContrast(self._views[0], self._images[0], max(1, 1 / zoom), uses_edges)
        self._contrast2 = LocalContrast(self._views[1], self._images[1], max(1, zoom), uses_edges)
        self._values1 = [self._contrast1.at(band, self.x, self.y) for band in range(len(BANDS))]

    def using_edges(self) -> "Evidence":
        """Return a copy that scores the same points by the strength of edges, as thermal against visible needs."""
        other = copy(self)
        Evidence._filter_images(other, self._zoom, uses_edges=True)
        return other

    def lands(self) -> Array:
        """Return which points land inside image 2."""
        return inside(self.x2, self.y2, self.sizes[1])

    def is_textured(self, part: Any = slice(None), least: float = 0.3) -> bool:
        """Return whether `part` selects enough points, and their contrast has a standard deviation over `least`."""
        return len(self.x[part]) > _FEW_POINTS and float(np.nanstd(self._values1[1][part])) > least

    @property
    def chance(self) -> float:
        """The score that the best of many wrong guesses reaches by luck. It is high if there are few points."""
        return 3 / math.sqrt(max(1, len(self.x)))

    def score(
        self,
        x2: Array,
        y2: Array,
        bands: tuple[int, ...] = (0, 1),
        part: Any = slice(None),
        start: Points | None = None,
    ) -> float:
        """Return the correlation of the two images' contrast, at most 1, if the points land at (x2, y2).

        Args:
            x2: The x at which each point lands in the original image 2.
            y2: The y at which each point lands there.
            bands: The indices of the `BANDS` whose correlations are averaged.
            part: A slice, a mask or indices that select the points to score.
            start: Positions in the original image 1 to use instead of the points' own.

        Returns:
            The mean correlation over the bands.
        """
        total = 0.0
        area_ratio = None
        for band in bands:
            if start is None:
                values1 = self._values1[band][part]
            else:
                values1 = self._contrast1.at(band, start[0][part], start[1][part])
            values2 = self._contrast2.at(band, x2[part], y2[part])
            is_in_both = np.isfinite(values1 + values2)
            count = np.count_nonzero(is_in_both)
            if count < _FEW_POINTS:
                continue
            if area_ratio is None:
                some = np.flatnonzero(is_in_both)[:: count // 200 + 1]
                area_ratio = self._area_ratio(x2, y2, part, some)
            # Points can agree by chance if they are few, if they cover a small region, or if they land in a cluster.
            confidence = count / (count + _FEW_POINTS) * min(1, 20 * count / len(is_in_both)) * min(1, 25 * area_ratio)
            total += _correlation(values1[is_in_both], values2[is_in_both], count) * confidence
        return float(total) / len(bands)

    def _area_ratio(self, x2: Array, y2: Array, part: Any, some: Array) -> Any:
        """Return the area that some of the points cover in image 2, over the area that they cover in image 1."""
        coordinates = np.array([axis[part][some] for axis in (self.x, self.y, x2, y2)])
        width1, height1, width2, height2 = coordinates.std(axis=1)
        return width2 * height2 / (width1 * height1 + 1e-9) * self._area_reduction


def _correlation(first: Array, second: Array, count: Any) -> Any:
    """Return Pearson's correlation of two arrays that have `count` values each."""
    first = first - first.sum() / count
    second = second - second.sum() / count
    return (first * second).sum() / math.sqrt((first * first).sum() * (second * second).sum() + 1e-6)


def _zooms_to_try(estimated_zoom: float) -> list[float]:
    """Return the zoom that the ground truth implies, and then 1.

    The fallback is needed because ground truth that aligns nothing says nothing about the zoom either.
    """
    if 0.8 < estimated_zoom < 1.25:
        return [1.0]
    return [float(np.clip(estimated_zoom, 0.2, 5)), 1.0]


def _spread(x: Array, y: Array) -> float:
    """Return the linear size of a cloud of points, from the median area that three successive points span.

    The median makes the result robust to outliers.
    """
    if len(x) < 3:
        return 1.0
    dx, dy = np.diff(x), np.diff(y)
    areas = dx[1:] * dy[:-1] - dy[1:] * dx[:-1]
    return float(np.median(np.abs(areas))) ** 0.5 + 1e-9


def is_posed(pair: Pair) -> bool:
    """Return whether the ground truth follows from the cameras of two photographs, and so inherits their mistakes."""
    if pair.frames is None or pair.truth.is_listed:
        return False
    return all(frame.is_photograph for frame in pair.frames)


def visible_matches(truth: Truth, x: Array, y: Array) -> Points:
    """Return where points land in image 2, with NaN for occluded points."""
    x2, y2 = truth.map(x, y)
    occluded = truth.occluded(x, y, x2, y2)
    # Wrong poses make everything look occluded. They must still be scored, so that much occlusion is ignored.
    if occluded is not None and occluded.mean() < 0.6:
        return np.where(occluded, np.nan, x2), np.where(occluded, np.nan, y2)
    return x2, y2


def _labelled_points(pair: Pair, reduced_view: View, rng: np.random.Generator) -> tuple[Points, Points]:
    """Return points of image 1 that have ground truth, in random order, and where they land in image 2.

    Points that wrong poses may have marked as occluded are kept, and land at NaN.
    """
    truth = scene_of(pair.truth)
    if truth.is_listed:
        matches = rng.permutation(truth.matches)[:_MOST_POINTS]  # type: ignore[arg-type]
        (x, y), (x2, y2) = matches.transpose(1, 2, 0)
        return (x, y), (x2, y2)

    original_from_view = reduced_view.view_from_original.inverse()
    x, y = (np.rint(axis).ravel() for axis in original_from_view(*pixel_grid(reduced_view.size)))
    x2, y2 = truth.probe(x, y)
    known = np.flatnonzero(np.isfinite(x2))
    if pair.frames and is_posed(pair) and len(known) < len(x) / 4:
        # The other points may be unknown only because they lie behind a wrongly placed camera.
        with_depth = np.flatnonzero(np.isfinite(pair.frames[0].inverse_depth_at(x, y)))
        if len(with_depth) > 2 * len(known):
            known = with_depth
    chosen = rng.choice(known, min(len(known), _MOST_POINTS), replace=False)
    if not len(chosen):
        return (x[:0], y[:0]), (x[:0], y[:0])

    size2 = pair.view2.original_size
    if math.prod(size2) < math.prod(reduced_view.original_size) / 4:
        # Few points of a large map land in a small tile, so half of the sample is drawn from the points that do.
        half = _MOST_POINTS // 2
        landing = rng.permutation(np.flatnonzero(inside(x2, y2, size2)))
        chosen = rng.permutation(np.union1d(chosen[:half], landing[:half]))
    x, y = x[chosen], y[chosen]
    x2, y2 = visible_matches(truth, x, y)
    kept = np.isfinite(x2 + y2) | is_posed(pair)
    return (x[kept], y[kept]), (x2[kept], y2[kept])
