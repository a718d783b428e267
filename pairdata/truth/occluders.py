"""Shapes that move before the scene, as a wrapper around its truth."""

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.plain import lazy
from ..transforms.geometry.matrices import Points
from ..transforms.rendering.sprite import Sprite, carry, topmost
from ..transforms.rendering.view import View
from .base import Truth


class Occluded(Truth):
    """`scene` behind the shapes of each image. Points on a shape follow it, and what it covers is hidden."""

    def __init__(self, scene: Truth, sprites1: tuple[Sprite, ...], sprites2: tuple[Sprite, ...]) -> None:
        self.scene, self._sprites1, self._sprites2 = scene, sprites1, sprites2
        self.is_listed, self.is_whole = scene.is_listed, scene.is_whole

    @lazy
    def matches(self) -> Array | None:  # type: ignore[override]
        if (listed := self.scene.matches) is None:
            return None
        return listed[(topmost(self._sprites1, *listed[:, 0].T) < 0) & (topmost(self._sprites2, *listed[:, 1].T) < 0)]

    @property
    def is_known(self) -> bool:
        return self.scene.is_known

    def map(self, x: Array, y: Array) -> Points:
        return self._carried(x, y, self.scene.map(x, y))

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        return self._carried(x, y, self.scene.map_pixels(view, x, y))

    def probe(self, x: Array, y: Array) -> Points:
        return self.scene.probe(x, y)  # Through the shapes, or the window search would steer clear of them.

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        layer, in_scene = topmost(self._sprites1, x, y), self.scene.occluded(x, y, x2, y2)
        behind = topmost(self._sprites2, x2, y2) > layer
        return behind if in_scene is None else behind | (in_scene & (layer < 0))

    def inverse(self) -> Truth:
        return Occluded(self.scene.inverse(), self._sprites2, self._sprites1)

    def _carried(self, x: Array, y: Array, in_scene: Points) -> Points:
        counterparts = zip(self._sprites1, self._sprites2, strict=True)
        motions = np.array(
            [second.original_from_shape.dot(first.shape_from_original) for first, second in counterparts]
        )
        return carry(self._sprites1, motions, x, y, in_scene)


def scene_of(truth: Truth) -> Truth:
    return truth.scene if isinstance(truth, Occluded) else truth


def with_occluders(view1: View, view2: View, truth: Truth) -> tuple[View, View, Truth]:
    """Let shapes that were put before one view appear before the other too, and let the truth know of them."""
    if not view1.sprites and not view2.sprites:
        return view1, view2, truth
    view1, view2 = _with_counterparts(view1, view2), _with_counterparts(view2, view1)
    return view1, view2, Occluded(scene_of(truth), view1.sprites, view2.sprites)


def _with_counterparts(view: View, other: View) -> View:
    counterparts = (
        sprite.counterpart(other.original_size, view.original_size) for sprite in other.sprites[len(view.sprites) :]
    )
    return view.but(sprites=(*view.sprites, *counterparts))
