"""Datasets and loaders whose `repr` is the spec that rebuilds them."""

import inspect
from typing import Any, Self, TypeVar

from ..transforms.core.printing import PrintsAsSpec, call_text

_S = TypeVar("_S", bound="Specified")


class Specified(PrintsAsSpec):
    """Remembers the call that made it. `str` is a short description for messages."""

    spec_methods: tuple[str, ...] = ()  # What a spec may call on it.
    _spec: str | None = None
    _passed_names: tuple[str, ...] = ()  # The keyword arguments that it was given.

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._passed_names = tuple(name for name, value in kwargs.items() if value is not None)
        # The arguments of a user's own class are not recorded: they may be huge, or secret.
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
    """Set the spec of a dataset that was made by a method or an operator, and not by a constructor."""
    result._spec = spec  # noqa: SLF001
    return result
