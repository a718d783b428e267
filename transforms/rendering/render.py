"""Turn views into pixels: one antialiased resampling, from the coarsest level that still has the detail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arguments import MAX_SIDE
from ..core.arrays import Array
from ..geometry.matrices import Matrix, invert, keeps_axes, scaling, translation
from ..geometry.points import move_points
from .footprint import Footprint, footprint
from .pixels import Source, projected, remapped, shrink
from .prefilter import LEAST_STRETCH, MOST_STRETCH, prefiltered, reach
from .resize import resized
from .sprite import paint
from .view import Step, View

# A level is itself made by averaging, which blurs and aliases. With this much stretch left, the prefilter hides both.
_STRETCH_LEFT = 1.4
_SMALLEST_PART = 8  # Pixels along a side, below which a steep view is not divided further.


class _Span(NamedTuple):
    """What a view needs of a level along one axis."""

    start: int
    stop: int
    factor: int  # Pixels to average into one, where this axis is shrunk much more than the level allows for.


class _Patch(NamedTuple):
    pixels: Array
    from_source: Matrix
    stretch: float  # The most of its pixels to one of the view's; 0 if it is not to be filtered.


def render(view: View, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Return the view as (H, W, 3) uint8, with its photometric steps."""
    return render_all([view], interpolation)[0]


def render_all(views: Sequence[View], interpolation: int = cv2.INTER_LINEAR) -> list[Array]:
    return [apply_steps(image, view.steps) for image, view in zip(resample(views, interpolation), views, strict=True)]


def apply_steps(image: Array, steps: Sequence[Step]) -> Array:
    for step in steps:
        image = step(image)
    return image


def resample(views: Sequence[View], interpolation: int = cv2.INTER_LINEAR) -> list[Array]:
    """Return each view as (H, W, 3) uint8, without its photometric steps. Views of one source share one decode."""
    footprints = [footprint(view) for view in views]
    images = {}
    for source in dict.fromkeys(view.source for view in views):
        own = {k: place for k, place in enumerate(footprints) if place and views[k].source is source}
        if interpolation != cv2.INTER_NEAREST:
            for k in [k for k, place in own.items() if _is_steep(place)]:
                images[k] = _in_parts(views[k], own.pop(k), interpolation)
        patches = _patches(source, list(own.values()), interpolation != cv2.INTER_NEAREST) if own else []
        for (k, place), patch in zip(own.items(), patches, strict=True):
            images[k] = _warped(patch, views[k], place, interpolation)
    return [
        np.zeros((*view.size[::-1], 3), np.uint8) if place is None else _with_fill_and_sprites(images[k], view, place)
        for k, (view, place) in enumerate(zip(views, footprints, strict=True))
    ]


def _with_fill_and_sprites(image: Array, view: View, place: Footprint) -> Array:
    if place.shown is not None:
        image = cv2.copyTo(image, place.shown.view(np.uint8))
    if view.sprites:
        real = place.shown if view.usable is None else view.real_pixels()
        paint(image, view.sprites, view.view_from_original.inverse(), real)
    return image


def _is_steep(place: Footprint) -> bool:
    """Whether the reduction that the view's far part needs would be coarser than the pixels of its near part."""
    if max(place.most) < MOST_STRETCH:
        return False
    return any(int(_stretch(place, axis) / _STRETCH_LEFT) > max(place.least[axis], 1) for axis in (0, 1))


def _in_parts(view: View, place: Footprint | None, interpolation: int) -> Array:
    """Halve a steep view until each part can be read at a level of its own."""
    width, height = view.size
    if place is None:
        return np.zeros((height, width, 3), np.uint8)
    # The scale follows the homogeneous w, so the cut goes across the axis along which w changes most.
    change_across, change_down = np.abs(place.source_from_view[2, :2]) * view.size
    is_cut_vertical = change_across > change_down
    if not _is_steep(place) or (width if is_cut_vertical else height) < 2 * _SMALLEST_PART:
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
    """The patch's edge is repeated, so that the outer half pixel keeps its colour. Fill is painted afterwards."""
    pixels, source_from_view = patch.pixels, view.view_from_source.inverse()
    matrix = patch.from_source.dot(place.source_from_view)
    if patch.stretch > LEAST_STRETCH:
        is_upright = source_from_view.matrix is not None and keeps_axes(matrix) and matrix[2, 2] == 1
        if is_upright and interpolation == cv2.INTER_LINEAR:
            return resized(pixels, matrix, view.size)
        (most_x, most_y), (least_x, least_y) = place.most, place.least
        pixels = prefiltered(pixels, invert(matrix), max(most_x / least_x, most_y / least_y))
    if source_from_view.matrix is not None:
        return projected(pixels, matrix, view.size, interpolation)
    x, y = move_points(patch.from_source, *source_from_view.on_grid(view.size))
    if place.shown is not None:  # Zero in place of NaN and of far-off points.
        x, y = (cv2.copyTo(axis, place.shown.view(np.uint8)) for axis in (x, y))
    return remapped(pixels, x, y, interpolation)


def _patches(source: Source, footprints: Sequence[Footprint], antialias: bool) -> list[_Patch]:
    """Read what all footprints need at once, and filter out of each part what its view is too coarse to show."""
    finest = min([_stretch(place, axis) for place in footprints for axis in (0, 1)])
    level = int(math.log2(max(min(finest / _STRETCH_LEFT, *source.size), 1))) if antialias else 0
    unit = 1 << level
    xs, ys = ([_span(place, axis, source.size[axis], unit, antialias) for place in footprints] for axis in (0, 1))
    left, top = min(xs).start, min(ys).start
    pixels = source.read(level, (left, top, max([x.stop for x in xs]), max([y.stop for y in ys])))
    patches = []
    for place, x, y in zip(footprints, xs, ys, strict=True):
        patch = pixels[y.start - top : y.stop - top, x.start - left : x.stop - left]
        if x.factor * y.factor > 1:
            patch = shrink(patch, x.factor, y.factor)
        patch_from_source = scaling(1 / (unit * x.factor), 1 / (unit * y.factor), x.start * unit, y.start * unit)
        stretch = max(place.most[0] / x.factor, place.most[1] / y.factor) / unit
        patches.append(_Patch(patch, patch_from_source, stretch * antialias))
    return patches


def _stretch(place: Footprint, axis: int) -> float:
    """The stretch for which the level is chosen: the least, unless the prefilter could then not cover the greatest."""
    return max(place.least[axis], place.most[axis] * 2 * _STRETCH_LEFT / MOST_STRETCH)


def _span(place: Footprint, axis: int, source_length: int, unit: int, antialias: bool) -> _Span:
    length, stretch = -(-source_length // unit), _stretch(place, axis) / unit if antialias else 1
    start, stop = (place.bounds[axis] + 0.5) / unit, (place.bounds[axis + 2] + 0.5) / unit
    factor = min(max(int(stretch / _STRETCH_LEFT), int((stop - start) / MAX_SIDE) + 1), length)
    margin = (reach(place.most[axis] / (unit * factor)) + 1) * factor
    return _Span(max(0, int(start) - margin), min(length, int(stop) + 1 + margin), factor)
