"""Datasets and loaders whose `repr` is the spec that rebuilds them."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any, Self, TypeVar

from ..io.cache.disk import Cache
from ..io.storage.paths import without_credentials
from ..transforms.base import Transform
from ..transforms.chain import Chain

MOST_ITEMS = 10_000  # A longer list is shown as `...`, and so is not kept twice.

_S = TypeVar("_S", bound="Specified")


class Specified:
    """Remembers the call that made it. `str` is a short description for messages."""

    spec_methods: tuple[str, ...] = ()  # What a spec may call on it.
    _spec: str | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        # A user's own arguments are none of our business: they may be huge, or secret.
        if getattr(cls.__init__, "__module__", "").startswith("pairdata."):
            self._spec = call_text(cls.__name__, *args, **kwargs)
        return self

    __new__.__signature__ = inspect.signature(lambda cls: None)  # type: ignore[attr-defined]  # For help().

    def __repr__(self) -> str:
        return self._spec or self._summary()

    def __str__(self) -> str:
        return self._summary() if type(self).__repr__.__module__.startswith("pairdata.") else repr(self)

    def _summary(self) -> str:
        return f"{type(self).__name__}(...)"


def made_by(spec: str, result: _S) -> _S:
    """Note how something came about that no constructor's arguments describe."""
    result._spec = spec  # noqa: SLF001
    return result


def call_text(name: str, /, *args: Any, **kwargs: Any) -> str:
    return f"{name}({', '.join([*map(literal, args), *(f'{key}={literal(value)}' for key, value in kwargs.items())])})"


def literal(value: Any) -> str:
    """An argument as a spec writes it. What a spec cannot hold becomes `...`."""
    if isinstance(value, str | os.PathLike):
        return repr(without_credentials(os.fspath(value)))
    if isinstance(value, Chain):
        return repr(repr(value))
    if hasattr(value, "tolist") and hasattr(value, "reshape"):  # NumPy's and torch's numbers and arrays.
        return literal(value.tolist()) if len(value.reshape(-1)) <= MOST_ITEMS else "..."
    if value is None or isinstance(value, int | float | range | Specified | Transform | Cache):
        return repr(value)
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, Sequence | set | frozenset):
        if len(value) > MOST_ITEMS:
            return "..."
        items = ", ".join(map(literal, sorted(value, key=str) if isinstance(value, set | frozenset) else value))
        return f"({items})" if isinstance(value, tuple) and len(value) > 1 else f"[{items}]"
    if inspect.isfunction(value):
        return value.__name__ if value.__name__.isidentifier() else "..."
    is_ours = is_dataclass(value) and type(value).__module__.startswith("pairdata.")
    return repr(value) if is_ours else f"{type(value).__name__}(...)"
