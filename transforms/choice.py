"""Transforms that choose among others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import Transform
from .chain import Chain, instanciate_transformation
from .core import arguments as check
from .core.randomness import Rng
from .rendering.view import View
from .spec import register


def _as_argument(member: Transform) -> str:
    return f"[{member!r}]" if isinstance(member, Chain) else repr(member)


@register
class RandomApply(Transform):
    """Apply `t`, a transform, spec or list, with probability `p`."""

    def __init__(self, t: Any = "", p: float = 0.5) -> None:
        self.t, self.p = instanciate_transformation(t), check.number("RandomApply: p", p, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        return self.t.apply(view, rng) if rng.random() < self.p else view

    def __repr__(self) -> str:
        return f"RandomApply({_as_argument(self.t)}, {self.p})"


@register
class OneOf(Transform):
    """Apply one of the transforms, given as arguments or as one list, with equal chances or by `weights`."""

    def __init__(self, *transforms: Any, weights: Sequence[float] | None = None) -> None:
        only = transforms[0] if len(transforms) == 1 else transforms
        options = (
            only if check.is_sequence(only) else getattr(one := instanciate_transformation(only), "transforms", [one])
        )
        self.options = [instanciate_transformation(option) for option in options or [""]]
        self.weights = None if weights is None else [check.number("OneOf: weights", weight) for weight in weights]
        if self.weights is not None and (len(self.weights) != len(self.options) or not sum(self.weights)):
            raise ValueError(f"OneOf: weights must be {len(self.options)} numbers, not all zero; got {weights!r}")

    def apply(self, view: View, rng: Rng) -> View:
        chances = None if self.weights is None else np.divide(self.weights, sum(self.weights))
        return self.options[rng.choice(len(self.options), p=chances)].apply(view, rng)

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", weights={self.weights}"
        return f"OneOf([{', '.join(map(_as_argument, self.options))}]{weights})"
