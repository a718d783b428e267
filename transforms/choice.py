"""Transforms that choose at random which other transforms to apply."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .base import Transform
from .chain import Chain, TransformLike, instanciate_transformation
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
    """Apply a transform with probability `p`, and otherwise leave the image unchanged.

    The transform may be geometric, in which case the labels follow it, or photometric.

    Args:
        t: A transform, a spec string, or a list of them. A list is applied as a whole or not at all. The default
            changes nothing.
        p: The probability of applying `t`, from 0 to 1.

    Example:
        >>> from PIL import Image
        >>> from pairdata import RandomApply, Scale
        >>> sometimes_smaller = RandomApply(Scale(8), p=0.5)
        >>> sorted({sometimes_smaller(Image.new("RGB", (16, 16))).size for _ in range(40)})
        [(8, 8), (16, 16)]
    """

    def __init__(self, t: TransformLike = "", p: float = 0.5) -> None:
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
    """Apply exactly one of several transforms, chosen at random.

    The transforms may be geometric, in which case the labels follow them, or photometric.

    Args:
        *transforms: The transforms or spec strings to choose from, as separate arguments or as one list. A list within
            that list is one choice, whose members are applied in order. The spec "" is the choice to do nothing.
        weights: The relative probability of each choice. By default, all choices are equally likely.

    Example:
        >>> from PIL import Image
        >>> from pairdata import OneOf, Scale
        >>> either_size = OneOf(Scale(4), Scale(8), weights=[1, 1])
        >>> sorted({either_size(Image.new("RGB", (16, 16))).size for _ in range(40)})
        [(4, 4), (8, 8)]
    """

    def __init__(self, *transforms: TransformLike, weights: Sequence[float] | None = None) -> None:
        options = _listed_options(transforms) or [""]  # The empty spec leaves a view unchanged.
        self.options = [instanciate_transformation(option) for option in options]
        self.weights: list[float] | None = None
        if weights is not None:
            self.weights = [check.number("OneOf: weights", weight) for weight in weights]
            if len(self.weights) != len(self.options) or sum(self.weights) == 0:
                raise ValueError(
                    f"OneOf: weights must be {len(self.options)} numbers, one for each transform and not all zero, "
                    f"got {weights!r}"
                )

    def apply(self, view: View, rng: Rng) -> View:
        probabilities = None if self.weights is None else np.divide(self.weights, sum(self.weights))
        chosen = rng.choice(len(self.options), p=probabilities)
        return self.options[chosen].apply(view, rng)

    def __repr__(self) -> str:
        options = ", ".join(map(_as_argument, self.options))
        if self.weights is None:
            return f"OneOf([{options}])"
        return f"OneOf([{options}], weights={self.weights})"
