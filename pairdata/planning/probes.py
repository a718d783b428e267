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

_CELLS = 16  # To measure how much of window 2 is hit, it is divided into this many cells along each side.
_ENOUGH = 32  # A window's score is marked down if fewer probes than this have ground truth.
_TRIES_AT_ONCE = 16
_SURVEY_GRIDS = 32, 256, 1024  # The grids of a survey have this many points along each side.
_SURVEYED = 128  # On each grid, a survey measures the scale at no more than this many matches.
# These are the positions of the probes along a window's side, in normalised coordinates.
_EVEN = (np.arange(2 * _CELLS) + 0.5) / (2 * _CELLS)
# Evenly spaced probes could all fall between the samples of a regular sparse grid.
_UNEVEN = _EVEN + (np.arange(2 * _CELLS) * 0.618034 % 1 - 0.5) / (4 * _CELLS)
# These are 20 unevenly spaced positions from -0.5 to 0.5, at which the local scale is measured.
_SPREAD = (np.arange(20) + np.arange(20) * 0.618034 % 1 / 2) / 20 - 0.5
_PROBES = 233
# This Fibonacci lattice on the square from -1 to 1 measures a shift more finely than a grid of as many points.
_LATTICE = np.outer((1, 144), np.arange(_PROBES)) % _PROBES
_SCATTERED = ((_LATTICE + 0.5) * (2 / _PROBES) - 1).astype(np.float32)
_HIT = 1 + 1 / _CELLS  # A cell is hit if its centre is within about half a cell of window 1.


class Anchor(NamedTuple):
    """A point of view 1, its match in view 2, and the local scale from view 1 to view 2."""

    x1: float
    y1: float
    x2: float
    y2: float
    scale: float


class Scores(NamedTuple):
    """The scores of N pairs of windows."""

    overlap: Array  # (N,), from 0 to 1.
    merit: Array  # (N,). The search keeps the pair of windows with the highest merit.


def evidence(pair: Pair) -> "Projected | Probed | Listed":
    """Return the kind of evidence that suits the pair's ground truth."""
    if pair.truth.is_listed:
        return Listed(pair)
    if pair.closed_form is not None and all(pair.all_real):
        return Projected(pair)
    return Probed(pair)


def surveyed_scales(pair: Pair, crop: Size) -> Iterator[float]:
    """Yield the local scale at matches from all over the pair, which are found on ever finer grids.

    No number is drawn from the sample's generator.
    """
    if pair.truth.is_listed:
        for anchor in Listed(pair).anchors(crop, _SURVEYED, np.random.default_rng(0)):
            yield anchor.scale
        return
    probed = Probed(pair)
    width, height = pair.view1.size
    for count in _SURVEY_GRIDS:
        columns = np.linspace(0, width - 1, min(count, width), dtype=np.float32)
        rows = np.linspace(0, height - 1, min(count, height), dtype=np.float32)
        x2, y2 = pair.probe(columns[None], rows[:, None])
        landing = np.argwhere(pair.lands(x2, y2))
        shuffled = np.random.default_rng(0).permutation(landing)
        for row, column in shuffled[:_SURVEYED]:
            yield probed.scale_at(float(columns[column]), float(rows[row]), crop)
        if len(landing) >= _SURVEYED:
            return


class Projected:
    """Evidence from a homography between views with no fill. A homography is invertible, so both windows are probed."""

    def __init__(self, pair: Pair) -> None:
        self._sizes = pair.view1.size, pair.view2.size
        self._matrix = np.asarray(pair.homography)

    def anchors(self, crop: Size, tries: int, rng: Rng) -> Iterator[Anchor]:
        """Try `tries` random points of view 1, and yield an anchor for each point that lands in view 2."""
        a, b, c, d, e, f, g, h, i = self._matrix.ravel().tolist()
        determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)
        (width, height), size2 = self._sizes
        for _ in range(tries):
            x = rng.random() * width - 0.5
            y = rng.random() * height - 0.5
            w = g * x + h * y + i
            if not w > HORIZON:
                continue
            x2 = (a * x + b * y + c) / w
            y2 = (d * x + e * y + f) / w
            if inside(x2, y2, size2):
                # A homography multiplies areas by its determinant over w cubed.
                yield Anchor(x, y, x2, y2, math.sqrt(abs(determinant / w**3)))

    def score(self, windows: list[tuple[Window, Window]]) -> Scores:
        """Score each pair of windows by the smaller of the two fractions of a window that land in the other window."""
        overlap = np.empty(len(windows))
        _overlaps(self._matrix, invert(self._matrix), np.array(windows, np.float64), _SCATTERED, overlap)
        return Scores(overlap, overlap)


@kernel
def _overlaps(forward: Doubles2, backward: Doubles2, windows: Doubles3, probes: Floats2, out: Doubles1) -> None:
    """For (N, 2, 4) windows, write the smaller of the two fractions of a window's `probes` that land in the other."""
    for pair in range(len(windows)):
        least = _PROBES
        for side in range(2):
            m, start, end = backward if side else forward, windows[pair, side], windows[pair, 1 - side]
            reach = _HIT if side else 1.0
            # Each window is the square from -1 to 1 about its centre, and the `end` window is enlarged by `reach`.
            x, y = start[0] - 0.5 + start[2] / 2, start[1] - 0.5 + start[3] / 2
            u, v = end[0] - 0.5 + end[2] / 2, end[1] - 0.5 + end[3] / 2
            a, b, c, d, e, f, g, h, i = m[0, 0], m[0, 1], m[0, 2], m[1, 0], m[1, 1], m[1, 2], m[2, 0], m[2, 1], m[2, 2]
            sx, sy, su, sv, count = start[2] / 2, start[3] / 2, end[2] * reach / 2, end[3] * reach / 2, 0
            for k in range(_PROBES):
                probe_x, probe_y = x + sx * probes[0, k], y + sy * probes[1, k]
                w = g * probe_x + h * probe_y + i
                count += (abs(a * probe_x + b * probe_y + c - u * w) < su * w) & (
                    abs(d * probe_x + e * probe_y + f - v * w) < sv * w
                )
            least = min(least, count)
        out[pair] = least / _PROBES


class Probed:
    """Evidence from ground truth that can be asked about any point."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair

    def anchors(self, crop: Size, tries: int, rng: Rng) -> Iterator[Anchor]:
        """Try `tries` random places of view 1, and yield an anchor for each place that has a match in view 2."""
        pair = self._pair
        size = np.array(pair.view1.size)[:, None, None]
        for done in range(0, tries, _TRIES_AT_ONCE):
            count = min(_TRIES_AT_ONCE, tries - done)
            points = rng.random((2, count, 1)) * size
            if pair.closed_form is None:
                # Each try probes 48 points around its place. Otherwise places would be picked by their label density.
                points = points + (rng.random((2, count, 48)) - 0.5) * (min(crop) / 4)
            x, y = points - 0.5
            x2, y2 = pair.probe(x, y)
            good = pair.lands(x2, y2) & inside(x, y, pair.view1.size)
            if not pair.all_real[0]:
                good &= pair.view1.real(x, y)
            # Each try that has a good point yields its first good point.
            good_tries = np.flatnonzero(good.any(axis=1))
            first_good_points = good[good_tries].argmax(axis=1)
            matches = np.array([x, y, x2, y2])[:, good_tries, first_good_points]
            for u, v, u2, v2 in matches.T.tolist():
                yield Anchor(u, v, u2, v2, self.scale_at(u, v, crop))

    def scale_at(self, x: float, y: float, crop: Size) -> float:
        """Return how many pixels of view 2 one pixel of view 1 spans around a point; NaN if that is not known."""
        pair = self._pair
        u, v, pixel_size = pair.view1.pixels_on_original([(x, y)])[0]
        # The scale comes from medians of slopes, which holes and motion boundaries do not disturb. The slopes are
        # measured over the crop, or over the whole image if the crop has too little ground truth.
        crop_extent = pixel_size * np.array(crop)
        image_extent = 2 * np.array(pair.view1.original_size)
        for width, height in (crop_extent, image_extent):
            # The probes sit on whole pixels of the original, where the nearest sample is exact.
            xs, ys = _whole_pixels(u, width), _whole_pixels(v, height)
            x2, y2 = pair.truth.probe(xs[None], ys[:, None])
            x2, y2 = pair.view2.view_from_original(x2, y2)
            landed = x2 + 1j * y2
            along_x = median_slope(landed, xs)
            along_y = median_slope(landed.T, ys)
            # For complex numbers, the imaginary part of conj(a) * b is the area of the parallelogram of a and b.
            area = abs((along_x.conjugate() * along_y).imag)
            if area > 0:
                return math.sqrt(area) * pixel_size
        return math.nan

    def score(self, windows: list[tuple[Window, Window]]) -> Scores:
        """Score each pair of windows by the smaller of two fractions.

        One is the fraction of window 1 that lands in window 2, and the other is the fraction of window 2's cells that
        are hit.
        """
        pair = self._pair
        count = len(windows)
        boxes = np.array(windows, np.float32).reshape(count, 8)
        left1, top1, width1, height1, left2, top2, width2, height2 = boxes.T[..., None, None]  # Each is (count, 1, 1).
        steps = (_UNEVEN if pair.closed_form is None else _EVEN).astype(np.float32)
        x = left1 - 0.5 + width1 * steps
        y = top1 - 0.5 + height1 * steps[:, None]
        x2, y2 = pair.probe(x, y)
        column = (x2 - (left2 - 0.5)) * (_CELLS / width2)
        row = (y2 - (top2 - 0.5)) * (_CELLS / height2)
        landed = (np.minimum(column, row) >= 0) & (np.maximum(column, row) < _CELLS)
        if not pair.all_real[1]:
            landed &= pair.view2.real(x2, y2)
        fill: Array | bool = False
        if not pair.all_real[0]:
            fill = ~pair.view1.real(x, y)
            landed &= ~fill

        # The cells are numbered through the grids of all windows, so that one assignment marks every cell that is hit.
        first_rows = _CELLS * np.arange(count, dtype=np.float32)[:, None, None]
        cell = (np.floor(row) + first_rows) * _CELLS + np.floor(column)
        hit = np.zeros((count, _CELLS**2), bool)
        hit.ravel()[cell[landed].astype(np.intp)] = True
        probes: Array | int = 4 * _CELLS**2
        cells: Array | int = _CELLS**2
        if not pair.truth.is_whole:
            # A hole in the ground truth is not a miss, and counts in neither fraction. Fill is a miss.
            counted = np.isfinite(x2) | fill
            probes = np.maximum(counted.sum(axis=(1, 2)), _ENOUGH)
            counted_cells = counted.reshape(count, _CELLS, 2, _CELLS, 2).any(axis=(2, 4))
            cells = np.maximum(counted_cells.sum(axis=(1, 2)), 1)
        landed_fraction = landed.sum(axis=(1, 2)) / probes
        hit_fraction = hit.sum(axis=1) / cells
        overlap = np.minimum(landed_fraction, hit_fraction)
        return Scores(overlap, overlap)


def _whole_pixels(centre: float, span: float) -> Array:
    """Return about 20 distinct whole positions, unevenly spread over `span` pixels around `centre`."""
    return round(centre) + np.rint(_SPREAD * max(span, 48))


class Listed:
    """Evidence from a list of matches."""

    def __init__(self, pair: Pair) -> None:
        self._matches = pair.matches()

    def anchors(self, crop: Size, tries: int, rng: Rng) -> Iterator[Anchor]:
        """Yield an anchor for each of up to `tries` matches, in random order."""
        for index in rng.permutation(len(self._matches))[:tries]:
            jacobians, _ = local_jacobians(self._matches, self._matches[index, None])
            x1, y1, x2, y2 = self._matches[index].ravel().tolist()
            yield Anchor(x1, y1, x2, y2, math.sqrt(abs(np.linalg.det(jacobians[0]))))

    def score(self, windows: list[tuple[Window, Window]]) -> Scores:
        """Score each pair of windows by its matches.

        The merit is the number of matches that lie in both windows. The overlap is that number as a fraction of the
        matches in the fuller window.
        """
        boxes = np.array(windows)[:, None]
        offsets = self._matches + 0.5 - boxes[..., :2]
        within = ((offsets >= 0) & (offsets <= boxes[..., 2:])).all(axis=3)  # The axes are [windows, match, image].
        in_both = within.all(axis=2).sum(axis=1)
        in_fuller = within.sum(axis=1).max(axis=1)
        return Scores(in_both / np.maximum(in_fuller, 1), in_both)
