"""Specs of whole pipelines: a loader, a dataset or a folder of images, as text."""

import importlib
import inspect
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

# A spec may call only these top-level functions. The others, such as `pack`, do work instead of describing data.
_FUNCTIONS = ("auto_pairs",)
_LONGEST_RANGE = 10_000_000


def _range(*ends: int) -> range:
    numbers = range(*ends)
    if len(numbers) > _LONGEST_RANGE:
        raise ValueError(f"a range may have at most {_LONGEST_RANGE:,} numbers")
    return numbers


def from_spec(text: str) -> Any:
    """Build a dataset or a loader from a spec string, as the `pairdata` command does with its SPEC argument.

    A spec is a call written as text, which suits configuration files. The `repr` of a built-in dataset or loader is
    such a spec. The text is parsed and never evaluated as Python. It can hold literals, arithmetic, pairdata's classes
    and recipes, `auto_pairs`, `range`, some dataset methods such as `subset`, and any name that you `register`.

    Args:
        text: The spec, such as "PairLoader(Sintel('MPI-Sintel'), crop=(368, 768))". It may also be the plain path of a
            folder, which is read as a pack if it is one, and otherwise as a folder of images with its subfolders.

    Returns:
        The dataset or the loader that the spec describes.

    Example:
        >>> from pairdata import from_spec
        >>> loader = from_spec("PairLoader(auto_pairs(DemoImages(1)), crop=(48, 64))")
        >>> tuple(loader[0]["img1"].shape)
        (3, 48, 64)
    """
    return build(text)


def build(spec: str, own_names: Mapping[str, Any] | None = None) -> Any:
    """Return the loader or dataset that `spec` describes, with pairdata's public names and a user's own."""
    if not isinstance(spec, str):
        raise TypeError(f"a spec is a string such as \"raft(Sintel('data'))\", got {spec!r:.80}")
    spec = spec.strip()
    if spec and kind_of(os.path.expanduser(spec)) == "folder":
        is_pack = kind_of(f"{os.path.expanduser(spec)}/{DESCRIPTION}") == "file"
        return Packed(spec) if is_pack else ImgFolder(spec, recursive=True)
    names = _spec_names() | dict(own_names or {})
    if "(" not in spec and spec not in names and not re.search(r"\w+_(images|pairs)$", spec):
        raise MissingError(
            f"{spec}: not a folder, and not a spec such as \"PairLoader(auto_pairs(ImgFolder('photos')))\""
        )
    built = parse(spec, names)
    if len(built) != 1 or not _is_loader_or_dataset(built[0]):
        raise ValueError(f"spec {without_credentials(spec)!r} must describe one loader or dataset")
    return built[0]


def _spec_names() -> dict[str, Any]:
    """Return the classes, datasets and functions that any spec may use, by name."""
    package = importlib.import_module(__package__)
    public = {name: getattr(package, name) for name in package.__all__}
    names = {name: value for name, value in public.items() if name in _FUNCTIONS or not inspect.isfunction(value)}
    del names["profile"]
    for name in recipes.__all__:
        names[name] = names[f"recipes.{name}"] = getattr(recipes, name)
    return names | {"range": _range, "SkewFreePairs": SkewFreePairs} | REGISTERED


def _is_loader_or_dataset(value: Any) -> bool:
    return isinstance(value, Loader) or hasattr(value, "get_image") or hasattr(value, "get_pair")


def build_transform(spec: str, own_names: Mapping[str, Any]) -> Any:
    """Return the transform that `spec` describes, with the registered names and a user's own."""
    return instanciate_transformation(parse(spec, {**REGISTERED, **own_names}))
