"""Printing of values, both in the specs that rebuild datasets and transforms, and in the description of a plan."""

import enum
import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import Any

import numpy as np

from .messages import without_credentials

MOST_ITEMS = 10_000  # A longer list is shown as `...`, so that a spec does not hold a second copy of it.
_MOST_BRIEF_ITEMS = 16


class PrintsAsSpec:
    """Base of the classes whose `repr` is a spec."""

    def _as_argument(self) -> str:
        """Return the text that represents this object as an argument within another spec."""
        return repr(self)


def call_text(name: str, /, *args: Any, **kwargs: Any) -> str:
    """Return the text of a call with these arguments."""
    arguments = [literal(value) for value in args]
    arguments += [f"{key}={literal(value)}" for key, value in kwargs.items()]
    return f"{name}({', '.join(arguments)})"


def literal(value: Any, brief: bool = False) -> str:
    """Return a value as a spec writes it, on one line. A value that a spec cannot hold becomes `...`.

    With `brief`, the text is for people only. Arrays are then rounded or given by their shapes, and a user's own
    objects are shown. A spec leaves such objects out, since they may be huge or secret.
    """
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, str | os.PathLike):
        return repr(without_credentials(os.fspath(value)))
    if isinstance(value, PrintsAsSpec):
        return value._as_argument()  # noqa: SLF001
    if _is_array(value):
        return _array(value, brief)
    if value is None or isinstance(value, int | float | range):
        return repr(value)
    if isinstance(value, Mapping):
        items = (f"{literal(key, brief)}: {literal(item, brief)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, Sequence | set | frozenset):
        return _collection(value, brief)
    if brief:
        return _described(value)
    return _named(value)


def has_default_repr(value: Any) -> bool:
    """Return whether `value` is an instance of a user's class that defines neither `__repr__` nor `__eq__`."""
    kind: Any = type(value)
    return hasattr(value, "__dict__") and kind.__repr__ is object.__repr__ and kind.__eq__ is object.__eq__


def _is_array(value: Any) -> bool:
    """Return whether `value` is a NumPy array, a NumPy scalar or a torch tensor."""
    return hasattr(value, "tolist") and hasattr(value, "reshape") and not inspect.isclass(value)


def _array(values: Any, brief: bool) -> str:
    count = len(values.reshape(-1))
    if not brief:
        return literal(values.tolist()) if count <= MOST_ITEMS else "..."
    if count > _MOST_BRIEF_ITEMS:
        return f"<{values.dtype} {tuple(values.shape)}>"
    rounded = np.array(values.tolist(), float).round(6) + 0  # Adding zero turns -0.0 into 0.0.
    return str(rounded.tolist())


def _collection(values: Any, brief: bool) -> str:
    if len(values) > MOST_ITEMS:
        return "..."
    ordered = sorted(values, key=str) if isinstance(values, set | frozenset) else values
    items = ", ".join(literal(item, brief) for item in ordered)
    if isinstance(values, tuple) and len(values) > 1:
        return f"({items})"
    return f"[{items}]"


def _named(value: Any) -> str:
    """Return a function or another object as a spec writes it. A user's object is shown without its contents."""
    if inspect.isfunction(value):
        return value.__name__ if value.__name__.isidentifier() else "..."
    if is_dataclass(value) and type(value).__module__.startswith("pairdata."):
        return repr(value)
    return f"{type(value).__name__}(...)"


def _described(value: Any) -> str:
    """Return a function or another object for people to read, with its keywords or attributes."""
    if inspect.isroutine(value) or inspect.isclass(value):
        return str(value.__qualname__)
    if isinstance(value, partial):
        name = literal(value.func, brief=True)
        fields = value.keywords
    elif has_default_repr(value):
        name = type(value).__name__
        fields = vars(value)
    else:
        return repr(value)
    arguments = [f"{key}={literal(field, brief=True)}" for key, field in fields.items()]
    return f"{name}({', '.join(arguments)})"
