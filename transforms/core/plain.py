"""Plain data: objects that print in full, compare by content, and pickle without what they have loaded."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .printing import has_default_repr, literal

if TYPE_CHECKING:
    import functools

    lazy = functools.cached_property
else:

    class lazy:
        """A `functools.cached_property` without the lock that makes all threads take turns in Python 3.11."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = self._compute(instance)
            instance.__dict__[self._compute.__name__] = value
            return value


class Plain:
    """Base of plain data. The state is all attributes except the `lazy` ones, which can always be computed again."""

    def __getstate__(self) -> dict[str, Any]:
        state = {}
        for name, value in vars(self).items():
            is_lazy = isinstance(getattr(type(self), name, None), lazy)
            if not is_lazy:
                state[name] = value
        return state

    def __repr__(self) -> str:
        shown = []
        for name, value in self.__getstate__().items():
            if _is_set(value):
                shown.append(f"{name.lstrip('_')}={literal(value, brief=True)}")
        return f"{type(self).__name__}({', '.join(shown)})"


def _is_set(value: Any) -> bool:
    """Return whether an attribute is worth printing: it is not None, an empty tuple or an empty string."""
    if isinstance(value, tuple | str):
        return bool(value)
    return value is not None


def is_same(first: Any, second: Any) -> bool:
    """Return whether two pieces of plain data have the same content."""
    if type(first) is not type(second):
        return False
    if isinstance(first, partial):
        return is_same((first.func, first.keywords), (second.func, second.keywords))
    if isinstance(first, Plain):
        return is_same(first.__getstate__(), second.__getstate__())
    if has_default_repr(first) and first is not second:
        return is_same(vars(first), vars(second))
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(is_same(first[name], second[name]) for name in first)
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, np.ndarray):
        return bool(np.array_equal(first, second, equal_nan=True))
    return bool(first == second)
