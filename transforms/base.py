"""What all transforms share: they change a view, can be called alone, and print as their spec."""

import dataclasses
import enum
from typing import Any, TypeVar, dataclass_transform

import cv2
import numpy as np
from PIL import Image

from .matrices import to_corner_origin
from .pixels import Source, as_rgb
from .protocol import SizeOnly, grab_img, to_persp, update_img_and_labels
from .randomness import Rng, ambient_rng
from .render import render
from .spec import register
from .view import View

BILINEAR = Image.Resampling.BILINEAR

_T = TypeVar("_T", bound=type)
_OPENCV_FILTERS: dict[int, int] = {
    Image.Resampling.NEAREST: cv2.INTER_NEAREST,
    Image.Resampling.BOX: cv2.INTER_LINEAR,
    Image.Resampling.BILINEAR: cv2.INTER_LINEAR,
    Image.Resampling.HAMMING: cv2.INTER_LINEAR,
    Image.Resampling.BICUBIC: cv2.INTER_CUBIC,
    Image.Resampling.LANCZOS: cv2.INTER_LANCZOS4,
}


class Transform:
    """Base of all transforms. A subclass implements `apply`."""

    def apply(self, view: View, rng: Rng) -> View:
        """Return the changed view, drawing from `rng` alone."""
        raise NotImplementedError

    def __call__(self, input: Any, *, rng: Rng | None = None) -> Any:
        """Transform a PIL image into an RGB one, or update a dict of `img` (or `imsize`) and `persp`."""
        image = grab_img(input)
        has_pixels = not isinstance(image, SizeOnly)
        view = View.of(as_rgb(image) if has_pixels else Source(image.size))
        view = self.apply(view, rng or ambient_rng() or np.random.default_rng())
        result = Image.fromarray(render(view, opencv_filter(self))) if has_pixels else SizeOnly(view.size)
        if not isinstance(input, dict):
            return result
        matrix = view.view_from_original.matrix
        if matrix is None:
            raise ValueError(f"{self!r} is no perspective warp, so 'persp' cannot describe it. Give it to a loader.")
        return update_img_and_labels(input, result, to_persp(to_corner_origin(matrix)))

    def __repr__(self) -> str:
        return spec_of(self)


def opencv_filter(transform: Transform) -> int:
    interpolation: Any = getattr(transform, "interpolation", BILINEAR)
    if not isinstance(interpolation, int) or interpolation not in _OPENCV_FILTERS:
        raise ValueError(f"interpolation must be a Pillow filter such as Image.BILINEAR, got {interpolation!r}")
    return _OPENCV_FILTERS[interpolation]


@dataclass_transform(frozen_default=True)
def transform(cls: _T) -> _T:
    """Declare a transform: immutable, so that threads can share it, and known to spec strings."""
    dataclasses.dataclass(frozen=True, repr=False)(cls)
    return register(cls)


def spec_of(instance: Any) -> str:
    """The call that rebuilds a dataclass, without the arguments that have their default."""
    arguments, positional = [], True
    for field in dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ():
        value = getattr(instance, field.name)
        if type(value) is type(field.default) and value == field.default:
            positional = False
            continue
        positional = positional and not isinstance(value, bool)
        arguments.append(_literal(value) if positional else f"{field.name}={_literal(value)}")
    return f"{type(instance).__name__}({', '.join(arguments)})"


def _literal(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, tuple) and len(value) > 1:
        return f"({', '.join(map(_literal, value))})"
    return repr(value.item() if isinstance(value, np.generic) else value)
