"""Turn views into pixels: one antialiased resampling, from the coarsest level that still has the detail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from .arguments import MAX_SIDE, check_pixels
from .matrices import Array, Matrix, Points, inside, pixel_grid, project, scaling, translation
from .pixels import shrink
from .view import Step, View
from .warp import Warp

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
    placed = [(view, _footprint(view)) for view in views]
    images = []
    for view, footprint in placed:
        if footprint is None:
            images.append(np.zeros((view.size[1], view.size[0], 3), np.uint8))
            continue
        finest = min(min(other.stretch) for peer, other in placed if other and peer.source is view.source)
        reduction = 1 if interpolation == cv2.INTER_NEAREST else min(finest * _SLACK, *view.source.size)
        image = _resample(view, footprint, int(math.log2(max(reduction, 1))), interpolation)
        images.append(_with_sprites(image, view) if view.sprites[view.painted :] else image)
    return images


def _with_sprites(image: Array, view: View) -> Array:
    grid = pixel_grid(view.size, np.float32)
    (x, y), real = view.view_from_original.inverse()(*grid), view.is_all_real() or view.real(*grid)
    for sprite in view.sprites[view.painted :]:
        covered = (sprite.covers(x, y) & real).view(np.uint8)
        left, top, width, height = cv2.boundingRect(covered)
        if width:
            window = np.s_[top : top + height, left : left + width]
            placing = Warp(translation(-left, -top)) @ view.view_from_original @ Warp(sprite.original_from_texture)
            texture = resample([View.of(sprite.texture).warped(placing, (width, height))])[0]
            cv2.copyTo(texture, covered[window], image[window])
    return image


def _footprint(view: View) -> _Footprint | None:
    check_pixels("the output image", view.size, MAX_SIDE)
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


def _resample(view: View, footprint: _Footprint, level: int, interpolation: int) -> Array:
    patch, patch_from_source = _patch(view, footprint, level, antialias=interpolation != cv2.INTER_NEAREST)
    # The edge is replicated so that the outer half pixel keeps its colour; fill is painted afterwards.
    if footprint.matrix is not None:
        matrix, flags = patch_from_source @ footprint.matrix, interpolation | cv2.WARP_INVERSE_MAP
        if matrix[2].tolist() == [0, 0, 1]:
            return cv2.warpAffine(patch, matrix[:2], view.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cv2.warpPerspective(patch, matrix, view.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    x, y = project(patch_from_source, *footprint.points)  # type: ignore[misc]
    fill = np.isnan(x)
    x[fill] = y[fill] = 0
    image = cv2.remap(patch, x.astype(np.float32), y.astype(np.float32), interpolation, None, cv2.BORDER_REPLICATE)
    return cv2.bitwise_and(image, image, mask=(~fill).view(np.uint8))


def _patch(view: View, footprint: _Footprint, level: int, antialias: bool) -> tuple[Array, Matrix]:
    """Read the part of a level that the view needs, and filter out what the view is too coarse to show."""
    unit = 1 << level
    box, factors, variances = [0, 0, 0, 0], [1, 1], [0.0, 0.0]
    for axis in (0, 1):
        length, stretch = -(-view.source.size[axis] // unit), footprint.stretch[axis] / unit
        start, stop = ((footprint.bounds[axis + end] + 0.5) / unit for end in (0, 2))
        factor = max(int(stretch) if antialias else 1, int((stop - start) / MAX_SIDE) + 1)
        factors[axis] = factor = min(factor, length)
        box[axis] = max(0, int(start) - _MARGIN * factor)
        box[axis + 2] = min(length, int(stop) + 1 + _MARGIN * factor)
        variances[axis] = min(0.5, _BLUR * ((stretch / factor) ** 2 - 1)) if antialias else 0

    patch = view.source.read(level, (box[0], box[1], box[2], box[3]))
    if factors != [1, 1]:
        patch = shrink(patch, *factors)
    if max(variances) > _LEAST_BLUR:
        kx, ky = (np.array((v / 2, 1 - v, v / 2) if v > _LEAST_BLUR else (1,), np.float32) for v in variances)
        patch = cv2.sepFilter2D(patch, -1, kx, ky, borderType=cv2.BORDER_REPLICATE)
    return patch, scaling(1 / (unit * factors[0]), 1 / (unit * factors[1]), box[0] * unit, box[1] * unit)
