"""Transforms that choose at random which other transforms to apply."""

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
    """Return the spec of a transform as a single argument, which puts a chain in brackets."""
    if isinstance(member, Chain):
        return f"[{member!r}]"
    return repr(member)


def _listed_options(arguments: tuple[Any, ...]) -> Any:
    """Return the options of a `OneOf`, given as several arguments, as one list, or as one spec or chain."""
    if len(arguments) != 1:
        return arguments
    (argument,) = arguments
    if check.is_sequence(argument):
        return argument
    built = instanciate_transformation(argument)
    return getattr(built, "transforms", [built])


@register
class RandomApply(Transform):
    """Apply a transform with some probability.

    Args:
        t: A transform, a spec string, or a list of them.
        p: The probability of applying `t`.
    """

    def __init__(self, t: Any = "", p: float = 0.5) -> None:
        self.t = instanciate_transformation(t)
        self.p = check.number("RandomApply: p", p, 0, 1)

    def apply(self, view: View, rng: Rng) -> View:
        if rng.random() < self.p:
            return self.t.apply(view, rng)
        return view

    def __repr__(self) -> str:
        return f"RandomApply({_as_argument(self.t)}, {self.p})"


@register
class OneOf(Transform):
    """Apply one of several transforms, chosen at random.

    Args:
        transforms: The options, given as separate arguments or as one list.
        weights: The relative probability of each option. By default, all options are equally likely.
    """

    def __init__(self, *transforms: Any, weights: Sequence[float] | None = None) -> None:
        options = _listed_options(transforms) or [""]  # The empty spec leaves a view unchanged.
        self.options = [instanciate_transformation(option) for option in options]
        self.weights: list[float] | None = None
        if weights is not None:
            self.weights = [check.number("OneOf: weights", weight) for weight in weights]
            if len(self.weights) != len(self.options) or sum(self.weights) == 0:
                raise ValueError(f"OneOf: weights must be {len(self.options)} numbers, not all zero; got {weights!r}")

    def apply(self, view: View, rng: Rng) -> View:
        probabilities = None if self.weights is None else np.divide(self.weights, sum(self.weights))
        chosen = rng.choice(len(self.options), p=probabilities)
        return self.options[chosen].apply(view, rng)

    def __repr__(self) -> str:
        options = ", ".join(map(_as_argument, self.options))
        if self.weights is None:
            return f"OneOf([{options}])"
        return f"OneOf([{options}], weights={self.weights})"
