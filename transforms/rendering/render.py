"""Turn views into pixels: one antialiased resampling, from the coarsest level that still has the detail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arguments import MAX_SIDE
from ..core.arrays import Array, Size
from ..geometry.matrices import Matrix, invert, is_identity, keeps_axes, scaling, translation
from ..geometry.points import move_points
from .footprint import Footprint, footprint
from .pixels import Source, projected, remapped, shrink
from .prefilter import LEAST_STRETCH, MOST_STRETCH, prefiltered, reach
from .resize import resized
from .sprite import paint
from .view import Step, View

# A level is itself made by averaging, which blurs and aliases. With this much stretch left, the prefilter hides both.
_STRETCH_LEFT = 1.4
_SMALLEST_PART = 8  # A steep view is not divided into parts with fewer pixels than this along a side.


class _Span(NamedTuple):
    """The pixels of a level that a view needs along one axis."""

    start: int
    stop: int
    factor: int  # This many pixels are averaged into one, if this axis shrinks much more than the level allows for.


class _Patch(NamedTuple):
    """The part of a level from which one view is resampled."""

    pixels: Array
    from_source: Matrix
    stretch: float  # The greatest number of patch pixels per view pixel, or 0 if the patch is not to be filtered.


def render(view: View, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Return the view as (H, W, 3) uint8, with its photometric steps."""
    return render_all([view], interpolation)[0]


def render_all(views: Sequence[View], interpolation: int = cv2.INTER_LINEAR) -> list[Array]:
    """Return each view as (H, W, 3) uint8, with its photometric steps."""
    images = resample(views, interpolation)
    return [apply_steps(image, view.steps) for image, view in zip(images, views, strict=True)]


def apply_steps(image: Array, steps: Sequence[Step]) -> Array:
    for step in steps:
        image = step(image)
    return image


def resample(views: Sequence[View], interpolation: int = cv2.INTER_LINEAR) -> list[Array]:
    """Return each view as (H, W, 3) uint8, without its photometric steps. Views of one source share one decode."""
    antialias = interpolation != cv2.INTER_NEAREST
    footprints = [footprint(view) for view in views]
    images = {}  # The keys are indices into `views`.
    for source in dict.fromkeys(view.source for view in views):
        read_together = {}
        for index, place in enumerate(footprints):
            if place is None or views[index].source is not source:
                continue
            if antialias and _is_steep(place):
                images[index] = _in_parts(views[index], place, interpolation)
            else:
                read_together[index] = place
        if not read_together:
            continue
        patches = _patches(source, list(read_together.values()), antialias)
        for (index, place), patch in zip(read_together.items(), patches, strict=True):
            images[index] = _warped(patch, views[index], place, interpolation)

    results = []
    for index, (view, place) in enumerate(zip(views, footprints, strict=True)):
        if place is None:
            results.append(_black(view.size))
        else:
            results.append(_with_fill_and_sprites(images[index], view, place))
    return results


def _black(size: Size) -> Array:
    width, height = size
    return np.zeros((height, width, 3), np.uint8)


def _with_fill_and_sprites(image: Array, view: View, place: Footprint) -> Array:
    """Blacken the pixels that lie beyond the source, and paint the view's occluders."""
    if place.shown is not None:
        image = cv2.copyTo(image, place.shown.view(np.uint8))
    if view.sprites:
        real = place.shown if view.usable is None else view.real_pixels()
        paint(image, view.sprites, view.view_from_original.inverse(), real)
    return image


def _is_steep(place: Footprint) -> bool:
    """Return whether the reduction that the view's far part needs would be coarser than its near part's pixels."""
    if max(place.most) < MOST_STRETCH:
        return False
    for axis in (0, 1):
        reduction = int(_stretch(place, axis) / _STRETCH_LEFT)
        if reduction > max(place.least[axis], 1):
            return True
    return False


def _in_parts(view: View, place: Footprint | None, interpolation: int) -> Array:
    """Resample a steep view by halving it until each part can be read at a level of its own."""
    width, height = view.size
    if place is None:
        return _black(view.size)
    # The scale follows the homogeneous w, so the cut goes across the axis along which w changes most.
    change_across, change_down = np.abs(place.source_from_view[2, :2]) * view.size
    is_cut_vertical = change_across > change_down
    side_to_halve = width if is_cut_vertical else height
    if not _is_steep(place) or side_to_halve < 2 * _SMALLEST_PART:
        (patch,) = _patches(view.source, [place], antialias=True)
        return _warped(patch, view, place, interpolation)
    if is_cut_vertical:
        first = view.but(size=(width // 2, height))
        second = view.warped(translation(-(width // 2), 0), (width - width // 2, height))
    else:
        first = view.but(size=(width, height // 2))
        second = view.warped(translation(0, -(height // 2)), (width, height - height // 2))
    halves = [_in_parts(half, footprint(half), interpolation) for half in (first, second)]
    return np.hstack(halves) if is_cut_vertical else np.vstack(halves)


def _warped(patch: _Patch, view: View, place: Footprint, interpolation: int) -> Array:
    """Filter and warp a patch into the view's pixels.

    The patch's edge is repeated, so that the outer half pixel keeps its colour. Fill is painted afterwards.
    """
    pixels = patch.pixels
    matrix = patch.from_source.dot(place.source_from_view)
    if patch.stretch > LEAST_STRETCH:
        is_upright = place.positions is None and keeps_axes(matrix) and matrix[2, 2] == 1
        if is_upright and interpolation == cv2.INTER_LINEAR:
            return resized(pixels, matrix, view.size)
        variation = max(place.most[0] / place.least[0], place.most[1] / place.least[1])
        pixels = prefiltered(pixels, invert(matrix), variation)
    if place.positions is None:
        return projected(pixels, matrix, view.size, interpolation)
    x, y = place.positions
    if not is_identity(patch.from_source):
        x, y = move_points(patch.from_source, x, y)
    return remapped(pixels, x, y, interpolation)


def _patches(source: Source, footprints: Sequence[Footprint], antialias: bool) -> list[_Patch]:
    """Read the pixels for all footprints at once, and return each footprint's part, reduced as its view allows."""
    level = _level_for(source, footprints) if antialias else 0
    unit = 1 << level  # One pixel of the level spans this many source pixels.
    width, height = source.size
    x_spans = [_span(place, 0, width, unit, antialias) for place in footprints]
    y_spans = [_span(place, 1, height, unit, antialias) for place in footprints]
    left, right = _extent(x_spans)
    top, bottom = _extent(y_spans)
    pixels = source.read(level, (left, top, right, bottom))

    patches = []
    for place, x, y in zip(footprints, x_spans, y_spans, strict=True):
        patch = pixels[y.start - top : y.stop - top, x.start - left : x.stop - left]
        if x.factor * y.factor > 1:
            patch = shrink(patch, x.factor, y.factor)
        patch_from_source = scaling(1 / (unit * x.factor), 1 / (unit * y.factor), x.start * unit, y.start * unit)
        stretch = 0.0
        if antialias:
            stretch = max(place.most[0] / x.factor, place.most[1] / y.factor) / unit
        patches.append(_Patch(patch, patch_from_source, stretch))
    return patches


def _level_for(source: Source, footprints: Sequence[Footprint]) -> int:
    """Return the coarsest level that still has the detail for all footprints."""
    finest = min([_stretch(place, axis) for place in footprints for axis in (0, 1)])
    reduction = min(finest / _STRETCH_LEFT, *source.size)
    return int(math.log2(max(reduction, 1)))


def _extent(spans: Sequence[_Span]) -> tuple[int, int]:
    """Return the start and stop of the range that covers all spans."""
    starts, stops, _ = zip(*spans, strict=True)
    return min(starts), max(stops)


def _stretch(place: Footprint, axis: int) -> float:
    """Return the stretch that decides the level: the least, unless the prefilter could not then cover the greatest."""
    return max(place.least[axis], place.most[axis] * 2 * _STRETCH_LEFT / MOST_STRETCH)


def _span(place: Footprint, axis: int, source_length: int, unit: int, antialias: bool) -> _Span:
    """Return the pixels to read along one axis of a level whose pixels span `unit` source pixels."""
    length = math.ceil(source_length / unit)
    start = (place.bounds[axis] + 0.5) / unit
    stop = (place.bounds[axis + 2] + 0.5) / unit
    stretch = _stretch(place, axis) / unit if antialias else 1
    factor_for_stretch = int(stretch / _STRETCH_LEFT)
    factor_for_size = int((stop - start) / MAX_SIDE) + 1  # OpenCV cannot warp a patch that is longer than MAX_SIDE.
    factor = min(max(factor_for_stretch, factor_for_size), length)
    margin = (reach(place.most[axis] / (unit * factor)) + 1) * factor
    return _Span(max(0, int(start) - margin), min(length, int(stop) + 1 + margin), factor)
