"""Evidence for the window search: where the views correspond, at what scale, and how well two windows overlap."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.core.compiled import Doubles1, Doubles2, Doubles3, Floats2, kernel
from ..transforms.core.randomness import Rng
from ..transforms.geometry.matrices import inside, invert
from ..transforms.geometry.points import HORIZON
from ..truth.field import median_slope
from ..truth.matches import local_jacobians
from ..truth.pair import Pair

Window = tuple[float, float, float, float]  # Left, top, width and height, with pixel corners at integers.

_CELLS = 16
_ENOUGH = 32  # Probes with truth below which a window's score is marked down.
_TRIES_AT_ONCE = 16
_SURVEY_GRIDS = 32, 256, 1024  # Points along each side.
_SURVEYED = 128  # The most matches at which a survey measures the scale, on each grid.
_EVEN = (np.arange(2 * _CELLS) + 0.5) / (2 * _CELLS)
# Evenly spaced probes could all fall between the samples of a regular sparse grid.
_UNEVEN = _EVEN + (np.arange(2 * _CELLS) * 0.618034 % 1 - 0.5) / (4 * _CELLS)
_SPREAD = (np.arange(20) + np.arange(20) * 0.618034 % 1 / 2) / 20 - 0.5
_PROBES = 233
# A Fibonacci lattice on the square of ±1, which measures a shift more finely than a grid of as many points.
_SCATTERED = ((np.outer((1, 144), np.arange(_PROBES)) % _PROBES + 0.5) * (2 / _PROBES) - 1).astype(np.float32)
_HIT = 1 + 1 / _CELLS  # A cell is hit if its centre is within about half a cell of window 1.


class Anchor(NamedTuple):
    """A point of view 1, its match in view 2, and the local scale from the one to the other."""

    x1: float
    y1: float
    x2: float
    y2: float
    scale: float


class Scores(NamedTuple):
    overlap: Array  # (N,), from 0 to 1.
    merit: Array  # (N,), what the best pair of windows has most of.


def evidence(pair: Pair) -> "Projected | Probed | Listed":
    if pair.truth.is_listed:
        return Listed(pair)
    return Projected(pair) if pair.closed_form is not None and all(pair.all_real) else Probed(pair)


def surveyed_scales(pair: Pair, crop: Size) -> Iterator[float]:
    """Yield the local scale at matches from all over the pair, found on ever finer grids. No random number is drawn."""
    if pair.truth.is_listed:
        yield from (anchor.scale for anchor in Listed(pair).anchors(crop, _SURVEYED, np.random.default_rng(0)))
        return
    probed = Probed(pair)
    for count in _SURVEY_GRIDS:
        columns, rows = (np.linspace(0, side - 1, min(count, side), dtype=np.float32) for side in pair.view1.size)
        lands = pair.lands(*pair.probe(columns[None], rows[:, None]))
        landing = np.argwhere(lands)
        for row, column in np.random.default_rng(0).permutation(landing)[:_SURVEYED]:
            yield probed.scale_at(float(columns[column]), float(rows[row]), crop)
        if len(landing) >= _SURVEYED:
            return


class Projected:
    """Evidence from a homography between views with no fill. Being invertible, it is probed from both sides."""

    def __init__(self, pair: Pair) -> None:
        self._sizes, self._matrix = (pair.view1.size, pair.view2.size), np.asarray(pair.homography)

    def anchors(self, crop: Size, tries: int, rng: Rng) -> Iterator[Anchor]:
        a, b, c, d, e, f, g, h, i = self._matrix.ravel().tolist()
        determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
        (width, height), size2 = self._sizes
        for _ in range(tries):
            x, y = rng.random() * width - 0.5, rng.random() * height - 0.5
            if (w := g * x + h * y + i) > HORIZON:
                x2, y2 = (a * x + b * y + c) / w, (d * x + e * y + f) / w
                if inside(x2, y2, size2):
                    # A homography multiplies areas by its determinant over w cubed.
                    yield Anchor(x, y, x2, y2, math.sqrt(abs(determinant / w**3)))

    def score(self, windows: list[tuple[Window, Window]]) -> Scores:
        overlap = np.empty(len(windows))
        _overlaps(self._matrix, invert(self._matrix), np.array(windows, np.float64), _SCATTERED, overlap)
        return Scores(overlap, overlap)


@kernel
def _overlaps(forward: Doubles2, backward: Doubles2, windows: Doubles3, probes: Floats2, out: Doubles1) -> None:
    """For (N, 2, 4) windows, the smaller of the two shares of one's `probes` that land in the other."""
    for n in range(len(windows)):
        least = _PROBES
        for side in range(2):
            m, start, end = backward if side else forward, windows[n, side], windows[n, 1 - side]
            reach = _HIT if side else 1.0
            # Each window is the square of ±1 about its centre, and the second is enlarged by `reach`.
            x, y = start[0] - 0.5 + start[2] / 2, start[1] - 0.5 + start[3] / 2
            u, v = end[0] - 0.5 + end[2] / 2, end[1] - 0.5 + end[3] / 2
            a, b, c, d, e, f, g, h, i = m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2], m[2, 0], m[2, 1], m[2, 2]
            sx, sy, su, sv, count = start[2] / 2, start[3] / 2, end[2] * reach / 2, end[3] * reach / 2, 0
            for k in range(_PROBES):
                p, q = x + sx * probes[0, k], y + sy * probes[1, k]
                w = g * p + h * q + i
                count += (abs(a * p + b * q + c - u * w) < su * w) & (abs(d * p + e * q + f - v * w) < sv * w)
            least = min(least, count)
        out[n] = least / _PROBES


class Probed:
    """Evidence from truth that can be asked about any point."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair

    def anchors(self, crop: Size, tries: int, rng: Rng) -> Iterator[Anchor]:
        pair = self._pair
        size = np.array(pair.view1.size)[:, None, None]
        for done in range(0, tries, _TRIES_AT_ONCE):
            points = rng.random((2, min(_TRIES_AT_ONCE, tries - done), 1)) * size
            if pair.closed_form is None:
                # Each try looks around itself, or places would be picked by the density of their labels.
                points = points + (rng.random((*points.shape[:2], 48)) - 0.5) * (min(crop) / 4)
            x, y = points - 0.5
            x2, y2 = pair.probe(x, y)
            good = pair.lands(x2, y2) & inside(x, y, pair.view1.size)
            if not pair.all_real[0]:
                good &= pair.view1.real(x, y)
            rows = np.flatnonzero(good.any(axis=1))
            for u, v, u2, v2 in np.array([x, y, x2, y2])[:, rows, good[rows].argmax(axis=1)].T.tolist():
                yield Anchor(u, v, u2, v2, self.scale_at(u, v, crop))

    def scale_at(self, x: float, y: float, crop: Size) -> float:
        """Return how many pixels of view 2 one pixel of view 1 spans around a point; NaN if that is not known."""
        pair = self._pair
        ((u, v, unit),) = pair.view1.pixels_on_original([(x, y)])
        # Medians of slopes, over more of the image if need be: holes and motion edges do not move them.
        # The probes sit on whole pixels of the original, where the nearest sample is exact.
        for width, height in (unit * np.array(crop), 2 * np.array(pair.view1.original_size)):
            xs, ys = _whole_pixels(u, width), _whole_pixels(v, height)
            x2, y2 = pair.view2.view_from_original(*pair.truth.probe(xs[None], ys[:, None]))
            landed = x2 + 1j * y2
            # As complex numbers, the imaginary part of conj(a) * b is the area of the parallelogram of a and b.
            area = abs((median_slope(landed, xs).conjugate() * median_slope(landed.T, ys)).imag)
            if area > 0:
                return math.sqrt(area) * unit
        return math.nan

    def score(self, windows: list[tuple[Window, Window]]) -> Scores:
        """The smaller of the share of window 1 that lands in window 2, and the share of window 2's cells hit."""
        pair, count = self._pair, len(windows)
        left1, top1, width1, height1, left2, top2, width2, height2 = (
            np.array(windows, np.float32).reshape(count, 8).T[..., None, None]
        )
        steps = (_UNEVEN if pair.closed_form is None else _EVEN).astype(np.float32)
        x, y = left1 - 0.5 + width1 * steps, top1 - 0.5 + height1 * steps[:, None]
        x2, y2 = pair.probe(x, y)
        column, row = (x2 - (left2 - 0.5)) * (_CELLS / width2), (y2 - (top2 - 0.5)) * (_CELLS / height2)
        landed = (np.minimum(column, row) >= 0) & (np.maximum(column, row) < _CELLS)
        if not pair.all_real[1]:
            landed &= pair.view2.real(x2, y2)
        fill: Array | bool = False
        if not pair.all_real[0]:
            fill = ~pair.view1.real(x, y)
            landed &= ~fill

        # Each probe's cell, numbered through the grids of all windows, so that one assignment marks them all.
        cell = (np.floor(row) + _CELLS * np.arange(count, dtype=np.float32)[:, None, None]) * _CELLS + np.floor(column)
        hit = np.zeros((count, _CELLS**2), bool)
        hit.ravel()[cell[landed].astype(np.intp)] = True
        probes: Array | int = 4 * _CELLS**2
        cells: Array | int = _CELLS**2
        if not pair.truth.is_whole:
            # A hole in the truth is no miss: it counts in neither share. Fill is a miss.
            counted = np.isfinite(x2) | fill
            probes = np.maximum(counted.sum(axis=(1, 2)), _ENOUGH)
            cells = np.maximum(counted.reshape(count, _CELLS, 2, _CELLS, 2).any(axis=(2, 4)).sum(axis=(1, 2)), 1)
        overlap = np.minimum(landed.sum(axis=(1, 2)) / probes, hit.sum(axis=1) / cells)
        return Scores(overlap, overlap)


def _whole_pixels(centre: float, span: float) -> Array:
    """About 20 distinct whole positions, unevenly spread over `span`."""
    return round(centre) + np.rint(_SPREAD * max(span, 48))


class Listed:
    """Evidence from a list of matches."""

    def __init__(self, pair: Pair) -> None:
        self._matches = pair.matches()

    def anchors(self, crop: Size, tries: int, rng: Rng) -> Iterator[Anchor]:
        for index in rng.permutation(len(self._matches))[:tries]:
            jacobians, _ = local_jacobians(self._matches, self._matches[index, None])
            x1, y1, x2, y2 = self._matches[index].ravel().tolist()
            yield Anchor(x1, y1, x2, y2, math.sqrt(abs(np.linalg.det(jacobians[0]))))

    def score(self, windows: list[tuple[Window, Window]]) -> Scores:
        """The merit is the number of matches in both windows; the overlap, their share in the fuller window."""
        boxes = np.array(windows)[:, None]
        offsets = self._matches + 0.5 - boxes[..., :2]
        within = ((offsets >= 0) & (offsets <= boxes[..., 2:])).all(axis=3)
        both = within.all(axis=2).sum(axis=1)
        return Scores(both / np.maximum(within.sum(axis=1).max(axis=1), 1), both)
