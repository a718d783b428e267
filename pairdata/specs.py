"""Specs of whole pipelines: a loader, a dataset or a folder of images, as text."""

import importlib
import os
import re
from collections.abc import Mapping
from typing import Any

from . import recipes
from .datasets.images import ImgFolder
from .datasets.packed.dataset import Packed
from .datasets.packed.index import DESCRIPTION
from .errors import MissingError
from .io.storage.access import kind_of
from .io.storage.paths import without_credentials
from .loading.base import Loader
from .training.recipes import SkewFreePairs
from .transforms.chain import instanciate_transformation
from .transforms.spec import REGISTERED, parse

# Functions that act, and do not describe data, have no place in a spec.
_FUNCTIONS = ("auto_pairs",)
_LONGEST_RANGE = 10_000_000


def _range(*ends: int) -> range:
    if len(numbers := range(*ends)) > _LONGEST_RANGE:
        raise ValueError(f"a range may have at most {_LONGEST_RANGE:,} numbers")
    return numbers


def from_spec(text: str) -> Any:
    """Build the dataset or loader that a spec describes, as the commands do. Nothing in it is evaluated as Python."""
    return build(text)


def build(spec: str, own_names: Mapping[str, Any] | None = None) -> Any:
    """Return the loader or dataset that `spec` describes, with pairdata's public names and a user's own."""
    if not isinstance(spec, str):
        raise TypeError(f"a spec is a string such as \"raft(Sintel('data'))\", got {spec!r:.80}")
    spec = spec.strip()
    if spec and kind_of(os.path.expanduser(spec)) == "folder":
        is_pack = kind_of(f"{os.path.expanduser(spec)}/{DESCRIPTION}") == "file"
        return Packed(spec) if is_pack else ImgFolder(spec, recursive=True)
    package = importlib.import_module(__package__)
    public = {name: getattr(package, name) for name in package.__all__}
    names = {name: value for name, value in public.items() if name in _FUNCTIONS or type(value).__name__ != "function"}
    del names["profile"]
    names |= {prefix + name: getattr(recipes, name) for name in recipes.__all__ for prefix in ("", "recipes.")}
    names |= {"range": _range, "SkewFreePairs": SkewFreePairs, **REGISTERED, **(own_names or {})}
    if "(" not in spec and spec not in names and not re.search(r"\w+_(images|pairs)$", spec):
        raise MissingError(
            f"{spec}: not a folder, and not a spec such as \"PairLoader(auto_pairs(ImgFolder('photos')))\""
        )
    built = parse(spec, names)
    if len(built) != 1 or not (
        isinstance(built[0], Loader) or hasattr(built[0], "get_image") or hasattr(built[0], "get_pair")
    ):
        raise ValueError(f"spec {without_credentials(spec)!r} must describe one loader or dataset")
    return built[0]


def build_transform(spec: str, own_names: Mapping[str, Any]) -> Any:
    return instanciate_transformation(parse(spec, {**REGISTERED, **own_names}))
