"""A user's own kind of truth, made safe for the rest."""

from typing import Any

import numpy as np

from ..transforms.basics.bugs import users_bugs
from ..transforms.basics.types import Array
from ..transforms.geometry.matrices import Points
from .base import Truth


class Custom(Truth):
    """Gives `truth` x and y of one shape, checks what it returns, and lets its errors through as bugs."""

    def __init__(self, truth: Truth) -> None:
        if not isinstance(truth, Truth):
            raise TypeError(f"expected a pairdata.extend.Truth, got {truth!r:.80}")
        self._truth = truth

    @property
    def is_known(self) -> bool:
        return self._truth.is_known

    def map(self, x: Array, y: Array) -> Points:
        x, y = np.broadcast_arrays(x, y)
        with users_bugs():
            landed = np.array(self._truth.map(x, y), np.float64)
            if landed.shape != (2, *x.shape):
                raise ValueError(f"{type(self._truth).__name__}.map must return x and y of shape {x.shape}")
        landed[:, ~np.isfinite(landed.sum(axis=0) + x + y)] = np.nan
        return landed[0], landed[1]

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        with users_bugs():
            hidden = self._truth.occluded(*np.broadcast_arrays(x, y, x2, y2))
            return None if hidden is None else np.broadcast_to(np.asarray(hidden, bool), x2.shape)

    def inverse(self) -> Truth:
        with users_bugs():
            return Custom(self._truth.inverse())


def checked_truth(truth: Any) -> Custom:
    if isinstance(truth, Truth) and type(truth).map is Truth.map:
        raise TypeError(f"{type(truth).__name__} must define map(x, y)")
    return Custom(truth)
