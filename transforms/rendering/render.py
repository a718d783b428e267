"""Turn views into pixels: one antialiased resampling, from the coarsest level that still has the detail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..basics.arguments import MAX_SIDE, check_pixels
from ..basics.types import Array, Size
from ..geometry.matrices import Matrix, Points, inside, pixel_grid, project, scaling, translation
from ..geometry.warp import Warp
from .pixels import Source, shrink
from .view import Step, View

_SLACK = 1.4  # Take the nearest level, even if it is this much coarser than the output: it is far cheaper to decode.
_BLUR = 0.2  # Variance of the prefilter, in patch pixels, per unit of (stretch squared - 1).
_LEAST_BLUR = 0.05  # Below this, the bilinear warp alone is filter enough.
_MARGIN = 3  # Patch pixels that the filters reach.


class _Footprint(NamedTuple):
    """Where a view falls on its source."""

    bounds: tuple[float, float, float, float]  # Left, top, right, bottom.
    stretch: tuple[float, float]  # Source pixels per view pixel, along the source's x and y.
    matrix: Matrix | None  # source_from_view, if one matrix serves every pixel...
    points: Points | None  # ...and each pixel's position, if it does not or some are fill.


class _Span(NamedTuple):
    """What a view needs of a level along one axis."""

    start: int
    stop: int
    factor: int  # Pixels to average into one...
    sigma: float  # ...and the blur after that, or 0.


_Patch = tuple[Array, Matrix]  # Pixels, and patch_from_source.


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
    footprints = [_footprint(view) for view in views]
    images = {}
    for source in dict.fromkeys(view.source for view in views):
        own = {k: footprint for k, footprint in enumerate(footprints) if footprint and views[k].source is source}
        patches = _patches(source, list(own.values()), interpolation != cv2.INTER_NEAREST) if own else []
        for (k, footprint), patch in zip(own.items(), patches, strict=True):
            view, image = views[k], _warped(patch, footprint, views[k].size, interpolation)
            images[k] = _with_sprites(image, view) if view.sprites else image
    return [images[k] if k in images else np.zeros((*view.size[::-1], 3), np.uint8) for k, view in enumerate(views)]


def _with_sprites(image: Array, view: View) -> Array:
    grid = pixel_grid(view.size, np.float32)
    (x, y), real = view.view_from_original.inverse()(*grid), view.is_all_real() or view.real(*grid)
    for sprite in view.sprites:
        if sprite.is_painted:
            continue
        covered = (sprite.covers(x, y) & real).view(np.uint8)
        left, top, width, height = cv2.boundingRect(covered)
        if width:
            window = np.s_[top : top + height, left : left + width]
            placing = Warp(translation(-left, -top)) @ view.view_from_original @ Warp(sprite.original_from_texture)
            texture = resample([View.of(sprite.texture).warped(placing, (width, height))])[0]
            cv2.copyTo(texture, covered[window], image[window])
    return image


def _footprint(view: View) -> _Footprint | None:
    check_pixels("the uncropped or output image", view.size, MAX_SIDE)
    source_from_view = view.view_from_source.inverse()
    matrix = source_from_view.matrix
    if matrix is not None and (bounds := view.bounds_within_source()):
        stretch = _stretch_at(matrix, (view.size[0] - 1) / 2, (view.size[1] - 1) / 2)
        return _Footprint(bounds, stretch, matrix, None)

    x, y = source_from_view(*pixel_grid(view.size))
    real = inside(x, y, view.source.size)
    rows, columns = np.nonzero(real)
    if not rows.size:
        return None
    # The stretch is the median, over some 64 real pixels, of how far a hundredth of a pixel moves on the source.
    some = slice(None, None, rows.size // 64 | 1)
    u, v = columns[some] + np.array([[0], [0.01], [0]]), rows[some] + np.array([[0], [0], [0.01]])
    sx, sy = (float(np.median(np.nan_to_num(np.hypot(*(p[1:] - p[0]))))) * 100 for p in source_from_view(u, v))
    on_x, on_y = x[real], y[real]
    bounds = on_x.min(), on_y.min(), on_x.max(), on_y.max()
    return _Footprint(bounds, (sx, sy), None, (np.where(real, x, np.nan), y))


def _stretch_at(source_from_view: Matrix, x: float, y: float) -> tuple[float, float]:
    a, b, c, d, e, f, g, h, i = source_from_view.ravel().tolist()
    w = g * x + h * y + i
    u, v = (a * x + b * y + c) / w, (d * x + e * y + f) / w
    return math.hypot(a - g * u, b - h * u) / w, math.hypot(d - g * v, e - h * v) / w


def _warped(patch: _Patch, footprint: _Footprint, size: Size, interpolation: int) -> Array:
    pixels, patch_from_source = patch
    # The edge is replicated so that the outer half pixel keeps its colour; fill is painted afterwards.
    if footprint.matrix is not None:
        matrix, flags = patch_from_source.dot(footprint.matrix), interpolation | cv2.WARP_INVERSE_MAP
        if matrix[2].tolist() == [0, 0, 1]:
            return cv2.warpAffine(pixels, matrix[:2], size, None, flags, cv2.BORDER_REPLICATE)
        return cv2.warpPerspective(pixels, matrix, size, None, flags, cv2.BORDER_REPLICATE)
    x, y = project(patch_from_source, *footprint.points)  # type: ignore[misc]
    fill = np.isnan(x)
    x[fill] = y[fill] = 0
    image = cv2.remap(pixels, x.astype(np.float32), y.astype(np.float32), interpolation, None, cv2.BORDER_REPLICATE)
    return cv2.bitwise_and(image, image, mask=(~fill).view(np.uint8))


def _patches(source: Source, footprints: Sequence[_Footprint], antialias: bool) -> list[_Patch]:
    """Read what all footprints need at once, and filter out of each part what its view is too coarse to show."""
    finest = min([min(footprint.stretch) for footprint in footprints])
    level = int(math.log2(max(min(finest * _SLACK, *source.size), 1))) if antialias else 0
    unit = 1 << level
    xs, ys = ([_span(footprint, axis, source.size, unit, antialias) for footprint in footprints] for axis in (0, 1))
    left, top = min(xs).start, min(ys).start
    pixels = source.read(level, (left, top, max([x.stop for x in xs]), max([y.stop for y in ys])))
    patches = []
    for x, y in zip(xs, ys, strict=True):
        patch = pixels[y.start - top : y.stop - top, x.start - left : x.stop - left]
        if x.factor * y.factor > 1:
            patch = shrink(patch, x.factor, y.factor)
        if x.sigma or y.sigma:
            taps = 3 if x.sigma else 1, 3 if y.sigma else 1
            patch = cv2.GaussianBlur(patch, taps, x.sigma, None, y.sigma, cv2.BORDER_REPLICATE)
        patches.append((patch, scaling(1 / (unit * x.factor), 1 / (unit * y.factor), x.start * unit, y.start * unit)))
    return patches


def _span(footprint: _Footprint, axis: int, source_size: Size, unit: int, antialias: bool) -> _Span:
    length, stretch = -(-source_size[axis] // unit), footprint.stretch[axis] / unit if antialias else 1
    start, stop = (footprint.bounds[axis] + 0.5) / unit, (footprint.bounds[axis + 2] + 0.5) / unit
    factor = min(max(int(stretch), int((stop - start) / MAX_SIDE) + 1), length)
    variance = min(0.5, _BLUR * ((stretch / factor) ** 2 - 1))
    # The Gaussian whose three taps are (v/2, 1 - v, v/2): OpenCV runs it in integers, twice as fast as given taps.
    sigma = (2 * math.log(2 / variance - 2)) ** -0.5 if variance > _LEAST_BLUR else 0
    return _Span(max(0, int(start) - _MARGIN * factor), min(length, int(stop) + 1 + _MARGIN * factor), factor, sigma)
