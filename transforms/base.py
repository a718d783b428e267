"""The base of all transforms. A transform changes a view, can be called on its own, and prints as its spec."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

import cv2
import numpy as np
from PIL import Image

from .core.arguments import as_plain
from .core.printing import PrintsAsSpec, call_text, literal
from .core.randomness import Rng
from .core.torch_modes import on_cpu
from .core.user_code import ambient_rng
from .r2d2 import call_alone
from .rendering.view import View
from .spec import register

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


class Transform(PrintsAsSpec):
    """The base of all transforms.

    Give a transform to a dataset, as in `TransformedPairs(pairs, transform)`, so that the labels follow it. To try a
    transform out, call it on an image.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls) and not cls.__module__.startswith("pairdata."):
            cls.__init__ = _recording_its_call(vars(cls)["__init__"])  # type: ignore[method-assign]

    def apply(self, view: View, rng: Rng) -> View:
        """Return the changed view. All random numbers must be drawn from `rng`."""
        raise NotImplementedError

    def __call__(self, input: Any, *, rng: Rng | None = None) -> Any:
        """Transform one image, outside any dataset.

        Args:
            input: A PIL image or an (H, W, C) array. It may also be a dict in R2D2's format, with the image under
                "img", or with only its (width, height) under "imsize". See `update_img_and_labels`.
            rng: The NumPy generator to draw from. The default is the sample's generator if a loader is running your
                code, and otherwise a new, unseeded generator.

        Returns:
            An RGB PIL image. For a dict, the same dict with its "img", "imsize" and "persp" updated.
        """
        generator = rng or ambient_rng() or np.random.default_rng()
        with on_cpu():
            return call_alone(input, lambda view: self.apply(view, generator), opencv_filter(self), repr(self))

    def __repr__(self) -> str:
        return vars(self).get("_constructor_call") or spec_of(self)


def _recording_its_call(init: Callable[..., None]) -> Callable[..., None]:
    """Wrap the `__init__` of a user's transform, so that the transform prints the arguments that it was made with."""

    @functools.wraps(init)
    def recording_init(self: Transform, /, *args: Any, **kwargs: Any) -> None:
        # Only the user's own call is recorded. A subclass may pass other arguments to `super().__init__`.
        if type(self).__init__ is recording_init:
            vars(self)["_constructor_call"] = call_text(type(self).__name__, *args, **kwargs)
        init(self, *args, **kwargs)

    return recording_init


def opencv_filter(transform: Transform) -> int:
    """Return the OpenCV flag for a transform's `interpolation`, which must be one of Pillow's filters."""
    interpolation: Any = getattr(transform, "interpolation", BILINEAR)
    if not isinstance(interpolation, int) or interpolation not in _OPENCV_FILTERS:
        raise ValueError(f"interpolation must be a Pillow filter such as Image.BILINEAR, got {interpolation!r}")
    return _OPENCV_FILTERS[interpolation]


@dataclass_transform(frozen_default=True)
def transform(cls: _T) -> _T:
    """Declare a transform class. It becomes a frozen dataclass, which threads can share, and specs can name it."""
    own_check = getattr(cls, "__post_init__", None)

    def __post_init__(self: Any) -> None:
        plain_fields = {name: as_plain(value) for name, value in vars(self).items()}
        vars(self).update(plain_fields)
        if own_check is not None:
            own_check(self)

    cls.__post_init__ = __post_init__  # type: ignore[attr-defined]
    dataclasses.dataclass(frozen=True, repr=False)(cls)
    return register(cls)


def spec_of(instance: Any) -> str:
    """Return the text of the call that rebuilds a dataclass, without the arguments that have their default."""
    fields = dataclasses.fields(instance) if dataclasses.is_dataclass(instance) else ()
    arguments = []
    is_positional = True  # From the first omitted argument or bool onwards, arguments are written as keywords.
    for field in fields:
        if not field.init:
            continue
        value = getattr(instance, field.name)
        if type(value) is type(field.default) and value == field.default:
            is_positional = False
            continue
        if isinstance(value, bool) or field.kw_only:
            is_positional = False
        if is_positional:
            arguments.append(literal(value))
        else:
            arguments.append(f"{field.name}={literal(value)}")
    return f"{type(instance).__name__}({', '.join(arguments)})"
