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
        """`functools.cached_property` without the lock that, in Python 3.11, makes all threads take turns."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self._compute.__name__] = self._compute(instance)
            return value


class Plain:
    """Its state is its attributes, apart from the `lazy` ones, which can always be worked out again."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(getattr(type(self), name, 0), lazy)}

    def __repr__(self) -> str:
        shown = (
            f"{name.lstrip('_')}={literal(value, brief=True)}"
            for name, value in self.__getstate__().items()
            if _is_set(value)
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, tuple | str) and not value)


def is_same(a: Any, b: Any) -> bool:
    """Whether two pieces of plain data have the same content."""
    if type(a) is not type(b):
        return False
    if isinstance(a, Plain | partial):
        return is_same(
            *((each.func, each.keywords) if isinstance(each, partial) else each.__getstate__() for each in (a, b))
        )
    if has_default_repr(a) and a is not b:
        return is_same(vars(a), vars(b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(is_same(a[name], b[name]) for name in a)
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(is_same, a, b))
    return bool(np.array_equal(a, b, equal_nan=True) if isinstance(a, np.ndarray) else a == b)
