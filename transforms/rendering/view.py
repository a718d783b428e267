"""A view: an image that has been planned but not yet rendered."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..core.arguments import IntensityRange
from ..core.arrays import Array, Size
from ..core.plain import Plain
from ..geometry.matrices import Matrix, Points, at_most, resizing
from ..geometry.points import on_image
from ..geometry.warp import Warp
from .pixels import ArraySource, Plane, Source, lookup
from .rgb import as_rgb, has_data
from .sprite import Sprite


class Step(Protocol):
    """A photometric change whose parameters have been drawn. It takes and returns an (H, W, 3) uint8 image."""

    def __call__(self, image: Array, /) -> Array: ...


@dataclass(frozen=True, repr=False)
class View(Plain):
    """A canvas of `size` that looks at `source`.

    Pixels come from the source, while the ground truth refers to the original image. The two are the same image unless
    the file is stored rotated, or a user's function has made new pixels part-way through a chain.
    """

    source: Source
    size: Size
    view_from_source: Warp
    view_from_original: Warp
    original_size: Size
    steps: tuple[Step, ...] = ()
    usable: Plane | None = None  # A mask on the source's grid, which is zero where a pixel is to be ignored.
    sprites: tuple[Sprite, ...] = ()  # The occluders in front of the original. The last is on top.
    maps: tuple[tuple[str, Plane], ...] = ()  # Further maps on the original, each named without its 1 or 2.
    turns_to_crop: bool = False  # If true, the view is rotated to the crop's orientation before it is cropped.

    @classmethod
    def of(cls, source: Source | Array) -> "View":
        """Return a view of the whole of a source, or of an (H, W, 3) uint8 array."""
        if not isinstance(source, Source):
            source = ArraySource(source)
        identity = Warp()
        return cls(source, source.size, identity, identity, source.size)

    @classmethod
    def of_image(cls, image: Any, intensity_range: IntensityRange, name: str) -> "View":
        """Return a view of the whole of a user's PIL image or array. Pixels that have no data are marked to ignore."""
        usable = has_data(image)
        pixels = as_rgb(image, intensity_range, name, usable)
        return cls.of(pixels).but(usable=usable)

    def but(self, **changes: Any) -> "View":
        """Return a copy of the view with some fields changed."""
        # This runs for every transform, and is several times faster than `dataclasses.replace`.
        view = object.__new__(View)
        view.__dict__.update(self.__dict__, **changes)
        return view

    def warped(self, new_from_old: Matrix | Warp, size: Size | None = None) -> "View":
        """Return the view after a further warp, on a canvas of `size` or else of the same size."""
        warp = new_from_old if isinstance(new_from_old, Warp) else Warp(new_from_old)
        from_source = warp @ self.view_from_source
        if self.view_from_original is self.view_from_source:
            from_original = from_source
        else:
            from_original = warp @ self.view_from_original
        return self.but(size=size or self.size, view_from_source=from_source, view_from_original=from_original)

    def as_original(self) -> "View":
        """Return the same view, declared to be the image that the ground truth refers to."""
        return self.but(view_from_original=Warp(), original_size=self.size)

    def original(self, longest: int) -> "View":
        """Return a view of the whole original image without jitter, shrunk if necessary to `longest` pixels a side."""
        size = at_most(self.original_size, longest)
        shrink = Warp(resizing(self.original_size, size))
        if self.view_from_original is self.view_from_source:
            from_source = shrink
        else:
            from_source = shrink @ self.view_from_original.inverse() @ self.view_from_source
        return self.but(size=size, view_from_source=from_source, view_from_original=shrink, steps=(), sprites=())

    def pixels_on_original(self, points: Sequence[Any]) -> list[tuple[float, float, float]]:
        """For each (x, y) of the view, return its x and y on the original, and the side of a view pixel there.

        All three numbers are NaN past the horizon.
        """
        x, y = np.reshape(points, (-1, 2, 1)).transpose(1, 0, 2)
        # Each point is mapped together with its neighbour to the right and its neighbour below.
        original_from_view = self.view_from_original.inverse()
        us, vs = original_from_view(x + np.array([0, 1, 0]), y + np.array([0, 0, 1]))
        pixels = []
        for u, v in zip(us, vs, strict=True):
            area = abs((u[1] - u[0]) * (v[2] - v[0]) - (u[2] - u[0]) * (v[1] - v[0]))
            pixels.append((u[0], v[0], math.sqrt(area)))
        return pixels

    def then(self, step: Step) -> "View":
        """Return the view with one more photometric step."""
        return self.but(steps=(*self.steps, step))

    def bounds_within_source(self) -> tuple[float, float, float, float] | None:
        """Return the view's left, top, right and bottom on the source, or None unless it is sure to lie within it.

        A result other than None spares a test of each pixel.
        """
        bounds = self.view_from_source.inverse().bounds(self.size)
        if bounds is None:
            return None
        left, top, right, bottom = bounds
        width, height = self.source.size
        narrowest_margin = min(left, top, width - 1 - right, height - 1 - bottom)
        return bounds if narrowest_margin >= -0.5 else None

    def is_all_real(self) -> bool:
        """Return whether the view is sure to have no fill and no pixel that is marked to ignore."""
        return self.usable is None and self.bounds_within_source() is not None

    def real(self, x: Array, y: Array) -> Array:
        """Return whether points of the view show source pixels that are not marked to ignore."""
        source_from_view = self.view_from_source.inverse()
        return self._is_real_at(*source_from_view(x, y))

    def real_pixels(self) -> Array:
        """Return `real` for each pixel of the view, as (H, W)."""
        if self.is_all_real():
            return np.ones(self.size[::-1], bool)
        source_from_view = self.view_from_source.inverse()
        return self._is_real_at(*source_from_view.on_grid(self.size))

    def on_original(self) -> Points:
        """Return each pixel's position on the original.

        All ground truth is sampled at these positions, so flow and depth break a tie in the same way.
        """
        return self.view_from_original.inverse().on_grid(self.size)

    def _is_real_at(self, x: Array, y: Array) -> Array:
        real = on_image(x, y, self.source.size)
        if self.usable is None:
            return real
        return real & lookup(self.usable, x, y)


def repainted(view: View, pixels: Array, new_from_old: Warp) -> View:
    """Return a view of `pixels`, which a user's code made from the rendered `view`.

    The ground truth and the fill carry over to the new view.
    """
    source = ArraySource(pixels)
    x, y = new_from_old.inverse().on_grid(source.size)
    usable = on_image(x, y, view.size) & view.real(x, y)
    return view.warped(new_from_old, source.size).but(
        source=source,
        view_from_source=Warp(),
        steps=(),
        sprites=tuple(replace(sprite, is_painted=True) for sprite in view.sprites),
        usable=None if np.all(usable) else usable,
    )
