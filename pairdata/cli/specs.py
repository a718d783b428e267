"""What the command line takes as SPEC and as a transform, with the names of a user's modules."""

from collections.abc import Mapping
from typing import Any

from .. import _api, specs
from ..transforms.chain import instanciate_transformation
from ..transforms.spec import REGISTERED, parse


def build(spec: str, own_names: Mapping[str, Any] | None = None) -> Any:
    return specs.build(spec, {name: getattr(_api, name) for name in _api.__all__}, own_names or {})


def build_transform(spec: str, own_names: Mapping[str, Any]) -> Any:
    return instanciate_transformation(parse(spec, {**REGISTERED, **own_names}))
