"""What the command line takes as SPEC: a loader, a dataset or a folder of images."""

import os
import re
from collections.abc import Mapping
from typing import Any

from .. import _api, recipes
from ..datasets.images import ImgFolder
from ..errors import MissingError
from ..io.storage import kind_of
from ..loading.base import Loader
from ..transforms.chain import instanciate_transformation
from ..transforms.spec import REGISTERED, parse

# Functions that act, and do not describe data, have no place in a spec.
_FUNCTIONS = ("auto_pairs",)


def build(spec: str, own_names: Mapping[str, Any] | None = None) -> Any:
    """Return the loader or dataset that `spec` describes."""
    if kind_of(os.path.expanduser(spec)) == "folder":
        return ImgFolder(spec, recursive=True)
    public = {name: getattr(_api, name) for name in _api.__all__}
    del public["profile"]
    names = {name: value for name, value in public.items() if name in _FUNCTIONS or type(value).__name__ != "function"}
    names |= {name: getattr(recipes, name) for name in recipes.__all__}
    names |= {**REGISTERED, **(own_names or {})}
    if "(" not in spec and spec not in names and not re.fullmatch(r"\w+_(images|pairs)", spec):
        raise MissingError(
            f"{spec}: not a folder, and not a spec such as \"PairLoader(auto_pairs(ImgFolder('photos')))\""
        )
    built = parse(spec, names)
    if len(built) != 1 or not (
        isinstance(built[0], Loader) or hasattr(built[0], "get_image") or hasattr(built[0], "get_pair")
    ):
        raise ValueError(f"spec {spec!r} must describe one loader or dataset")
    return built[0]


def build_transform(spec: str, own_names: Mapping[str, Any]) -> Any:
    return instanciate_transformation(parse(spec, {**REGISTERED, **own_names}))
