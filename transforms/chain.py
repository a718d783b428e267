"""Several transforms as one, and the single entry point that turns any argument into a transform."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .base import BILINEAR, Transform
from .core.arguments import is_sequence
from .core.randomness import FrozenRng, Rng, SeededRng, SharedRng
from .r2d2 import FOREIGN_HINT, apply_foreign
from .rendering.view import View
from .spec import REGISTERED, parse, register

_LIBRARIES = ("torch", "torchvision", "albumentations", "kornia", "PIL", "cv2", "numpy")


def instanciate_transformation(spec: Any) -> Transform:
    """Build one transform from a spec string, a transform, a list or a torchvision `Compose` of them.

    >>> instanciate_transformation('RandomTilting(1/4), PixelNoise(25)')
    RandomTilting(0.25), PixelNoise(25)
    """
    members = _flatten(spec)
    return members[0] if len(members) == 1 else Chain(members)


def _flatten(spec: Any) -> list[Transform]:
    if spec is None:
        return []
    if isinstance(spec, str):
        spec = parse(spec, REGISTERED)
    elif isinstance(spec, Chain) or (type(spec).__name__ == "Compose" and _is_torchvision(spec)):
        spec = spec.transforms
    if is_sequence(spec):
        return [member for item in spec for member in _flatten(item)]
    if inspect.isclass(spec):
        raise TypeError(f"{spec.__name__} is a class, not a transform: write {spec.__name__}(...)")
    return [_adopt(spec)]


def _adopt(candidate: Any) -> Transform:
    """Return a transform for one object of a chain, or refuse it."""
    if isinstance(candidate, Transform) and type(candidate).__call__ is Transform.__call__:
        return candidate
    if not callable(candidate):
        hint = " Hydra's instantiate needs _convert_='all' for a list of transforms." * isinstance(candidate, Mapping)
        raise TypeError(
            f"expected a transform, a spec string or a list of them, got {candidate!r}{'.' * bool(hint)}{hint}"
        )
    if str(getattr(candidate, "__module__", "")).split(".")[0] in _LIBRARIES:
        raise TypeError(f"{candidate!r} is not a pairdata transform. {FOREIGN_HINT}")
    return _Foreign(candidate)


@dataclass(frozen=True, repr=False)
class _Foreign(Transform):
    """A user's callable that follows R2D2's protocol."""

    function: Callable[[Any], Any]

    def apply(self, view: View, rng: Rng) -> View:
        return apply_foreign(self.function, repr(self), view, rng)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or repr(self.function)


def _is_torchvision(value: Any) -> bool:
    return type(value).__module__.startswith("torchvision.")


class Chain(Transform):
    """Transforms in order. Their matrices are multiplied, so the image is still resampled once."""

    def __init__(self, transforms: list[Transform]) -> None:
        self.transforms = tuple(transforms)

    @property
    def interpolation(self) -> int:
        chosen = (getattr(member, "interpolation", BILINEAR) for member in reversed(self.transforms))
        return next((filter for filter in chosen if filter != BILINEAR), BILINEAR)

    def apply(self, view: View, rng: Rng) -> View:
        for member in self.transforms:
            view = member.apply(view, rng)
        return view

    def __repr__(self) -> str:
        return ", ".join(map(repr, self.transforms))

    def _as_argument(self) -> str:
        return repr(repr(self))  # In quotes, or its members would be taken for several arguments.


def apply_to_both(transform: Transform, first: View, second: View, rng: Rng) -> tuple[View, View]:
    """Transform two views with one draw, whatever their sizes."""
    one_draw = FrozenRng(rng)
    bits1, bits2 = one_draw().bit_generator, one_draw().bit_generator
    for member in transform.transforms if isinstance(transform, Chain) else [transform]:
        # Both kinds are seeded, so that a user's transform also draws the same twice.
        kind = SeededRng if first.size == second.size else SharedRng
        first, second = member.apply(first, kind(bits1)), member.apply(second, kind(bits2))
    return first, second


@register
def Compose(transforms: Any) -> Transform:
    """torchvision's spelling of a list, for spec strings."""
    return instanciate_transformation(transforms)
