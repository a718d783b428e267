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
    """A photometric change whose parameters are drawn, from (H, W, 3) uint8 to the same."""

    def __call__(self, image: Array, /) -> Array: ...


@dataclass(frozen=True, repr=False)
class View(Plain):
    """A canvas of `size` that looks at `source`.

    Pixels come from the source; ground truth speaks of the original image. The two are one image unless the file is
    stored rotated, or a user's function has made new pixels part-way through a chain.
    """

    source: Source
    size: Size
    view_from_source: Warp
    view_from_original: Warp
    original_size: Size
    steps: tuple[Step, ...] = ()
    usable: Plane | None = None  # On the source's grid; zero where a pixel is to be ignored.
    sprites: tuple[Sprite, ...] = ()  # Shapes before the original, the last on top.
    maps: tuple[tuple[str, Plane], ...] = ()  # Further maps on the original, by name without the 1 or 2.

    @classmethod
    def of(cls, source: Source | Array) -> "View":
        """The whole of a source or of an (H, W, 3) uint8 array."""
        source = source if isinstance(source, Source) else ArraySource(source)
        identity = Warp()
        return cls(source, source.size, identity, identity, source.size)

    @classmethod
    def of_image(cls, image: Any, intensity_range: IntensityRange, name: str) -> "View":
        """The whole of a user's PIL image or array. Its pixels that have no data are marked to ignore."""
        usable = has_data(image)
        return cls.of(as_rgb(image, intensity_range, name, usable)).but(usable=usable)

    def but(self, **changes: Any) -> "View":
        view = object.__new__(View)  # Several times faster than `dataclasses.replace`, and run for every transform.
        view.__dict__.update(self.__dict__, **changes)
        return view

    def warped(self, new_from_old: Matrix | Warp, size: Size | None = None) -> "View":
        warp = new_from_old if isinstance(new_from_old, Warp) else Warp(new_from_old)
        from_source = warp @ self.view_from_source
        same = self.view_from_original is self.view_from_source
        from_original = from_source if same else warp @ self.view_from_original
        return self.but(size=size or self.size, view_from_source=from_source, view_from_original=from_original)

    def as_original(self) -> "View":
        """The same view, declared to be the image that ground truth speaks of."""
        return self.but(view_from_original=Warp(), original_size=self.size)

    def original(self, longest: int) -> "View":
        """The whole original image, without jitter, shrunk if need be to `longest` pixels."""
        size = at_most(self.original_size, longest)
        shrink = Warp(resizing(self.original_size, size))
        same = self.view_from_original is self.view_from_source
        from_source = shrink if same else shrink @ self.view_from_original.inverse() @ self.view_from_source
        return self.but(size=size, view_from_source=from_source, view_from_original=shrink, steps=(), sprites=())

    def pixels_on_original(self, points: Sequence[Any]) -> list[tuple[float, float, float]]:
        """Where each (x, y) of the view is on the original, and the side of a pixel there. NaN past the horizon."""
        x, y = np.reshape(points, (-1, 2, 1)).transpose(1, 0, 2)
        us, vs = self.view_from_original.inverse()(x + np.array([0, 1, 0]), y + np.array([0, 0, 1]))
        return [
            (u[0], v[0], math.sqrt(abs((u[1] - u[0]) * (v[2] - v[0]) - (u[2] - u[0]) * (v[1] - v[0]))))
            for u, v in zip(us, vs, strict=True)
        ]

    def then(self, step: Step) -> "View":
        return self.but(steps=(*self.steps, step))

    def bounds_within_source(self) -> tuple[float, float, float, float] | None:
        """Left, top, right and bottom on the source, if it is sure to reach every pixel. That spares a test of each."""
        if (bounds := self.view_from_source.inverse().bounds(self.size)) is None:
            return None
        (left, top, right, bottom), (width, height) = bounds, self.source.size
        return bounds if min(left, top, width - 1 - right, height - 1 - bottom) >= -0.5 else None

    def is_all_real(self) -> bool:
        return self.usable is None and self.bounds_within_source() is not None

    def real(self, x: Array, y: Array) -> Array:
        """Whether points of the view show source pixels that are not marked to ignore."""
        return self._is_real_at(*self.view_from_source.inverse()(x, y))

    def real_pixels(self) -> Array:
        """`real` for each pixel, (H, W)."""
        if self.is_all_real():
            return np.ones(self.size[::-1], bool)
        return self._is_real_at(*self.view_from_source.inverse().on_grid(self.size))

    def on_original(self) -> Points:
        """Each pixel's position on the original. All truth is sampled there, so flow and depth break a tie alike."""
        return self.view_from_original.inverse().on_grid(self.size)

    def _is_real_at(self, x: Array, y: Array) -> Array:
        real = on_image(x, y, self.source.size)
        return real if self.usable is None else real & lookup(self.usable, x, y)


def repainted(view: View, pixels: Array, new_from_old: Warp) -> View:
    """A view of `pixels`, which a user's code made from the rendered `view`. Truth and fill carry over."""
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
