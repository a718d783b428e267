"""The one printer of values, for the specs that rebuild datasets and transforms, and for looking at a plan."""

import enum
import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import numpy as np

from .messages import without_credentials

MOST_ITEMS = 10_000  # A longer list is shown as `...`, and so is not kept twice.
_MOST_BRIEF_ITEMS = 16


class PrintsAsSpec:
    """Base of the classes whose `repr` is a spec."""

    def _as_argument(self) -> str:
        """Return the text that stands for it within another spec."""
        return repr(self)


def call_text(name: str, /, *args: Any, **kwargs: Any) -> str:
    """Return the text of a call with these arguments."""
    arguments = [*map(literal, args), *(f"{key}={literal(value)}" for key, value in kwargs.items())]
    return f"{name}({', '.join(arguments)})"


def literal(value: Any, brief: bool = False) -> str:
    """Return a value as a spec writes it, on one line. What a spec cannot hold becomes `...`.

    With `brief`, the text is for people only. Arrays are then rounded or given by their shapes, and a user's own
    objects are shown. A spec leaves those out, since they may be huge or secret.
    """
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, str | os.PathLike):
        return repr(without_credentials(os.fspath(value)))
    if isinstance(value, PrintsAsSpec):
        return value._as_argument()  # noqa: SLF001
    if hasattr(value, "tolist") and hasattr(value, "reshape") and not inspect.isclass(value):  # NumPy's and torch's.
        return _array(value, brief)
    if value is None or isinstance(value, int | float | range):
        return repr(value)
    if isinstance(value, Mapping):
        items = (f"{literal(key, brief)}: {literal(item, brief)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, Sequence | set | frozenset):
        return _collection(value, brief)
    return _described(value) if brief else _named(value)


def has_default_repr(value: Any) -> bool:
    """Whether this is an instance of a user's class that says neither how it prints nor how it compares."""
    kind: Any = type(value)
    return hasattr(value, "__dict__") and kind.__repr__ is object.__repr__ and kind.__eq__ is object.__eq__


def _array(values: Any, brief: bool) -> str:
    count = len(values.reshape(-1))
    if not brief:
        return literal(values.tolist()) if count <= MOST_ITEMS else "..."
    if count > _MOST_BRIEF_ITEMS:
        return f"<{values.dtype} {tuple(values.shape)}>"
    return str((np.array(values.tolist(), float).round(6) + 0).tolist())  # Adding zero turns -0.0 into 0.0.


def _collection(values: Any, brief: bool) -> str:
    if len(values) > MOST_ITEMS:
        return "..."
    ordered = sorted(values, key=str) if isinstance(values, set | frozenset) else values
    items = ", ".join(literal(item, brief) for item in ordered)
    return f"({items})" if isinstance(values, tuple) and len(values) > 1 else f"[{items}]"


def _named(value: Any) -> str:
    if inspect.isfunction(value):
        return value.__name__ if value.__name__.isidentifier() else "..."
    if is_dataclass(value) and type(value).__module__.startswith("pairdata."):
        return repr(value)
    return f"{type(value).__name__}(...)"


def _described(value: Any) -> str:
    if inspect.isroutine(value) or inspect.isclass(value):
        return str(value.__qualname__)
    if isinstance(value, partial):
        name, fields = literal(value.func, brief=True), value.keywords
    elif has_default_repr(value):
        name, fields = type(value).__name__, vars(value)
    else:
        return repr(value)
    return f"{name}({', '.join(f'{key}={literal(each, brief=True)}' for key, each in fields.items())})"
