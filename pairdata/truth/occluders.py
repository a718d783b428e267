"""The ground truth of occluders, which move in front of a scene. It wraps the ground truth of the scene."""

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.plain import lazy
from ..transforms.geometry.matrices import Points
from ..transforms.rendering.sprite import Sprite, carry, topmost
from ..transforms.rendering.view import View
from .base import Truth


class Occluded(Truth):
    """A `scene` behind the shapes of each image. Points on a shape follow it, and the points it covers are occluded."""

    def __init__(self, scene: Truth, sprites1: tuple[Sprite, ...], sprites2: tuple[Sprite, ...]) -> None:
        self.scene = scene
        self._sprites1 = sprites1
        self._sprites2 = sprites2
        self.is_listed = scene.is_listed
        self.is_whole = scene.is_whole

    @lazy
    def matches(self) -> Array | None:  # type: ignore[override]
        """Return the scene's matches that no shape covers in either image."""
        listed = self.scene.matches
        if listed is None:
            return None
        is_uncovered1 = topmost(self._sprites1, *listed[:, 0].T) < 0
        is_uncovered2 = topmost(self._sprites2, *listed[:, 1].T) < 0
        return listed[is_uncovered1 & is_uncovered2]

    @property
    def is_known(self) -> bool:
        return self.scene.is_known

    def map(self, x: Array, y: Array) -> Points:
        return self._carried(x, y, self.scene.map(x, y))

    def map_pixels(self, view: View, x: Array, y: Array) -> Points:
        return self._carried(x, y, self.scene.map_pixels(view, x, y))

    def probe(self, x: Array, y: Array) -> Points:
        # Probes look through the shapes. Otherwise the window search would steer clear of the shapes.
        return self.scene.probe(x, y)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array:
        layer = topmost(self._sprites1, x, y)
        occluded_in_scene = self.scene.occluded(x, y, x2, y2)
        behind_a_shape = topmost(self._sprites2, x2, y2) > layer
        if occluded_in_scene is None:
            return behind_a_shape
        return behind_a_shape | (occluded_in_scene & (layer < 0))

    def knows_occlusion(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | bool:
        is_on_a_shape = topmost(self._sprites1, x, y) >= 0
        is_behind_a_shape = topmost(self._sprites2, x2, y2) >= 0
        return is_on_a_shape | is_behind_a_shape | self.scene.knows_occlusion(x, y, x2, y2)

    def inverse(self) -> Truth:
        return Occluded(self.scene.inverse(), self._sprites2, self._sprites1)

    def _carried(self, x: Array, y: Array, in_scene: Points) -> Points:
        """Return the positions in image 2: points on a shape move with the shape, and the others go to `in_scene`."""
        motions = []
        for first, second in zip(self._sprites1, self._sprites2, strict=True):
            motions.append(second.original_from_shape.dot(first.shape_from_original))
        return carry(self._sprites1, np.array(motions), x, y, in_scene)


def scene_of(truth: Truth) -> Truth:
    """Return the ground truth of the scene, without any occluders."""
    return truth.scene if isinstance(truth, Occluded) else truth


def with_occluders(view1: View, view2: View, truth: Truth) -> tuple[View, View, Truth]:
    """Give each view the counterparts of the other view's new shapes, and add the shapes to the ground truth."""
    if not view1.sprites and not view2.sprites:
        return view1, view2, truth
    view1, view2 = _with_counterparts(view1, view2), _with_counterparts(view2, view1)
    return view1, view2, Occluded(scene_of(truth), view1.sprites, view2.sprites)


def _with_counterparts(view: View, other: View) -> View:
    """Return `view` with a counterpart of each shape that so far only `other` has."""
    new_sprites = other.sprites[len(view.sprites) :]
    counterparts = [sprite.counterpart(other.original_size, view.original_size) for sprite in new_sprites]
    return view.but(sprites=(*view.sprites, *counterparts))
