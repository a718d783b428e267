"""A pair: two views and the ground truth between them, with no pixel read yet."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..transforms.base import Transform
from ..transforms.core.arrays import Array
from ..transforms.core.plain import Plain, lazy
from ..transforms.core.randomness import Rng
from ..transforms.geometry.matrices import Matrix, Points, inside
from ..transforms.geometry.points import move_grid, on_image
from ..transforms.geometry.warp import Warp
from ..transforms.rendering.view import View
from .base import Truth
from .frame import Frame
from .occluders import with_occluders


@dataclass(frozen=True, repr=False)
class Pair(Plain):
    """Two views and the ground truth from the first to the second. Its methods work in the views' pixels."""

    view1: View
    view2: View
    truth: Truth
    frames: tuple[Frame, Frame] | None = None  # The camera and depth of each view, if the images have cameras.
    is_swapped: bool = False  # If true, view 1 is the dataset's image 2.
    parts: Mapping[str, Any] | None = None  # What `assemble` built the pair from, as long as nothing has changed it.

    @property
    def views(self) -> tuple[View, View]:
        return self.view1, self.view2

    @property
    def has_only_cameras(self) -> bool:
        """Return whether the images have cameras, but no ground truth between their pixels."""
        return self.frames is not None and not self.truth.is_known

    def between(self, i: int, j: int) -> Truth:
        """Return the ground truth from view i to view j, which are 0 and 1 in either order."""
        return self.pair(i, j).truth

    def pair(self, i: int, j: int) -> "Pair":
        """Return the pair from view i to view j, which are 0 and 1 in either order."""
        return self if i < j else self.reversed()

    def with_views(self, view1: View, view2: View) -> "Pair":
        """Return the same pair, seen through views that have been warped or given effects or occluders."""
        view1, view2, truth = with_occluders(view1, view2, self.truth)
        return Pair(view1, view2, truth, self.frames, self.is_swapped)

    def jittered(self, transform: Transform, rng: Rng) -> "Pair":
        """Return the pair with image 2 transformed."""
        return self.with_views(self.view1, transform.apply(self.view2, rng))

    def reversed(self) -> "Pair":
        """Return the pair with its views swapped, and with the backward ground truth."""
        frames = None if self.frames is None else (self.frames[1], self.frames[0])
        return Pair(self.view2, self.view1, self.truth.inverse(), frames, not self.is_swapped)

    @lazy
    def homography(self) -> Matrix | None:
        """Return the homography from view 1 to view 2, or None if the pair has no such matrix."""
        if self.truth.homography is None:
            return None
        view2_from_view1 = self.view2.view_from_original @ Warp(self.truth.homography) @ self._original_from_view1
        return view2_from_view1.matrix

    @lazy
    def closed_form(self) -> Warp | None:
        """Return the homography as a warp if it says everything about where points go, and otherwise None."""
        if self.truth.is_whole and self.homography is not None:
            return Warp(self.homography)
        return None

    @lazy
    def _original_from_view1(self) -> Warp:
        return self.view1.view_from_original.inverse()

    @lazy
    def all_real(self) -> tuple[bool, bool]:
        """Return, for each view, whether it is sure to have no fill and no pixel that is marked to ignore."""
        return self.view1.is_all_real(), self.view2.is_all_real()

    def probe(self, x: Array, y: Array) -> Points:
        """Return where points of view 1 land in view 2, to about a pixel and regardless of fill; NaN where unknown."""
        if self.closed_form is not None:
            return self.closed_form(x, y)
        x, y = self._original_from_view1(x, y)
        x2, y2 = self.truth.probe(x, y)
        return self.view2.view_from_original(x2, y2)

    def lands(self, x2: Array, y2: Array) -> Array:
        """Return whether points are on real pixels of view 2."""
        landed = on_image(x2, y2, self.view2.size)
        if self.all_real[1]:
            return landed
        return landed & self.view2.real(x2, y2)

    def dense(self, occlusion: bool) -> tuple[Array, Array | None]:
        """Return `aflow`, which is (2, H, W) float32 with NaN where unknown, and the mask of occluded pixels.

        The mask is None unless `occlusion` is true and the ground truth knows of occlusions.
        """
        aflow, occluded, _ = self.dense_labels(occlusion, False)
        return aflow, occluded

    def dense_labels(self, occlusion: bool, knowledge: bool) -> tuple[Array, Array | None, Array | None]:
        """Return what `dense` does and, if `knowledge` is true, a mask of the pixels whose visibility is known."""
        occluded = None
        is_fact: Any = True
        if self.closed_form is not None:
            aflow = move_grid(self.closed_form.first, self.view1.size)
        else:
            x, y = self.view1.on_original()
            x2, y2 = self.truth.map_pixels(self.view1, x, y)
            if occlusion:
                occluded = self.truth.occluded(x, y, x2, y2)
            if knowledge:
                is_fact = self.truth.knows_occlusion(x, y, x2, y2)
            aflow = self.view2.view_from_original.stacked(x2, y2)
        real = None if self.all_real[0] else self.view1.real_pixels()
        if real is not None and not real.all():
            np.copyto(aflow, np.nan, where=~real)
        if not knowledge:
            return aflow, occluded, None
        is_fact = self.with_what_is_out_of_view(is_fact, aflow)
        return aflow, occluded, is_fact if real is None else is_fact & real

    def with_what_is_out_of_view(self, is_fact: Any, aflow: Array) -> Array:
        """Extend the mask of where visibility is known, `is_fact`, by the matches that are out of view.

        Such a match is certainly not visible. For a match that lands on an ignored pixel, visibility is unknown.
        """
        if self.view2.usable is None:
            in_view = self.lands(*aflow)
        else:
            in_view = on_image(aflow[0], aflow[1], self.view2.size) & self.view2.but(usable=None).real(*aflow)
            is_fact = is_fact & (self.lands(*aflow) | ~in_view)
        return is_fact | (np.isfinite(aflow[0]) & ~in_view)

    def matches(self, in_both_views: bool = True) -> Array:
        """Return the sparse matches that are on real pixels of both views, as (N, 2, 2) in the order [n, image, xy].

        Without `in_both_views`, a match need only be on a real pixel of view 1.
        """
        if self.truth.matches is None:
            return np.zeros((0, 2, 2))
        x1, y1 = self.view1.view_from_original(*self.truth.matches[:, 0].T)
        x2, y2 = self.view2.view_from_original(*self.truth.matches[:, 1].T)
        kept = inside(x1, y1, self.view1.size) & self.view1.real(x1, y1)
        if in_both_views:
            kept &= self.lands(x2, y2)
        else:
            kept &= np.isfinite(x2)
        matches = np.stack([x1, y1, x2, y2], axis=1)
        return matches[kept].reshape(-1, 2, 2)
