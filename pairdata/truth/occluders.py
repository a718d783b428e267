"""What shapes that move before the scene do to its truth."""

from collections.abc import Sequence

import numpy as np

from ..transforms.matrices import Array, Points, invert, project
from ..transforms.sprite import Sprite


def topmost(sprites: Sequence[Sprite], x: Array, y: Array) -> Array:
    """For points of an original image, the number of the sprite that shows there, or -1 for the scene."""
    layer = np.full(np.broadcast(x, y).shape, -1, np.int16)
    for number, sprite in enumerate(sprites):
        layer[sprite.covers(x, y)] = number
    return layer


def carried(sprites1: Sequence[Sprite], sprites2: Sequence[Sprite], start: Points, end: Points) -> tuple[Points, Array]:
    """Given where the scene's points go, return where the points that show at `start` go, and their `topmost`."""
    layer, (x, y), (x2, y2) = topmost(sprites1, *start), np.broadcast_arrays(*start), map(np.array, end)
    for number, (first, second) in enumerate(zip(sprites1, sprites2, strict=True)):
        on = layer == number
        x2[on], y2[on] = project(second.original_from_shape @ invert(first.original_from_shape), x[on], y[on])
    return (x2, y2), layer
