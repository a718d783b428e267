"""Chains of transforms, and the single entry point that turns any argument into a transform."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .base import BILINEAR, Transform
from .core.arguments import is_sequence
from .core.randomness import FrozenRng, Rng, SeededRng, SharedRng
from .r2d2 import FOREIGN_HINT, apply_foreign
from .rendering.view import View
from .spec import REGISTERED, parse, register

_LIBRARIES = ("torch", "torchvision", "albumentations", "kornia", "PIL", "cv2", "numpy")

# What a user may give wherever a transform is expected: a spec string, a transform or another callable, or a list.
TransformLike = str | Callable[..., Any] | Sequence[Any] | None


def instanciate_transformation(spec: TransformLike) -> Transform:
    """Build one transform from a spec string, or from a list of transforms.

    Datasets call this function on their transform arguments, so you need it only to apply a chain to an image yourself.
    However many geometric transforms a chain has, the image is resampled only once.

    Args:
        spec: A spec string, a transform, or a list or torchvision `Compose` of these. A spec string holds calls
            separated by commas, in Python's syntax. It is parsed, and never evaluated as Python. A function of your own
            may stand for a transform if it takes and returns a dict, as `update_img_and_labels` describes. None and ""
            give a transform that changes nothing.

    Returns:
        A transform that applies the given transforms in order.

    Example:
        >>> from PIL import Image
        >>> from pairdata import instanciate_transformation
        >>> transform = instanciate_transformation("Scale(60), RandomTilting(1/4), PixelNoise(25)")
        >>> transform
        Scale(60), RandomTilting(0.25), PixelNoise(25)
        >>> transform(Image.new("RGB", (160, 120))).size
        (80, 60)
    """
    members = _flatten(spec)
    return members[0] if len(members) == 1 else Chain(members)


def _flatten(spec: Any) -> list[Transform]:
    """Return the single transforms that `spec` holds, in order, however deeply they are nested."""
    if spec is None:
        return []
    if isinstance(spec, str):
        spec = parse(spec, REGISTERED)
    elif isinstance(spec, Chain) or _is_torchvision_compose(spec):
        spec = spec.transforms
    if is_sequence(spec):
        members = []
        for item in spec:
            members += _flatten(item)
        return members
    if inspect.isclass(spec):
        raise TypeError(f"{spec.__name__} is a class, not a transform: write {spec.__name__}(...)")
    return [_adopt(spec)]


def _adopt(candidate: Any) -> Transform:
    """Return one member of a chain as a transform, or raise a TypeError if it cannot safely be used."""
    if isinstance(candidate, Transform) and type(candidate).__call__ is Transform.__call__:
        return candidate
    if not callable(candidate):
        message = f"expected a transform, a spec string or a list of them, got {candidate!r}"
        if isinstance(candidate, Mapping):
            message += ". Hydra's instantiate needs _convert_='all' for a list of transforms."
        raise TypeError(message)
    module = str(getattr(candidate, "__module__", ""))
    if module.split(".")[0] in _LIBRARIES:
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


def _is_torchvision_compose(value: Any) -> bool:
    return type(value).__name__ == "Compose" and type(value).__module__.startswith("torchvision.")


class Chain(Transform):
    """Transforms that are applied in order. Their matrices are multiplied, so the image is still resampled once."""

    def __init__(self, transforms: list[Transform]) -> None:
        self.transforms = tuple(transforms)

    @property
    def interpolation(self) -> int:
        """Return the last filter that a member has chosen in place of the default, or else the default."""
        for member in reversed(self.transforms):
            chosen = getattr(member, "interpolation", BILINEAR)
            if chosen != BILINEAR:
                return chosen
        return BILINEAR

    def apply(self, view: View, rng: Rng) -> View:
        for member in self.transforms:
            view = member.apply(view, rng)
        return view

    def __repr__(self) -> str:
        return ", ".join(map(repr, self.transforms))

    def _as_argument(self) -> str:
        return repr(repr(self))  # Without quotes, the members would be taken for several arguments.


def apply_to_all(transform: Transform, views: Sequence[View], rng: Rng) -> list[View]:
    """Transform any number of views with the same random numbers, whatever their sizes."""
    frozen_rng = FrozenRng(rng)
    bits = [frozen_rng().bit_generator for _ in views]
    members = transform.transforms if isinstance(transform, Chain) else [transform]
    for member in members:
        # Both classes of generator count as seeded, so that a user's transform also draws the same numbers each time.
        rng_class = SeededRng if len({view.size for view in views}) == 1 else SharedRng
        views = [member.apply(view, rng_class(own)) for view, own in zip(views, bits, strict=True)]
    return list(views)


@register
def Compose(transforms: Any) -> Transform:
    """Return a list of transforms as one transform, so that spec strings can use torchvision's spelling."""
    return instanciate_transformation(transforms)
